import numpy as np
import pytest
from recording import encoders, lab
from recording.lab import PERIOD, START, Live

from realissim.geometry import poses
from realissim.recording import messages
from realissim.recording.camera_input import CameraInput
from realissim.recording.messages import MS, SECOND
from realissim.scene.description import Camera


def times(count, start=0):
    return range(START + start * PERIOD, START + (start + count) * PERIOD, PERIOD)


def noisy(seed):
    return (lab.picture(START) + np.random.default_rng(seed).normal(0, 2, (96, 128, 3))).astype(np.uint8)


def test_only_the_newest_frame_is_decoded_and_latency_is_taken_off():
    live = Live(latency=0.06)
    for time_ns in times(20):
        live.show(time_ns)
    (frame,) = live.observe(time_ns + 10 * MS).frames
    assert frame.time_ns == time_ns - 60 * MS
    assert not live.observe(time_ns + 20 * MS).frames
    health = live.health(time_ns + 20 * MS)
    assert (health.state, health.received, health.used, health.dropped) == ("ok", 20, 1, 19)


def test_health_follows_a_camera_from_silence_to_work_and_back():
    live = Live()
    assert "cameras.left.image_topic" in live.health(START).message
    live.show(START, info=False)
    assert not live.observe(START + 10 * MS).frames
    assert (live.health(START).state, "No CameraInfo on /left/info" in live.health(START).message) == ("waiting", True)
    for index, time_ns in enumerate(times(60, start=1)):
        if index % 4 != 2 or index < 10:
            live.show(time_ns)
    health = live.health(time_ns)
    assert (health.state, health.lost) == ("ok", 13) and "missing" in health.warnings[0]
    assert live.health(time_ns + SECOND).state == "stale"
    live.show(time_ns + 5 * SECOND)
    assert live.observe(time_ns + 5 * SECOND + 10 * MS).frames


def test_a_corrupt_frame_is_counted_and_skipped():
    live = Live()
    live.show(START)
    live.receive("/left/image", messages.image(START + PERIOD, "", lab.picture(0), "h264"), START + PERIOD)
    assert not live.observe(START + PERIOD).frames
    health = live.health(START + PERIOD)
    assert (health.state, health.corrupt) == ("unusable", 1) and "'h264'" in health.message
    live.show(START + 2 * PERIOD)
    assert live.observe(START + 3 * PERIOD).frames and live.health(START + 3 * PERIOD).state == "ok"


def test_the_alternate_topic_serves_only_while_the_named_one_is_silent():
    live, raw = Live(), []
    for index, time_ns in enumerate(times(80)):
        live.receive("/left/image/compressed", encoders.LOSSY["jpeg"](time_ns, "", lab.picture(time_ns)), time_ns)
        if index < 10:
            live.show(time_ns, time_ns)
        raw += [np.array_equal(frame.rgb, lab.picture(time_ns)) for frame in live.observe(time_ns).frames]
    assert raw == [True] * 10 + [False] * 40
    assert live.health(time_ns).topic == "/left/image/compressed"


def test_one_camera_alone_takes_rclpy_messages():
    msg = pytest.importorskip("sensor_msgs.msg")
    camera = CameraInput(Camera("a", "image", "info", poses.IDENTITY))
    image = msg.Image(width=128, height=96, step=384, encoding="bgr8")
    image.header.stamp.sec = 5
    image.data.frombytes(lab.picture(0)[..., ::-1].tobytes())
    camera.receive("/info", msg.CameraInfo(width=128, height=96, k=lab.CAMERA.matrix.ravel()), 5 * SECOND)
    camera.receive("/image", image, 5 * SECOND)
    frame = camera.frame(5 * SECOND)
    assert np.array_equal(frame.rgb, lab.picture(0)) and frame.intrinsics == lab.CAMERA


