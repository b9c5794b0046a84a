from dataclasses import replace

import numpy as np
import pytest
from scanning.bench import LENS, Bench, thing
from tabletop import RED, START_NS, at, gantry

from realissim.errors import UserError
from realissim.geometry import poses
from realissim.scanning import captures
from realissim.scanning.captures import gather
from realissim.scanning.ground import find_ground
from realissim.scanning.shots import make_shots
from realissim.scene.description import Scene
from realissim.scene.observation import Frame, Observation

BOX = thing("box", at(), RED)


def test_a_tilted_table_is_found_and_a_true_ground_is_kept():
    X_WT = poses.make((0.3, 0.1, 0.72), poses.quaternion_from_rotvec(np.array([0.1, -0.05, 0.4])))
    ground, _, _ = Bench([BOX], X_WT=X_WT).prepared()
    corners = poses.transform_points(X_WT, np.array([[0.2, 0.2, 0], [-0.2, 0.2, 0], [0, -0.2, 0]]))
    assert np.abs(corners @ ground.plane[:3] + ground.plane[3]).max() < 0.0005
    assert Bench([BOX]).prepared()[0].plane.tolist() == [0, 0, 1, 0]


def test_the_cameras_gains_and_noise_are_measured():
    _, shots, _ = Bench([BOX]).prepared()
    assert [shot.gain.mean() / shots[0].gain.mean() for shot in shots] == pytest.approx([1, 0.9, 1.08], abs=0.01)
    assert shots[0].roughness == pytest.approx(4 * 0.0012, rel=0.2)


def test_the_table_ends_only_where_a_camera_shows_its_edge():
    assert not Bench([BOX]).prepared()[2].has_edge
    top = Bench([BOX], edge=0.15).prepared()[2]
    assert top.has_edge
    assert top.clearance(np.array([[0.15, 0], [0.15, 0.1]])) == pytest.approx(0, abs=0.008)
    assert top.clearance(np.array([[-0.5, 0]])) > 0
    assert top.height == pytest.approx(0.7, abs=0.03)


@pytest.mark.parametrize("depth", [lambda rng, shape: rng.uniform(0.3, 2, shape), lambda _, shape: np.full(shape, 0.2)])
def test_no_plane_is_an_error(depth):
    bench, rng = Bench([], eyes=((0, -0.5, 0.1),)), np.random.default_rng(0)
    frame = bench.observation().frames[0]
    frame = replace(frame, depth=depth(rng, frame.depth.shape).astype(np.float32))
    shots = make_shots(bench.scene, gather(bench.scene, [Observation(START_NS, (frame,))]))
    with pytest.raises(UserError, match="No table was found"):
        find_ground(shots, np.zeros((0, 3)), bench.scene.ground)


def ticks(frame_at, seconds=20, joints=lambda _: {}):
    for tick in range(30 * seconds):
        time_ns = START_NS + tick * 10**9 // 30
        ticks.read = tick / 30
        yield Observation(time_ns, (replace(frame_at(tick / 30), time_ns=time_ns),), joints(tick / 30))


def test_a_still_camera_is_averaged_for_a_moment_and_late_depth_is_waited_for():
    bench, rng = Bench([], eyes=((0, -0.4, 0.4),)), np.random.default_rng(0)

    def frame_at(time):
        depth = rng.normal(1, 0.003, (200, 320)).astype(np.float32) if time > 1 else None
        return Frame("c0", 0, np.full((200, 320, 3), 200 if time > 1.2 else 90, np.uint8), LENS, depth=depth)

    (capture,) = gather(bench.scene, ticks(frame_at))
    assert ticks.read < 1.5
    assert capture.frame.depth.std() < 0.0012
    assert (capture.frame.rgb == 90).all()
    with pytest.raises(UserError, match=r"No frame with depth.*/c0/depth"):
        gather(bench.scene, ticks(lambda _: frame_at(0)))
    with pytest.raises(UserError, match="depth_topic"):
        gather(replace(bench.scene, cameras=(replace(bench.scene.cameras[0], depth_topic=None),)), [])
    with pytest.raises(UserError, match="No joint states of the robot 'gantry'"):
        gather(replace(bench.scene, robots=(gantry((0, 0, 0.1)),)), ticks(frame_at))


def test_a_wrist_camera_adds_views_until_its_robot_touches_something():
    robot, mount = gantry((-0.3, 0, 0.08)), poses.look_at((0, -0.25, 0.3), (0.15, 0, -0.06))
    bench = Bench([thing("box", at(x=0.05, yaw=0), RED)])
    scene = Scene((replace(bench.scene.cameras[0], pose=mount, parent_link="gantry/paddle"),), (robot,))

    def frame_at(time):
        painting = bench.painting(poses.compose(robot.link_poses([0.2 * time])[1], mount))
        return Frame("c0", 0, painting.colors.clip(0, 255).astype(np.uint8), LENS, depth=painting.depth)

    found = gather(scene, ticks(frame_at, joints=lambda time: {"gantry": np.array([0.2 * time])}))
    assert 1.0 < ticks.read < 0.275 / 0.2 + 0.04
    assert len(found) == 1 + int(0.2 * ticks.read / captures.NEW_VIEW)
