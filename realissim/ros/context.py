"""A ROS context of our own, so that several stacks and players can live in a process that may use rclpy itself."""

from __future__ import annotations

import os
import re
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.parameter import Parameter
from rclpy.signals import SignalHandlerOptions
from rclpy.validate_namespace import validate_namespace

from realissim.errors import UserError

PROFILE = Path(__file__).with_name("fastdds.xml")
_PROFILE_VARIABLES = ("FASTDDS_DEFAULT_PROFILES_FILE", "FASTRTPS_DEFAULT_PROFILES_FILE")
_PROFILE_FILES = ("DEFAULT_FASTDDS_PROFILES.xml", "DEFAULT_FASTRTPS_PROFILES.xml")  # read from the working folder


class RosContext:
    """Makes nodes, answers their services when asked to, and destroys them. It starts no thread."""

    def __init__(self, ros_args: Sequence[str] = (), namespace: str = "/") -> None:
        self._namespace = checked_namespace(namespace)
        arguments = list(ros_args) if "--ros-args" in ros_args[:1] else ["--ros-args", *ros_args]
        self._context = rclpy.Context()
        try:
            rclpy.init(args=arguments, context=self._context, signal_handler_options=SignalHandlerOptions.NO)
        except (RuntimeError, ValueError) as error:
            raise UserError(f"ROS cannot start with `{' '.join(arguments)}`: {_cause(error)}.") from None
        self._executor = SingleThreadedExecutor(context=self._context)
        self._nodes: list[Node] = []

    def node(self, name: str, *, has_parameters: bool = True, has_clock: bool = True, kind: type[Node] = Node) -> Any:
        """A node without parameters costs less while idle: it has no services for them, nor listens to /clock."""
        overrides = [] if has_parameters and has_clock else [Parameter("use_sim_time", value=False)]
        with large_shared_memory():
            try:
                node = kind(
                    name,
                    context=self._context,
                    namespace=self._namespace,
                    start_parameter_services=has_parameters,
                    parameter_overrides=overrides,
                )
            except Exception as error:  # rclpy's exceptions share no base
                raise UserError(f"The ROS node '{name}' cannot start: {_cause(error)}.") from None
        self._nodes.append(node)
        self._executor.add_node(node)
        return node

    def serve(self) -> None:
        """Runs one callback that is ready, if there is one."""
        self._executor.spin_once(timeout_sec=0)

    def close(self) -> None:
        if self._context.ok():
            self._executor.shutdown()
            for node in self._nodes:
                node.destroy_node()
            self._context.shutdown()


def checked_namespace(namespace: str) -> str:
    """With one leading slash."""
    absolute = "/" + namespace.strip("/")
    try:
        validate_namespace(absolute)
    except Exception as error:  # the class differs between releases
        raise UserError(f"'{namespace}' is no valid namespace: {_cause(error)}.") from None
    return absolute


@contextmanager
def large_shared_memory() -> Iterator[None]:
    """Offers our Fast DDS profile to a process's first node, unless the user has one. Child processes do not get it."""
    if any(name in os.environ for name in _PROFILE_VARIABLES) or any(Path(name).exists() for name in _PROFILE_FILES):
        yield
        return
    variable = _profile_variable()
    os.environ[variable] = str(PROFILE)
    try:
        yield
    finally:
        os.environ.pop(variable, None)


def _profile_variable() -> str:
    """Jazzy reads only the old name, and later releases (rclpy 9 on) warn about it."""
    new, old = _PROFILE_VARIABLES
    try:
        return new if int(metadata.version("rclpy").partition(".")[0]) >= 9 else old
    except metadata.PackageNotFoundError:
        return old


@contextmanager
def on_interrupt(action: Callable[[], None]) -> Iterator[None]:
    """Calls `action` on SIGINT and SIGTERM. Off the main thread, signals are left to whoever owns that."""

    def handle(*_: Any) -> None:
        action()

    is_main = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM) if is_main}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _cause(error: Exception) -> str:
    """Without the places in rcl's source, and the line that points at the fault."""
    return re.sub(r",? at \S+:\d+", "", str(error).strip().partition("\n")[0]).rstrip(".: ")
