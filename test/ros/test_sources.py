"""Subscriptions follow whatever publishers do."""

from ros.peer import BEST_EFFORT, LATCHED, RELIABLE, edited_scene, first

# isort: split
import time
from contextlib import closing

import cv2
import numpy as np
import pytest
from rclpy.qos import ReliabilityPolicy
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, JointState
from std_msgs.msg import String

from realissim import sample
from realissim.errors import UserError
from realissim.recording.inputs import Inputs
from realissim.ros.context import RosContext
from realissim.ros.listener import listen, load_live_scene
from realissim.ros.messages import time_message
from realissim.ros.sources import Sources
from realissim.scene.description import Camera, Scene
from realissim.scene.loader import load_scene

PICTURE = np.random.default_rng(0).integers(0, 255, (480, 640, 3), np.uint8)


class Ear:
    def __init__(self, cleanup, image_topic="/cam/image"):
        scene = Scene(cameras=(Camera("cam", image_topic, "/cam/info", np.array([0, 0, 1, 1, 0, 0, 0.0])),))
        self.inputs = Inputs(scene)
        self.sources = Sources(scene, self.inputs, cleanup.enter_context(closing(RosContext())).node("ear"), {})

    def poll(self):
        self.sources.follow()
        self.sources.deliver(now_ns := time.time_ns(), now_ns)
        return self.inputs.health(now_ns)[0]


def raw():
    message = Image(height=480, width=640, encoding="rgb8", step=1920)
    message.header.stamp = time_message(time.time_ns())
    message.data.frombytes(PICTURE.tobytes())
    return message


def compressed():
    message = CompressedImage(format="jpeg")
    message.header.stamp = time_message(time.time_ns())
    message.data.frombytes(cv2.imencode(".jpg", PICTURE[:48, :64])[1].tobytes())
    return message


def reliabilities(peer, topic):
    return [info.qos_profile.reliability for info in peer.node.get_subscriptions_info_by_topic(topic)]


def test_a_driver_that_restarts_with_another_reliability_is_followed(peer, cleanup):
    ear = Ear(cleanup)
    for qos in (RELIABLE, BEST_EFFORT, RELIABLE):
        publisher = peer.node.create_publisher(Image, "/cam/image", qos)
        before = ear.poll().received
        peer.until(
            lambda: ear.poll().received > before + 2 and reliabilities(peer, "/cam/image") == [qos.reliability],  # noqa: B023
            lambda: publisher.publish(raw()),  # noqa: B023
        )
        peer.node.destroy_publisher(publisher)


def test_reliable_and_best_effort_publishers_on_one_topic_are_both_heard(peer, cleanup):
    ear = Ear(cleanup)
    publishers = [peer.node.create_publisher(Image, "/cam/image", qos) for qos in (RELIABLE, BEST_EFFORT)]
    peer.until(lambda: len(ear.sources.report()[0].publishers) == 2, ear.poll)
    for publisher in publishers:
        before = ear.poll().received
        peer.until(lambda: ear.poll().received > before + 2, lambda: publisher.publish(raw()))  # noqa: B023
    assert ReliabilityPolicy.BEST_EFFORT in reliabilities(peer, "/cam/image")


def test_camera_info_latched_once_before_the_start_is_heard(peer, cleanup):
    peer.node.create_publisher(CameraInfo, "/cam/info", LATCHED).publish(first("/front/color/camera_info"))
    publisher = peer.node.create_publisher(Image, "/cam/image", BEST_EFFORT)
    ear = Ear(cleanup)
    peer.until(lambda: ear.poll().state == "ok", lambda: publisher.publish(raw()))
    assert ear.sources.report()[1].received == 1


def test_the_other_form_is_subscribed_only_while_the_scenes_is_silent(peer, cleanup):
    ear = Ear(cleanup)
    silent = peer.node.create_publisher(Image, "/cam/image", RELIABLE)
    other = peer.node.create_publisher(CompressedImage, "/cam/image/compressed", RELIABLE)
    peer.until(lambda: ear.poll().topic == "/cam/image/compressed", lambda: other.publish(compressed()))
    peer.until(
        lambda: ear.poll().topic == "/cam/image" and not other.get_subscription_count(), lambda: silent.publish(raw())
    )


def test_compressed_images_under_a_plain_name_are_used(peer, cleanup):
    ear = Ear(cleanup)
    ear.poll()
    publisher = peer.node.create_publisher(CompressedImage, "/cam/image", RELIABLE)
    peer.until(lambda: ear.poll().received, lambda: publisher.publish(compressed()))
    assert ear.sources.report()[0].problem == ""


def test_an_invalid_topic_is_refused(cleanup):
    with pytest.raises(UserError, match=r"cameras\.cam\.image_topic: '/cam 1/image' is no valid"):
        Ear(cleanup, "/cam 1/image")


def test_listening_names_the_mend_for_each_topic_that_never_comes(peer):
    peer.node.create_publisher(Image, "/front/rgb/image_raw", RELIABLE)
    peer.node.create_publisher(String, "/front/color/camera_info", RELIABLE)
    peer.node.create_publisher(JointState, "/joint_states", BEST_EFFORT)
    scene = load_scene(sample.SCENE)

    def discovered():
        topics = {topic.key: topic for topic in listen(scene, 1.0).topics}
        found = sum(topic.exists for topic in topics.values()) == 2 and topics["cameras.front.image_topic"].similar
        return found and topics

    topics = peer.until(discovered)
    assert "Did you mean /front/rgb/image_raw?" in topics["cameras.front.image_topic"].problem
    assert "carries std_msgs/msg/String, not sensor_msgs/msg/CameraInfo" in topics["cameras.front.info_topic"].problem
    assert "nobody publishes /left/color/camera_info" in topics["cameras.left.info_topic"].problem
    assert "has a publisher (best effort, volatile), but nothing" in topics["robots.arm.joint_states_topic"].problem


def test_a_robot_description_that_never_comes_is_named(tmp_path):
    scene = edited_scene(tmp_path, lambda scene: scene["robots"]["arm"].pop("urdf"))
    with pytest.raises(UserError, match=r"robots\.arm has no `urdf`, and nobody publishes /robot_description"):
        load_live_scene(scene, 0.1)
