from ros.peer import values

# isort: split
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from geometry_msgs.msg import PoseStamped
from sensor_msgs.msg import MultiDOFJointState
from std_msgs.msg import Header

from realissim import sample
from realissim.geometry import poses
from realissim.recording.health import Health
from realissim.recording.messages import stamp_of
from realissim.ros import status
from realissim.ros.context import RosContext
from realissim.ros.outputs import Outputs, odometry, point_cloud
from realissim.scene.loader import load_scene
from realissim.scene.state import Status
from realissim.twin.snapshot import CameraSnapshot, ObjectSnapshot, Snapshot

TURNED = ObjectSnapshot(  # a quarter turn about z: its x is the world's y
    pose=poses.make([1, 2, 3], [0, 0, 1, 1]),
    twist=np.array([0, 1.0, 0, 2.0, 0, 0]),
    covariance=np.diag([1.0, 2, 3, 4, 5, 6]),
    twist_covariance=np.diag([1.0, 2, 3, 4, 5, 6]),
    visual_force=np.arange(6.0),
    particles=np.arange(6.0).reshape(2, 3),
    status=Status.TRACKED,
    residual=0.5,
    visible=1.0,
)
BROKEN = replace(TURNED, twist=np.full(6, np.nan))


def test_odometry_has_its_pose_in_the_world_and_its_twist_in_the_child():
    message = odometry(Header(frame_id="world"), "twin/a", TURNED)
    twist = message.twist.twist
    assert [twist.linear.x, twist.linear.y, twist.angular.x, twist.angular.y] == pytest.approx([1, 0, 0, -2])
    assert message.twist.covariance[::7] == pytest.approx([2, 1, 3, 5, 4, 6])
    assert message.pose.covariance[::7] == pytest.approx([1, 2, 3, 4, 5, 6])


def test_a_point_cloud_reads_back_by_its_fields():
    cloud = point_cloud(Header(), TURNED.particles)
    columns = [np.ndarray(cloud.width, "<f4", cloud.data, field.offset, cloud.point_step) for field in cloud.fields]
    assert np.array_equal(np.stack(columns, 1), TURNED.particles)


def test_no_nan_reaches_a_topic(peer, cleanup):
    outputs = Outputs(cleanup.enter_context(closing(RosContext())).node("twin"), load_scene(sample.SCENE))
    heard, states = peer.collect(PoseStamped, "/objects/tblock/pose"), peer.collect(MultiDOFJointState, "/state")

    def publish():
        outputs.publish(Snapshot(1, {"tblock": BROKEN}, {}, {}))
        outputs.publish(Snapshot(2, {"tblock": TURNED}, {}, {}))

    peer.until(lambda: len(heard) > 3 and len(states) > 3, publish)
    assert set(map(stamp_of, heard)) == {2}
    assert {(stamp_of(state), len(state.wrench)) for state in states} == {(1, 0), (2, 1)}
    assert next(state for state in states if state.wrench).wrench[0].torque.z == 5
    (entry,) = status.status_entries(Snapshot(1, {"tblock": BROKEN}, {}, {}), [])
    assert (entry.message, entry.level) == ("lost", status.ERROR)


def test_a_cameras_entry_tells_a_bump_and_a_freeze():
    bumped = CameraSnapshot(poses.IDENTITY, 0.1, True, np.nan, 1.0)
    sources = [Health("a", "camera", "/a", "ok", "30 Hz"), Health("b", "camera", "/b", "frozen", "Restart it.")]
    a, b = status.status_entries(Snapshot(1, {}, {}, {"a": bumped}), sources)
    useless = CameraSnapshot(poses.IDENTITY, 0.0, False, 0.0, 1.0, useless=True)
    named = status.status_entries(Snapshot(1, {}, {}, {"a": useless}), sources)[0]
    assert named.message.startswith("useless: ") and named.level == status.WARN
    assert a.message.startswith("bumped: ") and a.level == status.WARN and "residual_px" not in values(a)
    assert (b.message, b.level) == ("frozen: Restart it.", status.ERROR)
