"""`scan1` is a scan's folder of format 1, cut down to a few Gaussians. It must open for ever."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from realissim import UserError, load_scene
from realissim.scene.scanned import read_scan

FOLDER = Path(__file__).parent / "scan1"


def test_format_1_opens_whole():
    scene = load_scene(FOLDER / "scene.yaml")
    box, rope, cloth = scene.objects
    assert [item.kind for item in scene.objects] == ["rigid", "rope", "cloth"]
    assert box.mass == pytest.approx(500 * 0.1 * 0.06 * 0.04, rel=0.05)
    assert box.gaussians.unseen.any() and np.median(box.gaussians.colors, 0) == pytest.approx([0.8, 0.12, 0.1], abs=0.1)
    assert np.ptp(rope.particles.positions[:, 0]) == pytest.approx(0.2, abs=0.005)
    assert np.ptp(cloth.particles.positions, axis=0)[:2] == pytest.approx([0.1, 0.1], abs=0.005)
    assert len(scene.surroundings) > 50 and scene.table.height == pytest.approx(0.7, abs=0.03)
    assert np.median(scene.links[1].gaussians.colors) < 0.45


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": 2}, "Upgrade realissim"),
        ({"content": "other"}, "no realissim body file"),
        ({"form.faces": np.array([[0, 1, 10**6]])}, "form.faces must be within"),
        ({"gaussians.means": np.full((5, 3), np.nan)}, "gaussians.means must be within"),
        ({"gaussians.colors": np.zeros((1, 3))}, "gaussians.colors must be"),
        ({"kind": np.array([object()])}, "damaged"),
    ],
)
def test_a_wrong_body_file_is_refused(tmp_path, changes, message):
    np.savez(tmp_path / "box.npz", **{**np.load(FOLDER / "objects/box.npz"), **changes})
    with pytest.raises(UserError, match=message):
        read_scan(tmp_path / "box.npz")


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(place=st.floats(0, 1, exclude_max=True), byte=st.none() | st.integers(0, 255))
def test_a_damaged_body_file_opens_or_gives_a_message(tmp_path_factory, place, byte):
    data, path = bytearray((FOLDER / "objects/rope.npz").read_bytes()), tmp_path_factory.getbasetemp() / "damaged.npz"
    at = int(place * len(data))
    data[at : len(data) if byte is None else at + 1] = b"" if byte is None else bytes([byte])
    path.write_bytes(data)
    try:
        assert read_scan(path).kind == "rope"
    except UserError as error:
        assert str(path) in str(error)


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("scene.yaml", "kind: rope", "kind: rigid", "was scanned as `kind: rope`"),
        ("robots/gantry/robot.urdf", '"paddle"', '"blade"', "colours a link 'paddle'"),
    ],
)
def test_a_scan_that_no_longer_fits_is_refused(tmp_path, file, old, new, message):
    folder = shutil.copytree(FOLDER, tmp_path / "scan")
    (folder / file).write_text((folder / file).read_text().replace(old, new))
    with pytest.raises(UserError, match=message):
        load_scene(folder / "scene.yaml")
