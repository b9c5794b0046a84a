"""Whether the real robots follow, and why not. Times are ns on the twin's clock."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from realissim.control.follower import Follower
from realissim.control.limits import MAX_FOLLOWING_ERROR
from realissim.control.motion import SimulatedRobot
from realissim.control.reasons import NOT_YET, TIME_JUMPED, Reason
from realissim.control.splines import Spline
from realissim.scene.state import Status

STALE_CAMERAS_NS, STALE_JOINTS_NS = 500_000_000, 200_000_000
LONGEST_TICK_NS = 1_000_000_000  # after a longer gap, what was commanded before it is out of date
_STILL_NS, _STILL = 200_000_000, 0.005  # a robot is at rest if it has moved less than these rad in this time
_AT_LIMIT = 1e-3  # rad beyond a limit that are put down to the encoder
_STUCK_NS = 1_500_000_000  # for which the follower may find nothing that it may send


@dataclass(frozen=True, eq=False)
class Evidence:
    """What one tick knows of the real world."""

    time_ns: int
    joints: Mapping[str, np.ndarray]  # as measured, by robot
    joints_ns: Mapping[str, int | None]  # the time of the oldest of each arm's newest positions
    frames_ns: Mapping[str, int | None] = field(default_factory=dict)  # of each camera's newest usable frame
    statuses: Mapping[str, Status] = field(default_factory=dict)


class Arming:
    """For all robots that have a follower, together."""

    def __init__(self, robots: Mapping[str, SimulatedRobot]) -> None:
        self._robots = robots
        self.followers = {name: Follower(item.robot, item.obstacles) for name, item in robots.items()}
        self.reason: Reason | None = NOT_YET  # None while armed
        self.max_following_error = MAX_FOLLOWING_ERROR
        self._recent: deque[Evidence] = deque()
        self._sent_ns, self._misses = dict.fromkeys(robots, 0), dict.fromkeys(robots, 0)

    @property
    def is_armed(self) -> bool:
        return self.reason is None

    def must_wait(self, name: str) -> bool:
        """Whether the simulated robot is to stand still until the follower has found a way to it."""
        return self.is_armed and self._misses[name] > 1

    def observe(self, evidence: Evidence, jumped: bool = False) -> Reason | None:
        """Takes each tick's. Returns why the caller must `disarm`, if so."""
        recent = self._recent
        if jumped or (recent and not 0 <= evidence.time_ns - recent[-1].time_ns <= LONGEST_TICK_NS):
            recent.clear()
        was_broken = not recent
        recent.append(evidence)
        while len(recent) > 2 and recent[1].time_ns <= evidence.time_ns - _STILL_NS:
            recent.popleft()
        if not self.is_armed:
            return None
        return TIME_JUMPED if was_broken else _unhealthy(evidence) or self._astray(evidence)

    def forget(self) -> None:
        """What was observed no longer holds, so there is no arming before the next ticks."""
        self._recent.clear()

    def arm(self, now_ns: int) -> Reason | None:
        """Puts each simulated robot where the real one is, and forgets all commands. Returns why not, if so."""
        if self.is_armed:
            return None
        if not self._recent or not 0 <= now_ns - self._recent[-1].time_ns <= STALE_JOINTS_NS:
            return Reason("not_running", "the twin is not ticking. Check its clock and its lifecycle state.")
        evidence = self._recent[-1]
        if refusal := _unhealthy(evidence) or next(
            filter(None, (self._unready(n, now_ns) for n in self._robots)), None
        ):
            return refusal
        for name, robot in self._robots.items():
            robot.arbiter.flush()
            robot.place(evidence.joints[name])
            self.followers[name].start(now_ns, evidence.joints[name])
            self._sent_ns[name], self._misses[name] = now_ns, 0
        self.reason = None
        return None

    def disarm(self, now_ns: int, reason: Reason) -> dict[str, Spline]:
        """Forgets all commands. Returns plans to stop; a robot without one ends its last trajectory."""
        was_armed, self.reason = self.is_armed, reason
        for robot in self._robots.values():
            robot.arbiter.flush()
        moving = [name for name, follower in self.followers.items() if was_armed and follower.is_moving(now_ns)]
        return {name: plan for name in moving if (plan := self.followers[name].plan(now_ns, None)) is not None}

    def plans(self, now_ns: int) -> dict[str, Spline]:
        """To where the simulated robots are, for `Follower.splice`. There are none while disarmed."""
        if not self.is_armed:
            return {}
        self._misses = {name: misses + 1 for name, misses in self._misses.items()}
        plans = {name: self.followers[name].plan(now_ns, robot.positions) for name, robot in self._robots.items()}
        return {name: plan for name, plan in plans.items() if plan is not None}

    def record(self, name: str, spline: Spline) -> None:
        """As `Follower.record`."""
        self.followers[name].record(spline)
        self._sent_ns[name], self._misses[name] = int(spline.times_ns[0]), 0

    def _astray(self, evidence: Evidence) -> Reason | None:
        for name, follower in self.followers.items():
            measured_ns = min(evidence.joints_ns[name] or 0, evidence.time_ns)
            errors, limits = follower.errors(measured_ns, evidence.joints[name]), follower.limits
            if not errors[worst := int(errors.argmax())] <= self.max_following_error:
                error = errors[worst] * limits.unit[worst]
                return Reason(
                    "following_error",
                    f"{name}'s {limits.names[worst]} has a following error of {error:.3f}. "
                    "Check that its controller is active, takes the trajectories and has "
                    "interpolate_from_desired_state set, and that nothing holds the arm back.",
                )
            if self.must_wait(name) and evidence.time_ns - self._sent_ns[name] > _STUCK_NS:
                return Reason("following_error", f"{name} has no way of following within its limits. Arm it again.")
        return None

    def _unready(self, name: str, now_ns: int) -> Reason | None:
        follower, robot, evidence = self.followers[name], self._robots[name], self._recent[-1]
        limits, positions = follower.limits, evidence.joints[name]
        arm = positions[limits.columns]
        heard = [item for item in self._recent if name in item.joints]
        earlier = np.array([item.joints[name][limits.columns] for item in heard])
        moved = np.abs(limits.difference(earlier, arm) / limits.unit).max()
        if evidence.time_ns - heard[0].time_ns < _STILL_NS / 2 or moved > _STILL or follower.is_moving(now_ns):
            return Reason("moving", f"{name} is moving, or has only just been heard. Wait until it is seen at rest.")
        beyond = np.maximum(limits.lower - arm, arm - limits.upper) / limits.unit
        if beyond.max() > _AT_LIMIT:
            return Reason(
                "outside_limits", f"{name}'s {limits.names[beyond.argmax()]} is beyond its limits. Jog it back."
            )
        if (robot.obstacles.wall_gaps(robot.robot.link_poses(positions)[None]) < 0).any():
            return Reason("outside_limits", f"{name}'s tool is outside its workspace. Jog it in, or widen `workspace`.")
        for item, status in evidence.statuses.items():
            if status is Status.LOCATING:
                return Reason("object_locating", f"{item} has not been found yet. Put it where the cameras see it.")
        return None


def _unhealthy(evidence: Evidence) -> Reason | None:
    def is_stale(time_ns: int | None, most_ns: int) -> bool:
        return time_ns is None or abs(evidence.time_ns - time_ns) > most_ns

    for name, time_ns in evidence.joints_ns.items():
        if name not in evidence.joints or is_stale(time_ns, STALE_JOINTS_NS):
            return Reason(
                "stale_joints", f"the joints of {name} are stale (over 0.2 s old). Check its driver and clock."
            )
    if evidence.frames_ns and all(is_stale(time_ns, STALE_CAMERAS_NS) for time_ns in evidence.frames_ns.values()):
        return Reason("stale_cameras", "all cameras are stale (over 0.5 s old). `status` says why.")
    for name, status in evidence.statuses.items():
        if status is Status.LOST:
            return Reason("object_lost", f"the object {name} is lost. Put it where the cameras see it.")
    return None
