import re

import numpy as np
import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scene.samples import SCENE

from realissim.errors import UserError
from realissim.scene import limits
from realissim.scene.loader import load_scene
from realissim.scene.names import topic_token
from realissim.scene.schema import read_scene_file

seeded = settings(
    derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "scene.yaml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_scene_file(path)

    return read


@pytest.mark.parametrize(
    "typed",
    [
        SCENE.encode("utf-8-sig"),
        SCENE.encode("utf-16"),
        SCENE.encode("utf-16-be"),
        ("# Küche\n" + SCENE).encode("cp1252"),
        SCENE.replace("\n", "\r\n"),
        SCENE.replace("\n", "\t\n"),
        SCENE.replace("  ", "\t"),
        SCENE.replace(" ", "\u00a0").replace("-", "\u2212"),
        f"---\n{SCENE}---\n",
        SCENE.replace("0.02", "2e-2"),
        SCENE.replace("world\n", "\u201cworld\u201d\n"),
        SCENE.replace("[0, 0, 1, 0]", "[0, 0, -2, 0]"),
        SCENE.replace("[0, 0, 0, 1]", "{w: 0.99, x: 0, y: 0, z: 0}"),
        SCENE.replace("[0.8, 0.2, 0.2]", "[204, 51, 51]"),
        SCENE.replace("/joint_states", "[joint_states]"),
        SCENE.replace("kind: rigid", "<<: {kind: rigid, mass: 9}\n    body:"),
    ],
    ids=range(16),
)
def test_ways_of_typing_one_scene_read_alike(read, typed):
    assert read(typed).model_dump() == read(SCENE).model_dump()


@pytest.mark.parametrize(
    "name", ["012345", "220422302296", "1e3", "1_000", "on", "no", "null", "1.10", "0x1F", "a\u200db"]
)
def test_names_are_kept_as_typed(read, name):
    assert list(read(SCENE.replace("front:", f"{name}:")).cameras) == [name]


def test_objects_to_be_scanned_are_valid(read):
    assert read("objects: {a: {kind: rope, near: [0, 1, 2]}}").objects["a"].near == (0, 1, 2)


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ("# nothing\n", "holds no scene"),
        (b"\x89PNG\r\n\x1a\n\0\0", "right file"),
        ("#" * (limits.MAX_SCENE_FILE_BYTES + 1), "larger than the limit"),
        ("objects:\n" + "".join(f"  a{i}: {{}}\n" for i in range(limits.MAX_OBJECTS + 1)), "the limit is"),
        ("objects: &a {b: *a}", "alias"),
        ("a0: &a0 [0, 0]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}, *a{i}]\n" for i in range(18)), "alias"),
        ("cameras: {a: {image_topic: /i, info_topic: /a}, b: {image_topic: /i, info_topic: /b}}", "same `image_topic`"),
        ("objects: {a: {kind: static, mesh: a.obj}}", "where it is"),
        ("objects: {a: {mesh: a.obj, mass: 0,2}}", "point for decimals"),
    ],
    ids=range(9),
)
def test_what_is_no_scene_is_refused(read, content, problem):
    with pytest.raises(UserError, match=problem):
        read(content)


@seeded
@given(st.text())
def test_any_name_gives_a_topic_token(name):
    token = topic_token(name)
    assert re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", token) and "__" not in token
    assert topic_token(token) == token


def test_tokens_stay_readable_and_apart():
    assert [topic_token(n) for n in ("cam_0", "012", "Tür links-2")] == ["cam_0", "n012", "Tur_links_2"]
    assert topic_token("左") != topic_token("右")


@seeded
@given(st.floats(-100, 100), st.sampled_from(["{!r}", "{:.17e}", "{:+.17E}", "'{}'"]))
def test_any_spelling_of_a_number_is_read(read, value, spelling):
    scene = read(SCENE.replace("[0.4, 0, 0.02]", f"[{spelling.format(value)}, 0, 0]"))
    assert scene.objects["block"].pose.position[0] == value


def places(node):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(child, dict | list):
            yield from places(child)


def loads_finite_or_is_refused(path):
    try:
        scene = load_scene(path)
    except UserError as error:
        return str(error).startswith(str(path))
    placed = (*scene.cameras, *scene.virtual_cameras, *scene.robots, *scene.objects)
    numbers = [scene.ground, *(x.pose for x in placed if x.pose is not None), *(x.inertia for x in scene.objects)]
    return all(np.isfinite(array).all() for array in numbers)


scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=6)


@seeded
@given(st.data(), scalars | st.lists(scalars, max_size=4) | st.dictionaries(st.text(max_size=4), scalars, max_size=2))
def test_any_value_anywhere_loads_or_is_refused_by_name(lab, data, value):
    content = yaml.safe_load(SCENE)
    parent, key = data.draw(st.sampled_from(list(places(content))))
    parent[key] = value
    (lab / "scene.yaml").write_text(yaml.safe_dump(content))
    assert loads_finite_or_is_refused(lab / "scene.yaml")


@seeded
@given(
    st.integers(0, len(SCENE)), st.integers(0, 20), st.binary(max_size=3) | st.sampled_from([b"{", b": ", b"*a", b"\t"])
)
def test_any_slip_of_the_hand_loads_or_is_refused_by_name(lab, start, length, typed):
    (lab / "scene.yaml").write_bytes(SCENE[:start].encode() + typed + SCENE[start + length :].encode())
    assert loads_finite_or_is_refused(lab / "scene.yaml")
