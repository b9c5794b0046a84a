"""How a policy reads the twin: a picture, the joints and the objects of one tick, paired by their common stamp.

    python3 examples/consumer.py --ros-args -p robot:=franka -p camera:=wrist

It imports nothing of realissim.
"""

from contextlib import suppress

import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from message_filters import Subscriber, TimeSynchronizer
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from sensor_msgs.msg import Image, JointState, MultiDOFJointState


class Consumer(Node):
    def __init__(self) -> None:
        super().__init__("consumer")
        twin = self.declare_parameter("twin", "/twin").value
        camera, robot = self.declare_parameter("camera", "wrist").value, self.declare_parameter("robot", "arm").value
        inputs = [
            Subscriber(self, Image, f"{twin}/cameras/{camera}/image_raw"),
            Subscriber(self, JointState, f"{twin}/robots/{robot}/joint_states"),
            Subscriber(self, MultiDOFJointState, f"{twin}/state"),
            Subscriber(self, DiagnosticArray, f"{twin}/status"),
        ]
        self._synchronizer = TimeSynchronizer(inputs, queue_size=30)
        self._synchronizer.registerCallback(self.on_tick)

    def on_tick(self, image: Image, joints: JointState, state: MultiDOFJointState, status: DiagnosticArray) -> None:
        pixels = np.frombuffer(image.data, np.uint8).reshape(image.height, image.width, 3)
        statuses = {entry.name: entry.message for entry in status.status if entry.hardware_id == "object"}
        line = f"picture {pixels.shape}, joints {np.round(joints.position, 2)}"
        for name, transform in zip(state.joint_names, state.transforms, strict=True):
            if statuses[name] != "lost":  # a lost object's pose is still published, and is not to be acted on
                p = transform.translation
                line += f", {name} {statuses[name]} at {p.x:.3f} {p.y:.3f} {p.z:.3f}"
        self.get_logger().info(line, throttle_duration_sec=1.0)


if __name__ == "__main__":
    rclpy.init()
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(Consumer())
