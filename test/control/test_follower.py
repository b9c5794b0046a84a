"""Whatever is commanded, nothing that is sent exceeds a limit. SciPy, not our own splines, is the judge."""

import ast
import inspect
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from control.cell import POLICY, TELEOP, TICK_NS, LedCell, box, rig_arm, tool_poses
from scipy.interpolate import BPoly

import realissim
from realissim.control import follower
from realissim.control.arbiter import Source
from realissim.control.commands import JointTarget, Refused, Stop, ToolPose, ToolTwist, Trajectory
from realissim.control.limits import Limits
from realissim.control.reasons import REQUESTED
from realissim.geometry import poses
from realissim.rig import arm
from realissim.scene.robot import JointLimits

ruckig = pytest.importorskip("ruckig", reason="needs the `lead` extra")

BOX = np.array([[0.15, -0.2, -1], [0.5, 0.15, 0.3]])


def controller_states(sent, delays):
    """[times, 4, joints] of a controller that gets each message after its delay, and starts from where it then is.

    Also each message to its end, as if it were the last.
    """
    states, state = [], sent[0].states[0]
    origin_ns = sent[0].times_ns[0]
    arrivals = [(spline.times_ns[0] - origin_ns) / 1e9 + delay for spline, delay in zip(sent, delays, strict=True)]
    for spline, (start, end) in zip(sent, pairwise([*arrivals, np.inf]), strict=True):
        times = (spline.times_ns - spline.times_ns[0]) / 1e9
        p, v, a = np.concatenate([state[None], spline.states[1:]]).transpose(1, 0, 2)
        h = np.diff(times)[:, None]
        inner = [p[:-1] + v[:-1] * h * k / 5 + a[:-1] * h**2 * (k == 2) / 20 for k in range(3)]
        inner += [p[1:] - v[1:] * h * k / 5 + a[1:] * h**2 * (k == 2) / 20 for k in (2, 1, 0)]
        curve = BPoly(np.array(inner), times)
        samples = np.r_[min(end - start, times[-1]), np.linspace(times[:-1], times[1:] - 1e-9, 12).ravel()]
        states.append(np.stack([curve(samples, order) for order in range(4)], 1))
        state = states[-1][0, :3]
    return np.concatenate(states)


def random_command(rng, cell):
    names = list(rng.permutation(arm.JOINTS)[: rng.integers(1, 6)])
    here = np.array([cell.joints[arm.JOINTS.index(name)] for name in names])
    size, kind = rng.choice([0.01, 0.3, 3, 100]), rng.integers(9)
    if kind < 2:
        return JointTarget(names, here + rng.normal(0, size, len(names)))
    if kind < 4:
        times = rng.exponential(rng.choice([0.01, 0.3]), rng.integers(1, 8)).cumsum()
        positions, velocities = rng.normal(0, size, (2, len(times), len(names)))
        return Trajectory(names, times, here + positions, velocities if kind == 2 else None, rng.choice([0, 0.3]))
    if kind < 6:
        return ToolPose(poses.displace(cell.tool, rng.normal(0, size, 6)))
    return ToolTwist(rng.normal(0, size, 6), kind == 6) if kind < 8 else Stop()


def random_limits(rng):
    start = arm.joints_for_tip((0.35, 0, 0.1))
    return {
        name: JointLimits(at - rng.uniform(0, 1), at + rng.uniform(0, 1), *np.exp(rng.uniform([-1, 0, 2], [1, 3, 9])))
        for name, at in zip(arm.JOINTS, start, strict=True)
    }


def run_at_random(seed, commands=22):
    rng = np.random.default_rng(seed)
    robot = rig_arm(workspace=BOX, joint_limits=random_limits(rng) if seed % 3 else {})
    cell = LedCell(robot, objects=[box("post", (0.42, -0.1, 0.05), (0.04, 0.04, 0.1))])
    cell.arm()
    for _ in range(commands):
        command, repeats = random_command(rng, cell), rng.random() < 0.6
        source = rng.choice([POLICY, POLICY, POLICY, Source("other"), TELEOP])
        for index in range(rng.choice([1, 4, 15, 40])):
            with suppress(Refused):
                if repeats or not index:
                    cell.send(command, source)
            cell.tick(int(TICK_NS * rng.choice([0.5, 1, 2, 9], p=[0.1, 0.8, 0.08, 0.02])))
        if rng.random() < 0.1:
            cell.now_ns += TICK_NS
            cell.commit(cell.arming.disarm(cell.now_ns, REQUESTED))
            while cell.arming.arm(cell.now_ns) is not None:
                assert cell.arming.reason is REQUESTED and cell.now_ns < cell.sent[-1].times_ns[-1] + 10**9
                cell.tick()
    return cell, rng


