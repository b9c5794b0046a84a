"""Takes the robots to a trial's start: up, across above all objects, and later down."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from realissim.control.limits import arm_joints
from realissim.geometry import poses
from realissim.recording.messages import SECOND
from realissim.ros.policy_inputs import Seen
from realissim.ros.policy_link import Link
from realissim.scene.batches import Arrays, States, Targets
from realissim.scene.description import Scene
from realissim.scene.robot import Robot

CLEARANCE = 0.07  # m between a tool and the tallest object: room for a hand to place it
_TURN = 0.2  # m that count as much as one radian
_NEAR_TOOL, _NEAR_JOINTS = 0.01, 0.003  # m; rad
_GRIPPING = 0.8  # s
_PATIENCE, _TRAILING = 2.0, 0.3  # s for the simulated robot to arrive, and then for the real one


class Halted(Exception):
    """The robots did not get there. Its text says why."""


class Approach:
    """`check` raises `Halted` in a tick in which the robots must not go on. `speed` is the tools', in m/s."""

    def __init__(self, link: Link, speed: float, check: Callable[[Seen], None]) -> None:
        self._link, self._speed, self._check, self._up = link, speed, check, link.scene.ground[:3]
        self._robots = [robot for robot in link.scene.robots if robot.command_topic]

    def hover(self, start: States) -> None:
        """Ends above the start, so that objects can be placed. A robot without a `tool_link` stays where it is."""
        self._go_above(start)
        joints, grips = self._tick().states.joints, {}
        for robot, finger in ((each, each.gripper.joint) for each in self._robots if each.gripper):
            wanted = np.where(np.isin(robot.joint_names, [finger]), start.joints[robot.name], np.nan)
            if np.nanmax(np.abs(wanted - joints[robot.name])) > _NEAR_JOINTS:  # else it keeps its hold, say on a rod
                grips[robot.name] = wanted
        if grips:
            self._follow(_GRIPPING, lambda _: Targets(joints=grips), lambda _: True)
        self._finish()

    def _go_above(self, start: States) -> None:
        states = self._tick().states
        top = max(_top(self._link.scene, each) for each in (states, start)) + CLEARANCE
        rises: Arrays = {}
        hovers: Arrays = {}
        for robot in (robot for robot in self._robots if robot.tool_link):
            for tools, joints in ((rises, states.joints[robot.name]), (hovers, start.joints[robot.name])):
                X_WT, lowest = _tool(robot, joints[0]), _lowest(robot, joints[0], self._up)
                tools[robot.name] = np.r_[X_WT[:3] + self._up * max(top - lowest, 0), X_WT[3:]]
        self._slide(rises)
        self._slide(hovers)

    def descend(self, start: States) -> None:
        """The last step is in joint space, since an arm can hold one tool pose in several ways."""
        self._go_above(start)  # someone may have jogged it meanwhile
        self._slide({r.name: _tool(r, start.joints[r.name][0]) for r in self._robots if r.tool_link})
        begin = self._tick().states.joints
        wanted = {
            r.name: np.where(np.isin(r.joint_names, arm_joints(r)), start.joints[r.name], np.nan) for r in self._robots
        }

        def gap(joints: Arrays) -> float:
            return max(np.nanmax(np.abs(joints[name] - end)) for name, end in wanted.items())

        self._follow(
            gap(begin) * _TURN / self._speed,
            lambda part: Targets(
                joints={name: begin[name] + part * (end - begin[name]) for name, end in wanted.items()}
            ),
            lambda joints: gap(joints) < _NEAR_JOINTS,
        )
        self._finish()

    def _slide(self, ends: Arrays) -> None:
        robots = [robot for robot in self._robots if robot.name in ends]
        joints = self._tick().states.joints
        begins = {robot.name: _tool(robot, joints[robot.name][0]) for robot in robots}
        moves = [poses.displacement(begins[name], end) for name, end in ends.items()]
        length = max((max(np.linalg.norm(move[:3]), _TURN * np.linalg.norm(move[3:])) for move in moves), default=0.0)
        self._follow(
            float(length) / self._speed,
            lambda part: Targets(tools={n: poses.interpolate(begins[n], end, part)[None] for n, end in ends.items()}),
            lambda joints: all(
                np.linalg.norm(_tool(r, joints[r.name][0])[:3] - ends[r.name][:3]) < _NEAR_TOOL for r in robots
            ),
        )

    def _follow(self, seconds: float, at: Callable[[float], Targets], is_there: Callable[[Arrays], bool]) -> None:
        link, start_ns = self._link, self._link.feed.now_ns
        while True:
            seen = self._tick()
            elapsed = (link.feed.now_ns - start_ns) / SECOND
            link.commander.send(at(min(elapsed / max(seconds, 1e-3), 1.0)), link.feed.now_ns)
            if elapsed >= seconds and is_there(seen.states.joints):
                return
            if elapsed > 2 * seconds + _PATIENCE:
                raise Halted("the robot does not get there. Something is in its way, or the start is out of its reach.")

    def _finish(self) -> None:
        for seen in self._link.during(_TRAILING):
            self._check(seen)

    def _tick(self) -> Seen:
        self._check(seen := self._link.tick())
        return seen


def _tool(robot: Robot, joints: np.ndarray) -> np.ndarray:
    return robot.link_poses(joints)[[link.name for link in robot.links].index(str(robot.tool_link))]


def _lowest(robot: Robot, joints: np.ndarray, up: np.ndarray) -> float:
    """Of all that moves with the tool."""
    whole, heights = set(robot.chain(str(robot.tool_link))), [float(_tool(robot, joints)[:3] @ up)]
    for link, X_WL in zip(robot.links, robot.link_poses(joints), strict=True):
        if link.surface is not None and set(robot.chain(link.name)) >= whole:
            heights.append(float((poses.transform_points(X_WL, link.surface.vertices) @ up).min()))
    return min(heights)


def _top(scene: Scene, states: States) -> float:
    """Of the objects that can move. The twin itself keeps robots out of fixtures, which may be as tall as a wall."""
    heights = [-float(scene.ground[3])]
    for item in (*scene.bodies, *scene.deformables):
        if item.name in states.poses:
            points = poses.transform_points(states.poses[item.name][0], item.particles.positions)
        elif item.name in states.particles:
            points = states.particles[item.name][0, :, :3]
        else:
            continue
        heights.append(float((points @ scene.ground[:3] + item.particles.radii).max()))
    return max(heights)
