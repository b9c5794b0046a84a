"""The episode format."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import takes
import yaml
from PIL import Image

from realissim import UserError, find_episodes, load_scene, open_episode
from realissim.geometry import poses
from realissim.recording.episode_folders import change_header
from realissim.recording.episode_scenes import store_scene
from realissim.recording.episodes import write_episode
from realissim.recording.source import read_robot_descriptions
from realissim.scene.batches import States, Targets

TIMES = np.arange(10) * takes.PERIOD_NS


def moving(times_ns):
    """At 0.3 m/s and 3 rad/s, with quaternions of either sign."""
    seconds = np.array(times_ns)[:, None] / 1e9
    turns = poses.quaternion_from_rotvec(seconds * [0, 0, 3]) * (-1) ** np.arange(len(seconds))[:, None]
    return States({"block": np.c_[seconds * [0.3, 0, 0], turns]}, {"gantry": seconds * [0.3, 0]})


def write(folder, times_ns=TIMES, states=None, targets=None, **options):
    options = {"text": "Go.", "outcome": "success"} | options
    return write_episode(folder, takes.scene(), times_ns, states or moving(times_ns), targets or Targets(), **options)


def test_format_1_opens():
    episode = open_episode(takes.FORMAT_1)
    about = episode.text, episode.outcome, episode.mode, episode.source, episode.metadata
    assert about == ("Push the block.", "success", "lead", "live", {"seed": 3})
    assert episode.has_frames and not episode.warnings and not episode.armed.any()
    assert episode.times_ns.tolist() == [takes.START_NS + index * takes.PERIOD_NS for index in range(6)]
    assert episode.states.poses["block"][:, 0] == pytest.approx(np.arange(6) / 1000)
    assert episode.measured_joints["gantry"][:, 0] == pytest.approx(np.arange(6) / 1000)
    assert episode.states.particles["rope"][5, :, :3] == pytest.approx(takes.scene().deformables[0].particles.positions)
    assert episode.states.contacts["gantry/paddle"][:, 0].tolist() == [0, 0, 0, 0, -1, 0]
    assert episode.targets.joints["gantry"][:, 0] == pytest.approx([0.001, 0.002, 0.05, 0.05, 0.05, 0.005])
    assert episode.targets.tools["gantry"][:, 0] == pytest.approx(episode.targets.joints["gantry"][:, 0] - 0.08)
    assert episode.commanders["gantry"].tolist() == ["none"] * 2 + ["policy"] * 3 + ["none"]
    assert set(episode.statuses["rope"]) == {"tracked"}
    assert episode.colors(1) == {} and (episode.colors(2)["block"] == [0, 0, 1]).all()


def test_what_is_written_is_read_and_what_was_not_commanded_is_derived(tmp_path):
    states, tools = moving(TIMES), np.tile(poses.make((0.2, 0.1, 0.03)), (9, 1))
    tools[:4] = np.nan
    episode = open_episode(write(tmp_path, targets=Targets(tools={"gantry": tools}), metadata={"seed": np.int64(7)}))
    assert (episode.source, episode.metadata, episode.has_frames) == ("simulated", {"seed": 7}, False)
    assert episode.states.poses["block"] == pytest.approx(states.poses["block"], abs=1e-7)
    assert episode.targets.joints["gantry"][:-1] == pytest.approx(states.joints["gantry"][1:])
    assert episode.targets.tools["gantry"][:, 0] == pytest.approx([-0.07, -0.06, -0.05, -0.04, *[0.2] * 5, 0.01])
    assert (episode.statuses["block"][0], episode.statuses["rope"][0]) == ("predicted", "locating")


def test_resampling_bridges_missed_ticks_and_takes_the_last_command(tmp_path):
    times = np.delete(np.arange(16) * takes.PERIOD_NS + np.arange(16) % 2 * 2_000_000, [5, 6, 7, 8])
    told = np.full((len(times), 2), np.nan)
    told[6:, 1] = np.arange(6)  # from the tick at 1/3 s on
    slow = open_episode(write(tmp_path, times, targets=Targets({"gantry": told}))).resampled(10)
    assert slow.times_ns.tolist() == [index * 10**8 for index in range(6)]
    assert np.abs(poses.displacement(slow.states.poses["block"], moving(slow.times_ns).poses["block"])).max() < 1e-3
    assert slow.targets.joints["gantry"][:, 0] == pytest.approx([0.03, 0.06, 0.09, 0.12, 0.15, 0.15], abs=1e-6)
    assert slow.targets.joints["gantry"][:, 1].tolist() == [0, 0, 0, 1, 4, 5]
    with pytest.raises(UserError, match="above 0"):
        slow.resampled(0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"times_ns": TIMES[::-1]}, "later than the last"),
        ({"states": moving(TIMES[:9])}, "a row for each time"),
        ({"states": States({"blok": np.zeros((10, 7))})}, "block"),
        ({"states": States({"block": np.full((10, 7), np.nan)})}, "NaN"),
        ({"outcome": "great"}, "'success'"),
        ({"metadata": {"a": object()}}, "JSON"),
        ({"name": "../up"}, "cannot be named"),
    ],
)
def test_bad_input_is_refused_and_leaves_no_episode(tmp_path, options, message):
    with pytest.raises(UserError, match=message):
        write(tmp_path, **options)
    assert {path.name for path in tmp_path.iterdir()} <= {"scenes"}


def test_writers_share_a_folder_and_its_scene_and_overwrite_nothing(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        paths = list(pool.map(lambda index: write(tmp_path / "a", text=str(index)), range(12)))
    assert find_episodes([tmp_path, paths[0]]) == sorted(paths)
    assert [open_episode(path).text for path in paths] == list(map(str, range(12)))
    assert len(list((tmp_path / "a/scenes").iterdir())) == 1
    with pytest.raises(UserError, match="exists already"):
        write(tmp_path / "a", name=paths[0].name)
    change_header(paths[0], discarded=True)
    assert find_episodes(tmp_path) == sorted(paths[1:])
    with pytest.raises(UserError, match="cannot be written"):
        write(paths[0] / "ticks.bin")
    with pytest.raises(UserError, match="does not exist"):
        find_episodes(tmp_path / "b")


def test_a_cut_or_damaged_file_gives_what_comes_before(tmp_path):
    path = write(tmp_path)
    first, second = (each.joinpath("ticks.bin").read_bytes() for each in (path, write(tmp_path, TIMES + 10**9)))
    change_header(path, ticks=20)
    for tail, warning in (
        *((second[:length], "ends after 10 of its 20") for length in (0, 3, 16, 40, len(second) - 1)),
        (second[:-1] + bytes([second[-1] ^ 1]), "checksum"),
        (bytes(100), "damaged at byte"),
    ):
        (path / "ticks.bin").write_bytes(first + tail)
        assert len(episode := open_episode(path)) == 10 and warning in episode.warnings[0]
    (path / "ticks.bin").write_bytes(first[:-1])
    with pytest.raises(UserError, match="holds no tick"):
        open_episode(path)


def test_a_newer_format_a_missing_scene_and_another_scene_are_refused(tmp_path):
    path, scene = takes.copied(tmp_path), takes.scene()
    shutil.rmtree(path.parent / "scenes")
    episode, (block, rope) = open_episode(path), scene.objects
    with pytest.raises(UserError, match="episodes copy"):
        episode.load_scene()
    with pytest.raises(UserError, match="lacks the deformable 'rope'"):
        episode.check_fits(replace(scene, objects=(block,)))
    shifted = replace(block, particles=replace(block.particles, positions=block.particles.positions + 0.03))
    with pytest.raises(UserError, match="'block' has another size"):
        episode.check_fits(replace(scene, objects=(shifted, rope)))
    with pytest.raises(UserError, match="load_scene"):
        store_scene(tmp_path, replace(scene, origin=None))
    (path / "episode.json").write_text(json.dumps({"content": "realissim episode", "format": 2}))
    with pytest.raises(UserError, match="Upgrade"):
        open_episode(path)


def test_a_stored_scene_needs_nothing_outside_its_folder(tmp_path):
    """Its robot came from a topic, and has a mesh in a package, with a texture elsewhere."""
    lab, package = tmp_path / "lab", tmp_path / "lab/parts"
    (package / "skins").mkdir(parents=True)
    Image.new("RGB", (2, 2), (0, 255, 0)).save(package / "skins/green.png")
    (package / "tip.mtl").write_text("newmtl a\nKd 1 1 1\nmap_Kd skins/green.png\n")
    corners = "v 0 0 0\nv .02 0 0\nv 0 .02 0\nv 0 0 .02\nvt 0.5 0.5\n"
    faces = "".join(f"f {a}/1 {b}/1 {c}/1\n" for a, b, c in ("132", "124", "143", "234"))
    (package / "tip.obj").write_text(f"mtllib tip.mtl\n{corners}usemtl a\n{faces}")
    visual = '<visual><geometry><mesh filename="package://parts/tip.obj"/></geometry></visual>'
    urdf = f'<robot name="r"><link name="tip">{visual}</link></robot>'
    (lab / "scene.yaml").write_text(yaml.safe_dump({"robots": {"007": {"description_topic": "/r"}}}))
    built, cached, late = (load_scene(lab / "scene.yaml", {"007": urdf}) for _ in range(3))
    (lab / "scene.yaml").write_text("It may be edited while the twin runs.")
    assert store_scene(tmp_path / "a", built) == store_scene(tmp_path / "a", cached)
    name = write_episode(tmp_path / "a", built, [0], States(), Targets(), text="", outcome="unknown").name
    (package / "tip.mtl").write_text("")
    with pytest.raises(UserError, match="has changed since"):
        store_scene(tmp_path / "b", late)
    shutil.rmtree(lab)
    path = (tmp_path / "a").rename(tmp_path / "moved") / name
    assert open_episode(path).load_scene().links[0].gaussians.colors.mean(0) == pytest.approx([0, 1, 0], abs=0.02)
    assert f"{(tmp_path / 'moved').as_uri()}/scenes/" in read_robot_descriptions(path, {"007": "/r"})["007"]


def test_a_scanned_scene_is_stored_with_its_bodies_link_colours_and_surroundings(tmp_path):
    source = takes.FORMAT_1.parents[2] / "scene/scan1"
    stored = tmp_path / "scenes" / store_scene(tmp_path, scene := load_scene(source / "scene.yaml"))
    assert yaml.safe_load((stored / "scene.yaml").read_text())["surroundings"]["splat"] == "files/surroundings.ply"
    again = load_scene(stored / "scene.yaml")
    assert all(stored in path.parents for path in again.origin.files)
    for own, copy in zip((*scene.gaussians, scene.surroundings), (*again.gaussians, again.surroundings), strict=True):
        assert own is copy is None or np.array_equal(own.colors, copy.colors)
