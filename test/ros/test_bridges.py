"""cv_bridge and message_filters agree with the decoder and the pairing that recordings use."""

from ros.peer import SIM_TIME, Lab, edited_scene, sample_types, values

# isort: split
import importlib
import sys

import numpy as np
import pytest
from recording import encoders

from realissim.recording import messages
from realissim.recording.camera_input import ImageTools
from realissim.recording.depth import decode_depth
from realissim.recording.frame_queue import Held, nearest_partner
from realissim.recording.images import ColorDecoder, is_compressed, raw_pixels
from realissim.recording.messages import IMAGE, MS, Unusable, stamp_of
from realissim.ros import bridges
from realissim.ros.messages import from_recorded
from realissim.ros.stack import Stack

RGB = np.random.default_rng(0).integers(0, 256, (12, 16, 3), np.uint8)


@pytest.fixture
def bridged():
    tools, sentence = bridges.image_tools()
    if tools.read_pixels is raw_pixels:
        pytest.skip(f"needs a working cv_bridge. {sentence}")
    return tools.read_pixels


def raw_messages(makers, pixels):
    made = {name: make(0, "", pixels) for name, make in makers.items()}
    return {name: from_recorded(IMAGE, message) for name, message in made.items() if not is_compressed(message)}


def test_cv_bridge_gives_the_same_pictures_and_depths(bridged):
    for name, message in raw_messages(encoders.LOSSLESS | encoders.LOSSY, RGB).items():
        ours, theirs = ColorDecoder().decode(message), ColorDecoder(bridged).decode(message)
        assert ours[1:] == theirs[1:] and np.abs(ours.rgb.astype(int) - theirs.rgb).max() <= 1, name
    for name, message in raw_messages(encoders.DEPTH, RGB[..., 0].astype(np.float32) / 100).items():
        assert np.array_equal(decode_depth(message), decode_depth(message, bridged)), name
    bgr = from_recorded(IMAGE, messages.image(0, "", RGB, "bgr8"))
    assert bridged(bgr)[1] == "rgb"  # so it was cv_bridge that converted it


def test_with_cv_bridge_a_malformed_image_is_still_only_unusable(bridged):
    short, odd = (from_recorded(IMAGE, messages.image(0, "", RGB[:, :15, :2], "yuv422")) for _ in range(2))
    short.height += 1
    for message in (short, odd):
        with pytest.raises(Unusable):
            ColorDecoder(bridged).decode(message)


def test_message_filters_finds_the_same_partners():
    pytest.importorskip("message_filters", reason="needs the message_filters of a ROS installation")
    assert bridges.image_tools()[0].find_partner is bridges.synchronized_partner
    random, found = np.random.default_rng(0), 0
    for count in [*range(9)] * 30:
        picture, *candidates = (
            Held(i, int(t), 0, False) for i, t in enumerate(random.uniform(-90, 90, count + 1) * MS)
        )
        candidates.sort(key=lambda item: item.time_ns)
        expected = nearest_partner(picture, candidates, 16 * MS)
        assert bridges.synchronized_partner(picture, candidates, 16 * MS) == expected
        found += expected is not None
    assert 50 < found < 220
    at_the_edge = Held(1, 16 * MS, 0, False)
    assert bridges.synchronized_partner(Held(0, 0, 0, False), [at_the_edge], 16 * MS) == at_the_edge


def test_a_cv_bridge_that_crashes_is_named_and_never_imported(tmp_path, monkeypatch):
    (tmp_path / "cv_bridge.py").write_text("import os; os._exit(139)")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.delitem(sys.modules, "cv_bridge", raising=False)
    monkeypatch.setitem(sys.modules, "message_filters", None)
    importlib.invalidate_caches()
    tools, sentence = bridges.image_tools.__wrapped__()
    assert tools == ImageTools() and "cv_bridge does not work" in sentence


def test_live_colour_is_paired_with_its_depth_and_goes_on_without_it(peer, cleanup, tmp_path):
    """Through whichever of the two this installation has."""

    def edit(scene):
        scene["cameras"] = {"front": scene["cameras"]["front"] | {"depth_topic": "/front/aligned_depth"}}

    frames, topic = [], "/front/color/image_raw"
    scene = edited_scene(tmp_path, edit)
    cleanup.enter_context(Stack(scene, ros_args=SIM_TIME, on_tick=lambda _, seen, __: frames.extend(seen.frames)))
    lab = Lab(peer)
    lab.connect()
    lab.advertise(
        {name: type for name, type in sample_types().items() if "front" in name} | {"/front/aligned_depth": IMAGE}
    )
    colour, depth, sent = lab.publishers[topic], lab.publishers["/front/aligned_depth"], {}

    class WithDepth:
        def publish(self, message):
            if len(sent) < 10:
                sent[stamp_of(message)] = millimetres = 500 + len(sent)
                pixels = np.full((message.height, message.width), millimetres, np.uint16)
                depth.publish(from_recorded(IMAGE, messages.image(stamp_of(message) + 3 * MS, "", pixels, "16UC1")))
            colour.publish(message)

    lab.publishers[topic] = WithDepth()
    *_, entries = lab.play(1.0)
    paired = {frame.time_ns: round(1000 * np.median(frame.depth)) for frame in frames if frame.depth is not None}
    assert len(paired) > 3 and paired.items() <= sent.items()
    assert frames[-1].depth is None and values(entries["front"])["corrupt"] == "0"
