"""`deploy`, on the topics of a twin that leads the rig's controller or runs offline."""

from ros.leading import HOME, twist, write_scene
from ros.reaching import GOAL, PolicyLab, Scripted

# isort: split
import numpy as np
import pytest
import yaml
from geometry_msgs.msg import PoseStamped
from std_msgs.msg import Float32
from trajectory_msgs.msg import JointTrajectory

from realissim.cli.deploy import deploy
from realissim.errors import UserError
from realissim.recording.messages import stamp_of
from realissim.rig import arm
from realissim.ros.policy_pilot import cameras_of

FAR = (0.35, -0.28, 0.2, 0.04)


def test_in_lead_it_acts_only_while_all_is_well_and_starts_afresh_after_each_hold(peer, cleanup, tmp_path):
    lab, policy = PolicyLab(peer, cleanup, write_scene(tmp_path)), Scripted()
    commands = peer.collect(PoseStamped, "/twin/robots/arm/tool_command")
    stops = peer.collect(JointTrajectory, "/twin/robots/arm/joint_trajectory")
    progress = peer.collect(Float32, "/twin/policy/progress")
    lab.launch(deploy, "scripted", lab.task, policy, 7)
    lab.until(reason="disarmed")
    lab.run(0.3)
    assert (policy.seen, commands, lab.reason, list(lab.real)) == ([], [], "not_armed", list(HOME))

    assert lab.set_armed(True).success
    lab.until(state="running", success="true")
    lab.run(0.3)
    assert lab.real == pytest.approx(arm.joints_for_tip(GOAL), abs=0.01)
    assert np.diff([*map(stamp_of, commands)]) == pytest.approx(1e8, abs=10)
    assert (policy.resets, progress[-1].data, stops) == ([(0, [7])], 0.25, [])

    lab.run(0.1, teleop_tool_twist=twist(z=0.05))
    calls = len(policy.seen)
    lab.run(0.3, teleop_tool_twist=twist(z=0.05))
    assert (lab.report["reason"], len(policy.seen), stops) == ("teleop", calls, [])
    lab.until(state="running")
    assert policy.resets[1:] == [(calls, [7])]

    lab.has_block = False
    lab.until(reason="disarmed")
    lab.has_block, calls = True, len(policy.seen)
    lab.run_until(lambda: lab.entries["block"].message == "tracked", 3)
    lab.run(0.6)
    assert (lab.reason, len(policy.seen)) == ("object_lost", calls)
    assert "block is lost" in lab.reports[-1].status[0].message


def test_offline_it_reads_pictures_and_brakes_for_a_policy_that_fails_a_gap_and_the_end(peer, cleanup, tmp_path):
    path = write_scene(tmp_path, gripper={"joint": "finger"})
    camera = {"pose": {"position": [0.3, -0.45, 0.3], "orientation": [1, 0, 0, 0]}, "size": [32, 24], "rate": 10}
    path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()) | {"virtual_cameras": {"top": camera}}))
    lab, policy = PolicyLab(peer, cleanup, path, "offline"), Scripted((*GOAL, 0.02), ("top",))
    with pytest.raises(UserError, match="none of the `virtual_cameras`"):
        cameras_of(Scripted(cameras=("wrist",)), lab.task)
    lab.launch(deploy, "scripted", lab.task, policy, 0)
    lab.until(state="running", success="true")
    assert (lab.simulated[5], lab.report["skipped_steps"]) == (pytest.approx(0.02, abs=1e-3), "0")
    picture = policy.seen[-1]["images/top"]
    assert picture.shape == (1, 24, 32, 3)
    assert picture[0, 12, 16, 0] > 2 * int(picture[0, 12, 16, 2])  # the red block

    def brakes_short_of(goal):
        lab.run(0.3)
        there = lab.tool
        lab.run(0.1)
        return np.array_equal(lab.tool, there) and np.linalg.norm(there - goal[:3]) > 0.1

    for fault, reason in ((KeyError("wrist"), "policy_error"), ((np.nan, 0, 0, 0), "not_finite")):
        policy.action = FAR
        lab.until(state="running")
        lab.run(0.1)
        policy.action, resets = fault, len(policy.resets)
        lab.until(reason=reason)
        assert brakes_short_of(FAR)
    policy.action = (*GOAL, 0.02)
    lab.until(state="running")
    assert len(policy.resets) == resets + 1

    lab.coast(1.0)
    lab.until(0.2, reason="stale")
    policy.action = FAR
    lab.until(state="running")
    policy.action = (0.0, 0.0)
    lab.run_until(lab.job.done, 0.2)
    with pytest.raises(UserError, match=r"needs \(1, 4\)"):
        lab.job.result()
    lab.link.commander.close()
    assert brakes_short_of(FAR)
