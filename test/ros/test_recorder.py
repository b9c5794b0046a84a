"""The `record` service, through rclpy."""

from ros.leading import HOME, LedLab, joints, write_scene
from ros.peer import values

# isort: split
import pytest
from diagnostic_msgs.msg import DiagnosticArray
from std_srvs.srv import SetBool, Trigger

from realissim import find_episodes, open_episode


def record(peer, wanted):
    return peer.call(SetBool, "/twin/record", SetBool.Request(data=wanted))


def test_a_script_records_judges_and_discards_episodes_of_a_led_robot(peer, cleanup, tmp_path, capfd):
    pytest.importorskip("ruckig")
    lab, folder = LedLab(peer, cleanup, write_scene(tmp_path, gripper={"joint": "finger"})), tmp_path / "episodes"
    reports = peer.collect(DiagnosticArray, "/diagnostics")
    assert not record(peer, False).success
    assert "JSON object" in peer.set("/twin/recorder", "metadata", "[1]").reason.replace("json", "JSON")
    assert peer.set("/twin/recorder", "folder", str(tmp_path / "scene.yaml")).successful
    answer = record(peer, True)
    assert not answer.success and "cannot be written" in answer.message
    for name, value in {"folder": str(folder), "text": "Turn.", "keep_frames": True, "metadata": '{"seed": 4}'}.items():
        assert peer.set("/twin/recorder", name, value).successful
    lab.run(0.3)

    path = record(peer, True).message
    assert not record(peer, True).success
    lab.run(0.1)
    assert lab.set_armed(True).success
    lab.run(0.4, teleop_joint_command=joints(base_yaw=0.9))
    entry = peer.until(lambda: reports and (last := reports[-1].status[-1]).message == "recording" and last)
    assert (entry.name, values(entry)["episode"]) == ("twin: recorder", path)
    assert peer.call(Trigger, "/twin/recorder/success").message == path
    episode = open_episode(path)
    assert (episode.text, episode.outcome, episode.mode, episode.metadata) == ("Turn.", "success", "lead", {"seed": 4})
    assert episode.has_frames and episode.armed.tolist() == [False] * 3 + [True] * 12
    assert episode.commanders["arm"][[0, -2]].tolist() == ["none", "teleop"]
    assert episode.targets.joints["arm"][-2, 0] == pytest.approx(0.9)
    simulated, real = episode.states.joints["arm"][-1, 0], episode.measured_joints["arm"][-1, 0]
    assert real == pytest.approx(lab.real[0]) and HOME[0] < real < simulated

    assert lab.set_armed(False).success
    second = record(peer, True).message
    lab.run(0.2, teleop_joint_command=joints(finger=0.01))
    assert peer.call(Trigger, "/twin/reset").success
    lab.run(0.1)
    assert record(peer, False).message == second
    episode = open_episode(second)
    assert len(episode) == 6 and episode.header.ending == "reset"
    assert episode.resampled(20).targets.joints["arm"][2, 5] == pytest.approx(0.01)
    assert episode.states.joints["arm"][-1, 5] > 0.015
    assert peer.call(Trigger, "/twin/recorder/discard").message == second
    assert list(map(str, find_episodes(folder))) == [path]

    third = record(peer, True).message
    lab.run(0.1)
    lab.stack.stop()
    assert open_episode(third).header.ending == "shutdown" and len(open_episode(third)) == 3
    assert f"Recorded {third}" in capfd.readouterr().err
