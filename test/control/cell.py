"""Robots under command, with no ROS: a clock that the test turns, and an account of what was sent."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import trimesh

from realissim.control.arbiter import Source
from realissim.control.arming import Arming, Evidence
from realissim.control.motion import SimulatedRobot
from realissim.control.proximity import Proximity
from realissim.geometry import poses
from realissim.rig import arm
from realissim.scene.description import Scene
from realissim.scene.links import robot_from_urdf
from realissim.scene.objects import object_from_mesh
from realissim.scene.robot import Gripper

TICK_NS = 33_333_333
POLICY, TELEOP = Source("policy"), Source("teleop", is_teleop=True)
HOME = (0.35, 0.0, 0.1)


@cache
def _rig_arm(has_gripper):
    return robot_from_urdf("arm", arm.description(has_gripper), folder=Path())


def rig_arm(has_gripper=False, tip=HOME, **changes):
    start = dict(zip(arm.JOINTS, arm.joints_for_tip(tip), strict=True)) | {"finger": 0.045}
    return replace(
        _rig_arm(has_gripper),
        tool_link="tip",
        controlled_joints=arm.JOINTS,
        command_topic="/arm_controller/joint_trajectory",
        gripper=Gripper("finger", "/gripper", 20.0) if has_gripper else None,
        friction=1.0 if has_gripper else 0.4,
        start_joints=start,
        **changes,
    )


def seven_joint_arm():
    """Without shapes."""
    parts = ['<link name="l0"/>']
    for i, (axis, rise) in enumerate(zip("zyzyzyz", (0.15, 0.15, 0.15, 0.15, 0.15, 0.15, 0.1), strict=True)):
        parts.append(
            f'<link name="l{i + 1}"/><joint name="j{i}" type="revolute"><parent link="l{i}"/><child link="l{i + 1}"/>'
            f'<origin xyz="0 0 {rise}"/><axis xyz="{"0 0 1" if axis == "z" else "0 1 0"}"/>'
            '<limit lower="-2.6" upper="2.6" effort="1" velocity="2"/></joint>'
        )
    robot = robot_from_urdf("seven", f'<robot name="seven">{"".join(parts)}</robot>', folder=Path())
    return replace(robot, tool_link="l7", controlled_joints=robot.joint_names)


@cache
def _box(size, kind):
    return object_from_mesh("", trimesh.creation.box(size), kind=kind, color=(0.8, 0.1, 0.1))


def box(name, center, size, kind="static"):
    return replace(_box(size, kind), name=name, pose=poses.make(center))


class Cell:
    """The first robot is the one that is commanded."""

    def __init__(self, *robots, objects=(), **scene):
        self.scene = Scene(robots=robots or (rig_arm(),), objects=tuple(objects), **scene)
        proximity = Proximity(self.scene)
        self.robots = [SimulatedRobot(self.scene, robot, proximity) for robot in self.scene.robots]
        self.robot, self.now_ns = self.robots[0], 1_700_000_000 * 10**9
        self.restart()

    def restart(self):
        for robot in self.robots:
            robot.arbiter.flush()
            robot.place(robot.robot.start_positions)

    @property
    def joints(self):
        return self.robot.positions

    @property
    def tool(self):
        return tool_poses(self.robot.robot, self.joints)

    def send(self, command, source=POLICY):
        self.robot.arbiter.submit(command, source, self.now_ns, self.joints)

    def tick(self, tick_ns=TICK_NS):
        self.now_ns += tick_ns
        self.robot.step(self.now_ns, tick_ns / 1e9, {})

    def run(self, seconds, repeated=None, source=POLICY):
        """The joints at each tick."""
        joints = []
        for _ in range(round(seconds * 1e9 / TICK_NS)):
            if repeated is not None:
                self.send(repeated, source)
            self.tick()
            joints.append(self.joints)
        return np.array(joints)


class LedCell(Cell):
    """Its real robot is exactly where the last trajectory has it."""

    def restart(self):
        super().restart()
        self.arming, self.real, self.sent = Arming({"arm": self.robot}), self.joints, []

    def arm(self):
        self.run(0.2)
        assert self.arming.arm(self.now_ns) is None

    def tick(self, tick_ns=TICK_NS):
        self.now_ns += tick_ns
        if self.sent:
            self.real = self.real.copy()
            self.real[self.robot.limits.columns] = self.sent[-1].at(np.array([self.now_ns]))[0, 0]
        assert self.arming.observe(Evidence(self.now_ns, {"arm": self.real}, {"arm": self.now_ns})) is None
        if self.arming.must_wait("arm"):
            self.robot.halt()
        else:
            self.robot.step(self.now_ns, min(tick_ns / 1e9, 0.12), {})
        self.commit(self.arming.plans(self.now_ns))

    def commit(self, plans):
        for name, plan in plans.items():
            if (spline := self.arming.followers[name].splice(plan, self.now_ns + 2_000_000)) is not None:
                self.arming.record(name, spline)
                self.sent.append(spline)


def tool_poses(robot, joints):
    return robot.link_poses(joints)[..., [link.name for link in robot.links].index(robot.tool_link), :]
