import json
from dataclasses import replace

import numpy as np
import pytest
import trimesh
from control.cell import tool_poses
from staging import GREEN

from realissim import Observation, States, Targets, Twin, UserError, Worlds, load_scene
from realissim.geometry import poses
from realissim.geometry.camera import Intrinsics
from realissim.learning.pushing import SCENES
from realissim.recording.episodes import open_episode, write_episode
from realissim.rig import arm
from realissim.scene.description import VirtualCamera
from realissim.twin.virtual import VirtualCameras

TOP = VirtualCamera("top", Intrinsics.from_fov(0.6, 48, 48), poses.look_at((0.7, 0, 0.3), (0.35, 0, 0.03)))


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    folder, start = tmp_path_factory.mktemp("scene"), arm.joints_for_tip((0.35, 0, 0.01)).tolist()
    (folder / "arm.urdf").write_text(arm.description(True))
    trimesh.creation.box((0.04, 0.04, 0.04)).export(folder / "block.obj")
    robot = {
        "urdf": "arm.urdf",
        "joint_states_topic": "/joint_states",
        "pose": {"position": [0, 0, 0]},
        "tool_link": "tip",
        "friction": 1.0,
        "gripper": {"joint": "finger"},
        "joint_limits": str(SCENES / "joint_limits.yaml"),
        "start_joints": dict(zip(arm.JOINTS, start, strict=True)) | {"finger": 0.045},
    }
    block = {"kind": "rigid", "mesh": "block.obj", "color": [0.8, 0.1, 0.1], "pose": {"position": [0.35, 0, 0.02]}}
    (folder / "scene.yaml").write_text(json.dumps({"format": 1, "robots": {"arm": robot}, "objects": {"block": block}}))
    return load_scene(folder / "scene.yaml")


def gripping(scene, finger, rise=0.0):
    (robot,) = scene.robots
    joints = np.where(np.array(robot.joint_names) == "finger", np.reshape(finger, (-1, 1)), np.nan)
    return Targets({"arm": joints}, {"arm": (tool_poses(robot, robot.start_positions) + np.eye(7)[2] * rise)[None]})


@pytest.fixture(scope="module")
def lift(scene):
    """Each tick of a block that is gripped and lifted."""
    worlds, ticks = Worlds(scene, 1), []
    for tick in range(36):
        ticks.append(worlds.states())
        worlds.step(1 / 30, gripping(scene, 0, 0.05 * (tick >= 16)))
    return States.concatenate(ticks)


@pytest.fixture(scope="module")
def twin(scene, lift):
    twin = Twin(scene)
    for tick, joints in enumerate(lift.joints["arm"]):
        twin.step(Observation(tick * 10**9 // 30, (), {"arm": joints}))
    return twin


def assert_held_and_dropped(worlds):
    worlds.step(0.4, gripping(worlds.scene, [0, 0.045], 0.05))
    assert worlds.states().poses["block"][:, 2] == pytest.approx([0.07, 0.02], abs=0.002)


def test_fingers_stop_at_a_block_and_lift_it(scene, lift):
    assert lift.joints["arm"][-1, scene.robots[0].joint_names.index("finger")] == pytest.approx(0.0195, abs=0.0005)
    assert lift.poses["block"][-1, :3] == pytest.approx((0.35, 0, 0.07), abs=0.002)


def test_the_fingers_feel_the_weight_of_what_they_hold(scene, lift, twin):
    solid = {name for name, index in scene.link_index.items() if scene.links[index].surface is not None}
    for contacts in (twin.snapshot().contacts, {name: rows[-1] for name, rows in lift.contacts.items()}):
        assert contacts.keys() == solid and sum(wrench.any() for wrench in contacts.values()) == 2
        weight = 9.81 * scene.bodies[0].mass
        np.testing.assert_allclose(sum(contacts.values())[:3], [0, 0, -weight], atol=0.05 * weight)


def test_each_world_rebounds_and_balances_in_its_own_way(scene):
    worlds = Worlds(scene, 3)
    centers = [[0, 0, 0], [0, 0, 0], [0.03, 0, 0]]
    worlds.set_parameters(restitution={"block": [0, 0.8, 0]}, center_of_mass={"block": centers})
    worlds.set_states(States({"block": poses.make([0.35, 0, 0.12])[None]}))
    worlds.step(0.26)
    rests, rebounds, tips = worlds.states().poses["block"]
    assert rests[2] < 0.021 and rebounds[2] > 0.07 and abs(rests[4]) < 0.01 < 0.05 < tips[4]


def test_a_fork_keeps_a_grasp_and_leaves_the_twin_alone(twin):
    before = twin.snapshot().objects["block"].pose
    worlds = twin.fork(2)
    assert worlds.states().poses["block"] == pytest.approx(np.array([before] * 2), abs=1e-6)
    assert_held_and_dropped(worlds)
    assert (twin.snapshot().objects["block"].pose == before).all()


def test_a_fork_looks_as_the_twin_does_with_its_learnt_colours(scene, twin):
    worlds, colors = twin.fork(2), {"block": np.tile(np.float32(GREEN), (len(scene.bodies[0].gaussians), 1))}
    worlds.colors = colors
    live = VirtualCameras(scene).render(replace(twin.snapshot(), colors=colors), [TOP])["top"]
    assert np.median(live.rgb[live.labels == 1], axis=0).argmax() == 1
    assert np.abs(worlds.render(TOP)["top"].rgb.astype(int) - live.rgb).max() <= 1


def test_a_recorded_tick_goes_on_as_the_episode_did(lift, scene, tmp_path):
    targets = Targets(lift.joints, {"arm": tool_poses(scene.robots[0], lift.joints["arm"])})
    path = write_episode(tmp_path, scene, np.arange(len(lift)) * 10**9 // 30, lift, targets, text="", outcome="success")
    worlds = Worlds(scene, 2)
    worlds.set_states(open_episode(path).states[19])
    assert worlds.states().twists["block"][0, 2] > 0.03
    worlds.step(0.1, gripping(scene, 0, 0.05))
    apart = np.abs(poses.displacement(worlds.states().poses["block"][0], lift.poses["block"][22]))
    assert apart[:3].max() < 0.001 and apart[3:].max() < np.radians(1)
    worlds.step(0.3, gripping(scene, 0, 0.05))
    assert_held_and_dropped(worlds)


def test_what_the_twin_has_not_found_or_heard_is_left_out(scene):
    twin = Twin(replace(scene, objects=(replace(scene.bodies[0], pose=None),)))
    assert list(twin.fork(1).states().joints) == ["arm"]
    twin.step(Observation(0))
    worlds = twin.fork(2)
    worlds.step(0.1)
    assert (worlds.states().poses, worlds.states().joints) == ({}, {})
    assert worlds.render(TOP, labels=True)["top"].labels.tolist() == np.zeros((2, 48, 48)).tolist()


def test_bad_input_is_named_and_changes_nothing(scene, lift):
    worlds = Worlds(scene, 2)
    before = worlds.states()
    for attempt, message in (
        (lambda: worlds.set_states(lift[:3]), "one row for all"),
        (lambda: worlds.set_states(States({"blok": lift.poses["block"][:1]})), "block"),
        (lambda: worlds.set_states(States(lift[-1].poses), [0]), "other robots"),
        (lambda: worlds.set_parameters(mass={"block": -1}), "positive"),
        (lambda: worlds.step(0.1, Targets(tools={"arm": np.zeros((1, 7))})), "unit quaternion"),
    ):
        with pytest.raises(UserError, match=message):
            attempt()
    assert (worlds.states().poses["block"] == before.poses["block"]).all()
