"""Virtual cameras and TF, through real topics."""

from ros.peer import LATCHED, PERIOD, SIM_TIME, Lab, edited_scene, sample_types, values, vector, with_cameras

# isort: split
import json
import threading

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseStamped
from sensor_msgs.msg import CameraInfo, Image, JointState
from std_msgs.msg import String

from realissim import sample
from realissim.geometry import poses
from realissim.recording import messages
from realissim.recording.images import raw_pixels
from realissim.recording.messages import JOINT_STATE, TF_MESSAGE, stamp_of
from realissim.ros.messages import from_recorded, has_tf, message_class
from realissim.ros.stack import Stack
from realissim.twin.virtual import VirtualCameras

IMAGES = {"image_raw": "rgb8", "depth": "32FC1", "labels": "16UC1"}


@pytest.fixture
def renders(monkeypatch):
    """The name of the camera in each real render. One named in `held` waits for that event first."""

    class Renders(list):
        def __init__(self):
            self.held = {}

    seen, render = Renders(), VirtualCameras.render

    def watched(self, snapshot, cameras):
        seen.append(cameras[0].name)
        if cameras[0].name in seen.held:
            seen.held[cameras[0].name].wait()
        return render(self, snapshot, cameras)

    monkeypatch.setattr(VirtualCameras, "render", watched)
    return seen


