"""Traces of a rod on two slides, as a tracker with 0.3 mm of noise would give them."""

import numpy as np
from physics.props import DT, at, rod, surface_of

from realissim.identification.trace import Trace
from realissim.physics.simulator import Simulator
from realissim.scene.batches import States, from_state, link_poses
from realissim.scene.description import Scene
from realissim.scene.kinematics import Joint
from realissim.scene.robot import Link, Robot

FINER = 4  # steps of the truth in a tick


def lab(*objects):
    links = Link("base", None, None), Link("bridge", None, None), Link("rod", surface_of(rod()), None)
    x = Joint("x", "prismatic", "base", "bridge", at())
    y = Joint("y", "prismatic", "bridge", "rod", at(), np.array([0.0, 1, 0]))
    return Scene(robots=(Robot("plotter", links, ("x", "y"), at(z=0.003), (), 0.4, (x, y)),), objects=objects)


def traced(scene, start, *moves):
    """Each move is the rod's goal (x, y) and the seconds in which it eases there."""
    way = [np.array([start], float)]
    for goal, seconds in ((start, 0.2), *moves, (moves[-1][0], 0.5)):
        share = np.linspace(0, 1, round(seconds / DT) * FINER + 1)[1:, None]
        way.append(way[-1][-1] + share * share * (3 - 2 * share) * (goal - way[-1][-1]))
    joints, simulator, rows = np.concatenate(way), Simulator(scene), []
    state = simulator.state()
    X_WL = link_poses(scene, {"plotter": joints}, len(joints))[0]
    state.link_poses[:], state.link_active[:] = X_WL[0], True
    simulator.set_state(state)
    for step, targets in enumerate(X_WL):
        simulator.step(DT / FINER, targets[None])
        if step % FINER == 0:
            rows.append(from_state(scene, simulator.state(), {"plotter": joints[None, step]}))
    states, rng = States.concatenate(rows), np.random.default_rng(0)
    for array in (*states.poses.values(), *states.particles.values()):
        array[..., :2] += rng.normal(0, 3e-4, array[..., :2].shape)
    tracked = {item.name: np.ones(len(states), bool) for item in scene.objects}
    return Trace(np.arange(len(states)) * 10**9 // 30, states, tracked, ())
