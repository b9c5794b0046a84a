import struct

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from recording import encoders, lab

from realissim.geometry import poses
from realissim.recording import messages
from realissim.recording.bag import Bag
from realissim.recording.depth import decode_depth, register_depth
from realissim.recording.images import ColorDecoder, decode_mask
from realissim.recording.messages import Unusable

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=120)
seeds, sides = st.integers(0, 2**32 - 1), st.integers(1, 40)
EVERY_ENCODER = [*(encoders.LOSSLESS | encoders.LOSSY | encoders.GREY).values()]


def decode(message):
    return ColorDecoder().decode(message)


@seeded
@given(st.sampled_from(list(encoders.LOSSLESS)), sides, sides, seeds)
def test_lossless_encodings_give_back_every_pixel(name, width, height, seed):
    rgb = np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)
    rgb[0, 0, 0] = 255  # shows a 16-bit picture's range
    message = encoders.LOSSLESS[name](0, "", rgb)
    decoded = decode(message).rgb
    assert np.array_equal(decoded, rgb)
    assert decoded.flags.c_contiguous and decoded.flags.writeable and not np.shares_memory(decoded, message.data)


@seeded
@given(
    st.sampled_from(list(encoders.LOSSY)),
    st.integers(2, 20),
    st.integers(4, 40),
    st.tuples(*[st.integers(70, 255)] * 3),
)
def test_lossy_encodings_keep_a_plain_colour(name, half_width, height, colour):
    rgb = np.full((height, 2 * half_width, 3), colour, np.uint8)
    assert np.abs(decode(encoders.LOSSY[name](0, "", rgb)).rgb.astype(int) - rgb).max() <= 3


@seeded
@given(st.sampled_from(list(encoders.DEPTH)), sides, sides, seeds)
def test_depth_encodings_give_metres_and_keep_holes(name, width, height, seed):
    rng = np.random.default_rng(seed)
    depth = (rng.uniform(0.25, 3, (height, width)) * (rng.random((height, width)) < rng.random())).astype(np.float32)
    decoded = decode_depth(encoders.DEPTH[name](0, "", depth))
    assert decoded.dtype == np.float32 and np.abs(decoded - depth).max() < 0.51e-3


@seeded
@given(st.sampled_from(EVERY_ENCODER), st.floats(0, 0.9))
def test_a_truncated_picture_is_refused(encode, kept):
    message = encode(0, "", lab.picture(0)[:16, :24])
    message.data = message.data[: int(kept * len(message.data))]
    with pytest.raises(Unusable):
        decode(message)


@settings(seeded, max_examples=400)
@given(
    st.sampled_from([(e, lab.picture(0)) for e in EVERY_ENCODER] + [(e, lab.slope()) for e in encoders.DEPTH.values()]),
    st.dictionaries(
        st.sampled_from(["width", "height", "step", "is_bigendian"]), st.integers(0, 60) | seeds, max_size=2
    ),
    st.sampled_from(
        [None, "", "16UC1", "32FC1", "64FC3", "8SC1", "yuyv", "bayer_rggb16", "32FC1; compressedDepth rvl"]
    ),
    seeds,
)
def test_any_damage_gives_pixels_or_a_refusal(source, fields, label, seed):
    (encode, array), rng = source, np.random.default_rng(seed)
    message = encode(0, "", array[:16, :24])
    vars(message).update(fields, data=message.data.copy())
    if label is not None:
        setattr(message, "format" if hasattr(message, "format") else "encoding", label)
    message.data[rng.integers(len(message.data), size=3)] = rng.integers(256, size=3)
    for decoder, dtype in ((lambda m: decode(m).rgb, np.uint8), (decode_depth, np.float32), (decode_mask, np.uint8)):
        try:
            pixels = decoder(message)
        except Unusable as refusal:
            assert str(refusal)
        else:
            assert pixels.dtype == dtype and pixels.size and np.isfinite(pixels).all() and pixels.min() >= 0


