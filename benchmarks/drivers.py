"""Stands in for a lab's drivers: publishes a rosbag2 with plain rclpy, and uses nothing of realissim.

It loads the bag, prints "ready", and reads from its input the system time in ns at which the bag starts. A driver
given a time in the past joins in where the others are. It leaves the middleware's settings as it finds them.
"""

from __future__ import annotations

import argparse
import itertools
import re
import struct
import time
from pathlib import Path

import rclpy
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rosbags.rosbag2 import Reader
from sensor_msgs import msg

DISCOVERY = 8.0  # s for which a single pass waits for subscribers, since it cannot make up for a lost start
STAMP = struct.Struct("<iI")  # a header's first field, after the four bytes that name the CDR encoding


def shifted(data: bytes, shift_ns: int) -> bytes:
    sec, nanosec = STAMP.unpack_from(data, 4)
    return data[:4] + STAMP.pack(*divmod(sec * 10**9 + nanosec + shift_ns, 10**9)) + data[4 + STAMP.size :]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bag", type=Path)
    parser.add_argument("--topics", default=".*", help="a regular expression")
    parser.add_argument("--loop", action="store_true")
    parser.add_argument("--best-effort", action="store_true")
    args = parser.parse_args()

    with Reader(args.bag) as bag:
        start_ns, length_ns = bag.start_time, bag.duration
        chosen = [c for c in bag.connections if re.fullmatch(args.topics, c.topic) and "sensor_msgs" in c.msgtype]
        records = [(c.topic, at_ns - start_ns, bytes(data)) for c, at_ns, data in bag.messages(chosen)]

    rclpy.init(signal_handler_options=rclpy.SignalHandlerOptions.NO)
    node = rclpy.create_node("driver", start_parameter_services=False)
    reliability = ReliabilityPolicy.BEST_EFFORT if args.best_effort else ReliabilityPolicy.RELIABLE
    qos = QoSProfile(depth=10, reliability=reliability)
    publishers = {c.topic: node.create_publisher(getattr(msg, c.msgtype.split("/")[-1]), c.topic, qos) for c in chosen}
    deadline = time.monotonic() + (0 if args.loop else DISCOVERY)
    while time.monotonic() < deadline and not all(item.get_subscription_count() for item in publishers.values()):
        time.sleep(0.05)
    print("ready", flush=True)
    epoch_ns, joined_ns = int(input()), time.time_ns()

    for lap in itertools.count(max(joined_ns - epoch_ns, 0) // length_ns) if args.loop else [0]:
        lap_ns = epoch_ns + lap * length_ns
        for topic, offset_ns, data in records:
            if lap_ns + offset_ns >= joined_ns:
                time.sleep(max(lap_ns + offset_ns - time.time_ns(), 0) / 1e9)
                publishers[topic].publish(shifted(data, lap_ns - start_ns))
    time.sleep(0.1)
    node.destroy_node()
    rclpy.shutdown()


if __name__ == "__main__":
    main()