@pytest.mark.parametrize("seed", [0, 1, 2, 21, 33])
def test_no_limit_is_exceeded_in_anything_sent(seed):
    cell, rng = run_at_random(seed)
    robot, sent = cell.robot.robot, cell.sent
    limits = Limits.of(robot, arm.JOINTS)
    assert len(sent) > 150 and not any(spline.states[-1, 1:].any() for spline in sent)

    states = controller_states(sent, np.full(len(sent), 0.02))
    assert (np.abs(states[:, 1:]) <= limits.rates).all()
    assert ((limits.lower - 1e-9 <= states[:, 0]) & (states[:, 0] <= limits.upper + 1e-9)).all()
    tips = tool_poses(robot, states[:, 0])[:, :3]
    assert ((BOX[0] <= tips) & (tips <= BOX[1])).all() and tips[:, 2].min() > -2e-4
    assert (np.abs(states[:, 1]) / limits.velocity).max() > 0.6  # it did not pass by standing still

    uneven = controller_states(sent, rng.uniform(0, follower.JITTER, len(sent)))
    assert (np.abs(uneven[:, 1:]) <= limits.rates).all()


def test_the_real_tool_keeps_to_the_simulated_ones_line_and_does_not_pass_it():
    cell = LedCell()
    cell.arm()
    real = []
    for _ in range(70):
        cell.run(TICK_NS / 1e9, ToolPose([0.47, 0, 0.1, 0, 0, 0, 1]))
        real.append(tool_poses(cell.robot.robot, cell.real))
        assert real[-1][0] < cell.tool[0] + 1e-4
    assert np.abs(np.array(real)[:, 1:3] - [0, 0.1]).max() < 1e-3 and real[-1][0] == pytest.approx(0.47, abs=1e-4)


def test_a_plan_that_has_gone_stale_is_not_sent():
    cell = LedCell()
    cell.arm()
    cell.run(0.5, JointTarget(["base_yaw"], [1]))
    now_ns = cell.now_ns + TICK_NS
    plan = cell.arming.plans(now_ns)["arm"]
    assert cell.arming.followers["arm"].splice(plan, now_ns + 3 * TICK_NS) is None
    assert cell.arming.followers["arm"].splice(plan, now_ns - 3 * TICK_NS) is None


def test_ruckig_is_never_given_waypoints(monkeypatch):
    """With any, it would send the motion to a cloud service. So the spy refuses before Ruckig sees such a request."""
    requests = []

    class Spy:
        def __init__(self, *arguments):
            assert len(arguments) == 1  # a third one would make room for waypoints
            self._planner = ruckig.Ruckig(*arguments)

        def calculate(self, request, trajectory):
            assert not len(request.intermediate_positions)
            requests.append(request)
            return self._planner.calculate(request, trajectory)

    monkeypatch.setattr(follower, "load_ruckig", lambda: SimpleNamespace(**vars(ruckig) | {"Ruckig": Spy}))
    cell = LedCell()
    cell.arm()
    cell.run(0.5, Trajectory(["base_yaw", "elbow"], [0.1, 0.2, 0.3], [[0.1, 1.7], [0, 1.8], [0.1, 1.6]]))
    cell.arming.disarm(cell.now_ns + TICK_NS, REQUESTED)
    assert {request.control_interface for request in requests} == set(ruckig.ControlInterface)


def test_only_the_follower_uses_ruckig_and_it_never_names_waypoints():
    importers = [
        path.name
        for path in Path(realissim.__file__).parent.rglob("*.py")
        if any(line in path.read_text() for line in ("import ruckig", "from ruckig"))
    ]
    assert importers == ["follower.py"]
    names = {node.attr for node in ast.walk(ast.parse(inspect.getsource(follower))) if isinstance(node, ast.Attribute)}
    assert "target_position" in names and not any("intermediate" in name or "section" in name for name in names)
