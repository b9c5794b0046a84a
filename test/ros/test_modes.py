"""The same topics in every mode."""

from ros.leading import HOME, LedLab, joints, tool_at, write_scene

# isort: split
import sys

import pytest
import yaml
from geometry_msgs.msg import WrenchStamped
from std_srvs.srv import Trigger

from realissim.errors import UserError
from realissim.ros.stack import Stack


def test_offline_obeys_commands_and_sends_nothing(peer, cleanup, tmp_path):
    lab = LedLab(peer, cleanup, write_scene(tmp_path), "offline")
    assert lab.simulated == pytest.approx([*HOME, 0])
    assert lab.set_armed(True).success and lab.reason == "offline"
    lab.command("tool_command", tool_at(0.3, 0.05, -0.01))
    lab.command("joint_command", joints(finger=0.03))
    felt = peer.collect(WrenchStamped, "/twin/robots/arm/contacts/forearm")
    lab.run(2)
    assert felt[-1].header.frame_id == "twin/robots/arm/forearm"
    assert lab.tool == pytest.approx([0.3, 0.05, 0.002], abs=0.0005) and lab.simulated[5] == pytest.approx(0.03)
    assert peer.call(Trigger, "/twin/reset").success
    lab.run(0.2)
    assert lab.simulated == pytest.approx([*HOME, 0]) and not lab.sent
    lab.run(0.2, joint_command=joints(base_yaw=0.9))
    assert lab.set_armed(False).success
    lab.run(0.8)
    assert 0 < lab.simulated[0] < 0.15


def test_mirror_ignores_commands_and_says_so_once(peer, cleanup, tmp_path, capfd):
    lab = LedLab(peer, cleanup, write_scene(tmp_path), "mirror")
    lab.run(0.3, joint_command=joints(base_yaw=1), tool_command=tool_at(0.3, 0, 0.2))
    assert lab.simulated[:5] == pytest.approx(HOME) and not lab.sent
    assert not lab.set_armed(True).success and lab.reason == "mirror"
    assert capfd.readouterr().err.count("Commands are ignored") == 1


def test_a_twin_that_ends_brakes_and_disarms(peer, cleanup, tmp_path, capfd):
    pytest.importorskip("ruckig")
    lab = LedLab(peer, cleanup, write_scene(tmp_path, gripper={"joint": "finger"}))
    assert capfd.readouterr().err.count("gripper.action") == 1
    felt = peer.collect(WrenchStamped, "/twin/robots/arm/contacts/forearm")
    lab.run(0.3)
    assert lab.set_armed(True).success
    lab.run(0.5, joint_command=joints(base_yaw=0.9))
    peer.until(lambda: felt)
    count = len(lab.sent)
    lab.stack.stop()
    peer.until(lambda: lab.reason == "shutdown" and len(lab.sent) == count + 1)
    assert not any(lab.sent[-1].points[-1].velocities)


def test_lead_says_what_it_lacks(tmp_path, monkeypatch):
    with pytest.raises(UserError, match="command_topic"):
        Stack(write_scene(tmp_path, command_topic=None), mode="lead")
    monkeypatch.setitem(sys.modules, "ruckig", None)
    with pytest.raises(UserError, match=r"realissim\[lead\]"):
        Stack(write_scene(tmp_path), mode="lead")


def test_a_mirrored_robot_that_is_not_heard_keeps_the_led_one_disarmed(peer, cleanup, tmp_path):
    path = write_scene(tmp_path)
    scene = yaml.safe_load(path.read_text())
    scene["robots"]["other"] = {"urdf": "arm.urdf", "joint_states_topic": "/other", "pose": {"position": [0, 2, 0]}}
    path.write_text(yaml.safe_dump(scene))
    answer = LedLab(peer, cleanup, path, "lead").set_armed(True)
    assert not answer.success and "the joints of other are stale" in answer.message
