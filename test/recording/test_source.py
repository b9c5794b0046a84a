import json
import shutil
import sqlite3
from dataclasses import replace

import cv2
import numpy as np
import pytest
from recording import containers, lab

from realissim.errors import UserError
from realissim.geometry import poses
from realissim.recording.bag_writer import BagWriter
from realissim.recording.replay import replay
from realissim.recording.source import open_recording, read_robot_descriptions
from realissim.scene.loader import load_scene


@pytest.fixture(scope="module")
def scene(lab_files):
    return load_scene(lab_files[0])


@pytest.fixture(scope="module")
def recorded(lab_files, scene):
    with open_recording(lab_files[1], scene) as recording:
        return list(recording.messages())


def with_cameras(scene, names, **changes):
    return replace(scene, cameras=tuple(replace(c, **changes) if c.name in names else c for c in scene.cameras))


def test_a_recording_describes_itself(lab_files, scene, recorded):
    with open_recording(lab_files[1] / "metadata.yaml", scene) as recording:
        assert (recording.start_ns, recording.end_ns) == (recorded[0].received_ns, recorded[-1].received_ns)
        assert recording.topics["/joint_states"] == ("sensor_msgs/msg/JointState", 80)
        assert sum(info.count for info in recording.topics.values()) == len(recorded) and not recording.warnings


def test_a_missing_topic_names_the_file_the_key_and_the_mend(lab_files, scene):
    with pytest.raises(
        UserError, match=r"scene.yaml: cameras.left.image_topic: /left/image .* mean /left/image_raw\? Its"
    ):
        open_recording(lab_files[1], with_cameras(scene, lab.POSES, image_topic="/left/image"))
    robot = replace(scene.robots[0], joint_states_topics=("/arm/joint_states",))
    with pytest.raises(UserError, match=r"robots.arm.joint_states_topic.* mean /joint_states"):
        open_recording(lab_files[1], replace(scene, robots=(robot,)))


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"image_topic": "/gone"}, "without this camera"),
        ({"info_topic": "/joint_states"}, "holds sensor_msgs/msg/JointState"),
        ({"mask_topic": "/gone"}, "cameras.right.mask_topic"),
    ],
)
def test_what_tracking_can_do_without_is_a_warning(lab_files, scene, changes, words):
    scene = with_cameras(scene, ["right"], **changes)
    with open_recording(lab_files[1], scene) as recording:
        (warning,) = recording.warnings
        assert words in warning and any(tick.frames for tick in replay(recording, scene, 30))


def test_what_is_no_recording(tmp_path, lab_files, scene):
    (tmp_path / "empty.mcap").touch()
    (tmp_path / "stub.mcap").write_bytes(containers.data_file(lab_files[1]).read_bytes()[:200])
    (tmp_path / "stub.db3").write_bytes(b"SQLite format 3\0" + bytes(200))
    (tmp_path / "stub.bag").write_bytes(b"#ROSBAG V2.0\n" + bytes(200))
    for path, words in {
        tmp_path / "absent": "does not exist",
        tmp_path / "empty.mcap": "is empty",
        tmp_path / "stub.mcap": "no whole message",
        tmp_path / "stub.bag": "no whole message",
        tmp_path / "stub.db3": "cannot be read",
        lab_files[0]: "not an MCAP",
        lab_files[0].parent: "Did you mean .*bag",
    }.items():
        with pytest.raises(UserError, match=words):
            open_recording(path, scene)
    with pytest.raises(UserError, match=r"robots.arm.urdf.*/robot_description"):
        read_robot_descriptions(lab_files[1], {"arm": "/robot_description"})
    with pytest.raises(UserError, match="already exists"):
        BagWriter(lab_files[1])


@pytest.mark.parametrize("name", ["mcap", "mcap_lz4_no_definitions", "sqlite", "ros1", "ros1_lz4"])
def test_a_cut_anywhere_leaves_the_messages_before_it(name, recorded, scene, tmp_path):
    path, counts = containers.data_file(containers.WHOLE[name](recorded, tmp_path / "bag")), []
    data = path.read_bytes()
    for kept in (0.45, 0.67, 0.9, 0.99999):
        path.write_bytes(data[: int(kept * len(data))])
        with open_recording(path, scene) as recording:
            found = [item[:3] for item in recording.messages()]
            kept_items = set(found)
            assert found == [item[:3] for item in recorded if item[:3] in kept_items]
            # On SQLite's last page, small messages outlive the large ones before them.
            assert all(item[:3] in kept_items for item in recorded if item.received_ns < found[-1][2] - 2 * lab.PERIOD)
            assert len(found) == len(recorded) or "cut short" in recording.warnings[0]
        counts.append(len(found))
    assert counts == sorted(counts) and counts[-1] >= len(recorded) - 5


