import numpy as np
import pytest
from cli import shell
from cli.inline import run

from realissim import sample
from realissim.errors import UserError
from realissim.geometry import poses
from realissim.rig.scoring import score_run
from realissim.scene.loader import load_scene
from realissim.scene.splat_files import read_splats


def export(scene, out, *options):
    run("export-splats", scene, "--out", out, *options)
    return read_splats(out)


def test_a_scene_is_exported_at_its_start_poses(tmp_path):
    scene, out = load_scene(sample.SCENE), tmp_path / "lab.ply"
    block, found = scene.objects[0], export(sample.SCENE, out)
    assert len(found) == sum(len(part) for part in scene.gaussians if part)
    wanted = poses.transform_points(block.pose, block.gaussians.means)
    np.testing.assert_allclose(found.means[: len(wanted)], wanted, atol=1e-6)
    with pytest.raises(UserError, match="--overwrite"):
        export(sample.SCENE, out)
    with pytest.raises(UserError, match="Did you mean 'tblock'"):
        export(sample.SCENE, out, "--overwrite", "--object", "block")


def test_an_exported_object_is_imported_and_tracked(copy):
    def use_splat(scene):
        scene["objects"]["tblock"] |= {"mesh": None, "color": None, "splat": "block.ply"}

    export(copy.scene, copy.folder / "block.ply", "--object", "tblock")
    copy.edit_scene(use_splat)
    copy.cut(2.5)
    run("track", copy.scene, copy.recording, "--out", copy.folder / "out")
    travelled = np.ptp([[float(row[axis]) for axis in "xy"] for row in shell.rows(copy.folder / "out")], axis=0)
    score = score_run(sample.FOLDER, copy.folder / "out")["tblock"]
    assert score.mean_mm < 1 and score.tracked_pct > 95 and np.linalg.norm(travelled) > 0.02
