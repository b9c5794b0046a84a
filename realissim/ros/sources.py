"""Feeds `Inputs` from live topics."""

from __future__ import annotations

import difflib
import re
import time
from collections import deque
from collections.abc import Collection, Container, Mapping
from dataclasses import dataclass
from typing import Any

from rclpy.node import Node

from realissim.errors import UserError
from realissim.recording.clocks import JUMP
from realissim.recording.inputs import Inputs
from realissim.recording.messages import COMPRESSED_IMAGE, IMAGE, TF_MESSAGE
from realissim.recording.topics import TF_STATIC, Subscription, raw_topic
from realissim.ros.feed import Feed, Offer
from realissim.ros.messages import has_tf
from realissim.scene.description import Scene

_FOLLOW_PERIOD = 0.2  # s between looks at the publishers
_SILENCE = 1.0  # s without a message on the scene's topic, after which its other form is tried
_IMAGE_ROLES = ("image", "depth", "mask")
_DEPTHS = {"info": 1, "depth_info": 1, "joint_states": 200, "tf": 200}
_IMAGE_DEPTH = 6  # a tick of 0.1 s loses no frame of a 60 Hz camera
_ARRIVALS_KEPT = 60  # for each topic of images


@dataclass(frozen=True)
class TopicReport:
    key: str  # where the scene file names it
    role: str  # as in `Subscription`
    topic: str  # the one in use: after remapping, and perhaps the raw or compressed form of the scene's
    type: str  # that is expected
    publishers: tuple[Offer, ...]  # type and QoS of each
    received: int
    similar: tuple[str, ...]  # published topics of a usable type that the scene does not use, the likeliest first
    problem: str  # why nothing has come, and the likely mend; empty once something has

    @property
    def exists(self) -> bool:
        return bool(self.publishers)


class _Channel:
    """One key of the scene file: its topic, then that topic's other forms.

    Those are subscribed only while needed, since drivers compress and send whatever is asked for.
    """

    def __init__(self, node: Node, forms: list[Subscription]) -> None:
        self.subscription = given = forms[0]
        self.is_state = given.role.endswith("info") or given.topic == TF_STATIC
        self.feeds: dict[str, Feed] = {}  # by the topic as `Inputs` spells it
        for form in forms:
            topic = form.topic
            try:
                if form.alternate and node.resolve_topic_name(topic) == topic:  # follows a remapping of the given form
                    topic = raw_topic(self.main.topic) + topic.removeprefix(raw_topic(topic))
                types = dict.fromkeys([form.type, IMAGE, COMPRESSED_IMAGE]) if len(forms) > 1 else [form.type]
                depth = _DEPTHS.get(form.role, _IMAGE_DEPTH)
                self.feeds[form.topic] = Feed(node, topic, list(types), depth, self.is_state)
            except RuntimeError:
                raise UserError(
                    f"{given.key}: '{given.topic}' is no valid ROS topic. Use letters, digits and _ between slashes."
                ) from None
        self.is_muted = False
        self._main_count, self._main_heard = 0, time.monotonic()

    @property
    def main(self) -> Feed:
        return self.feeds[self.subscription.topic]

    def follow(self) -> None:
        if self.is_muted:
            for feed in self.feeds.values():
                feed.close()
            self._main_heard = time.monotonic()
            return
        is_published, now = self.main.follow(), time.monotonic()
        if self.main.count != self._main_count or not is_published:
            self._main_count, self._main_heard = self.main.count, now
        # A killed driver stays in the graph for a while, so silence counts too.
        needs_other = not is_published or now - self._main_heard > _SILENCE
        for feed in list(self.feeds.values())[1:]:
            if not needs_other:
                feed.close()
            elif feed.follow(in_advance=False):
                needs_other = False


