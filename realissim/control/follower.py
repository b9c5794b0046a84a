"""Turns the simulated robot's joints into trajectories for the real one. Times are ns on the twin's clock.

Each trajectory starts from where the last has got to, and ends at rest where the simulated robot is. So braking is
always part of what was checked, and sending nothing more is always safe.
"""

from __future__ import annotations

from collections import deque
from types import ModuleType

import numpy as np

from realissim.control.limits import Limits, arm_joints
from realissim.control.obstacles import Obstacles
from realissim.control.splines import Spline
from realissim.errors import UserError
from realissim.scene.robot import Robot

# Shares of the limits of velocity, acceleration and jerk. Ruckig plans with the first. The controller's quintics stray
# from the plan (in jerk by up to 2.2 times), and must keep to the second. The rest is for messages that come unevenly.
_PLANNED, _SENT = (0.88, 0.62, 0.25), (0.94, 0.8, 0.6)
JITTER = 0.003  # s by which one message may take longer to take effect than another
MAX_DELAY_NS = 250_000_000  # by which the real robot may trail what was sent without that being an error
_SHORTEST_APPROACH = 0.1  # s
_MOST_POINTS = 40
_COLLISION_SAMPLES = 6
_WALL_SAMPLE_NS = 10_000_000
_WALL_MARGIN = 3e-4  # m, for the tool's way between two samples
_HISTORY_STEP_NS = 10_000_000


def load_ruckig() -> ModuleType:
    try:
        import ruckig
    except ImportError:
        raise UserError('Mode lead needs Ruckig. Install the `lead` extra: pip install "realissim[lead]".') from None
    return ruckig


