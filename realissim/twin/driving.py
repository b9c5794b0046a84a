"""The twin's robots under command: offline, or leading the real ones. Times are ns on the twin's clock."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from realissim.control.arbiter import Source
from realissim.control.arming import Arming, Evidence
from realissim.control.commands import Command, Refused
from realissim.control.follower import load_ruckig
from realissim.control.limits import arm_joints
from realissim.control.motion import SimulatedRobot
from realissim.control.proximity import Proximity
from realissim.errors import UserError
from realissim.scene.batches import link_contacts
from realissim.scene.description import Scene
from realissim.scene.observation import Observation
from realissim.scene.state import Status
from realissim.twin.lookahead import Lookahead
from realissim.twin.robots import Robots
from realissim.twin.snapshot import Snapshot
from realissim.twin.twin import Twin

LONGEST_MOVE = 0.12  # s; of a longer gap between ticks, the robots move only for this long


class Driving:
    """What both modes share: the simulated robots, and the objects that their fingers and links meet."""

    def __init__(self, scene: Scene) -> None:
        self._scene, self._proximity = scene, Proximity(scene)
        self.robots = {robot.name: SimulatedRobot(scene, robot, self._proximity) for robot in scene.robots}
        self.reset()

    def reset(self) -> None:
        self.flush()
        self._time_ns: int | None = None
        self._particles: dict[str, np.ndarray] = {}
        self._proximity.is_present[self._proximity.first_body :] = False

    @property
    def is_armed(self) -> bool:
        """Whether real robots follow."""
        return False

    def flush(self) -> None:
        for robot in self.robots.values():
            robot.arbiter.flush()

    def submit(self, name: str, command: Command, source: Source, now_ns: int) -> None:
        """Raises `Refused`."""
        robot = self.robots[name]
        if robot.positions is None:
            raise Refused("the robot's joints have not been heard yet.")
        robot.arbiter.submit(command, source, now_ns, robot.positions)

    def _elapsed(self, time_ns: int) -> float:
        before_ns, self._time_ns = self._time_ns, time_ns
        return 0.0 if before_ns is None else max(time_ns - before_ns, 0) / 1e9

    def _joints(self) -> dict[str, np.ndarray]:
        return {name: robot.positions for name, robot in self.robots.items() if robot.positions is not None}

    def _meet(self, snapshot: Snapshot) -> None:
        items = {n: i for n, i in (snapshot.objects | snapshot.deformables).items() if i.status is not Status.LOCATING}
        self._particles = {name: item.particles for name, item in items.items()}
        for shape, body in enumerate(self._scene.bodies, self._proximity.first_body):
            self._proximity.X_WS[shape] = snapshot.objects[body.name].pose
            self._proximity.is_present[shape] = body.name in items


class Offline(Driving):
    """The simulated robots are all there is."""

    def reset(self) -> None:
        super().reset()
        for robot in self.robots.values():
            robot.place(robot.robot.start_positions)
        for robot in self.robots.values():
            if robot.robot.tool_link and not robot.robot.start_joints:
                robot.unfold()

    def step(self, twin: Twin, time_ns: int, restarted: bool = False) -> tuple[Observation, Snapshot]:
        dt = min(self._elapsed(time_ns), LONGEST_MOVE) * (not restarted)
        for robot in self.robots.values():
            robot.step(time_ns, dt, self._particles)
        observation = Observation(time_ns, joints=self._joints(), restarted=restarted)
        snapshot = twin.step(observation)
        self._meet(snapshot)
        return observation, snapshot


class Lead(Driving):
    """The twin tracks with the real robots' joints, as in mirror mode. What it shows is the simulated robots.

    Each tick: `Twin.step`, `arming.observe` with `evidence`, the commands, `move`, `arming.plans`, and `show`.
    """

    def __init__(self, scene: Scene) -> None:
        check_lead(scene)
        super().__init__(scene)
        self.arming = Arming({robot.name: self.robots[robot.name] for robot in scene.robots if robot.command_topic})
        self._lookahead = Lookahead(scene, self._proximity)

    def reset(self) -> None:
        super().reset()
        self._shown, self._since_shown, self._dt = Robots(self._scene), 0.0, 0.0
        self._frames_ns: dict[str, int | None] = {camera.name: None for camera in self._scene.cameras}

    @property
    def is_armed(self) -> bool:
        return self.arming.is_armed

    def submit(self, name: str, command: Command, source: Source, now_ns: int) -> None:
        if name not in self.arming.followers:
            raise Refused(f"the robot mirrors the real one. To lead it, add robots.{name}.command_topic to the scene.")
        super().submit(name, command, source, now_ns)

    def evidence(self, observation: Observation, tracked: Snapshot, joints_ns: Mapping[str, int | None]) -> Evidence:
        latencies = {camera.name: round(camera.latency * 1e9) for camera in self._scene.cameras}
        self._frames_ns |= {frame.camera: frame.time_ns + latencies[frame.camera] for frame in observation.frames}
        statuses = {name: item.status for name, item in (tracked.objects | tracked.deformables).items()}
        return Evidence(observation.time_ns, observation.joints, joints_ns, dict(self._frames_ns), statuses)

    def move(self, observation: Observation) -> None:
        """While disarmed, a simulated robot mirrors the real one until it gets a command, and then rehearses."""
        self._since_shown = self._elapsed(observation.time_ns)
        self._dt = min(self._since_shown, LONGEST_MOVE) * (not observation.restarted)
        for name, measured in observation.joints.items():
            robot = self.robots[name]
            if not (robot.arbiter.has_commands or (self.arming.is_armed and name in self.arming.followers)):
                robot.place(measured)
                continue
            robot.adopt(measured)
            if self.arming.must_wait(name):
                robot.halt()
            else:
                robot.step(observation.time_ns, self._dt, self._particles)

    def show(self, twin: Twin, observation: Observation, tracked: Snapshot) -> Snapshot:
        """While disarmed nothing will come of a simulated robot's motion, so the objects stay where they are seen."""
        joints, snapshot = self._joints(), tracked
        if not (self.arming.is_armed and twin.settings.physics):
            self._lookahead.forget()
        elif (later := self._lookahead.predict(twin.state, observation.joints, joints, self._dt)) is not None:
            contacts = link_contacts(self._scene, self._lookahead.link_wrenches(), tracked.robots)
            snapshot = replace(twin.snapshot(later), contacts=contacts)
        self._shown.follow(joints, self._since_shown)
        self._meet(snapshot)
        return replace(snapshot, robots=self._shown.snapshots())


def check_lead(scene: Scene) -> None:
    led = [robot for robot in scene.robots if robot.command_topic]
    if not led:
        raise UserError(
            f"{scene.path or 'The scene'}: no robot has a `command_topic`, so there is none to lead. Name its "
            "controller's topic, such as /arm_controller/joint_trajectory, or use the mode mirror or offline."
        )
    for robot in led:
        if not arm_joints(robot):
            raise UserError(f"{scene.path}: robots.{robot.name} has a `command_topic`, but no joint to send on it.")
        if sum(other.command_topic == robot.command_topic for other in led) > 1:
            raise UserError(
                f"{scene.path}: two robots have the `command_topic` {robot.command_topic}. Give each its own."
            )
    load_ruckig()
