import numpy as np
import pytest

from realissim.control.arbiter import Source
from realissim.control.arms import Arms
from realissim.control.commands import JointTarget, ToolPose
from realissim.control.motion import SimulatedRobot
from realissim.control.proximity import Proximity
from realissim.geometry import poses
from realissim.learning.pushing import SCENES
from realissim.scene.batches import States, Targets
from realissim.scene.loader import load_scene

DT = 1 / 30


@pytest.fixture(scope="module")
def scene():
    return load_scene(SCENES / "pusht.yaml")


def both_ways(scene, goals, ticks=20):
    """The joints [ticks, goals, J] of a batch, and of the live loop's robot."""
    (robot,) = scene.robots
    arms, start = Arms(scene, len(goals)), robot.start_positions
    arms.positions = {"arm": np.tile(start, (len(goals), 1))}
    arms.velocities = {"arm": np.zeros((len(goals), len(start)))}
    is_tool = goals.shape[1] == 7
    batch, single = [], np.zeros((ticks, len(goals), len(start)))
    for _ in range(ticks):
        X_WL = arms.step(DT, Targets(tools={"arm": goals}) if is_tool else Targets({"arm": goals}), States)
        batch.append(arms.positions["arm"])
        apart = poses.displacement(X_WL, robot.link_poses(batch[-1]))
        assert np.abs(apart).max() < 1e-9
    live = SimulatedRobot(scene, robot, Proximity(scene))
    for index, goal in enumerate(goals):
        live.place(start)
        live.arbiter.submit(
            ToolPose(goal) if is_tool else JointTarget(robot.joint_names, goal), Source("test"), 0, start
        )
        for tick in range(ticks):
            live.step(0, DT, {})
            single[tick, index] = live.positions
    return np.array(batch), single


def test_tool_goals_move_a_batch_as_they_move_the_live_robot(scene):
    X_WT = scene.robots[0].link_poses(scene.robots[0].start_positions)[-1]
    moves = [[0.1, 0.1, 0, 0, 0, 0], [0, -0.2, 0.05, 0, 0, 0.7], [0.6, 0, 0, 0, 0, 0], [0, 0, 0.01, 0.3, 0, 0]]
    batch, single = both_ways(scene, poses.displace(X_WT, np.array(moves)))
    assert np.abs(batch[-1] - batch[0]).max(1).min() > 0.02
    assert np.abs(batch - single).max() < 1e-4


def test_joint_goals_do_too(scene):
    changes = np.array([[0.5, -0.1, -0.2, 0, 1], [-9, 0, 0, 0, 0]])
    batch, single = both_ways(scene, scene.robots[0].start_positions + changes)
    assert np.abs(batch - single).max() < 1e-6


def test_the_table_stops_an_arm_in_a_batch(scene):
    (robot,) = scene.robots
    X_WT = robot.link_poses(robot.start_positions)[-1]
    batch, single = both_ways(scene, poses.displace(X_WT, np.array([[0.02, 0, -0.3, 0, 0, 0]])), ticks=30)
    heights = robot.link_poses(batch[:, 0])[:, -1, 2]
    assert 0 < heights.min() < 0.002
    assert np.abs(batch - single).max() < 1e-6