class Follower:
    def __init__(self, robot: Robot, obstacles: Obstacles) -> None:
        self._ruckig, self._robot, self._obstacles = load_ruckig(), robot, obstacles
        self.limits = limits = Limits.of(robot, arm_joints(robot))
        # A message that is late by JITTER finds the arm that much further on, and the quintic to its first point
        # makes up for it with 1.9 e/T, 5.8 e/T^2 and 60 e/T^3. That point is far enough ahead for these to fit.
        error, spare = limits.velocity * JITTER, 1 - np.array(_SENT)[:, None]
        needs = np.array([[1.9], [5.8], [60]]) * error / (spare * limits.rates)
        self.approach = max(float((needs ** (1 / np.array([[1], [2], [3]]))).max()), _SHORTEST_APPROACH)  # s
        self._rates = limits.rates * np.array(_PLANNED)[:, None]
        self._rates[2] = np.minimum(self._rates[2], 2 * self._rates[1] / self.approach)  # more is lost between points
        self._past: deque[Spline] = deque()  # what was sent lately; each starts where it took over from the last
        self._others = np.zeros(len(robot.joint_names))  # the joints that it does not move

    def start(self, now_ns: int, positions: np.ndarray) -> None:
        """From a robot that rests at these joints (all of them)."""
        self._others = positions.copy()
        states = np.zeros((2, 3, len(self.limits.names)))
        states[:, 0] = positions[self.limits.columns].clip(self.limits.lower, self.limits.upper)
        self._past = deque([Spline(np.array([now_ns - 1, now_ns]), states)])

    def is_moving(self, now_ns: int) -> bool:
        """Whether what was last sent is still under way. A time long before it is that of a clock set back."""
        if not self._past or not self._past[-1].times_ns[0] - 2 * MAX_DELAY_NS <= now_ns < self._past[-1].times_ns[-1]:
            return False
        return bool(np.ptp(self._past[-1].states[:, 0] / self.limits.unit, axis=0).max() > 1e-5)

    def plan(self, now_ns: int, positions: np.ndarray | None) -> Spline | None:
        """To these joints (all of them), or with None to a stop. There is no plan if it would touch an obstacle."""
        self._others = self._others if positions is None else positions
        start = self._past[-1].at(np.array([now_ns]))[0]
        target = (
            None if positions is None else positions[self.limits.columns].clip(self.limits.lower, self.limits.upper)
        )
        spline = self._along_line(now_ns, start, target)
        if spline is None or not self._keeps_limits(spline):  # as on a sharp turn
            spline = self._joint_by_joint(now_ns, start, target)
        if spline is None:
            return None
        times_ns = now_ns + np.linspace(0, spline.times_ns[-1] - now_ns, _COLLISION_SAMPLES + 1).astype(np.int64)
        samples = spline.at(times_ns)[:, 0]
        if np.ptp(samples, axis=0).max() < 1e-5:
            return spline
        gaps = self._obstacles.gaps(self._link_poses(samples))
        return spline if self._obstacles.keeps_clear(gaps[0], gaps[1:], 0) else None

    def splice(self, plan: Spline, now_ns: int) -> Spline | None:
        """What the controller will make of a plan that is sent right now; None if it must not be sent.

        The first point is where the controller is, and is not part of the message.
        """
        if not self._past[-1].times_ns[0] <= now_ns < plan.times_ns[0] + self.approach * 0.5e9:
            return None
        start = self._past[-1].at(np.array([now_ns]))
        spline = Spline(np.r_[now_ns, plan.times_ns[1:]], np.concatenate([start, plan.states[1:]]))
        return spline if self._keeps_limits(spline) and self._keeps_inside(spline) else None

    def record(self, spline: Spline) -> None:
        """It has been sent, as `splice` gave it."""
        self._past.append(spline)
        while self._past[1].times_ns[0] < spline.times_ns[0] - 4 * MAX_DELAY_NS:
            self._past.popleft()

    def errors(self, time_ns: int, positions: np.ndarray) -> np.ndarray:
        """Of joints measured at this time, from the nearest place on their recent and coming way; in `Limits.unit`."""
        times_ns = np.arange(time_ns - MAX_DELAY_NS, self._past[-1].times_ns[-1], _HISTORY_STEP_NS)
        owners = np.maximum(np.searchsorted([spline.times_ns[0] for spline in self._past], times_ns, "right") - 1, 0)
        way = [self._past[index].at(times_ns[owners == index])[:, 0] for index in np.unique(owners)]
        way.append(self._past[-1].states[-1:, 0])
        errors = np.abs(self.limits.difference(np.concatenate(way), positions[self.limits.columns])) / self.limits.unit
        return errors[errors.max(1).argmin()]

    def _along_line(self, now_ns: int, start: np.ndarray, target: np.ndarray | None) -> Spline | None:
        """Smooths the progress along one line in joint space, and lets the motion across it die away meanwhile.

        Joints that are smoothed each for itself lag by different times, which takes the tool millimetres off its way.
        """
        line = start[1] if target is None else target - start[0]
        if (length := np.linalg.norm(line / self.limits.velocity)) < 1e-9:
            return None
        direction = line / length
        along = np.r_[0, start[1:] @ (direction / self.limits.velocity**2)][:, None]
        rates = (self._rates / np.maximum(np.abs(direction), 1e-12)).min(1, keepdims=True)
        if (motion := self._smoothed(along, None if target is None else np.array([length]), rates)) is None:
            return None
        offsets_ns, states = motion
        across = start - along * direction
        fading = Spline(offsets_ns[[0, -1]], np.array([across, across * [[1], [0], [0]]]))
        return Spline(now_ns + offsets_ns, states * direction + fading.at(offsets_ns))

    def _joint_by_joint(self, now_ns: int, start: np.ndarray, target: np.ndarray | None) -> Spline | None:
        motion = self._smoothed(start, target, self._rates)
        return None if motion is None else Spline(now_ns + motion[0], motion[1])

    def _smoothed(
        self, start: np.ndarray, target: np.ndarray | None, rates: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """The times in ns and the states of a spline from the `start` state to rest, within `rates` [3, joints]."""
        ruckig, count = self._ruckig, start.shape[1]
        # State to state only. Given waypoints, Ruckig would send the motion to a cloud service.
        request, motion = ruckig.InputParameter(count), ruckig.Trajectory(count)
        settled = np.where(np.abs(start) < 1e-9, 0, start)  # it fails on rounding errors
        request.current_position, request.current_velocity, request.current_acceleration = settled.tolist()
        request.max_velocity, request.max_acceleration, request.max_jerk = rates.tolist()
        if target is None:
            request.control_interface = ruckig.ControlInterface.Velocity
        else:
            request.target_position = target.tolist()
        try:
            if ruckig.Ruckig(count).calculate(request, motion) not in (ruckig.Result.Working, ruckig.Result.Finished):
                return None
        except ruckig.RuckigError:
            return None
        spacing = max(self.approach / 3, motion.duration / _MOST_POINTS)
        times = self.approach + spacing * np.arange(max(np.ceil((motion.duration - self.approach) / spacing), 0) + 1)
        offsets_ns = np.round(times * 1e9).astype(np.int64)
        states = np.array([start, *(motion.at_time(min(time, motion.duration)) for time in offsets_ns / 1e9)])
        states[-1, 0], states[-1, 1:] = states[-1, 0] if target is None else target, 0
        return np.r_[0, offsets_ns], states

    def _keeps_limits(self, spline: Spline) -> bool:
        limits, (least, most) = self.limits, spline.extremes()
        rates = limits.rates * np.array(_SENT)[:, None]
        in_range = (least[0] >= limits.lower - 1e-12) & (most[0] <= limits.upper + 1e-12)
        return bool(in_range.all() and (np.maximum(most[1:], -least[1:]) <= rates).all())  # false for NaN

    def _keeps_inside(self, spline: Spline) -> bool:
        if self._robot.workspace is None:
            return True
        times_ns = np.arange(spline.times_ns[0], spline.times_ns[-1] + _WALL_SAMPLE_NS, _WALL_SAMPLE_NS)
        gaps = self._obstacles.wall_gaps(self._link_poses(spline.at(times_ns)[:, 0]))
        return bool((gaps >= np.clip(gaps[0] - 1e-9, 0, _WALL_MARGIN)).all())

    def _link_poses(self, arm: np.ndarray) -> np.ndarray:
        positions = np.tile(self._others, (len(arm), 1))
        positions[:, self.limits.columns] = arm
        return self._robot.link_poses(positions)