class Sources:
    """Each camera's topics are subscribed on its node in `camera_nodes`, and all others on `node`."""

    def __init__(self, scene: Scene, inputs: Inputs, node: Node, camera_nodes: Mapping[str, Node]) -> None:
        self._inputs, self._node = inputs, node
        self.own_frames: Container[str] = ()  # what the twin says on /tf comes back, and is no input
        if not has_tf() and (camera := next((item for item in scene.cameras if item.pose is None), None)):
            raise UserError(
                f"{scene.path or 'The scene'}: cameras.{camera.name} has no `pose`, so it needs TF, and tf2_msgs is "
                "not installed (the `ros` extra has none). Give it a pose, or source a full ROS installation."
            )
        forms: dict[str, list[Subscription]] = {}
        given = ""
        for item in inputs.subscriptions:  # each alternate follows the topic that it is a form of
            given = given if item.alternate else item.topic
            known = forms.setdefault(given, [])
            if all(other.topic != item.topic for other in known):
                known.append(item)
        self._channels = [
            _Channel(node if item.role in ("joint_states", "tf") else camera_nodes.get(item.owner, node), group)
            for group in forms.values()
            if (item := group[0]).type != TF_MESSAGE or has_tf()
        ]
        images = sum(channel.subscription.role in _IMAGE_ROLES for channel in self._channels)
        self.arrivals_ns: deque[int] = deque(maxlen=_ARRIVALS_KEPT * images)  # of the latest, on the system's clock
        self._early: list[tuple[int, str, Any]] = []  # received after the tick that took them
        self._last: tuple[int, int] | None = None  # the twin's and the system's clock at the last delivery
        self._followed = -_FOLLOW_PERIOD

    def follow(self) -> None:
        """Keeps up with publishers that come, go and change. Call it often: it keeps its own pace."""
        if time.monotonic() - self._followed >= _FOLLOW_PERIOD:
            self._followed = time.monotonic()
            for channel in self._channels:
                channel.follow()

    def mute(self, cameras: Collection[str]) -> None:
        """Unsubscribes from the images of these cameras, and leaves those of all others to `follow`."""
        for channel in self._channels:
            channel.is_muted = channel.subscription.role in _IMAGE_ROLES and channel.subscription.owner in cameras
            if channel.is_muted:
                channel.follow()

    def deliver(self, until_ns: int, now_ns: int) -> None:
        """Gives `Inputs` what had come by `until_ns`, as a replay would. Both times are on the twin's clock."""
        system_ns = time.time_ns()
        last_ns, last_system_ns = self._last or (now_ns - JUMP // 2, system_ns - JUMP // 2)
        is_first, self._last = self._last is None, (now_ns, system_ns)
        looped = now_ns < last_ns
        speed = (now_ns - last_ns) / max(system_ns - last_system_ns, 1)
        queue = [] if looped else self._early
        for channel in self._channels:
            role = channel.subscription.role
            for topic, feed in channel.feeds.items():
                for message, _, received_ns, _ in feed.take():
                    if role == "tf" and all(item.child_frame_id in self.own_frames for item in message.transforms):
                        continue
                    if received_ns and role in _IMAGE_ROLES:
                        self.arrivals_ns.append(received_ns)
                    if channel.is_state:
                        queue.append((min(until_ns, last_ns), topic, message))
                    elif not (looped or (is_first and 0 < received_ns < last_system_ns)):  # else of another time
                        age_ns = round((system_ns - received_ns) * speed) if received_ns else now_ns - until_ns
                        queue.append((min(max(now_ns - age_ns, last_ns), now_ns), topic, message))
        queue.sort(key=lambda item: item[0])
        self._early = [item for item in queue if item[0] > until_ns]
        for received_ns, topic, message in queue[: len(queue) - len(self._early)]:
            self._inputs.receive(topic, message, received_ns)

    def report(self, *, only_unheard: bool = False) -> tuple[TopicReport, ...]:
        """On each topic that the scene names."""
        channels = [
            channel
            for channel in self._channels
            if channel.subscription.role != "tf"
            and not (only_unheard and (channel.is_muted or any(feed.count for feed in channel.feeds.values())))
        ]
        if not channels:
            return ()
        used = {feed.topic for channel in self._channels for feed in channel.feeds.values()}
        spare = {name: types for name, types in self._node.get_topic_names_and_types() if name not in used}
        return tuple(self._report(channel, spare) for channel in channels)

    def _report(self, channel: _Channel, spare: Mapping[str, list[str]]) -> TopicReport:
        feed = max(channel.feeds.values(), key=lambda item: (item.count, bool(item.offers())))
        offers, given = tuple(feed.offers()), channel.subscription
        usable = [name for name, types in spare.items() if set(types) & set(feed.types)]
        usable = [name for name in usable if _is_a_drivers(self._node, name)]
        similar = tuple(difflib.get_close_matches(feed.topic, usable, 3, 0.3))
        problem = "" if feed.count else f"{given.key}: {why_unheard(feed, offers, similar)}"
        return TopicReport(given.key, given.role, feed.topic, feed.types[0], offers, feed.count, similar, problem)


def _is_a_drivers(node: Node, topic: str) -> bool:
    """Someone publishes it, and no twin: fed with its own pictures, a twin would confirm whatever it believes."""
    return any(
        info.node_name != "simulator" or not re.match(f"{info.node_namespace.rstrip('/')}/(cameras|robots)/", topic)
        for info in node.get_publishers_info_by_topic(topic)
    )


def why_unheard(feed: Feed, offers: tuple[Offer, ...], similar: tuple[str, ...] = ()) -> str:
    guess = f"Did you mean {' or '.join(similar)}?" if similar else ""
    if not offers:
        mend = guess or "Start its driver, and check that both use the same ROS_DOMAIN_ID."
        return f"nobody publishes {feed.topic}. {mend}"
    if not any(offer.type in feed.types for offer in offers):
        return f"{feed.topic} carries {offers[0].type}, not {feed.types[0]}. {guess or 'Name another topic.'}"
    return (
        f"{feed.topic} has a publisher ({offers[0]}), but nothing has come. Check that it sends; a message sent only "
        "once must be transient local, and large frames need the Fast DDS profile in config/fastdds.xml."
    )
