"""Loads a scene whose robots are described on topics."""

from __future__ import annotations

import math
import time
from pathlib import Path

from rclpy.node import Node

from realissim.errors import UserError
from realissim.recording.messages import STRING
from realissim.recording.topics import absolute
from realissim.ros.feed import Feed
from realissim.ros.sources import why_unheard
from realissim.scene.description import Scene
from realissim.scene.loader import description_topics, load_scene

_PATIENCE = 3.0  # s before the wait is logged


def load_with_descriptions(path: str | Path, node: Node, timeout: float = math.inf) -> Scene:
    """Waits for the URDF of each robot that has no file."""
    topics = description_topics(path)
    feeds = {name: Feed(node, absolute(topic), [STRING], depth=1, may_latch=True) for name, topic in topics.items()}
    texts: dict[str, str] = {}
    started, is_logged = time.monotonic(), False
    while feeds:
        for name, feed in list(feeds.items()):
            feed.follow()
            if arrivals := feed.take():
                texts[name] = arrivals[-1].message.data
                feeds.pop(name).close()
        waited = time.monotonic() - started
        gives_up = waited > timeout
        if feeds and (gives_up or (waited > _PATIENCE and not is_logged)):
            name, feed = next(iter(feeds.items()))
            cause = f"{path}: robots.{name} has no `urdf`, and {why_unheard(feed, tuple(feed.offers()))}"
            if gives_up:
                raise UserError(cause)
            node.get_logger().warning(f"Waiting for a robot description. {cause}")
            is_logged = True
        time.sleep(0.05)
    return load_scene(path, texts)
