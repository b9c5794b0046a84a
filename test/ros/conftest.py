import itertools
import os
from contextlib import ExitStack, closing

import pytest

_turns = itertools.count(os.getpid() * 7)


@pytest.fixture(autouse=True)
def own_domain(monkeypatch, tmp_path):
    """Keeps each test on this machine, and apart from a lab's robots and from the test before it."""
    monkeypatch.setenv("ROS_AUTOMATIC_DISCOVERY_RANGE", "LOCALHOST")
    monkeypatch.setenv("ROS_DOMAIN_ID", str(20 + next(_turns) % 50))
    monkeypatch.setenv("ROS_LOG_DIR", str(tmp_path / "log"))
    for name in ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def cleanup(own_domain):
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def peer(cleanup):
    from ros.peer import Peer

    return cleanup.enter_context(closing(Peer()))
