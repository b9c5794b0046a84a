"""The delay with which a real robot follows the simulated one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.special import stdtrit

from realissim.identification.calibration_file import Estimate
from realissim.identification.clock_joints import JointLog, read_joint_logs, timed_messages
from realissim.recording.episode_folders import is_episode
from realissim.recording.episodes import open_episode
from realissim.recording.source import open_recording
from realissim.recording.topics import absolute
from realissim.scene.description import Scene
from realissim.scene.robot import Robot

_TRAJECTORY = "trajectory_msgs/msg/JointTrajectory"
_DELAYS = np.arange(-0.05, 1.0, 0.002)  # s that are tried
_WINDOW = 0.5  # s of motion that give one opinion
_MAX_GAP = 0.25  # s between two commands of one stream
_MOVING = 0.02  # rad/s or m/s
_EXPLAINED = 0.3  # of a window's motion, which its best delay may leave as error
_FEWEST_WINDOWS = 3
_FLOOR = 0.002  # s by which stamps and ticks are uncertain
_NO_COMMANDS = (
    "No recording holds its commands. Record an episode in the mode `lead`, or a bag with its `command_topic`."
)
_TOO_LITTLE = "It did not follow a stream of commands for long enough. Arm it in `lead`, and move it for a few seconds."


@dataclass(frozen=True, eq=False)
class Lead:
    """Where a simulated robot was while its real one followed, and where the real one was."""

    simulated: JointLog
    measured: JointLog


def following_delays(scene: Scene, paths: Sequence[Path]) -> dict[str, Estimate]:
    found = [_of_episode(scene, path) if is_episode(path) else _of_bag(scene, path) for path in paths]
    return {robot.name: fit_delay([own[robot.name] for own in found if robot.name in own]) for robot in scene.robots}


def fit_delay(leads: Sequence[Lead]) -> Estimate:
    if not leads:
        return Estimate.undetermined(0.0, _NO_COMMANDS)
    opinions = [delay for lead in leads for delay in _window_delays(lead)]
    if len(opinions) < _FEWEST_WINDOWS:
        return Estimate.undetermined(0.0, _TOO_LITTLE)
    # Neighbouring windows see one stroke, so two count as one.
    delay, count = float(np.mean(opinions)), max(len(opinions) / 2, 2)
    half = stdtrit(count - 1, 0.975) * np.std(opinions, ddof=1) / np.sqrt(count) + _FLOOR
    return Estimate.fitted(delay, delay - half, delay + half, 0.0)


def _window_delays(lead: Lead) -> list[float]:
    """For each stretch of the simulated robot's motion, when the real one does the same."""
    times_ns, delays = lead.simulated.times_ns, []
    times = (times_ns - times_ns[0]) / 1e9
    streams = np.cumsum(np.diff(times, prepend=0) > _MAX_GAP)
    windows = np.cumsum(np.diff(streams, prepend=0) + np.diff(times // _WINDOW, prepend=0) > 0)
    for window in np.unique(windows):
        own = np.flatnonzero(windows == window)
        wanted, span = lead.simulated.positions[own], times[own[-1]] - times[own[0]]
        if span < _WINDOW / 2 or (speed := np.linalg.norm(np.ptp(wanted, axis=0)) / span) < _MOVING:
            continue
        later_ns = times_ns[own] + np.round(1e9 * _DELAYS).astype(np.int64)[:, None]
        reached = lead.measured.at(later_ns.ravel()).reshape(*later_ns.shape, -1)
        errors = np.sqrt(((reached - wanted) ** 2).sum(2).mean(1))
        best = int(errors.argmin())
        recorded = later_ns[best, -1] < lead.measured.times_ns[-1]
        if recorded and 0 < best < len(_DELAYS) - 1 and errors[best] < _EXPLAINED * speed * span:
            delays.append(float(_DELAYS[best]))
    return delays


def _controlled(robot: Robot) -> list[int]:
    return [robot.joint_names.index(name) for name in robot.controlled_joints or robot.joint_names]


def _of_episode(scene: Scene, path: Path) -> dict[str, Lead]:
    episode, leads = open_episode(path), {}
    for robot in scene.robots if episode.mode == "lead" else ():
        if robot.name in episode.measured_joints and robot.name in episode.states.joints:
            simulated, measured = episode.states.joints[robot.name], episode.measured_joints[robot.name]
            known, own = np.isfinite(measured).all(1), _controlled(robot)
            if (led := episode.armed & np.isfinite(simulated).all(1)).any() and known.any():
                leads[robot.name] = Lead(
                    JointLog(episode.times_ns[led], simulated[led][:, own]),
                    JointLog(episode.times_ns[known], measured[known][:, own]),
                )
    return leads


def _of_bag(scene: Scene, path: Path) -> dict[str, Lead]:
    """Each of the follower's trajectories ends where the simulated robot is as it is sent."""
    with open_recording(path, scene) as recording:
        topics = {absolute(robot.command_topic): robot for robot in scene.robots if robot.command_topic}
        topics = {
            t: robot for t, robot in topics.items() if t in recording.topics and recording.topics[t].type == _TRAJECTORY
        }
        if not topics:
            return {}
        ends: dict[str, dict[int, list[float]]] = {topic: {} for topic in topics}
        for topic, _, received_ns, message in timed_messages(recording, scene, topics):
            if topic in topics and len(message.points):
                end = dict(zip(message.joint_names, message.points[-1].positions, strict=False))
                row = [end.get(topics[topic].joint_names[i], np.nan) for i in _controlled(topics[topic])]
                if np.isfinite(row).all():
                    ends[topic][received_ns] = row
        logs = read_joint_logs(recording, scene)
    return {
        robot.name: Lead(
            JointLog(np.array(list(ends[topic]), np.int64), np.array(list(ends[topic].values()))),
            JointLog(logs[robot.name].times_ns, logs[robot.name].positions[:, _controlled(robot)]),
        )
        for topic, robot in topics.items()
        if ends[topic] and robot.name in logs
    }