def test_a_camera_is_drawn_only_while_subscribed_at_its_rate_and_with_the_ticks_stamp(peer, cleanup, tmp_path, renders):
    cleanup.enter_context(Stack(edited_scene(tmp_path, with_cameras), mode="offline", ros_args=SIM_TIME))
    names = peer.collect(String, "/twin/label_names", LATCHED)
    infos, lab = peer.collect(CameraInfo, "/twin/cameras/top/camera_info"), Lab(peer)
    lab.connect()
    peer.until(lambda: infos and names, lab.tick)
    assert not renders

    heard = {leaf: peer.collect(Image, f"/twin/cameras/top/{leaf}") for leaf in IMAGES}
    peer.until(lambda: all(heard.values()), lab.tick)
    streams = [infos, *heard.values()]
    for _ in range(3):
        # A picture takes as long as it takes: the clock waits for it.
        due_ns = stamp_of(infos[-1]) + 3 * PERIOD * (1 + (lab.now_ns - stamp_of(infos[-1])) // (3 * PERIOD))
        while lab.now_ns < due_ns:
            lab.tick()
        peer.until(lambda: all(stamp_of(stream[-1]) == lab.now_ns for stream in streams))
    assert all(np.diff([stamp_of(item) for item in stream[-3:]]).tolist() == [3 * PERIOD] * 2 for stream in streams)
    assert {stream[-1].header.frame_id for stream in streams} == {"twin/cameras/top"}
    assert {leaf: stream[-1].encoding for leaf, stream in heard.items()} == IMAGES
    assert set(renders) == {"top"}

    rgb, depth, labels = (raw_pixels(stream[-1])[0] for stream in heard.values())
    (block,) = (int(label) for label, name in json.loads(names[0].data).items() if name == "tblock")
    rows, columns = np.nonzero(labels == block)
    assert rgb.shape == (infos[-1].height, infos[-1].width, 3) == (48, 64, 3)
    assert np.median(rgb[rows, columns], 0).argmax() == 2  # it is blue
    assert np.median(depth[rows, columns]) == pytest.approx(0.5 - 0.035, abs=0.003)
    ray = np.linalg.solve(infos[-1].k.reshape(3, 3), [columns.mean(), rows.mean(), 1])
    assert ray[:2] * 0.465 == pytest.approx([0, 0], abs=0.03)


def test_a_slow_camera_holds_up_neither_poses_nor_another_camera_and_says_so(peer, cleanup, tmp_path, renders):
    cleanup.enter_context(Stack(edited_scene(tmp_path, with_cameras), mode="offline", ros_args=SIM_TIME))
    renders.held["top"] = gate = threading.Event()
    cleanup.callback(gate.set)
    slow, quick = (peer.collect(Image, f"/twin/cameras/{name}/image_raw") for name in ("top", "wrist"))
    block, reports = (
        peer.collect(PoseStamped, "/twin/objects/tblock/pose"),
        peer.collect(DiagnosticArray, "/diagnostics"),
    )
    lab = Lab(peer)
    lab.connect()
    peer.until(lambda: "top" in renders and quick and block, lab.tick)
    for _ in range(6):
        lab.tick()
        peer.until(lambda: stamp_of(quick[-1]) == stamp_of(block[-1]) == lab.now_ns)

    def complaints():
        return [e for r in reports for e in r.status if e.name == "twin: cameras/top" and e.message.startswith("late")]

    assert int(values(peer.until(complaints, lab.tick)[0])["recent_skipped"]) > 1 and not slow
    gate.set()
    peer.until(lambda: slow and stamp_of(slow[-1]) > lab.now_ns - 3 * PERIOD)
    assert renders.count("top") == 2  # the one that hung, and the newest


def test_the_twins_view_from_a_real_camera_shows_the_block_where_that_camera_does(peer, cleanup):
    frames = []
    cleanup.enter_context(
        Stack(sample.SCENE, ros_args=SIM_TIME, on_tick=lambda _, seen, __: frames.extend(seen.frames))
    )
    heard, lab = peer.collect(Image, "/twin/cameras/front/labels"), Lab(peer)
    lab.connect()
    lab.advertise({topic: type for topic, type in sample_types().items() if topic.startswith("/front")})
    list(lab.play(0.5))
    real = frames[-1].rgb[raw_pixels(peer.until(lambda: heard)[-1])[0] == 1].astype(int)
    assert len(real) > 200 and (real[:, 2] > real[:, 0] + 30).mean() > 0.8


def test_two_robots_of_one_urdf_in_each_of_two_twins(peer, cleanup, tmp_path):
    def edit(scene):
        arm = scene["robots"]["arm"]
        scene["robots"]["other arm"] = arm | {"joint_states_topic": "/other/joints", "pose": {"position": [0, 1, 0]}}
        scene["cameras"] = {}
        with_cameras(scene)

    scene, spaces = edited_scene(tmp_path, edit), ("a", "cell/b")
    stacks = [cleanup.enter_context(Stack(scene, namespace=space, ros_args=SIM_TIME)) for space in spaces]
    robot = stacks[0].scene.robots[0]
    given = {"arm": np.full(len(robot.joint_names), 0.2), "other_arm": np.full(len(robot.joint_names), -0.1)}
    joints = {(s, r): peer.collect(JointState, f"/{s}/robots/{r}/joint_states") for s in spaces for r in given}
    tf = peer.collect(message_class(TF_MESSAGE), "/tf") if has_tf() else None
    lab = Lab(peer, "/a")
    lab.connect()
    lab.advertise({"/joint_states": JOINT_STATE, "/other/joints": JOINT_STATE})

    def drive():
        for publisher, positions in zip(lab.publishers.values(), given.values(), strict=True):
            publisher.publish(
                from_recorded(JOINT_STATE, messages.joint_state(lab.now_ns, robot.joint_names, positions))
            )
        lab.tick()

    peer.until(lambda: all(joints.values()), drive)
    assert all(heard[-1].position == pytest.approx(given[name]) for (_, name), heard in joints.items())
    if tf is None:
        return

    def places():
        return {edge.child_frame_id: vector(edge.transform.translation) for item in tf for edge in item.transforms}

    peer.until(lambda: all(f"{space}/robots/{name}/tip" in places() for space, name in joints), drive)
    X_WT = {name: robot.link_poses(positions)[-1] for name, positions in given.items()}
    for space in spaces:
        assert places()[f"{space}/robots/arm/tip"] == pytest.approx(X_WT["arm"][:3])
        assert places()[f"{space}/robots/other_arm/tip"] == pytest.approx(np.add(X_WT["other_arm"][:3], [0, 1, 0]))
        wrist = poses.transform_points(X_WT["arm"], np.array([0.05, 0, 0]))
        assert places()[f"{space}/cameras/wrist"] == pytest.approx(wrist)
    assert all(frame.startswith(("a/", "cell/b/")) for frame in places())
