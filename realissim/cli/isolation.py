"""Keeps a process's ROS traffic, and its children's, away from every other ROS graph."""

from __future__ import annotations

import os
import random
import socket

from realissim.errors import UserError

_DOMAINS = range(60, 102)  # labs count up from 0, and above 101 the ports collide with Linux's ephemeral ones
# Each of these can name peers on other machines.
_WAYS_OUT = (
    "ROS_STATIC_PEERS",
    "ROS_DISCOVERY_SERVER",
    "ROS_SUPER_CLIENT",
    "ROS_LOCALHOST_ONLY",
    "ROS2_EASY_MODE",
    "FASTDDS_DEFAULT_PROFILES_FILE",
    "FASTRTPS_DEFAULT_PROFILES_FILE",
    "FASTDDS_ENVIRONMENT_FILE",
    "CYCLONEDDS_URI",
)


def isolate() -> int:
    """Takes a ROS domain that nothing on this machine uses, and returns it. To be called before ROS starts."""
    others = [domain for domain in _DOMAINS if str(domain) != os.environ.get("ROS_DOMAIN_ID", "").strip()]
    # In random order, so that two that start together are unlikely to take the same.
    domain = next(filter(_is_unused, random.sample(others, len(others))), None)
    if domain is None:
        raise UserError(f"ROS domains {_DOMAINS[0]} to {_DOMAINS[-1]} are all in use on this machine. Free one.")
    for name in _WAYS_OUT:
        os.environ.pop(name, None)
    os.environ.update(ROS_DOMAIN_ID=str(domain), ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST", SKIP_DEFAULT_XML_FILE="1")
    if os.environ.get("ROS_DISTRO") == "humble":  # it knows no discovery range
        os.environ["ROS_LOCALHOST_ONLY"] = "1"
    return domain


def _is_unused(domain: int) -> bool:
    """By the RTPS standard, a domain's participants hold these ports: one for multicast, then two each."""
    base = 7400 + 250 * domain
    try:
        for port in (base, *range(base + 10, base + 26, 2)):
            with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
                probe.bind(("127.0.0.1", port))
    except OSError:
        return False
    return True
