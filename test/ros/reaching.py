"""A task and a policy for `LedLab`, whose block cannot be pushed, and a command that runs beside it on a thread."""

from ros.leading import BLOCK, LedLab
from ros.peer import SIM_TIME, values

# isort: split
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray

from realissim.learning.policy import Policy
from realissim.learning.task import Task
from realissim.recording.messages import stamp_of
from realissim.rig import arm
from realissim.ros.policy_link import Interrupted, Link
from realissim.scene.batches import States, Targets

START, GOAL = np.array([0.35, 0.02, 0.09]), np.array([0.35, 0.04, 0.09])


class Reach(Task):
    name, text, hold, time_limit = "reach", "Reach the goal.", 0.2, 3.0
    action_low, action_high = np.full(4, -1.0), np.full(4, 1.0)

    def __init__(self, scene):
        self.scene, robot = scene, scene.robots[0]
        self._tool = [link.name for link in robot.links].index("tip")

    def start(self, seed):
        return States({"block": BLOCK[None]}, {"arm": np.r_[arm.joints_for_tip(START), 0.04][None]})

    def observe(self, states):
        tool = self.scene.robots[0].link_poses(states.joints["arm"])[:, self._tool, :3]
        return {"robot": tool, "objects": states.poses["block"]}

    def targets(self, actions):
        finger = np.where(actions[:, 3] < 0.04, actions[:, 3], np.nan)  # this lab's real gripper has no server
        joints = np.c_[np.zeros((len(actions), 5)), finger]  # beside a tool pose, only the finger counts
        return Targets({"arm": joints}, {"arm": np.c_[actions[:, :3], [[0, 0, 0, 1]] * len(actions)]})

    def actions(self, targets):
        return np.c_[targets.tools["arm"][:, :3], targets.joints["arm"][:, 5]]

    def success(self, states):
        return self.errors(states)["position_mm"] < 3

    def errors(self, states):
        return {"position_mm": 1000 * np.linalg.norm(self.observe(states)["robot"] - GOAL, axis=1)}


class Scripted(Policy):
    """Gives `action`, or raises it."""

    def __init__(self, action=(*GOAL, 0.04), cameras=()):
        self.action, self.cameras, self.seen, self.resets = action, cameras, [], []

    def reset(self, seeds):
        self.resets.append((len(self.seen), list(seeds)))

    def __call__(self, observations):
        self.seen.append(observations)
        if isinstance(self.action, Exception):
            raise self.action
        self.progress = np.array([0.25])
        return [self.action]


class PolicyLab(LedLab):
    """Its clock also waits for the node `policy`, once `launch` has given that work."""

    def __init__(self, peer, cleanup, scene, mode="lead"):
        self.job = None
        super().__init__(peer, cleanup, scene, mode)
        self.reports = peer.collect(DiagnosticArray, "/twin/policy/status")
        self.link = cleanup.enter_context(closing(Link(scene, ros_args=SIM_TIME)))
        self.task = Reach(self.link.scene)
        self._pool = cleanup.enter_context(ThreadPoolExecutor(1))
        cleanup.callback(self.link.request_stop)

    def launch(self, work, *arguments):
        def until_stopped():
            with suppress(Interrupted):
                work(self.link, *arguments)

        self.reports.clear()
        job = self._pool.submit(until_stopped)
        self.peer.until(lambda: job.done() or (self.reports and stamp_of(self.reports[-1])), self.step)
        self.job = job

    def step(self):
        super().step()
        if self.job is not None:
            self.peer.until(lambda: self.job.done() or stamp_of(self.reports[-1]) == self.now_ns)

    @property
    def report(self):
        return values(self.reports[-1].status[0])

    def until(self, most=5, **wanted):
        self.run_until(lambda: wanted.items() <= self.report.items(), most)
