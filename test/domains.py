"""ROS domains that no other test on this machine has at the same time, whichever worker or checkout runs it."""

import fcntl
import itertools
import os
import tempfile
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

DOMAINS = range(20, 60)  # labs count up from 0, and `realissim demo` takes one from 60 on
_turns = itertools.count(os.getpid() * 7)  # in turn, so that nothing of the test before lingers in the graph
_until_exit = ExitStack()


@contextmanager
def claimed_domain():
    for turn in itertools.islice(_turns, len(DOMAINS)):
        domain = DOMAINS[turn % len(DOMAINS)]
        with Path(tempfile.gettempdir(), f"realissim-test-domain-{os.getuid()}-{domain}").open("w") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            yield domain
            return
    raise RuntimeError("other tests hold every ROS domain")


@cache
def process_domain():
    return _until_exit.enter_context(claimed_domain())
