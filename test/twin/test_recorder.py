"""Recording a running twin, and restoring its ticks."""

import itertools
import os
import resource
import subprocess
import sys
import threading
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import takes

import realissim
from realissim import Twin, UserError, find_episodes, fork_episode, open_episode, sample
from realissim.control.arbiter import Source
from realissim.control.commands import JointTarget, ToolPose, ToolTwist, Trajectory
from realissim.geometry import poses
from realissim.recording import episode_stream
from realissim.recording.episode_files import EpisodeFiles
from realissim.recording.source import scene_at_start
from realissim.twin.driving import Offline
from realissim.twin.record_settings import RecorderSettings
from realissim.twin.recorded import Playback
from realissim.twin.recorder import Recorder

PATIENCE = 120  # s


@pytest.fixture
def recorder(tmp_path):
    with closing(Recorder(takes.scene(), "mirror", RecorderSettings(folder=str(tmp_path), keep_frames=True))) as made:
        yield made


def feed(recorder, indices):
    for index in indices:
        recorder.add(*takes.tick(index))


def test_each_kind_of_command_becomes_a_target_and_any_tick_can_be_forked(recorder):
    scene, policy, hand = takes.scene(), Source("policy"), Source("hand", is_teleop=True)
    twin, offline, recorder.mode, snapshots = Twin(scene), Offline(scene), "offline", []
    commands = {
        2: (JointTarget(["x"], [0.2]), policy),
        32: (ToolPose(poses.make((0.05, 0.01, 0.03))), policy),
        35: (Trajectory(["y"], [1.0], [[0.03]]), policy),
        41: (ToolTwist([0, -0.03, 0, 0, 0, 0]), hand),
    }
    recorder.start()
    for index in range(54):
        if index in commands:
            offline.submit("gantry", *commands[index], index * takes.PERIOD_NS)
        observation, snapshot = offline.step(twin, index * takes.PERIOD_NS)
        recorder.add(observation, snapshot, offline, twin.state)
        snapshots.append(snapshot)
    episode = open_episode(recorder.stop().result())
    joints, targets = episode.states.joints["gantry"], episode.targets
    kinds = [(kind, len(list(run))) for kind, run in itertools.groupby(episode.command_kinds["gantry"])]
    assert kinds == [("none", 1), ("joints", 30), ("tool", 3), ("trajectory", 6), ("twist", 8), ("none", 6)]
    assert episode.commanders["gantry"][[0, 1, 39, 40, 50]].tolist() == ["none", "policy", "policy", "teleop", "none"]
    assert targets.joints["gantry"][1] == pytest.approx([0.2, 0])
    assert targets.tools["gantry"][[1, 31], :2] == pytest.approx(np.array([[0.12, 0], [0.05, 0.01]]))
    assert targets.joints["gantry"][34:40, 1] == pytest.approx(np.linspace(joints[34, 1], 0.03, 31)[1:7], abs=1e-6)
    assert targets.tools["gantry"][42, 1] == pytest.approx(joints[42, 1] - 0.001, abs=1e-6)
    assert (episode.source, episode.measured_joints, episode.has_frames) == ("simulated", {}, False)
    between = episode.resampled(20).targets.joints["gantry"][24, 1]  # for 1.25 s, which is halfway between two ticks
    assert between == pytest.approx((joints[37, 1] + targets.joints["gantry"][37, 1]) / 2, abs=1e-6)

    block = episode.states.poses["block"]
    assert block[30, 0] - block[24, 0] > 0.002
    worlds = fork_episode(episode, 24, 2, scene=scene)
    assert worlds.states().particles["rope"][1] == pytest.approx(episode.states.particles["rope"][24], abs=1e-6)
    for tick in range(24, 30):
        worlds.step(1 / 30, targets[tick])
    assert worlds.states().poses["block"][1] == pytest.approx(block[30], abs=5e-4)
    restored = Playback(episode, scene)[30]
    assert restored.objects["block"].twist == pytest.approx(snapshots[30].objects["block"].twist, abs=1e-6)
    assert restored.robots["gantry"].link_poses == pytest.approx(snapshots[30].robots["gantry"].link_poses, abs=1e-6)
    with pytest.raises(UserError, match="from 0 to 53"):
        fork_episode(episode, 54)


def test_tracking_an_episode_gives_the_poses_of_the_run_that_recorded_it(tmp_path):
    scene = realissim.load_scene(sample.SCENE)
    scene = replace(scene, cameras=tuple(replace(camera, latency=0.01) for camera in scene.cameras))

    def track(path, scene, start, stop, recorder=None):
        twin = Twin(scene)
        with realissim.open_recording(path, scene) as recording, realissim.replay(recording, scene, 30) as ticks:
            for observation in itertools.islice(ticks, start, stop):
                snapshot = twin.step(observation)
                if recorder:
                    recorder.add(observation, snapshot)
                yield snapshot.objects["tblock"].pose

    with closing(Recorder(scene, "mirror", RecorderSettings(folder=str(tmp_path), keep_frames=True))) as recorder:
        recorder.start()
        live = np.array(list(track(sample.RECORDING, scene, 0, 12, recorder)))
    (path,) = find_episodes(tmp_path)
    again = np.array(list(track(path, scene_at_start(path, scene), 0, None)))
    assert again.shape == live.shape and np.abs(poses.displacement(live, again)[:, :3]).max() < 5e-4
    episode = open_episode(path)
    assert episode.header.ending == "shutdown" and episode.statuses["tblock"][-1] == "tracked"
    assert np.array_equal(episode.targets.joints["arm"][:-1], episode.measured_joints["arm"][1:])


