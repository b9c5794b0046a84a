"""`realissim rig` as a process of its own."""

from ros.peer import LATCHED, PATIENCE, process

# isort: split
import signal
import time

import numpy as np
import pytest
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, JointState
from std_msgs.msg import String

from realissim.recording.messages import stamp_of
from realissim.ros.rig_node import run_rig
from realissim.scene.schema import read_scene_file


@pytest.fixture
def rig(opengl, cleanup, tmp_path):
    command = ("-m", "realissim", "rig", "--out", tmp_path / "rig")
    return lambda *arguments: cleanup.enter_context(process(tmp_path / "rig.log", *command, *arguments))


def test_it_holds_still_until_watched_then_publishes_the_scenes_topics_on_its_clock(peer, rig, tmp_path):
    driver = rig("pick-soft", "--ros-args", "-r", "/joint_states:=/arm/joint_states")
    joints, clock = peer.collect(JointState, "/arm/joint_states"), peer.collect(Clock, "/clock")
    description = peer.collect(String, "/robot_description", LATCHED)
    peer.until(lambda: description and len(joints) > 100)
    assert description[0].data == (tmp_path / "rig" / "arm.urdf").read_text()
    assert joints[0].name[-1] == "finger"
    assert joints[-1].position == pytest.approx(joints[0].position, abs=1e-4)

    camera = read_scene_file(tmp_path / "rig" / "scene.yaml").cameras["left"]
    infos = peer.collect(CameraInfo, camera.info_topic, LATCHED)
    images, depths = peer.collect(CompressedImage, camera.image_topic), peer.collect(Image, camera.depth_topic)
    peer.until(lambda: infos and np.abs(joints[-1].velocity).max() > 0.1)
    assert (depths[-1].width, depths[-1].encoding) == (infos[-1].width, "16UC1")
    assert len({*map(stamp_of, images)} & {*map(stamp_of, depths)}) > 10
    assert np.median(np.diff([*map(stamp_of, images)])) == pytest.approx(1e9 / 30, abs=2e6)
    assert {message.clock.sec * 10**9 + message.clock.nanosec for message in clock} & {*map(stamp_of, joints)}

    driver.send_signal(signal.SIGINT)
    assert driver.wait(PATIENCE) == 0


def test_a_loop_starts_over_on_a_clock_that_runs_on_and_sigterm_ends_it(peer, rig):
    driver = rig("board", "--loop", "--wait", 0, "--speed", 5)
    joints = peer.collect(JointState, "/joint_states")
    peer.until(lambda: joints and stamp_of(joints[-1]) - stamp_of(joints[0]) > 4e9)  # a pass takes under 3 s
    assert np.diff([*map(stamp_of, joints)]).min() > 0
    driver.terminate()
    assert driver.wait(PATIENCE) == 0


@pytest.mark.usefixtures("rig")
def test_without_a_loop_it_ends_by_itself_and_stamps_start_at_the_systems_time(peer):
    joints, before_ns = peer.collect(JointState, "/joint_states"), time.time_ns()
    run_rig("board", wait_seconds=0)
    peer.until(lambda: joints)
    assert before_ns < stamp_of(joints[0]) < time.time_ns() + 1e8
