"""The live twin: its nodes in one process, driven by one loop on one thread."""

from __future__ import annotations

import gc
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from realissim.errors import UserError
from realissim.recording.inputs import Inputs
from realissim.ros.clock import Tick
from realissim.ros.context import RosContext, on_interrupt
from realissim.ros.descriptions import load_with_descriptions
from realissim.ros.messages import has_tf
from realissim.ros.monitor import Monitor
from realissim.ros.nodes import Estimator, Simulator, camera_nodes
from realissim.ros.sources import Sources
from realissim.scene.description import Scene
from realissim.scene.observation import Observation
from realissim.scene.robot import Robot
from realissim.twin.snapshot import Snapshot
from realissim.twin.twin import Twin
from realissim.twin.warmup import prepare_kernels

MODES = ("mirror", "offline")
_SERVICE_PERIOD = 0.02  # s between looks for requests while no tick is due
_CLOCK_POLL = 0.002  # s: simulated time may run at any speed, so it cannot be slept on

OnTick = Callable[[Twin, Observation, Snapshot], None]


class Stack:
    """Ready to tick once built. Either call `spin`, or `start` and `stop` it; `with` does the latter.

    `on_tick` runs on the loop's thread after the tick's messages are out, and may use the twin.
    """

    def __init__(
        self,
        scene_path: str | Path,
        *,
        mode: str = "mirror",
        rate: float = 30.0,
        namespace: str = "/twin",
        ros_args: Sequence[str] = (),
        on_tick: OnTick | None = None,
    ) -> None:
        _check_mode(mode)
        self._on_tick = on_tick
        self._stopping = False  # no Event: a signal handler must take no lock
        self._thread: threading.Thread | None = None
        self._failure: BaseException | None = None
        self._context = RosContext(ros_args, namespace)
        try:
            self._build(scene_path, mode, rate)
        except BaseException:
            self._context.close()
            raise

    def _build(self, scene_path: str | Path, mode: str, rate: float) -> None:
        self._simulator, self._estimator = Simulator(self._context, rate), Estimator(self._context)
        node = self._simulator.node
        log: Any = node.get_logger()
        self.scene = heard = load_with_descriptions(scene_path, node)
        self._fixed_joints: dict[str, np.ndarray] = {}
        if mode == "offline":
            self.scene, heard = _offline(self.scene), Scene()
            self._fixed_joints = {robot.name: _default_joints(robot) for robot in self.scene.robots}
        self.inputs = Inputs(heard)
        self._sources = Sources(heard, self.inputs, node, camera_nodes(self._context, heard))
        if not has_tf():
            log.info("tf2_msgs is not installed, so TF is neither read nor published. Everything else works.")
        prepare_kernels(log.info)
        self.twin = Twin(self.scene, self._estimator.settings)
        self._simulator.attach(self.twin, self.scene)
        self._estimator.attach(self.twin, self.inputs)
        self._monitor = Monitor(node, self.inputs, self._sources)
        log.info(f"Running in {mode} mode at {self._simulator.grid.rate:g} Hz under {node.get_namespace()}.")

    @property
    def ticks(self) -> int:
        return self._monitor.ticks

    @property
    def missed(self) -> int:
        """Ticks that were skipped because the one before ran late."""
        return self._monitor.missed

    def spin(self) -> None:
        """Ticks on the calling thread until `request_stop`."""
        clock, grid = self._simulator.clock, self._simulator.grid
        served = 0.0
        while not self._stopping:
            now_ns = clock.now()
            if now_ns is not None and (tick := grid.due(now_ns)) is not None:
                self._tick(tick, now_ns)
            elif time.monotonic() - served < _SERVICE_PERIOD:
                time.sleep(
                    _CLOCK_POLL if now_ns is None or clock.is_simulated else min(grid.wait_ns(now_ns) / 1e9, 0.05)
                )
                continue
            self._sources.follow()
            self._monitor.report(grid.rate)
            self._context.serve()
            served = time.monotonic()

    def request_stop(self) -> None:
        """Safe from any thread and from a signal handler. The tick in progress is finished."""
        self._stopping = True

    def start(self) -> Stack:
        """Ticks on a thread of its own."""
        if self._thread is None:
            self._thread = threading.Thread(target=self._spin_and_keep_failure, name="twin", daemon=True)
            self._thread.start()
        return self

    def stop(self) -> None:
        """Ends the loop and leaves the ROS graph. Raises whatever ended the loop's thread early."""
        self.request_stop()
        if self._thread is not None:
            self._thread.join()
        self._context.close()
        failure, self._failure = self._failure, None
        if failure is not None:
            raise failure

    def __enter__(self) -> Stack:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _spin_and_keep_failure(self) -> None:
        try:
            self.spin()
        except BaseException as error:
            self._failure = error

    def _tick(self, tick: Tick, now_ns: int) -> None:
        started = time.perf_counter()
        self._sources.deliver(tick.time_ns, now_ns)
        observation = self.inputs.observe(tick.time_ns)
        if tick.jumped:
            observation = replace(observation, restarted=True)
        if self._fixed_joints:
            observation = replace(observation, joints=self._fixed_joints)
        snapshot = self.twin.step(observation)
        self._simulator.publish(snapshot)
        self._estimator.publish(snapshot)
        if self._on_tick is not None:
            self._on_tick(self.twin, observation, snapshot)
        self._monitor.count(snapshot, time.perf_counter() - started, tick.missed)


def run(
    scene_path: str | Path,
    *,
    mode: str = "mirror",
    rate: float = 30.0,
    namespace: str = "/twin",
    ros_args: Sequence[str] = (),
    on_tick: OnTick | None = None,
) -> None:
    """Runs the stack until SIGINT or SIGTERM, and then returns."""
    stack: Stack | None = None

    def interrupt() -> None:
        if stack is None:  # still compiling, or waiting for a robot description
            raise KeyboardInterrupt
        stack.request_stop()

    with suppress(KeyboardInterrupt), on_interrupt(interrupt):
        stack = Stack(scene_path, mode=mode, rate=rate, namespace=namespace, ros_args=ros_args, on_tick=on_tick)
        gc.collect()
        gc.freeze()  # else a full collection walks all that was imported, and takes several ticks
        try:
            stack.spin()
        finally:
            gc.unfreeze()
            stack.stop()


def _check_mode(mode: str) -> None:
    if mode == "lead":
        raise UserError("This version does not command robots, so it has no mode 'lead'. Use mirror or offline.")
    if mode not in MODES:
        raise UserError(f"There is no mode '{mode}'. Use mirror or offline.")


def _offline(scene: Scene) -> Scene:
    for body in scene.bodies:
        if body.pose is None:
            raise UserError(
                f"{scene.path}: objects.{body.name} has no `pose`, and offline no camera can locate it. Give it one."
            )
    return replace(scene, cameras=())


def _default_joints(robot: Robot) -> np.ndarray:
    """Zero, or the limit nearest to it."""
    nearest_zero = {joint.name: min(max(0.0, joint.lower), joint.upper) for joint in robot.joints}
    return np.array([nearest_zero[name] for name in robot.joint_names])
