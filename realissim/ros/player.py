"""Publishes a recording on a scene's topics, as its drivers once did."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from rclpy.duration import Duration
from rclpy.node import Node
from rosgraph_msgs.msg import Clock
from std_msgs.msg import String

from realissim.errors import UserError
from realissim.recording.messages import CAMERA_INFO, JOINT_STATE, MS, SECOND, STRING, TF_MESSAGE, Message, stamp_of
from realissim.recording.source import Recording, open_recording, read_robot_descriptions
from realissim.recording.timeline import on_twin_clock
from realissim.recording.topics import TF_STATIC, absolute, scene_subscriptions
from realissim.ros.context import RosContext, on_interrupt
from realissim.ros.feed import Offer
from realissim.ros.messages import from_recorded, has_tf, message_class, time_message
from realissim.scene.description import Scene
from realissim.scene.loader import description_topics, load_scene

_CLOCK_STEP = 5 * MS
_SETTLING = 0.5  # s after the last subscriber appears, in which it adapts its QoS
_TAIL = 40 * MS  # after the last message: lets a tick use it, and parts one pass of a loop from the next
_MAX_LATENESS, _THINNED = 50 * MS, 100 * MS  # when later than the first, a camera's images are the second apart
_MAX_PAUSE = 60 * SECOND  # a longer silence is skipped


def play(
    scene_path: str | Path,
    recording: str | Path,
    *,
    speed: float = 1.0,
    loop: bool = False,
    clock: bool = False,
    wait: float = 5.0,
    ros_args: Sequence[str] = (),
    say: Callable[[str], None] = print,
    should_stop: Callable[[], bool] = lambda: False,
) -> int:
    """Plays until the end, SIGINT, SIGTERM or `should_stop`, after waiting up to `wait` s for subscribers.

    Returns the ns added to the recording's stamps. With `clock` that is 0, and /clock is published. Without, stamps
    follow the system's clock, so the shift holds throughout only for one pass at speed 1.
    """
    if not 0.001 <= speed <= 1000:
        raise UserError(f"The speed must be from 0.001 to 1000, not {speed}.")
    topics = description_topics(scene_path)
    descriptions = read_robot_descriptions(recording, topics)
    scene = load_scene(scene_path, descriptions)
    with open_recording(recording, scene) as source, closing(RosContext(ros_args)) as context:
        node = context.node("realissim_player", has_parameters=False)
        player = _Player(node, scene, source, speed, clock, say, should_stop)
        for topic, text in {absolute(topics[name]): text for name, text in descriptions.items()}.items():
            node.create_publisher(String, topic, Offer(STRING, True, True).qos(1)).publish(String(data=text))
        with on_interrupt(player.interrupt):
            player.say_warnings()
            player.await_subscribers(wait)
            player.play_once()
            while loop and not player.is_stopped():
                player.play_once()
            player.flush()
        if player.skipped:
            say(f"{player.skipped} images were skipped to keep up. To send all, lower the speed or play with a clock.")
        return player.first_shift_ns or 0


class _Player:
    def __init__(
        self,
        node: Node,
        scene: Scene,
        recording: Recording,
        speed: float,
        clock: bool,
        say: Callable[[str], None],
        should_stop: Callable[[], bool],
    ) -> None:
        self.first_shift_ns: int | None = None
        self._recording, self._speed, self._say, self._should_stop = recording, speed, say, should_stop
        self._interrupted, self._warnings_said = False, 0
        self._subscriptions = scene_subscriptions(scene)
        types = {topic: recording.topics[topic].type for topic in sorted(recording.scene_topics)}
        if TF_MESSAGE in types.values() and not has_tf():
            say("tf2_msgs is not installed, so the recording's TF is not played.")
            types = {topic: type for topic, type in types.items() if type != TF_MESSAGE}
        self._publishers = {topic: _publisher(node, topic, type) for topic, type in types.items()}
        self._drivers = {s.topic for s in self._subscriptions if s.role in ("image", "joint_states")} & types.keys()
        self._images = {s.topic for s in self._subscriptions if s.role == "image"}
        self._sent_ns: dict[str, int] = {}  # of each camera's last image, on the recording's clock
        self.skipped = 0
        if not self._drivers:
            raise UserError(f"{scene.path} names no camera or robot, so nothing of {recording.path} is played.")
        self._clock = node.create_publisher(Clock, "/clock", 1) if clock else None
        self._clock_ns = 0
        self._start_ns = self._system_start_ns = self._steady_start_ns = 0  # one instant, on each of three clocks

    def interrupt(self) -> None:
        self._interrupted = True

    def is_stopped(self) -> bool:
        return self._interrupted or self._should_stop()

    def say_warnings(self) -> None:
        for warning in self._recording.warnings[self._warnings_said :]:
            self._say(warning)
        self._warnings_said = len(self._recording.warnings)

    def await_subscribers(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while seconds > 0 and not self.is_stopped():
            unheard = sorted(topic for topic in self._drivers if not self._publishers[topic].get_subscription_count())
            if not unheard:
                time.sleep(_SETTLING)
                return
            if time.monotonic() > deadline:
                self._say(f"Nobody subscribes to {', '.join(unheard)} yet. Playing all the same.")
                return
            time.sleep(0.02)

    def play_once(self) -> None:
        last_ns = None
        for topic, type, received_ns, recorded in self._from_first_driver():
            if last_ns is None or received_ns - last_ns > _MAX_PAUSE:
                self._begin(received_ns)
            last_ns = received_ns
            if topic in self._images and self._skips(topic, received_ns):
                continue
            message = from_recorded(type, recorded)
            if self._clock is None:
                for stamped in message.transforms if type == TF_MESSAGE else [message]:
                    self._restamp(stamped)
            self._sleep_until(received_ns)
            if self.is_stopped():
                return
            self._publishers[topic].publish(message)
        self.say_warnings()
        if last_ns is None:
            raise UserError(f"{self._recording.path} holds no readable message of a camera or robot.")
        self._sleep_until(last_ns + _TAIL)

    def flush(self) -> None:
        """Leaving at once would lose the messages still on their way."""
        for publisher in self._publishers.values():
            with suppress(RuntimeError):  # not every middleware can tell
                publisher.wait_for_all_acked(Duration(nanoseconds=100 * MS))

    def _from_first_driver(self) -> Iterator[Message]:
        """Latched topics may have been recorded long before anything moved: those are moved up to the start."""
        messages = on_twin_clock(self._recording.messages(self._publishers), self._subscriptions)
        before: dict[tuple[str, int], Message] = {}
        for index, item in enumerate(messages):
            before[item.topic, index if item.topic == TF_STATIC else 0] = item
            if item.topic in self._drivers:
                yield from (early._replace(received_ns=item.received_ns) for early in before.values())
                yield from messages

    def _begin(self, start_ns: int) -> None:
        self._start_ns, self._system_start_ns, self._steady_start_ns = start_ns, time.time_ns(), time.monotonic_ns()
        self._clock_ns = start_ns - _CLOCK_STEP
        if self.first_shift_ns is None:
            self.first_shift_ns = shift_ns = 0 if self._clock else self._system_start_ns - start_ns
            stamps = "as recorded, with /clock" if self._clock else f"shifted by {shift_ns / 1e9:.6f} s"
            self._say(f"Playing {self._recording.path} at {self._speed:g} times its speed. Stamps are {stamps}.")

    def _skips(self, topic: str, due_ns: int) -> bool:
        """A busy machine thins the images out, as a camera would, so that the rest stay on time."""
        late_ns = time.monotonic_ns() - self._steady_start_ns - (due_ns - self._start_ns) / self._speed
        if self._clock is None and late_ns > _MAX_LATENESS and 0 < due_ns - self._sent_ns.get(topic, due_ns) < _THINNED:
            self.skipped += 1
            return True
        self._sent_ns[topic] = due_ns
        return False

    def _restamp(self, message: Any) -> None:
        if stamp_ns := stamp_of(message):  # zero means none
            time_ns = self._system_start_ns + round((stamp_ns - self._start_ns) / self._speed)
            message.header.stamp = time_message(min(max(time_ns, 1), 2**31 * SECOND - 1))

    def _sleep_until(self, due_ns: int) -> None:
        """On the recording's clock. When playing falls behind, so does /clock."""
        while not self.is_stopped():
            now_ns = min(due_ns, self._start_ns + round((time.monotonic_ns() - self._steady_start_ns) * self._speed))
            if self._clock is not None and now_ns - self._clock_ns >= _CLOCK_STEP:
                self._clock_ns = now_ns
                self._clock.publish(Clock(clock=time_message(now_ns)))
            if now_ns == due_ns:
                return
            time.sleep(min(min(due_ns - now_ns, _CLOCK_STEP) / 1e9 / self._speed, 0.1))


def _publisher(node: Node, topic: str, type: str) -> Any:
    """Reliable, which serves every subscriber. What may be recorded only once is latched."""
    offer = Offer(type, reliable=True, latched=type == CAMERA_INFO or topic == TF_STATIC)
    depth = {CAMERA_INFO: 1, JOINT_STATE: 100, TF_MESSAGE: 100}.get(type, 5)
    return node.create_publisher(message_class(type), topic, offer.qos(depth))
