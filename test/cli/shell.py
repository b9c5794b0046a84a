"""Runs the real command line in processes of its own."""

import csv
import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager

from domains import process_domain

TIMEOUT = 300  # s: room for compiling the kernels on a loaded machine


def environment(**changes):
    isolation = {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST", "ROS_DOMAIN_ID": str(process_domain())}
    return {**os.environ, **isolation, **changes}


def command(*arguments):
    return [sys.executable, "-m", "realissim", *map(str, arguments)]


def realissim(*arguments, **options):
    options.setdefault("env", environment())
    done = subprocess.run(command(*arguments), capture_output=True, text=True, timeout=TIMEOUT, **options)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def succeeds(*arguments, **options):
    done = realissim(*arguments, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def fails(*arguments, **options):
    """The one message that the command ends with."""
    done = realissim(*arguments, **options)
    assert done.returncode != 0
    assert done.stderr.count("Error: ") == 1, done.stderr
    return done.stderr.partition("Error: ")[2]


@contextmanager
def started(*arguments, **options):
    options.setdefault("env", environment())
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command(*arguments), **pipes, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_until(condition, process):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.02)


def rows(folder):
    if not (folder / "poses.csv").exists():
        return []
    with (folder / "poses.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def summary(folder):
    return json.loads((folder / "summary.json").read_text())