def test_a_cut_database_gives_its_rows_even_if_their_index_is_lost(recorded, scene, tmp_path):
    """With so many rows the table grows a level, whose pages are at the end of the file."""
    state = next(item for item in recorded if item.topic == "/joint_states")
    state = state._replace(message=lab.messages.joint_state(0, ["x" * 3000], [0]))
    items = [state._replace(received_ns=index) for index in range(600)]
    path = containers.crashed(containers.rosbag2("sqlite3"), kept=0.5)(items, tmp_path / "bag")
    with open_recording(path, replace(scene, cameras=())) as recording:
        times = [item.received_ns for item in recording.messages()]
    assert len(times) > 280 and times == list(range(len(times)))


def test_a_damaged_chunk_is_skipped(recorded, scene, tmp_path):
    path = containers.plain_mcap()(recorded, tmp_path / "bag")
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 2)
        file.write(bytes(400))
    with open_recording(path, scene) as recording:
        found = list(recording.messages())
        assert len(recorded) - 15 < len(found) < len(recorded) and found[-1].received_ns == recorded[-1].received_ns
        assert "damaged" in recording.warnings[0]


def test_messages_left_in_a_write_ahead_log_are_read(recorded, scene, tmp_path):
    path = containers.data_file(containers.rosbag2("sqlite3")(recorded, tmp_path / "bag"))
    recorder = sqlite3.connect(path)
    recorder.execute("PRAGMA journal_mode = WAL")
    recorder.execute("INSERT INTO messages SELECT NULL, topic_id, timestamp + 1000000000, data FROM messages LIMIT 9")
    recorder.commit()
    shutil.copytree(path.parent, tmp_path / "killed")
    recorder.close()
    with open_recording(tmp_path / "killed", scene) as recording:
        assert len(list(recording.messages())) == len(recorded) + 9


@pytest.fixture
def videos(tmp_path):
    """An Embodied Gaussians folder with the left camera. Its first frame is at exactly zero."""
    times = [0.0, 0.04, 0.09, 0.12, 0.17]
    writer = cv2.VideoWriter(str(tmp_path / "left.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 1, (128, 96))
    for time in times:
        writer.write(lab.picture(lab.START + round(time * 1e9))[..., ::-1].copy())
    writer.release()
    X_WC = poses.to_matrix(lab.POSES["left"]) @ np.diag([1, -1, -1, 1])
    files = {
        "cameras": {"left": {"X_WC": X_WC.tolist(), "video_path": "left.avi", "metadata_path": "left.json"}},
        "left": {"K": lab.CAMERA.matrix.tolist(), "resolution": [128, 96], "timestamps": times},
        "robots": {"arm": {"states": [{"q": [t, 0, 0, 9]} for t in times], "states_timestamps": times}},
    }
    for name, content in files.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(content))
    return tmp_path


def test_a_video_folder_plays_like_a_bag(videos, scene):
    scene = with_cameras(scene, ["left"], pose=None)
    with open_recording(videos, scene) as recording:
        ticks = list(replay(recording, scene, 100))
        assert "cameras.right" in recording.warnings[0]
    frames = [frame for tick in ticks for frame in tick.frames]
    assert [frame.time_ns for frame in frames] == [0, 40_000_000, 90_000_000, 120_000_000, 170_000_000]
    assert (ticks[0].time_ns, ticks[-1].time_ns) == (0, 170_000_000)
    assert ticks[-1].joints["arm"] == pytest.approx([0.17, 0, 0])
    assert all(cv2.PSNR(frame.rgb, lab.picture(lab.START + frame.time_ns)) > 25 for frame in frames)
    assert poses.to_matrix(frames[0].X_WC) == pytest.approx(poses.to_matrix(lab.POSES["left"]))


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("cameras.json", '{"123": {}}', "matched by name, and it has: 123"),
        ("cameras.json", "[1,", "cameras.json is not as"),
        ("left.json", "{}", "left.json lacks the key 'K'"),
        ("left.avi", None, "left.avi does not exist"),
        ("robots.json", None, "robots.arm.* no robots.json"),
    ],
)
def test_a_broken_video_folder(videos, scene, name, content, words):
    (videos / name).unlink()
    if content:
        (videos / name).write_text(content)
    with pytest.raises(UserError, match=words):
        open_recording(videos, scene)


def test_real_footage(shared):
    scene = load_scene(shared / "cases" / "real-pusht" / "scene.yaml")
    unposed = with_cameras(scene, [camera.name for camera in scene.cameras], pose=None)
    with (
        open_recording(shared / "cases/real-pusht/recording", unposed) as recording,
        replay(recording, unposed, 10) as ticks,
    ):
        _, second = next(iter(ticks)), next(iter(ticks))
    for camera, frame in zip(scene.cameras, second.frames, strict=True):
        listed = json.loads((recording.path / "videos" / f"{camera.name}.json").read_text())["timestamps"]
        assert frame.time_ns == max(round(time * 1e9) for time in listed if time * 1e9 <= second.time_ns)
        assert frame.rgb.shape == (270, 480, 3)
        assert np.abs(poses.displacement(frame.X_WC, camera.pose)).max() < 1e-4
