"""The RViz layout, and what it shows."""

from ros.peer import LATCHED, SIM_TIME, Lab, edited_scene, vector

# isort: split
from pathlib import Path

import numpy as np
import pytest
import trimesh
import yaml
from arms import FR3
from geometry_msgs.msg import PoseStamped
from sensor_msgs.msg import MultiDOFJointState, PointCloud2
from std_msgs.msg import Header, String
from visualization_msgs.msg import Marker, MarkerArray

from realissim import sample
from realissim.errors import UserError
from realissim.recording import messages
from realissim.recording.messages import JOINT_STATE, TF_MESSAGE
from realissim.ros import markers, rviz
from realissim.ros.descriptions import with_absolute_meshes
from realissim.ros.messages import from_recorded, has_tf, message_class
from realissim.ros.stack import Stack
from realissim.scene.loader import load_scene
from realissim.scene.shapes import Surface
from realissim.twin.snapshot import ObjectSnapshot

ROOT = Path(__file__).parents[2]
EXAMPLE, LAYOUT = ROOT / "config/franka_realsense.yaml", ROOT / "rviz/twin.rviz"
TYPES = {
    "Image": "sensor_msgs/msg/Image",
    "MarkerArray": "visualization_msgs/msg/MarkerArray",
    "PointCloud2": "sensor_msgs/msg/PointCloud2",
    "RobotModel": "std_msgs/msg/String",
}


def displays(group):
    for display in group["Displays"]:
        yield from displays(display) if "Displays" in display else [display]


def columns(cloud):
    rows = np.frombuffer(cloud.data, np.uint8).reshape(cloud.width, cloud.point_step)
    return rows[:, :12].copy().view("<f4"), rows[:, 14:11:-1]


def test_the_shipped_layout_is_the_example_scenes(tmp_path):
    rviz.write_layout(EXAMPLE, "twin", tmp_path / "a.rviz", overwrite=False)
    assert (tmp_path / "a.rviz").read_text() == LAYOUT.read_text(), (
        f"realissim rviz {EXAMPLE} --out {LAYOUT} --overwrite"
    )
    with pytest.raises(UserError, match="--overwrite"):
        rviz.write_layout(EXAMPLE, "twin", tmp_path / "a.rviz", overwrite=False)


@pytest.mark.skipif(not has_tf(), reason="the example's cameras need tf2_msgs")
def test_the_layouts_topics_types_qos_and_frames_are_in_the_running_graph(peer, cleanup):
    peer.node.create_publisher(String, "/robot_description", LATCHED).publish(String(data=FR3))
    robot = cleanup.enter_context(Stack(EXAMPLE, ros_args=SIM_TIME)).scene.robots[0]
    manager = yaml.safe_load(LAYOUT.read_text())["Visualization Manager"]
    checked = 0
    for display in displays(manager):
        if (topic := display.get("Topic") or display.get("Description Topic")) is None:
            continue
        is_real = not topic["Value"].startswith("/twin/")  # a driver's, which the twin subscribes to as well
        ask = peer.node.get_subscriptions_info_by_topic if is_real else peer.node.get_publishers_info_by_topic
        (end,) = peer.until(lambda: ask(topic["Value"]))  # noqa: B023
        assert end.topic_type == TYPES[display["Class"].removeprefix("rviz_default_plugins/")]
        for policy in ("reliability", "durability"):
            assert getattr(end.qos_profile, policy).name == topic[f"{policy.title()} Policy"].upper().replace(" ", "_")
        checked += 1
    assert checked == 12

    tf, lab = peer.collect(message_class(TF_MESSAGE), "/tf"), Lab(peer)
    lab.connect()
    topic = robot.joint_states_topics[0]
    lab.advertise({topic: JOINT_STATE})
    (prefix,) = (display["TF Prefix"] for display in displays(manager) if "TF Prefix" in display)
    needed = {(manager["Global Options"]["Fixed Frame"], f"{prefix}/{link.name}") for link in robot.links}

    def drive():
        joints = messages.joint_state(lab.now_ns, robot.joint_names, np.zeros(len(robot.joint_names)))
        lab.publishers[topic].publish(from_recorded(JOINT_STATE, joints))
        lab.tick()

    peer.until(lambda: tf and needed <= {(e.header.frame_id, e.child_frame_id) for e in tf[-1].transforms}, drive)


