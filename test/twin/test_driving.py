"""Commanded robots push and carry objects: offline, and ahead of a real robot that trails them."""

from collections import deque
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from control.cell import POLICY, TICK_NS, box, rig_arm, seven_joint_arm, tool_poses
from physics.floppy import rope, sponge

from realissim.control.commands import JointTarget, ToolPose
from realissim.geometry import poses
from realissim.scene.description import Scene
from realissim.scene.links import robot_from_urdf
from realissim.scene.observation import Observation
from realissim.twin.driving import Lead, Offline
from realissim.twin.twin import Twin

BLOCK = box("block", (0.35, 0.06, 0.02), (0.06, 0.04, 0.04), "rigid")


class OfflineLab:
    def __init__(self, robot, item=BLOCK, *others, kind=Offline):
        scene = Scene(robots=(robot,), objects=(item, *others))
        self.twin, self.driving, self.now_ns = Twin(scene), kind(scene), 10**18
        self.run(0.2)

    def step(self):
        self.snapshot = self.driving.step(self.twin, self.now_ns)[1]

    def run(self, seconds, tip=None, finger=None):
        if tip is not None:
            self.driving.submit("arm", ToolPose(poses.make(tip)), POLICY, self.now_ns)
        if finger is not None:
            self.driving.submit("arm", JointTarget(["finger"], [finger]), POLICY, self.now_ns)
        for _ in range(round(seconds * 30)):
            self.now_ns += TICK_NS
            self.step()

    @property
    def item(self):
        return next(iter((self.snapshot.objects | self.snapshot.deformables).values()))

    @property
    def tip(self):
        robot = self.driving.robots["arm"].robot
        return self.snapshot.robots["arm"].link_poses[[link.name for link in robot.links].index("tip"), :3]


class LeadLab(OfflineLab):
    """The real robot runs what is sent. With no cameras, the tracked objects are where it has pushed them."""

    def __init__(self, robot):
        pytest.importorskip("ruckig")
        self.real, self._sent, self._fingers = robot.start_positions, None, deque(maxlen=4)
        super().__init__(robot, kind=Lead)

    def step(self):
        lead = self.driving
        if self._sent is not None:
            self._fingers.append(lead.robots["arm"].positions[5:])
            self.real = np.r_[self._sent.at(np.array([self.now_ns]))[0, 0], self._fingers[0]]
        observation = Observation(self.now_ns, joints={"arm": self.real})
        self.tracked = self.twin.step(observation)
        assert lead.arming.observe(lead.evidence(observation, self.tracked, {"arm": self.now_ns})) is None
        lead.move(observation)
        for name, plan in lead.arming.plans(self.now_ns).items():
            self._sent = lead.arming.followers[name].splice(plan, self.now_ns)
            lead.arming.record(name, self._sent)
        self.snapshot = lead.show(self.twin, observation, self.tracked)


def test_it_pushes_an_object_but_does_not_press_through_it():
    lab = OfflineLab(rig_arm(tip=(0.35, 0, 0.015)))
    lab.run(1.5, (0.35, 0.1, 0.015))
    assert lab.item.pose[:2] == pytest.approx([0.35, 0.128], abs=0.003)
    for tip in ((0.35, 0.09, 0.06), (0.35, 0.128, 0.06), (0.35, 0.128, 0)):
        lab.run(1.2, tip)
    assert lab.tip[2] == pytest.approx(0.039, abs=0.001)


def test_it_does_not_crush_an_object_against_a_fixture():
    lab = OfflineLab(rig_arm(tip=(0.35, 0, 0.015)), BLOCK, box("wall", (0.35, 0.13, 0.02), (0.2, 0.02, 0.04)))
    lab.run(2, (0.35, 0.2, 0.015))
    assert lab.item.pose[1] == pytest.approx(0.1, abs=0.001) and lab.tip[1] == pytest.approx(0.073, abs=0.002)


def test_robots_without_shapes_or_without_joints_do_no_harm():
    post = robot_from_urdf("post", '<robot name="post"><link name="foot"/></robot>', folder=Path())
    scene = Scene(robots=(post, replace(seven_joint_arm(), name="arm")))
    twin, offline = Twin(scene), Offline(scene)
    offline.submit("arm", JointTarget(["j1"], [0.02]), POLICY, 0)
    snapshots = [offline.step(twin, tick * TICK_NS)[1] for tick in range(15)]
    assert snapshots[-1].robots["arm"].positions[1] == pytest.approx(0.02)


