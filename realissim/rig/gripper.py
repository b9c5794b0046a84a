"""The driver of the rig's gripper: it moves the fingers to a position, and squeezes what stops them on the way."""

from __future__ import annotations

from realissim.rig import arm
from realissim.rig.model import STEP_NS
from realissim.rig.world import World

SPEED = 0.1  # m/s of one finger, at most
TOLERANCE = 0.001  # m
STALL_SPEED, STALL_NS = 0.002, 200_000_000  # m/s, for so long


class Gripper:
    """Positions are those of the joint `finger`: half the opening. Call `update` once for each step of the world."""

    def __init__(self, world: World) -> None:
        self._world = world
        self.command(self.position)

    @property
    def position(self) -> float:
        return float(self._world.joint_positions[-1])

    @property
    def effort(self) -> float:
        """N on the joint, which the two fingers share; negative while it closes."""
        return self._world.grip_force

    @property
    def has_arrived(self) -> bool:
        return abs(self.position - self._goal) < TOLERANCE

    @property
    def is_stalled(self) -> bool:
        return not self.has_arrived and self._world.time_ns - self._moved_ns > STALL_NS

    def command(self, position: float, effort: float = 0.0, speed: float = 0.0) -> None:
        """An effort or speed of zero, or more than it has, stands for all that it has."""
        self._goal, self._speed = position, min(speed or SPEED, SPEED)
        self._moved_ns = self._world.time_ns
        self._world.limit_grip_force(min(effort or arm.GRIP_FORCE, arm.GRIP_FORCE))
        # A squeeze goes on without a break, and a release starts at once.
        low, high = sorted((self.position, position))
        self._target = min(max(self._world.joint_targets[-1], low), high)

    def update(self) -> float:
        """The joint's target."""
        if abs(self._world.joint_velocities[-1]) > min(STALL_SPEED, self._speed / 2):
            self._moved_ns = self._world.time_ns
        step = self._speed * STEP_NS / 1e9
        self._target += min(max(self._goal - self._target, -step), step)
        return float(self._target)