def test_verdicts_endings_and_refusals(recorder, tmp_path):
    with pytest.raises(UserError, match="No episode"):
        recorder.stop()
    path = recorder.start().result()
    with pytest.raises(UserError, match="already"):
        recorder.start()
    feed(recorder, [5, 6, 7, 1, 2])
    assert recorder.stop().result() == path and len(episode := open_episode(path)) == 3
    assert (episode.header.ending, episode.outcome) == ("clock jumped", "unknown")
    assert recorder.stop("discard").result() == path and find_episodes(tmp_path) == []
    assert recorder.stop("failure").result() == path and open_episode(*find_episodes(tmp_path)).outcome == "failure"

    recorder.start().result()
    with pytest.raises(UserError, match="No tick"):
        recorder.stop().result()
    observation, snapshot = takes.tick(0)
    recorder.add(observation, replace(snapshot, robots={}))
    with pytest.raises(UserError, match="joints of gantry"):
        recorder.start()
    with pytest.raises(UserError, match="No episode"):  # it must not reach the one before
        recorder.stop("discard")
    assert {each.name for each in tmp_path.iterdir()} == {path.name, "scenes"}

    feed(recorder, [0])
    recorder.start()
    feed(recorder, [1, 2])
    observation, snapshot = takes.tick(3)
    snapshot.objects["block"].pose[0] = np.nan
    recorder.add(observation, snapshot)
    assert len(episode := open_episode(recorder.stop().result())) == 2 and episode.header.ending == "not finite"


def test_a_disk_that_hangs_holds_up_no_tick_and_what_is_dropped_is_counted(recorder, monkeypatch):
    gate, append = threading.Event(), EpisodeFiles._append
    monkeypatch.setattr(EpisodeFiles, "_append", lambda *arguments: gate.wait(PATIENCE) and append(*arguments))
    monkeypatch.setattr(episode_stream, "MOST_TICKS", 5)
    monkeypatch.setattr(episode_stream, "MOST_FRAME_TICKS", 2)
    recorder.start()
    feed(recorder, range(20))
    saved, progress = recorder.stop(), recorder.progress()
    assert progress.state == "saving" and progress.dropped_ticks >= 10 and progress.dropped_frames >= 7
    gate.set()
    header = open_episode(saved.result()).header
    assert (header.ticks + header.dropped["ticks"], header.frames + header.dropped["frames"]) == (20, 10)


def test_a_disk_that_takes_no_more_ends_the_episode_and_keeps_it(recorder):
    path, limits = recorder.start().result(), resource.getrlimit(resource.RLIMIT_FSIZE)
    feed(recorder, range(14))
    deadline = time.monotonic() + PATIENCE
    while not (path / "ticks.bin").exists() or (path / "ticks.bin").stat().st_size < 1000:  # some must be on the disk
        assert time.monotonic() < deadline
        time.sleep(0.02)
    resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, limits[1]))
    try:
        feed(recorder, range(14, 56))
        with pytest.raises(UserError, match=f"cannot be written.*is kept in {path}"):
            recorder._take.saved.result(PATIENCE)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert recorder.progress().state == "failed"
    episode, warnings = open_episode(path), []
    assert episode.header.ending == "write failed" and len(episode) == episode.header.ticks and not episode.warnings
    assert 5 < len(episode.kept_frames(warnings).entries) <= episode.header.frames < 28 and not warnings
    assert recorder.stop("success").result() == path


KILLED = """
import itertools, sys, time, takes
from realissim.twin.recorder import Recorder, RecorderSettings
recorder = Recorder(takes.scene(), "mirror", RecorderSettings(folder=sys.argv[1], keep_frames=True, text="Go."))
print(recorder.start().result(), flush=True)
for index in range(4000):
    recorder.add(*takes.tick(index))
    time.sleep(1 / 30)
"""


def test_an_episode_outlives_a_kill(tmp_path):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(Path(takes.__file__).parent), *sys.path])}
    with subprocess.Popen([sys.executable, "-c", KILLED, tmp_path], stdout=subprocess.PIPE, env=environment) as child:
        try:
            path, deadline = Path(child.stdout.readline().decode().strip()), time.monotonic() + PATIENCE
            while not (path.name and find_episodes(tmp_path) and (seen := len(open_episode(path))) > 8):
                assert time.monotonic() < deadline and child.poll() is None
                time.sleep(0.1)
        finally:
            child.kill()
    episode = open_episode(path)
    assert len(episode) >= seen and (episode.text, episode.header.ending, episode.warnings) == ("Go.", None, ())
    assert episode.states.poses["block"][:, 0] == pytest.approx(np.arange(len(episode)) / 1000)
    with realissim.open_recording(path, takes.scene()) as recording:
        assert recording.topics["/front/image"].count >= 2 and not recording.warnings