def test_a_huge_picture_is_refused_by_its_header():
    png = encoders.LOSSLESS["png"](0, "", lab.picture(0))
    png.data = png.data.tobytes()[:16] + struct.pack(">II", 60000, 50000) + png.data.tobytes()[24:]
    jpeg = encoders.LOSSY["jpeg"](0, "", lab.picture(0))
    jpeg.data = jpeg.data.tobytes().replace(struct.pack(">HH", 96, 128), struct.pack(">HH", 50000, 60000), 1)
    for message in (png, jpeg):
        with pytest.raises(Unusable, match=r"60000x50000.*8192"):
            decode(message)


def test_a_sensor_that_fills_twelve_of_sixteen_bits_keeps_one_scale():
    decoder = ColorDecoder()
    bright, dark = (messages.image(0, "", np.full((4, 4), value, np.uint16), "mono16") for value in (4000, 160))
    assert [decoder.decode(message).rgb.max() for message in (bright, dark)] == [250, 10]


@pytest.mark.parametrize(
    "encode",
    [
        encoders.raw("mono8", lambda inside: inside.astype(np.uint8)),
        encoders.raw("16UC1", lambda inside: inside.astype(np.uint16) * 256),
        encoders.raw("32SC1", lambda inside: inside.astype(np.int32) * 70000),
        encoders.raw("32FC1", lambda inside: np.where(inside, 0.5, np.nan).astype(np.float32)),
        encoders.raw("rgba8", lambda inside: encoders.with_alpha((inside[..., None] * [0, 9, 0]).astype(np.uint8))),
        encoders.compressed("png", ".png", lambda inside: inside.astype(np.uint8)),
        encoders.compressed("jpeg", ".jpg", lambda inside: inside.astype(np.uint8) * 255, quality=80),
    ],
)
def test_masks_in_any_encoding(encode):
    inside = lab.picture(0)[..., 0] > 150
    assert np.array_equal(decode_mask(encode(0, "", inside)) > 0, inside)


def test_float_depth_in_millimetres_is_refused():
    with pytest.raises(Unusable, match="metres"):
        decode_depth(messages.image(0, "", lab.slope() * 1000, "32FC1"))


@pytest.mark.parametrize("size", [(64, 48), (128, 96), (256, 192)])
def test_registered_depth_is_what_the_colour_camera_would_measure(size):
    X_CD, source = poses.make([0.03, -0.01, 0.005], [0.01, -0.02, 0.03, 1]), lab.CAMERA.resized(*size)
    depth = register_depth(lab.slope(source, X_CD), source, X_CD, lab.CAMERA)
    assert np.abs(depth - lab.slope())[12:-12, 12:-12].max() < 5e-4


def test_registration_hides_what_lies_behind_and_leaves_shadows_unknown():
    camera, wall = lab.CAMERA, np.ones((96, 128), np.float32)
    wall[:, 40:60] = 0.5  # shifts by 20 pixels, and the wall by 10
    row = register_depth(wall, camera, poses.make([10 / camera.fx, 0, 0]), camera)[48]
    assert row[12:49] == pytest.approx(1) and row[60:80] == pytest.approx(0.5) and row[81:] == pytest.approx(1)
    assert not row[51:59].any()


def test_real_compressed_frames_decode_to_their_raw_ones(shared):
    def read(name):
        bag = Bag(shared / "samples" / "driver-images" / name)
        return list(bag.messages(bag.topics))

    raw = {item.topic: item.message for item in read("raw.bag")}
    compressed = read("compressed.bag") + read("compressedDepth.bag")
    assert len(compressed) == 5
    for item in compressed:
        original = raw[item.topic.rpartition("/")[0]]
        if "depth" in item.topic:
            assert np.array_equal(decode_depth(item.message), decode_depth(original))
            assert 0.3 < np.median(decode_depth(original)[decode_depth(original) > 0]) < 5
        else:
            assert decode(item.message).monochrome == (original.encoding == "mono8")
            assert cv2.PSNR(decode(item.message).rgb, decode(original).rgb) > 27
