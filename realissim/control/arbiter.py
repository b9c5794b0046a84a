"""Decides whose commands a robot obeys, and for how long. Times are ns on the twin's clock."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field

import numpy as np

from realissim.control.commands import Command, Grip, JointTarget, Refused, Stop, ToolPose, ToolTwist, Trajectory
from realissim.control.limits import Limits
from realissim.control.paths import Path
from realissim.scene.names import suggestion
from realissim.scene.robot import Robot

SILENCE_NS = 250_000_000  # ends a twist, a teleoperator's motion, and a source's claim on the arm
HANDOVER_NS = 500_000_000  # of a teleoperator's silence, before a policy is heard again
CHUNK_SILENCE_NS = 1_000_000_000  # ends chunks; or twice the gap between the last two, if that is longer
_STREAM = 3  # trajectories in a row, each sent before the last had ended, are chunks
_MOST_QUEUED = 64
_UNMOVED = 2e-3  # rad or m by which a command may differ from a joint that it cannot move

Goal = np.ndarray | Path | ToolPose | ToolTwist | None  # an array holds the arm's joint targets; None brakes


@dataclass(frozen=True)
class Source:
    name: str
    is_teleop: bool = False
    sender: Hashable = field(default=None, repr=False)  # tells apart those of one name


class Arbiter:
    def __init__(self, robot: Robot, limits: Limits) -> None:
        self._robot, self._limits = robot, limits
        self._finger = robot.gripper.joint if robot.gripper else None
        self.flush()

    def flush(self) -> None:
        """Forgets every command."""
        self.grip: Grip | None = None
        self.owner: Source | None = None  # whose command the arm had last
        self.has_commands = False  # since the last flush
        self._goal: Goal = None
        self._heard_ns, self._gap_ns, self._overlaps = 0, 0, 0
        self._teleop_ns: int | None = None
        self._queue: list[tuple[int, Trajectory]] = []  # with their starts
        self._waiting: tuple[Command, Source, int] | None = None  # for the owner to fall silent

    def submit(self, command: Command, source: Source, now_ns: int, positions: np.ndarray) -> None:
        """`positions` are all of the robot's joints. Raises `Refused`."""
        self._check(command, positions)
        if source.is_teleop:
            if self.owner is not None and not self.owner.is_teleop:
                self._goal, self._queue, self._waiting, self.owner = None, [], None, None
            self._teleop_ns = now_ns
        elif self._teleop_ns is not None and now_ns - self._teleop_ns < HANDOVER_NS:
            raise Refused("teleoperation has the robot.")
        self.has_commands = True
        if isinstance(command, JointTarget) and set(command.names).isdisjoint(self._limits.names):
            self._take_grip(command.names, command.positions, command.efforts)
        elif (
            isinstance(command, Trajectory)
            and command.positions.size == 1
            and command.names == (self._finger,)
            and command.delay <= 0
        ):
            self._take_grip(command.names, command.positions[0])
        elif self._is_free_for(source, now_ns) or isinstance(command, Stop):
            self._take(command, source, now_ns, positions)
        else:
            waited, self._waiting = self._waiting, (command, source, now_ns)
            if waited is not None and self.owner is not None and now_ns - self._heard_ns < now_ns - waited[2]:
                raise Refused(f"{self.owner.name} has the arm, and one source commands at a time. Stop one of them.")

    def goal(self, now_ns: int, positions: np.ndarray, velocities: np.ndarray) -> Goal:
        """What the arm is to do now. `velocities` are the arm's."""
        if self._waiting is not None and now_ns - self._heard_ns >= SILENCE_NS:
            (command, source, sent_ns), self._waiting = self._waiting, None
            if sent_ns >= self._heard_ns:  # else it was overruled
                self._take(command, source, sent_ns, positions)
        silence_ns = now_ns - self._heard_ns
        if silence_ns > SILENCE_NS and (isinstance(self._goal, ToolTwist) or (self.owner and self.owner.is_teleop)):
            self._goal, self._queue = None, []
        if silence_ns > max(CHUNK_SILENCE_NS, 2 * self._gap_ns):
            self._queue = []
            if isinstance(self._goal, Path) and self._overlaps >= _STREAM - 1:
                self._goal = None
        while self._queue and self._queue[0][0] <= now_ns:
            start_ns, trajectory = self._queue.pop(0)
            late = max(min(self._heard_ns, now_ns) - start_ns, 0) / 1e9
            self._goal = Path(trajectory, late, self._limits, positions[self._limits.columns], velocities)
        if isinstance(path := self._goal, Path):
            if (point := path.last_point) is not None:
                self._take_grip(path.trajectory.names, path.trajectory.positions[point])
            if path.is_over:
                self._goal = path.end
        return self._goal

    @property
    def current_goal(self) -> Goal:
        """What `goal` last gave, or has come since."""
        return self._goal

    def commander(self, now_ns: int) -> str:
        """Who has the arm: "teleop", "policy" or "none"."""
        if self.owner is not None and not self.owner.is_teleop:
            return "none" if self._goal is None else "policy"
        return "teleop" if self._teleop_ns is not None and now_ns - self._teleop_ns <= SILENCE_NS else "none"

    def _check(self, command: Command, positions: np.ndarray) -> None:
        robot = self._robot
        if isinstance(command, ToolPose | ToolTwist) and robot.tool_link is None:
            raise Refused(f"the robot has no tool. Add robots.{robot.name}.tool_link to the scene.")
        if not isinstance(command, JointTarget | Trajectory):
            return
        for name, targets in zip(command.names, command.positions.T, strict=True):
            if name not in robot.joint_names:
                raise Refused(f"{name!r:.60} is no joint that moves on its own. {suggestion(name, robot.joint_names)}")
            is_commanded = name == self._finger or name in self._limits.names
            if not is_commanded and np.abs(targets - positions[robot.joint_names.index(name)]).max() > _UNMOVED:
                raise Refused(f"'{name}' takes no commands. Make it one of `controlled_joints`, or the `gripper`.")

    def _is_free_for(self, source: Source, now_ns: int) -> bool:
        return self.owner in (None, source) or now_ns - self._heard_ns >= SILENCE_NS

    def _take(self, command: Command, source: Source, now_ns: int, positions: np.ndarray) -> None:
        if isinstance(command, Trajectory):
            overlaps = source == self.owner and (isinstance(self._goal, Path) or bool(self._queue))
            self._overlaps, self._gap_ns = (self._overlaps + 1, now_ns - self._heard_ns) if overlaps else (0, 0)
            if self._overlaps >= _STREAM - 1 and isinstance(path := self._goal, Path) and path.last_point is None:
                # Chunks that replace each other before any point is due would never move the gripper.
                self._take_grip(path.trajectory.names, path.trajectory.positions[0])
            start_ns = now_ns + round(command.delay * 1e9)
            earlier = [item for item in self._queue if item[0] < start_ns and source == self.owner]
            self._queue = [*earlier[: _MOST_QUEUED - 1], (start_ns, command)]
            if source != self.owner or isinstance(self._goal, ToolTwist):
                self._goal = None
        elif isinstance(command, JointTarget):
            limits = self._limits
            held = self._goal if isinstance(self._goal, np.ndarray) else positions[limits.columns]
            given = dict(zip(command.names, command.positions, strict=True))
            self._goal = np.array([given.get(name, now) for name, now in zip(limits.names, held, strict=True)])
            self._queue = []
            self._take_grip(command.names, command.positions, command.efforts)
        elif isinstance(command, Stop):
            self._goal, self._queue, self._waiting = None, [], None
        else:
            self._goal, self._queue = command, []
        self.owner, self._heard_ns = source, now_ns

    def _take_grip(self, names: tuple[str, ...], positions: np.ndarray, efforts: np.ndarray | None = None) -> None:
        if (gripper := self._robot.gripper) is None or gripper.joint not in names:
            return
        index, limits = names.index(gripper.joint), Limits.of(self._robot, [gripper.joint])
        effort = 0.0 if efforts is None else abs(float(efforts[index]))
        position = float(np.clip(positions[index], limits.lower[0], limits.upper[0]))
        self.grip = Grip(position, min(effort or gripper.effort, gripper.effort))
