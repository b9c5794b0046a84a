from types import SimpleNamespace

import numpy as np
import pytest
from recording import encoders, lab, optics

from realissim.geometry.camera import Intrinsics
from realissim.recording import messages
from realissim.recording.images import ColorDecoder
from realissim.recording.lens import Calibration, Lens
from realissim.recording.messages import Unusable


def calibration(camera=lab.CAMERA, **fields):
    info = messages.camera_info(0, "", camera)
    vars(info).update(fields)
    return Calibration.from_message(info, rectified=False)


def centroid(weights):
    rows, columns = np.indices(weights.shape)
    return np.array([(columns * weights).sum(), (rows * weights).sum()]) / weights.sum()


@pytest.mark.parametrize("encoding", ["bgr8", "jpeg"])
@pytest.mark.parametrize(("width", "shrink"), [(848, 1), (1283, 2), (2050, 3), (3840, 4), (5500, 6)])
def test_a_spot_stays_where_the_intrinsics_put_it(width, shrink, encoding):
    camera, point = Intrinsics(width, 203, 0.7 * width, 0.7 * width, width / 2 + 3, 99), np.array([0.4, 0.002, 1])
    model, d = optics.LENSES["plumb_bob"]
    column, row = camera.project(np.r_[optics.distort(point[:2], model, d), 1])
    spot = np.outer(*(np.exp(-((np.arange(n) - at) ** 2) / 200) for n, at in ((203, row), (width, column))))
    sent = (255 * spot).round().astype(np.uint8)
    picture = ColorDecoder().decode((encoders.LOSSLESS | encoders.LOSSY)[encoding](0, "", np.dstack([sent] * 3)))
    lens = Lens(calibration(camera, d=d), picture.width, picture.height, picture.shrink)
    assert picture.rgb.shape == (203 // shrink, width // shrink, 3)
    for weights in (
        lens.picture(picture.rgb)[..., 1],
        lens.depth(spot.astype(np.float32)),
        lens.mask((sent > 99) * np.uint8(255)),
    ):
        assert centroid(weights.astype(float)) == pytest.approx(lens.intrinsics.project(point), abs=0.15)


def test_pixels_without_a_source_are_not_valid():
    lens = Lens(calibration(d=[0.3, 0, 0, 0]), 128, 96)
    assert lens.valid[48, 64] and not lens.valid[0, 0]
    assert Lens(calibration(), 128, 96).valid is None


def test_a_polynomial_that_folds_back_shows_nothing_twice():
    assert not Lens(calibration(d=[-1.2, 0, 0, 0]), 128, 96).valid[0, 0]


def test_ros1_field_names():
    fields = {
        name.upper() if name in "kdrp" else name: x for name, x in vars(messages.camera_info(0, "", lab.CAMERA)).items()
    }
    assert Calibration.from_message(SimpleNamespace(**fields), rectified=False).sensor == lab.CAMERA


def test_binning_that_the_driver_has_applied_is_not_applied_again():
    assert calibration(binning_x=2, binning_y=2).fitted(128, 96) == (lab.CAMERA, False)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"k": np.zeros(9), "p": np.zeros(12)}, "calibrate"),
        ({"k": np.full(9, np.nan)}, "NaN"),
        ({"d": [0.1], "distortion_model": "omni"}, "'omni'"),
        ({"d": [0.1] * 6, "distortion_model": "equidistant"}, "6 coefficients"),
        ({"width": 1280, "height": 720}, "128x96.*1280x720"),
    ],
)
def test_camera_info_that_cannot_be_used(fields, words):
    with pytest.raises(Unusable, match=words):
        Lens(calibration(**fields), 128, 96)
