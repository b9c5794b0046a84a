from dataclasses import replace
from itertools import islice

import av
import cv2
import numpy as np
import pytest

from realissim import Twin, UserError, load_scene, open_recording, replay, sample
from realissim.twin.film import Film

BANNER, WIDTH, HEIGHT = 28, 480, 270


@pytest.fixture(scope="module")
def scene():
    return load_scene(sample.SCENE)


@pytest.fixture(scope="module")
def observations(scene):
    """From the first tick that has pictures."""
    with open_recording(sample.RECORDING, scene) as recording, replay(recording, scene, 30) as ticks:
        return list(islice(ticks, 1, 13))


def shoot(path, scene, observations, rate=30, **options):
    twin = Twin(scene)
    with Film(path, rate, **options) as film:
        for observation in observations:
            film.add(twin, observation, twin.step(observation))


def watch(path):
    with av.open(str(path)) as film:
        assert (film.streams.video[0].codec_context.name, film.streams.video[0].pix_fmt) == ("h264", "yuv420p")
        return [(frame.time, frame.to_ndarray(format="rgb24")) for frame in film.decode(video=0)]


def cell(picture, row, column):
    """Without its labels."""
    top = BANNER + row * HEIGHT
    return picture[top + 30 : top + HEIGHT, column * WIDTH : (column + 1) * WIDTH].astype(float)


def test_each_camera_has_a_row_of_picture_twin_and_difference(scene, observations, tmp_path):
    shoot(tmp_path / "at 12:30.mp4", scene, observations)
    times, pictures = zip(*watch(tmp_path / "at 12:30.mp4"), strict=True)
    assert times == pytest.approx(np.arange(12) / 30)
    for row, frame in enumerate(observations[-1].frames):
        seen, twin, difference = (cell(pictures[-1], row, column) for column in range(3))
        assert np.abs(seen - frame.rgb[30:]).mean() < 4
        assert 0.2 < difference.mean() < 10
        assert np.abs(np.abs(seen - twin) - difference).mean() < 4


def test_unlike_late_and_silent_cameras(scene, observations, tmp_path):
    def changed(tick, frame):
        if frame.camera == "right" and tick >= 4:
            rgb = cv2.resize(frame.rgb[:, 105:375], (135, 135))
            return replace(frame, rgb=rgb, intrinsics=frame.intrinsics.cropped(105, 0, 270, 270).resized(135, 135))
        return frame if frame.camera == "front" or (frame.camera == "left" and tick < 2) else None

    ticks = [
        replace(item, frames=tuple(filter(None, (changed(tick, frame) for frame in item.frames))))
        for tick, item in enumerate(observations)
    ]
    shoot(tmp_path / "film.mp4", scene, ticks)
    (_, first), *_, (_, last) = watch(tmp_path / "film.mp4")
    assert cell(first, 2, 0).mean() < 2
    assert np.abs(cell(last, 1, 0) - observations[1].frames[1].rgb[30:]).mean() < 4
    assert cell(last, 2, 0)[:, :100].mean() < 2
    assert np.abs(cell(last, 2, 0)[:, 105:375] - observations[-1].frames[2].rgb[30:, 105:375]).mean() < 6


def test_pauses_and_jumps_back_are_cut_out(scene, observations, tmp_path):
    hour_later = [replace(item, time_ns=item.time_ns + 3600 * 10**9, frames=()) for item in observations[3:6]]
    shoot(tmp_path / "film.mp4", scene, observations[:3] + hour_later + observations[:3])
    assert [time for time, _ in watch(tmp_path / "film.mp4")] == pytest.approx(np.arange(9) / 30)


def test_a_live_film_has_its_own_lower_rate(scene, observations, tmp_path):
    shoot(tmp_path / "film.mp4", scene, observations, rate=10, live=True)
    times = [round(10 * time, 3) for time, _ in watch(tmp_path / "film.mp4")]
    assert times[0] == 0
    assert set(times) <= {0, 1, 2, 3}


def test_a_failure_to_write_reaches_the_caller(scene, observations, tmp_path):
    with pytest.raises(UserError, match=r"Cannot write .*film\.mp4"):
        shoot(tmp_path / "missing" / "film.mp4", scene, observations)
