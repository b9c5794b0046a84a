"""Every input form gives the observations of the clean recording."""

import numpy as np
import pytest
from recording import encoders, lab
from recording.rewrite import DIFFERENCES, FORMS

from realissim.geometry import poses
from realissim.recording.messages import MS

INSIDE = np.s_[6:-6, 8:-8]
RESAMPLED = (*encoders.LOSSY, "large_jpeg", *(name for name in FORMS if name.startswith("lens_")))


@pytest.fixture(scope="module")
def clean(lab_files):
    return lab.observe_all(*lab_files)[0]


def frames_of(observations):
    return [frame for observation in observations for frame in observation.frames]


def shift_between(picture, reference):
    """In pixels, by least squares on the reference's gradient."""
    gradients = np.stack([g[INSIDE].ravel() for g in np.gradient(reference.astype(float), axis=(0, 1))], 1)
    return np.abs(np.linalg.lstsq(gradients, (picture.astype(float) - reference)[INSIDE].ravel(), rcond=None)[0]).max()


def test_the_clean_recording_gives_what_was_put_in(clean):
    frames = frames_of(clean)
    assert len(frames) == 48
    assert {(frame.time_ns - lab.START) % lab.PERIOD for frame in frames} == {0, 11 * MS}
    assert all(np.array_equal(frame.rgb, lab.picture(frame.time_ns)) for frame in frames)
    assert all(np.abs(frame.depth - lab.slope()).max() < 0.51e-3 for frame in frames)
    assert all(tick.joints["arm"] == pytest.approx(lab.joint_positions(tick.time_ns), abs=1e-3) for tick in clean[:-1])


@pytest.mark.parametrize("name", FORMS)
def test_form(name, lab_files, clean, tmp_path):
    scene_file, bag = lab_files
    observations, health, warnings = lab.observe_all(*FORMS[name](bag, scene_file, tmp_path))
    difference = DIFFERENCES.get(name, "")
    frames, expected = frames_of(observations), frames_of(clean)
    assert {item.state for item in health.values()} == {"ok"}
    assert ["cut short" in text for text in warnings] == [True] * (difference == "ends early")
    assert sum(tick.restarted for tick in observations) == (difference == "plays twice")
    assert (np.diff([tick.time_ns for tick in observations]) == 20 * MS).all()
    if difference == "plays twice":
        assert len(frames) >= 2 * len(expected) - 1
        frames, observations = frames[: len(expected)], observations[: len(clean) - 1]
    elif difference.startswith(("ends early", "no frames")):
        assert 0.4 * len(expected) < len(frames) < len(expected)
    else:  # a camera whose clock jumps back is held until the others have shown that theirs do not
        assert len(frames) == len(expected) - (name == "stamps_driver_restart")

    late_ns = lab.IMAGE_DELAY if "delay" in difference else 0
    for frame in frames:
        twin = min((f for f in expected if f.camera == frame.camera), key=lambda f: abs(f.time_ns - frame.time_ns))
        assert abs(frame.time_ns - late_ns - twin.time_ns) <= (MS if name == "stamps_drifting" else 0)
        check_frame(name, frame, twin)
    for tick in observations[1:-1]:
        assert tick.joints["arm"] == pytest.approx(lab.joint_positions(tick.time_ns), abs=3e-4)


def check_frame(name, frame, twin):
    assert frame.monochrome == (name in encoders.GREY)
    assert frame.rgb.flags.c_contiguous and frame.depth.flags.c_contiguous and frame.depth.dtype == np.float32
    if name == "large_jpeg":  # four times this lab's size is still small enough to be kept
        assert vars(frame.intrinsics) == pytest.approx(vars(lab.CAMERA.resized(512, 384)))
        assert np.abs(frame.depth - lab.slope(frame.intrinsics))[INSIDE].max() < 1e-3
        return
    assert vars(frame.intrinsics) == pytest.approx(vars(twin.intrinsics))
    if name in RESAMPLED:
        assert np.abs(frame.rgb.astype(int) - twin.rgb)[INSIDE].mean() < 3
        assert shift_between(frame.rgb, twin.rgb) < 0.03
    elif frame.monochrome:
        assert np.array_equal(frame.rgb, np.dstack([encoders.grey(twin.rgb)] * 3))
    else:
        assert np.array_equal(frame.rgb, twin.rgb)
    assert np.abs(frame.depth - twin.depth)[INSIDE].max() < 1e-3
    if name.startswith("tf_"):
        assert np.abs(poses.displacement(frame.X_WC, lab.POSES[frame.camera])).max() < 1e-9
    else:
        assert frame.X_WC is None
