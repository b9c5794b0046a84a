"""The stand-in rig's camera and robot drivers: they publish a world's state, whatever moves it."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from geometry_msgs.msg import Quaternion, Transform, Vector3
from rclpy.duration import Duration
from rclpy.node import Node
from sensor_msgs.msg import MultiDOFJointState
from std_msgs.msg import Header

from realissim.recording import messages
from realissim.recording.messages import CAMERA_INFO, JOINT_STATE, MS, STRING
from realissim.rig import arm
from realissim.rig.director import Director
from realissim.rig.layout import Layout
from realissim.rig.picture_messages import TYPES, optical_frame, picture_messages
from realissim.rig.record import JOINT_PERIOD_NS
from realissim.rig.renderer import Renderer
from realissim.rig.scene_file import JOINT_STATES_TOPIC, camera_topics
from realissim.rig.world import World
from realissim.ros.feed import Offer
from realissim.ros.messages import from_recorded, message_class, time_message

CLOCK, CLOCK_PERIOD_NS = "rosgraph_msgs/msg/Clock", 5 * MS


class Drivers:
    """All topics are reliable, which serves every subscriber. A camera that nobody subscribes to is not rendered."""

    def __init__(self, node: Node, layout: Layout) -> None:
        def publisher(topic: str, type: str, depth: int) -> Any:
            offer = Offer(type, reliable=True, latched=type in (CAMERA_INFO, STRING))
            return node.create_publisher(message_class(type), topic, offer.qos(1 if offer.latched else depth))

        self._clock = publisher("/clock", CLOCK, 1)
        self._joints = publisher(JOINT_STATES_TOPIC, JOINT_STATE, 100)
        self._truth = publisher("~/truth", "sensor_msgs/msg/MultiDOFJointState", 100)
        self._cameras = {
            camera.name: {key: publisher(topic, TYPES[key], 5) for key, topic in camera_topics(camera).items()}
            for camera in layout.cameras
        }
        description = message_class(STRING)(data=arm.description(layout.has_gripper))
        publisher("/robot_description", STRING, 1).publish(description)
        for camera in layout.cameras:
            info = messages.camera_info(0, optical_frame(camera), camera.intrinsics)
            self._cameras[camera.name]["info_topic"].publish(from_recorded(CAMERA_INFO, info))
        self._watched: set[str] = set()

    @property
    def is_watched(self) -> bool:
        """Whether any camera's pictures had a subscriber when the joints were last published."""
        return bool(self._watched)

    def publish(self, director: Director, renderer: Renderer, stamp_ns: int) -> None:
        """Call it after every step of the world."""
        world = director.world
        if world.time_ns % CLOCK_PERIOD_NS == 0:
            self._clock.publish(message_class(CLOCK)(clock=time_message(stamp_ns)))
        if world.time_ns % JOINT_PERIOD_NS == 0:
            state = messages.joint_state(stamp_ns, world.layout.joints, world.joint_positions, world.joint_velocities)
            self._joints.publish(from_recorded(JOINT_STATE, state))
            if self._truth.get_subscription_count():
                self._truth.publish(_true_poses(world, stamp_ns))
            self._watched = {name for name in self._cameras if self._has_viewers(name)}
        for name, sensor in director.sensors.items():
            if (picture := sensor.poll(world, renderer, wanted=name in self._watched)) is not None:
                for key, message in picture_messages(picture, stamp_ns):
                    self._cameras[name][key].publish(from_recorded(TYPES[key], message))

    def flush(self) -> None:
        """Leaving at once would lose the messages still on their way."""
        for publisher in (self._joints, *(camera["image_topic"] for camera in self._cameras.values())):
            with suppress(RuntimeError):  # not every middleware can tell
                publisher.wait_for_all_acked(Duration(nanoseconds=100 * MS))

    def _has_viewers(self, camera: str) -> bool:
        return any(each.get_subscription_count() for key, each in self._cameras[camera].items() if key != "info_topic")


def _true_poses(world: World, stamp_ns: int) -> MultiDOFJointState:
    message = MultiDOFJointState(header=Header(stamp=time_message(stamp_ns), frame_id="world"))
    for prop in world.layout.props:
        x, y, z, qx, qy, qz, qw = world.prop_pose(prop.name).tolist()
        message.joint_names.append(prop.name)
        rotation = Quaternion(x=qx, y=qy, z=qz, w=qw)
        message.transforms.append(Transform(translation=Vector3(x=x, y=y, z=z), rotation=rotation))
    return message
