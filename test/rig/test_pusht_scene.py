from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import yaml

import realissim
from realissim import sample
from realissim.errors import UserError
from realissim.geometry import poses
from realissim.rig import arm
from realissim.rig.placing import place_by_hand
from realissim.rig.ray_tracer import RayTracer
from realissim.rig.renderer import Renderer
from realissim.rig.scenarios import draw
from realissim.rig.scene_folder import provide_scene
from realissim.rig.world import World


def test_its_scene_is_the_tasks_own_and_the_truth_is_not(tmp_path):
    scene = yaml.safe_load(provide_scene("lead-pusht", 0, tmp_path).read_text())
    own = yaml.safe_load((Path(realissim.__file__).parent / "learning/scenes/pusht.yaml").read_text())
    assert scene["virtual_cameras"] == own["virtual_cameras"]
    assert scene["objects"]["tblock"] == own["objects"]["tblock"] | {"mesh": "tblock.obj"}
    assert (tmp_path / "tblock.obj").read_text() == (sample.FOLDER / "tblock.obj").read_text()
    layout = draw("lead-pusht", 0)[0]
    for key in ("mass", "friction"):
        assert 0.07 < abs(getattr(layout.props[0], key) / scene["objects"]["tblock"][key] - 1) < 0.21
    corners = np.array([[0.37 + x, y, 0] for x in (-0.19, 0.19) for y in (-0.22, 0.22)])
    views = 0
    for camera in layout.cameras:
        pixels = camera.intrinsics.project(poses.transform_points(poses.invert(camera.pose), corners))
        views += ((pixels > 0) & (pixels < (camera.intrinsics.width, camera.intrinsics.height))).all(1)
    assert views.min() >= 2


def test_a_hand_places_the_block_nearly_there_but_not_in_the_arm(mujoco):
    world, wanted = World(draw("lead-pusht", 0)[0]), poses.make((0.42, 0.1, 0.0175))
    place_by_hand(world, "tblock", wanted)
    placed = world.prop_pose("tblock")
    assert 1e-4 < np.abs(placed - wanted)[:2].max() <= 0.003
    world.place_arm(arm.joints_for_tip((0.3, -0.1, 0.01)))
    for name, pose, why in (
        ("tblock", poses.make((0.3, -0.1, 0.0175)), "the arm is where"),
        ("tblock", np.full(7, np.nan), "not a position"),
        ("cup", wanted, "no rigid object"),
    ):
        with pytest.raises(UserError, match=why):
            place_by_hand(world, name, pose)
    assert world.prop_pose("tblock") == pytest.approx(placed)


def test_rays_draw_what_opengl_does_shadows_included(opengl):
    world = World(draw("lead-pusht", 0)[0])
    with closing(RayTracer(world)) as tracer:
        world.place_arm(arm.joints_for_tip((0.42, -0.03, 0.009)))
        for camera in world.layout.cameras:
            view = camera.intrinsics, camera.pose
            apart = np.abs(tracer.color(*view).astype(int) - Renderer.color(tracer, *view))
            assert 0 < apart.mean() < 0.4
            assert (apart.max(2) > 12).mean() < 0.012
