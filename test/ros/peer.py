"""A plain rclpy node that plays the rest of the lab, and scenes for it."""

import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import cache

import pytest
import yaml

pytest.importorskip("rclpy", reason="needs ROS 2: source an installation, or install the `ros` extra")

import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rcl_interfaces.srv import SetParameters
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rosgraph_msgs.msg import Clock

from realissim import sample
from realissim.recording.messages import stamp_of
from realissim.recording.source import open_recording
from realissim.ros.context import large_shared_memory
from realissim.ros.messages import from_recorded, message_class, time_message
from realissim.scene.loader import load_scene

PATIENCE = 120  # s; only a failing test waits this long
PERIOD = 33_333_333  # ns
SIM_TIME = ("--ros-args", "-p", "use_sim_time:=true")
RELIABLE = QoSProfile(depth=100)
BEST_EFFORT = QoSProfile(depth=100, reliability=ReliabilityPolicy.BEST_EFFORT)
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class Peer:
    def __init__(self):
        self._context = rclpy.Context()
        rclpy.init(args=[], context=self._context)
        with large_shared_memory():
            self.node = rclpy.create_node("peer", context=self._context, start_parameter_services=False)
        self._executor = SingleThreadedExecutor(context=self._context)
        self._executor.add_node(self.node)

    def close(self):
        self._executor.shutdown()
        self.node.destroy_node()
        self._context.shutdown()

    def until(self, condition, meanwhile=lambda: None):
        deadline = time.monotonic() + PATIENCE
        while not (result := condition()):
            assert time.monotonic() < deadline, "it never happened"
            meanwhile()
            self._executor.spin_once(0.02)
        return result

    def drain(self):
        """Handles what has come already."""
        for _ in range(8):
            self._executor.spin_once(0)

    def collect(self, type, topic, qos=RELIABLE):
        messages = []
        self.node.create_subscription(type, topic, messages.append, qos)
        return messages

    def call(self, type, name, request=None):
        client = self.node.create_client(type, name)
        self.until(client.service_is_ready)
        future = client.call_async(request or type.Request())
        self.until(future.done)
        return future.result()

    def set(self, node, name, value):
        request = SetParameters.Request(parameters=[Parameter(name, value=value).to_parameter_msg()])
        return self.call(SetParameters, f"{node}/set_parameters", request).results[0]


class Lab:
    """Drivers and a clock that waits for the twin, so that a slow machine changes nothing."""

    def __init__(self, peer, namespace="/twin"):
        self.peer, self.publishers = peer, {}
        self.statuses = peer.collect(DiagnosticArray, f"{namespace}/status")
        self._clock = peer.node.create_publisher(Clock, "/clock", 1)
        self.now_ns = recorded()[0].received_ns // PERIOD * PERIOD - 100 * PERIOD

    def set_clock(self, time_ns):
        self._clock.publish(Clock(clock=time_message(time_ns)))

    def tick(self, periods=1):
        """The entries of `status` by name."""
        self.now_ns += periods * PERIOD
        self.statuses.clear()
        self.peer.until(lambda: self.now_ns in map(stamp_of, self.statuses), lambda: self.set_clock(self.now_ns))
        return {entry.name: entry for entry in self.statuses[-1].status}

    def connect(self):
        """Ticks until `status` is heard, since a tick before discovery reaches nobody."""

        def advance():
            self.now_ns += PERIOD
            self.set_clock(self.now_ns)

        self.peer.until(lambda: self.statuses, advance)
        return self.tick()

    def advertise(self, types, qos=RELIABLE):
        for topic, type in types.items():
            self.publishers[topic] = self.peer.node.create_publisher(message_class(type), topic, qos)
        self.peer.until(lambda: all(self.publishers[topic].get_subscription_count() for topic in types))

    def play(self, seconds, topics=None, renamed=None):
        """The sample from its start, a tick at a time. Yields what `tick` returns."""
        start_ns = recorded()[0].received_ns
        self.tick((start_ns - self.now_ns) // PERIOD)
        for topic, type, received_ns, message in recorded():
            if received_ns > start_ns + seconds * 1e9:
                return
            while received_ns > self.now_ns + PERIOD:
                yield self.tick()
            topic = (renamed or {}).get(topic, topic)
            if topic in (topics or self.publishers):
                self.publishers[topic].publish(from_recorded(type, message))


@cache
def recorded():
    """The sample's first three seconds."""
    with open_recording(sample.RECORDING, load_scene(sample.SCENE)) as recording:
        messages = []
        for item in recording.messages():
            if item.received_ns > recording.start_ns + 3e9:
                break
            messages.append(item)
        return messages


def sample_types():
    return {item.topic: item.type for item in recorded()}


def first(topic):
    item = next(item for item in recorded() if item.topic == topic)
    return from_recorded(item.type, item.message)


def edited_scene(folder, edit):
    scene = yaml.safe_load(sample.SCENE.read_text())
    edit(scene)
    for name in ("arm.urdf", "tblock.obj"):
        shutil.copy(sample.FOLDER / name, folder)
    (folder / "scene.yaml").write_text(yaml.safe_dump(scene, sort_keys=False))
    return folder / "scene.yaml"


def with_cameras(scene):
    """A 64x48 camera that looks straight down on the block, and a small one on the arm."""
    above = {"position": [0.39, -0.07, 0.5], "orientation": [1, 0, 0, 0]}
    scene["virtual_cameras"] = {
        "top": {"pose": above, "size": [64, 48], "fov": 0.8, "rate": 10},
        "wrist": {"parent_link": "arm/tip", "pose": {"position": [0.05, 0, 0]}, "size": [32, 32]},
    }


def vector(message):
    return [message.x, message.y, message.z]


def values(entry):
    return {item.key: item.value for item in entry.values}


@contextmanager
def process(log, *arguments):
    with log.open("w") as file:
        child = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=file, stderr=file)
    try:
        yield child
    finally:
        # Fast DDS has crashed in a node destroyed just after its publisher of large frames was killed.
        child.terminate()
        try:
            child.wait(PATIENCE)
        finally:
            child.kill()
