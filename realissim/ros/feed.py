"""One topic, subscribed with the QoS that its publishers offer, and read when the tick asks for it.

rclpy's executor rebuilds its wait set in Python for every message, which at a joint driver's 1 kHz takes most of a
core. So messages wait in the middleware's own bounded history, and are taken from it all at once.
"""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from rclpy.callback_groups import MutuallyExclusiveCallbackGroup
from rclpy.event_handler import SubscriptionEventCallbacks
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from realissim.ros.messages import message_class


class Offer(NamedTuple):
    """What a publisher offers, or a subscription asks for."""

    type: str
    reliable: bool = False
    latched: bool = False  # transient local

    def qos(self, depth: int) -> QoSProfile:
        return QoSProfile(
            depth=depth,
            reliability=ReliabilityPolicy.RELIABLE if self.reliable else ReliabilityPolicy.BEST_EFFORT,
            durability=DurabilityPolicy.TRANSIENT_LOCAL if self.latched else DurabilityPolicy.VOLATILE,
        )

    def __str__(self) -> str:
        return f"{'reliable' if self.reliable else 'best effort'}, {'transient local' if self.latched else 'volatile'}"


class Arrival(NamedTuple):
    message: Any
    sent_ns: int  # on the system's clock; 0 if the middleware does not say
    received_ns: int  # likewise
    sender: bytes = b""  # tells publishers apart; empty before Kilted


class _NeverExecuted(MutuallyExclusiveCallbackGroup):
    def can_execute(self, entity: Any) -> bool:
        return False


class Feed:
    """`types` are those that can be used, the expected one first.

    A topic that `may_latch` carries a state, which may have been sent once and long ago; repeats of it do no harm.
    """

    def __init__(self, node: Node, topic: str, types: Sequence[str], depth: int, may_latch: bool = False) -> None:
        self.node, self.types = node, tuple(types)
        self.topic: str = node.resolve_topic_name(topic)  # after remapping
        self.count = 0
        self._given_topic, self._depth, self._may_latch = topic, depth, may_latch
        self._group = _NeverExecuted()
        self._subscriptions: dict[Offer, Any] = {}
        self._wanted: set[Offer] = set()

    def offers(self) -> list[Offer]:
        """One for each publisher, of whatever type."""
        return [
            Offer(
                info.topic_type,
                info.qos_profile.reliability == ReliabilityPolicy.RELIABLE,
                info.qos_profile.durability == DurabilityPolicy.TRANSIENT_LOCAL,
            )
            for info in self.node.get_publishers_info_by_topic(self._given_topic)
        ]

    def listen(self, reliable: bool = False) -> None:
        """Subscribes if it has not, so that a publisher's first message is heard. Best effort matches any."""
        if not self._subscriptions:
            self._want({Offer(self.types[0], reliable)})

    def follow(self, *, in_advance: bool = True) -> bool:
        """Subscribes to suit the present publishers, and says whether there are any. To be called now and then."""
        offers = self.offers()
        type = next((type for type in self.types if any(offer.type == type for offer in offers)), None)
        if type is None:
            if in_advance:
                self.listen()
            return False
        usable = {offer for offer in offers if offer.type == type}
        # Only a reliable reader has lost pieces of a large frame sent again, but it hears no best-effort publisher.
        self._want(usable if self._may_latch else {Offer(type, all(offer.reliable for offer in usable))})
        return True

    def take(self) -> list[Arrival]:
        """What has come since the last call, oldest first. At most `depth`: older ones have been overwritten."""
        taken = {offer: self._drain(subscription) for offer, subscription in self._subscriptions.items()}
        arrivals = [arrival for batch in taken.values() for arrival in batch]
        if len(taken) > 1:
            arrivals = sorted({item.sent_ns or id(item): item for item in arrivals}.values(), key=lambda a: a.sent_ns)
            if any(taken[offer] for offer in self._wanted):  # only now, so that changing over loses nothing
                self._drop(taken.keys() - self._wanted)
        self.count += len(arrivals)
        return arrivals

    @staticmethod
    def wait(feeds: Sequence[Feed], seconds: float) -> None:
        """Sleeps until one of them has something to take, or for that long. They are of one node."""
        handles = {id(each): each.handle for feed in feeds for each in feed._subscriptions.values()}
        if not handles:
            time.sleep(seconds)
            return
        context: Any = feeds[0].node.context.handle
        waiting = rclpy_implementation.WaitSet(len(handles), 0, 0, 0, 0, 0, context)
        try:
            for handle in handles.values():
                waiting.add_subscription(handle)
            waiting.wait(round(seconds * 1e9))
        finally:
            waiting.destroy_when_not_in_use()

    def close(self) -> None:
        """Until `follow` is called again."""
        self._wanted = set()
        self._drop(set(self._subscriptions))

    def _want(self, wanted: set[Offer]) -> None:
        self._wanted, types = wanted, {offer.type for offer in wanted}
        self._drop({offer for offer in self._subscriptions if offer.type not in types})  # DDS allows one type a topic
        for offer in wanted - self._subscriptions.keys():
            self._subscriptions[offer] = self.node.create_subscription(
                message_class(offer.type),
                self._given_topic,
                lambda message: None,
                offer.qos(self._depth),
                callback_group=self._group,
                event_callbacks=SubscriptionEventCallbacks(use_default_callbacks=False),
            )

    def _drop(self, offers: set[Offer]) -> None:
        for offer in offers:
            self.node.destroy_subscription(self._subscriptions.pop(offer))

    def _drain(self, subscription: Any) -> list[Arrival]:
        arrivals: list[Arrival] = []
        with subscription.handle:
            for _ in range(self._depth):
                try:
                    taken = subscription.handle.take_message(subscription.msg_type, False)
                except UnicodeDecodeError:  # a damaged name or frame_id; the message is gone
                    continue
                if taken is None:
                    break
                message, info = taken
                sender = bytes((info.get("publisher_gid") or {}).get("data", b""))
                arrivals.append(Arrival(message, info["source_timestamp"], info["received_timestamp"], sender))
        return arrivals
