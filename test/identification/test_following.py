from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from tabletop import START_NS, gantry

from realissim.identification.clock_joints import JointLog, read_joint_logs
from realissim.identification.following import Lead, fit_delay, following_delays
from realissim.recording import messages
from realissim.recording.bag_writer import BagWriter
from realissim.recording.episode_files import EpisodeFiles, Row
from realissim.recording.episode_header import make_header
from realissim.recording.episode_ticks import ARMED, simulated_columns
from realissim.recording.source import open_recording
from realissim.sample import SCENE
from realissim.scene.batches import States, Targets
from realissim.scene.description import Scene
from realissim.scene.loader import load_scene

DELAY = 0.18
TICKS = np.arange(0, 5, 1 / 30)


def way(times):
    return 0.2 * np.sin(1.7 * np.asarray(times))[..., None]


def ns(times):
    return START_NS + np.round(1e9 * np.asarray(times)).astype(np.int64)


def is_right(delay):
    return delay.interval[0] < DELAY < delay.interval[1] and np.ptp(delay.interval) < 0.02


@pytest.fixture(scope="module")
def bag(tmp_path_factory):
    """Its joint states arrive 30 ms after their stamps."""
    path, events = tmp_path_factory.mktemp("following") / "bag", []
    for time in np.arange(0, 5, 0.02):
        state = messages.joint_state(ns(time), ["slide"], way(time - DELAY))
        events.append(messages.Message("/joint_states", messages.JOINT_STATE, int(ns(time + 0.03)), state))
    for time in TICKS:
        rest, duration = (
            dict.fromkeys(("velocities", "accelerations", "effort"), np.zeros(0)),
            messages.header(10**8).stamp,
        )
        points = [SimpleNamespace(positions=way(at), time_from_start=duration, **rest) for at in (time - 0.1, time)]
        command = SimpleNamespace(header=messages.header(0), joint_names=["slide"], points=points)
        events.append(messages.Message("/command", "trajectory_msgs/msg/JointTrajectory", int(ns(time)), command))
    with BagWriter(path) as writer:
        for event in sorted(events, key=lambda event: event.received_ns):
            writer.write(event)
    return path


def scene(topic):
    return Scene(robots=(replace(gantry((0, 0, 0)), command_topic=topic),))


def test_joints_are_on_their_stamps_however_late_they_arrive(bag):
    with open_recording(bag, scene(None)) as recording:
        log = read_joint_logs(recording, scene(None))["gantry"]
    assert log.at(ns(TICKS[5:-5])) == pytest.approx(way(TICKS[5:-5] - DELAY), abs=1e-4)


def test_a_bag_shows_the_delay_only_with_its_commands(bag):
    assert is_right(following_delays(scene("/command"), [bag])["gantry"])
    without = following_delays(scene("/other"), [bag])["gantry"]
    assert not without.determined and "command_topic" in without.advice


def test_an_episode_shows_the_delay_while_it_is_armed(tmp_path):
    lab = load_scene(SCENE)
    armed, spread = TICKS > 1, np.ones(len(lab.robots[0].joint_names))
    states = States({"tblock": np.tile(lab.objects[0].pose, (len(TICKS), 1))}, {"arm": way(TICKS) * spread})
    columns = simulated_columns(lab, ns(TICKS), states, Targets())
    columns |= {ARMED: armed.astype(np.uint8), ("measured_joints", "arm"): way(np.maximum(TICKS, 1) - DELAY) * spread}
    files = EpisodeFiles(tmp_path, lab, make_header(lab, mode="lead", text="", outcome="unknown", metadata=None))
    files.add_rows([Row(columns, {})])
    files.close()
    assert is_right(following_delays(lab, [files.path])["arm"])


@pytest.mark.parametrize("simulated, measured", [(0 * way(TICKS), 0 * way(TICKS)), (way(TICKS), 0 * way(TICKS))])
def test_a_robot_that_rests_or_does_not_follow_has_no_delay(simulated, measured):
    assert not fit_delay([Lead(JointLog(ns(TICKS), simulated), JointLog(ns(TICKS), measured))]).determined
