import threading

import numpy as np
import pytest
from recording import lab, rewrite

from realissim.errors import UserError
from realissim.recording.messages import MS, SECOND
from realissim.recording.replay import replay
from realissim.recording.source import open_recording
from realissim.scene.loader import load_scene


def rewritten(lab_files, folder, *edits):
    return rewrite.form(*edits)(lab_files[1], lab_files[0], folder)


def test_ticks_are_regular_and_never_look_ahead(lab_files):
    scene = load_scene(lab_files[0])
    with open_recording(lab_files[1], scene) as recording:
        ticks = replay(recording, scene, 333)
        observations = list(ticks)
    times = np.array([item.time_ns for item in observations])
    assert len(times) == ticks.expected_ticks and times[0] == recording.start_ns and times[-1] >= recording.end_ns
    assert np.abs(np.diff(times) - 1e9 / 333).max() <= 1
    waits = [item.time_ns - frame.time_ns - lab.IMAGE_DELAY for item in observations for frame in item.frames]
    assert len(waits) == 48 and min(waits) >= 0 and max(waits) <= 1e9 / 333


def test_stopping_early_ends_the_thread(lab_files):
    scene, before = load_scene(lab_files[0]), set(threading.enumerate())
    with open_recording(lab_files[1], scene) as recording, replay(recording, scene, 200) as ticks:
        next(iter(ticks))
        assert set(threading.enumerate()) > before
    assert set(threading.enumerate()) == before


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (rewrite.infos(k=np.zeros(9), p=np.zeros(12)), "No camera gave a usable frame.*left: .*K and P are both zero"),
        (rewrite.each("joint_states", lambda _, item: item.message.name.clear()), "robots.arm has no usable joint"),
    ],
)
def test_a_recording_of_no_use_ends_with_the_reason(lab_files, tmp_path, edit, words):
    with pytest.raises(UserError, match=words):
        lab.observe_all(*rewritten(lab_files, tmp_path, edit))


def test_a_long_pause_is_skipped(lab_files, tmp_path):
    def pause(clean, stream):
        return (
            m._replace(received_ns=m.received_ns + 3600 * SECOND * (m.received_ns > lab.START + 400 * MS))
            for m in stream
        )

    observations = lab.observe_all(*rewritten(lab_files, tmp_path, pause))[0]
    assert len(observations) < 45 and sum(item.restarted for item in observations) == 1


def test_time_keeps_increasing_through_a_loop_of_simulated_time(lab_files, tmp_path):
    observations = lab.observe_all(*rewritten(lab_files, tmp_path, rewrite.looped, rewrite.wall_clock(1)))[0]
    assert observations[0].time_ns == lab.START and sum(item.restarted for item in observations) == 1
    assert set(np.diff([item.time_ns for item in observations])) == {20 * MS}
    assert sum(len(item.frames) for item in observations) >= 95


def test_cameras_carry_simulated_time_on_when_the_joints_stop(lab_files, tmp_path):
    stop = rewrite.each("joint_states", lambda _, item: [] if item.received_ns > lab.START + 100 * MS else None)
    observations, health, _ = lab.observe_all(*rewritten(lab_files, tmp_path, stop, rewrite.wall_clock(3)))
    frames = [frame for item in observations for frame in item.frames]
    assert len(frames) == 48 and all(np.array_equal(frame.rgb, lab.picture(frame.time_ns)) for frame in frames)
    assert health["arm"].state == "stale"
