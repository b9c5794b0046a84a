"""Two kinematic fingers pick things up by friction."""

import numpy as np
import pytest
import trimesh
from physics.floppy import cloth, finger_poses, fingers, move, points, rope, sponge
from physics.props import at, ball, box, run, simulate, solid

from realissim.geometry import poses

GRIP = 0.024  # m, the height of the middle of the fingers


def in_hand(hand, positions):
    return poses.transform_points(poses.invert(hand), positions)


def pick_and_drop(simulator, width, marks, grip=GRIP, opened=0.08):
    """Closes, carries, turns, waits and opens. Returns the points that `marks` gives, in the hand's frame."""

    def carried(s):
        return at(0.1 * s, 0.05 * s, grip + 0.3 * s, (0.5 * s, 0, 1.2 * s))

    move(simulator, 0.5, lambda s: finger_poses(carried(0), opened + (width - opened) * s))
    run(simulator, 0.1)
    seen = [in_hand(carried(0), marks())]
    move(simulator, 1, lambda s: finger_poses(carried(s), width))
    for _ in range(2):
        run(simulator, 0.7)
        seen.append(in_hand(carried(1), marks()))
    move(simulator, 0.2, lambda s: finger_poses(at(0.1, 0.05, grip + 0.3, (0.5 - 0.5 * s, 0, 1.2)), width))
    move(simulator, 0.2, lambda s: finger_poses(at(0.1, 0.05, grip + 0.3, (0, 0, 1.2)), width + (0.1 - width) * s))
    run(simulator, 0.6)
    return seen


@pytest.mark.parametrize("squeeze", [-0.001, 0, 0.004])
@pytest.mark.parametrize("shape", ["box", "ball", "can"])
def test_a_body_is_carried_and_dropped(shape, squeeze):
    start = at(0.002, 0.003, 0.025, (0, 0, 0.05))
    can = trimesh.creation.cylinder(0.025, 0.05, sections=48)
    item = {"box": box(start, (0.07, 0.05, 0.05)), "ball": ball(start, 0.025), "can": solid(can, start)}[shape]
    simulator = simulate(item, links=fingers(at(z=GRIP), 0.08))
    corners = np.eye(3) * 0.025
    closed, lifted, later = pick_and_drop(
        simulator, 0.05 - squeeze, lambda: poses.transform_points(simulator.state().body_poses[0, 0], corners)
    )
    assert lifted == pytest.approx(closed, abs=0.001)
    assert later == pytest.approx(lifted, abs=5e-5)
    assert simulator.state().body_poses[0, 0, 2] < 0.045


@pytest.mark.parametrize(
    ("kind", "width"), [(rope, 0.01), (rope, 0.007), (rope, 0.002), (sponge, 0.048), (sponge, 0.03)]
)
def test_a_deformable_is_carried_and_dropped(kind, width):
    item, grip = kind(), 0.0205 if kind is rope else GRIP
    simulator = simulate(item, links=fingers(at(z=grip), 0.08))
    held = np.abs(item.particles.positions[:, 0]) < 0.008
    closed, lifted, later = pick_and_drop(simulator, width, lambda: points(simulator)[held].mean(0), grip)
    assert lifted == pytest.approx(closed, abs=0.004)
    assert later == pytest.approx(lifted, abs=3e-4)
    assert points(simulator)[:, 2].max() < 0.12


def test_fingers_gather_a_cloth_from_the_table_and_lift_it():
    simulator = simulate(cloth(), links=fingers(at(z=0.021), 0.08))
    move(simulator, 0.6, lambda s: finger_poses(at(z=0.021), 0.08 - 0.079 * s))
    move(simulator, 1, lambda s: finger_poses(at(z=0.021 + 0.3 * s), 0.001))
    run(simulator, 0.5)
    assert points(simulator)[:, 2].min() > 0.12
    move(simulator, 0.3, lambda s: finger_poses(at(z=0.321), 0.001 + 0.07 * s))
    run(simulator, 0.7)
    assert points(simulator)[:, 2].max() < 0.1


def test_a_grasp_holds_in_a_copy_of_the_state():
    simulator = simulate(box(at(z=0.3), (0.05,) * 3), links=fingers(at(z=0.3), 0.049))
    assert run(simulator, 1)[-1].body_poses[0, 0, 2] == pytest.approx(0.3, abs=0.001)


def test_fingers_that_do_not_reach_it_leave_it():
    simulator = simulate(box(at(z=0.025), (0.05,) * 3), links=fingers(at(z=GRIP), 0.054))
    move(simulator, 0.5, lambda s: finger_poses(at(z=GRIP + 0.1 * s), 0.054))
    assert simulator.state().body_poses[0, 0, :3] == pytest.approx([0, 0, 0.025], abs=1e-4)