@pytest.mark.parametrize(
    ("item", "half_width"),
    [
        (lambda: BLOCK, (0.019, 0.02)),
        (lambda: replace(BLOCK, surface=None), (0.017, 0.021)),
        (sponge, (0.014, 0.024)),
        (rope, (0.002, 0.005)),
    ],
)
def test_fingers_stop_at_an_object_and_hold_it(item, half_width):
    item = item()
    item = replace(item, pose=poses.make([0.35, 0.003, item.pose[2]], item.pose[3:]))
    lab = OfflineLab(rig_arm(has_gripper=True, tip=(0.35, 0, 0.002)), item)
    lab.run(0.9, finger=0)
    assert half_width[0] < lab.snapshot.robots["arm"].positions[5] < half_width[1]
    top = lab.item.particles[:, 2].max()
    lab.run(1.3, (0.35, 0.03, 0.082))
    assert lab.item.particles[:, 2].max() == pytest.approx(top + 0.08, abs=0.005)
    assert half_width[0] < lab.snapshot.robots["arm"].positions[5] < half_width[1]
    lab.run(0.7, finger=0.045)
    assert lab.item.particles[:, 2].max() < top + 0.03


@pytest.mark.parametrize("has_gripper", [False, True])
def test_lead_shows_what_offline_would_while_tracking_trails(has_gripper):
    robot = rig_arm(has_gripper, tip=(0.35, 0.06 * has_gripper, 0.015))
    offline, lead = OfflineLab(robot), LeadLab(robot)
    assert lead.driving.arming.arm(lead.now_ns) is None
    for lab in (offline, lead):
        lab.run(0.5 * has_gripper, finger=0 if has_gripper else None)
        lab.run(0, (0.35, 0.16, 0.015 + 0.1 * has_gripper))
    trails = []
    for _ in range(60):
        for lab in (offline, lead):
            lab.run(1 / 30)
        assert lead.tip == pytest.approx(offline.tip, abs=1e-6)
        assert lead.item.pose[:3] == pytest.approx(offline.item.pose[:3], abs=0.004)
        trails.append(np.linalg.norm(lead.item.pose[:3] - lead.tracked.objects["block"].pose[:3]))
    assert max(trails) > 0.015 and trails[-1] < 3e-4 and lead.item.pose[1] > 0.15


def test_disarmed_the_simulated_robot_moves_no_object():
    lab = LeadLab(rig_arm(tip=(0.35, 0, 0.015)))
    lab.run(1.5, (0.35, 0.1, 0.015))
    assert lab.tip[1] == pytest.approx(0.1) and lab.item.pose == pytest.approx(BLOCK.pose, abs=2e-4)
    assert lab.driving.arming.arm(lab.now_ns) is None
    lab.run(0.2)
    assert lab.tip[1] == pytest.approx(0) and lab.item.pose == pytest.approx(BLOCK.pose, abs=2e-4)


def test_without_start_joints_an_arm_starts_off_its_limits_but_never_in_the_table():
    def start(robot):
        return Offline(Scene(robots=(robot,))).robots["arm"].positions

    robot = replace(rig_arm(), start_joints={})
    assert start(robot) == pytest.approx(robot.start_positions)
    raised = replace(robot, pose=poses.make([0, 0, 1]))
    assert start(raised) == pytest.approx([0, 0, 1.35, 0, 0])
    assert not start(replace(raised, start_joints={"elbow": 0})).any()


def test_a_panda_without_start_joints_obeys_a_tool_command(shared):
    panda = robot_from_urdf("arm", shared / "cases/robots/panda.urdf")
    panda = replace(panda, tool_link="panda_hand", controlled_joints=panda.chain("panda_hand"))
    robot, target = Offline(Scene(robots=(panda,))).robots["arm"], poses.make([0.45, 0.1, 0.4], [1, 0, 0, 0])
    robot.arbiter.submit(ToolPose(target), POLICY, 0, robot.positions)
    robot.step(0, 4, {})
    assert np.abs(poses.displacement(tool_poses(panda, robot.positions), target)).max() < 0.002