def test_a_block_a_fixture_and_a_rope_are_published_and_shown(peer, cleanup, tmp_path):
    def edit(scene):
        scene["robots"] = {}
        scene["objects"]["wall"] = {
            "kind": "static",
            "mesh": "tblock.obj",
            "color": [1, 1, 1],
            "pose": {"position": [0, -1, 0]},
        }
        line = [[0.2, 1, 0.005], [0.5, 1, 0.005]]
        scene["objects"]["rope"] = {"kind": "rope", "polyline": line, "radius": 0.005, "color": [1, 0, 0]}

    stack = cleanup.enter_context(Stack(edited_scene(tmp_path, edit), mode="offline", ros_args=SIM_TIME))
    arrays, clouds = peer.collect(MarkerArray, "/twin/markers"), peer.collect(PointCloud2, "/twin/gaussians")
    particles, states = (
        peer.collect(PointCloud2, "/twin/objects/rope/particles"),
        peer.collect(MultiDOFJointState, "/twin/state"),
    )
    rope, lab = peer.collect(PoseStamped, "/twin/objects/rope/pose"), Lab(peer)
    lab.connect()

    def shown():
        return {(marker.ns, marker.id): marker for array in arrays for marker in array.markers}

    peer.until(lambda: ("objects", 1) in shown() and clouds and particles and states and rope, lab.tick)
    assert lab.tick()["rope"].message == "predicted" and states[-1].joint_names == ["tblock"]
    assert columns(particles[-1])[0].mean(0) == pytest.approx([0.35, 1, 0.005], abs=0.01)
    assert [shown()["status", index].text for index in (0, 2)] == ["tblock\npredicted", "rope\npredicted"]
    block, spheres = shown()["objects", 0], shown()["objects", 2]
    assert len(block.points) == 3 * len(stack.scene.objects[0].surface.faces)
    assert (block.header.frame_id, block.frame_locked) == (("twin/tblock", True) if has_tf() else ("world", False))
    assert np.mean([vector(point) for point in spheres.points], 0) == pytest.approx([0.35, 1, 0.005], abs=0.01)
    assert shown()["visual_forces", 0].action == Marker.DELETE  # offline there is none

    points, colors = columns(clouds[-1])
    for y, channel in ((-0.07, 2), (1, 0)):
        near = np.abs(points[:, 1] - y) < 0.2
        assert near.sum() > 50 and (colors[near].argmax(1) == channel).all()
    assert (np.abs(points[:, 1] + 1) < 0.2).any()


def test_an_arrow_is_ten_centimetres_for_the_objects_weight():
    block = load_scene(sample.SCENE).objects[0]
    force = np.array([0, 9.81 * block.mass, 0, 0, 0, 0])
    now = ObjectSnapshot(block.pose, *[np.zeros(6)] * 3, force, np.zeros((1, 3)), None, 0.0, 1.0)
    start, end = map(vector, markers.force_arrow(Header(), 0, block, now).points)
    assert np.subtract(end, start) == pytest.approx([0, 0.1, 0])


def test_a_fine_mesh_is_coarsened_and_keeps_its_shape():
    ball = trimesh.creation.icosphere(5, 0.1)
    triangles = markers.coarse_triangles(Surface(ball.vertices, ball.faces))
    assert markers.MAX_TRIANGLES / 3 < len(triangles) <= markers.MAX_TRIANGLES
    assert np.linalg.det(triangles).sum() / 6 == pytest.approx(ball.volume, rel=0.1)


def test_a_published_description_names_its_meshes_so_that_rviz_finds_them(tmp_path):
    (folder := tmp_path / "a & b").mkdir()
    scene = edited_scene(folder, lambda _: None)
    geometry = "<geometry><mesh filename='tblock.obj'/></geometry>"
    (folder / "arm.urdf").write_text(f'<robot name="a"><link name="tip"><visual>{geometry}</visual></link></robot>')
    scene = load_scene(scene)
    assert f'filename="{(folder / "tblock.obj").as_uri()}"' in with_absolute_meshes(scene, scene.robots[0])
