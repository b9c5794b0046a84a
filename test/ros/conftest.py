from contextlib import ExitStack, closing

import pytest
from domains import claimed_domain


@pytest.fixture(autouse=True)
def own_domain(monkeypatch, tmp_path):
    """Keeps each test on this machine, and apart from a lab's robots and from every other test."""
    monkeypatch.setenv("ROS_AUTOMATIC_DISCOVERY_RANGE", "LOCALHOST")
    monkeypatch.setenv("ROS_LOG_DIR", str(tmp_path / "log"))
    for name in ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER"):
        monkeypatch.delenv(name, raising=False)
    with claimed_domain() as domain:
        monkeypatch.setenv("ROS_DOMAIN_ID", str(domain))
        yield


@pytest.fixture
def cleanup(own_domain):
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def peer(cleanup):
    from ros.peer import Peer

    return cleanup.enter_context(closing(Peer()))