def run_with_mask(lag_ns, every=1):
    """Gives each frame after the first second, with how long after its arrival it was given."""
    live, given = Live(mask_topic="/mask"), []
    for now_ns in range(START, START + 2 * SECOND, MS):
        if (now_ns - START) % PERIOD == 0:
            live.show(now_ns, now_ns, np.full((96, 128, 3), (now_ns - START) // PERIOD, np.uint8))
        if (now_ns - lag_ns - START) % (PERIOD * every) == 0:
            mask = np.zeros((48, 64), np.uint8)
            mask[:, : max((now_ns - lag_ns - START) // PERIOD, 0)] = 1
            live.receive("/mask", messages.image(now_ns - lag_ns, "", mask, "mono8"), now_ns)
        given += [(f, now_ns - f.time_ns) for f in live.observe(now_ns).frames if now_ns > START + SECOND]
    return given


@pytest.mark.parametrize("lag_ns", [5 * MS, 70 * MS])
def test_a_picture_waits_for_its_own_mask(lag_ns):
    given = run_with_mask(lag_ns)
    assert len(given) >= 30 and {waited for _, waited in given} == {lag_ns}
    assert all(np.count_nonzero(frame.mask[0]) == 2 * frame.rgb[0, 0, 0] for frame, _ in given)


def test_a_picture_does_not_wait_for_a_slow_or_rare_mask():
    assert {(frame.mask, waited) for frame, waited in run_with_mask(300 * MS)} == {(None, 0)}
    assert {(f.mask is None, waited) for f, waited in run_with_mask(10 * MS, every=3)} == {(True, 0), (False, 10 * MS)}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "add cameras.left.depth_info_topic"),
        ({"depth_info_topic": "/absent"}, "No CameraInfo on /absent"),
        ({"depth_info_topic": "/depth_info"}, "/tf"),
    ],
)
def test_unaligned_depth_is_not_guessed_at(options, words):
    live = Live(depth_topic="/depth", **options)
    live.receive("/depth_info", messages.camera_info(START, "depth_optical", lab.CAMERA), START)
    live.receive("/depth", messages.image(START, "depth_optical", lab.slope(), "32FC1"), START)
    live.show(START, START)
    assert live.observe(START).frames[0].depth is None
    assert words in live.health(START).warnings[0]


def test_a_moving_camera_is_posed_at_its_exposure():
    live = Live(pose=None, latency=0.02)
    live.show(START, START)
    assert not live.observe(START).frames and "cameras.left.pose" in live.health(START).message
    live.receive("/tf_static", messages.transforms(0, [("hand", "optical", poses.make([0, 0, 0.1]))]), START)
    for step in range(10):
        time_ns = START + step * 20 * MS
        live.receive(
            "/tf", messages.transforms(time_ns, [("/world", "hand", poses.make([step * 0.02, 0, 0]))]), time_ns
        )
    live.show(START + 125 * MS, time_ns)
    assert pytest.approx(poses.make([0.105, 0, 0.1])) == live.observe(time_ns).frames[0].X_WC
    live.show(time_ns + SECOND)
    assert not live.observe(time_ns + SECOND).frames and "'hand'" in live.health(time_ns + SECOND).message


def frames_given(live, pictures, start=0):
    """`pictures(index)` maps camera names to pictures. Counts the left camera's frames in 30 periods."""
    count = 0
    for index, time_ns in enumerate(times(30, start), start):
        for name, rgb in pictures(index).items():
            live.show(time_ns, rgb=rgb, name=name)
        count += sum(frame.camera == "left" for frame in live.observe(time_ns + 10 * MS).frames)
    return count, live.health(time_ns).state


def test_a_real_camera_that_repeats_itself_is_frozen_until_it_changes():
    live = Live()
    assert frames_given(live, lambda i: {"left": noisy(i)}) == (30, "ok")
    assert frames_given(live, lambda i: {"left": noisy(29)}, 30) == (0, "frozen")
    assert frames_given(live, lambda i: {"left": noisy(i)}, 60) == (30, "ok")


def test_a_repeated_message_is_frozen():
    live, count = Live(), 0
    for now_ns in times(40):
        live.show(START, now_ns, lab.picture(0))
        count += len(live.observe(now_ns).frames)
    assert (count, live.health(now_ns).state) == (1, "frozen")


def moving_square(index):
    rgb = np.zeros((96, 128, 3), np.uint8)
    rgb[30:60, index % 90 : index % 90 + 30] = 200
    return rgb


@pytest.mark.parametrize(("options", "scene"), [({}, moving_square), ({"parent_link": "arm/hand"}, noisy)])
def test_simulated_cameras_go_on_when_the_scene_comes_to_rest(options, scene):
    live = Live(("left", "right"), **options)
    for start in (0, 30, 60):
        assert frames_given(live, lambda i: dict.fromkeys(("left", "right"), scene(min(i, 40))), start) == (30, "ok")


def test_a_noise_free_camera_is_frozen_only_while_another_sees_change():
    live = Live(("left", "right"))

    def pictures(index):
        return {"left": moving_square(min(index, 35)), "right": moving_square(min(index, 90))}

    results = [frames_given(live, pictures, start) for start in range(0, 150, 30)]
    assert (results[2], results[4]) == ((0, "frozen"), (30, "ok"))
