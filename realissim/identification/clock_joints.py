"""A recording's joint positions at any instant. Ticks will not do: they see only the messages that had arrived."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np

from realissim.recording.inputs import Inputs
from realissim.recording.messages import MS, SECOND, Message
from realissim.recording.source import Recording
from realissim.recording.timeline import on_twin_clock
from realissim.scene.description import Scene

STEP_NS = 5 * MS
_HINDSIGHT_NS = 200 * MS  # by then, the messages on both sides of an instant have come


@dataclass(frozen=True, eq=False)
class JointLog:
    times_ns: np.ndarray  # [T] int64, on the twin's clock
    positions: np.ndarray  # [T, J], with no wrap in a continuous joint

    def at(self, times_ns: np.ndarray) -> np.ndarray:
        """[N, J]; the first or last positions outside the log."""
        own, wanted = self.times_ns - self.times_ns[0], times_ns - self.times_ns[0]
        columns = [np.interp(wanted, own, column) for column in self.positions.T]
        return np.reshape(columns, (len(columns), len(wanted))).T


def timed_messages(recording: Recording, scene: Scene, also: Collection[str] = ()) -> Iterator[Message]:
    """Those that a replay reads and those on the topics `also`, with receive times on the same clock."""
    subscriptions = Inputs(scene).subscriptions
    topics = recording.scene_topics & {item.topic for item in subscriptions}
    messages = recording.messages({*topics, *also})
    return messages if recording.ticks_ns else on_twin_clock(messages, subscriptions)


def read_joint_logs(recording: Recording, scene: Scene) -> dict[str, JointLog]:
    """Of the robots that are heard."""
    if not scene.robots:
        return {}
    inputs = Inputs(scene)
    rows: dict[str, list[tuple[int, np.ndarray]]] = {name: [] for name in inputs.robots}
    due_ns = received_ns = 0

    def sample_until(end_ns: int) -> None:
        nonlocal due_ns
        while due_ns <= end_ns:
            for name, robot in inputs.robots.items():
                if (positions := robot.positions(due_ns)) is not None:
                    rows[name].append((due_ns, positions))
            due_ns += STEP_NS

    for topic, _, received_ns, message in timed_messages(recording, scene):
        if not due_ns or received_ns - due_ns > SECOND:  # the start, or a pause
            due_ns = received_ns
        sample_until(received_ns - _HINDSIGHT_NS)
        inputs.receive(topic, message, received_ns)
    sample_until(received_ns)
    return {
        name: JointLog(np.array([time for time, _ in own], np.int64), np.unwrap([row for _, row in own], axis=0))
        for name, own in rows.items()
        if own
    }
