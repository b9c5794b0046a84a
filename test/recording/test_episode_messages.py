"""Episodes as recordings."""

from dataclasses import replace

import numpy as np
import pytest
import takes

from realissim import UserError, open_recording, replay
from realissim.recording.source import scene_at_start
from realissim.twin.recorder import write_ticks


def replayed(path, scene, rate=30):
    with open_recording(path, scene) as recording, replay(recording, scene, rate) as ticks:
        return list(ticks), recording.warnings


def test_format_1_gives_the_observations_that_were_recorded():
    observations, warnings = replayed(takes.FORMAT_1, takes.scene())
    assert len(observations) == 6 and not warnings
    for index, observation in enumerate(observations):
        given = takes.tick(index)[0]
        assert observation.time_ns == given.time_ns
        assert observation.joints["gantry"] == pytest.approx(given.joints["gantry"])
        for frame, own in zip(observation.frames, given.frames, strict=True):
            assert frame.time_ns == own.time_ns  # the latency is not taken off again
            assert frame.intrinsics.matrix == pytest.approx(own.intrinsics.matrix)
            assert np.abs(frame.rgb - own.rgb.astype(int)).max() <= 4
            assert np.allclose(frame.X_WC, own.X_WC) and np.allclose(frame.depth, own.depth, atol=1e-6)
            assert np.array_equal(frame.mask > 0, own.mask > 0) and np.array_equal(frame.valid, own.valid)


def test_another_scene_may_have_other_topics_latencies_and_rates():
    camera = replace(takes.scene().cameras[0], image_topic="/other/compressed", latency=0.01, depth_topic=None)
    observations, _ = replayed(takes.FORMAT_1, replace(takes.scene(), cameras=(camera,)), 120)
    first = observations[0].frames[0]
    assert (first.time_ns, first.depth) == (takes.START_NS - 20_000_000, None)
    assert len(observations) == 21 and sum(len(each.frames) for each in observations) == 3
    with pytest.raises(UserError, match="matched by name, and it has: front"):
        replayed(takes.FORMAT_1, replace(takes.scene(), cameras=(replace(camera, name="back"),)))


def test_kept_ticks_are_written_with_their_gaps_and_tracking_starts_where_they_do(tmp_path):
    ticks = [takes.tick(index) for index in (39, 40, 41, 42, 45, 46, 47, 2)]
    ticks[0] = ticks[0][0], replace(ticks[0][1], robots={})
    grey = replace(frame := ticks[1][0].frames[0], rgb=frame.rgb[..., [0, 0, 0]], monochrome=True)
    ticks[1] = replace(ticks[1][0], frames=(grey,)), ticks[1][1]
    observations, _ = replayed(path := write_ticks(tmp_path, takes.scene(), ticks), takes.scene())
    assert [each.time_ns for each in observations] == [each.time_ns for each, _ in ticks[1:-1]]
    assert [frame.monochrome for each in observations for frame in each.frames] == [True, False, False]
    assert scene_at_start(path, takes.scene()).bodies[0].pose[:3] == pytest.approx([0.04, 0, 0.025])


def test_a_damaged_frame_is_skipped_and_no_frames_are_no_recording(tmp_path):
    data = bytearray((file := (path := takes.copied(tmp_path)) / "frames.bin").read_bytes())
    data[-1] ^= 1
    file.write_bytes(data)
    observations, warnings = replayed(path, takes.scene())
    assert sum(len(each.frames) for each in observations) == 2 and "damaged frames of front" in warnings[0]
    file.unlink()
    with pytest.raises(UserError, match=r"kept no camera frames.*keep_frames"):
        open_recording(path, takes.scene())
    with pytest.raises(UserError, match=r"folder of episodes.*push"):
        open_recording(path.parent, takes.scene())
