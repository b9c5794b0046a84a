"""A table with edges."""

import numpy as np
import pytest
from physics.floppy import cloth, points, rope, sponge
from physics.props import at, box, change, pose_of, run, tilt

from realissim.physics.simulator import Simulator
from realissim.scene.description import Scene, Table
from realissim.scene.state import Correction

TABLE = Table(np.array([[-1, -0.5], [0, -0.5], [0, 0.5], [-1, 0.5]]), 0.7)  # its edge is at x = 0


def on_table(*objects, table=TABLE, ground=(0, 0, 1, 0)):
    return Simulator(Scene(objects=objects, table=table, ground=np.array(ground, float)))


def test_a_body_well_inside_moves_as_on_endless_ground():
    ends = []
    for table in (TABLE, None):
        simulator = on_table(box(at(-0.6, 0, 0.05, (0.2, 0.1, 0))), table=table)
        change(simulator, body_twists=[0.5, 0, 0, 0, 0, 3])
        ends.append(run(simulator, 0.6)[-1].body_poses)
    assert (ends[0] == ends[1]).all()


def test_a_body_stays_while_its_centre_is_over_the_table():
    simulator = on_table(box(at(-0.003, 0, 0.03)))
    run(simulator, 1)
    assert pose_of(simulator) == pytest.approx(at(-0.003, 0, 0.03), abs=2e-3)
    assert np.linalg.matrix_rank(simulator.support()[0, 0], 1e-7) == 3


def test_a_body_tips_over_the_edge_and_falls_to_the_floor():
    simulator = on_table(box(at(0.003, 0, 0.03)))
    states = run(simulator, 2)
    assert max(tilt(state.body_poses[0, 0]) for state in states if state.body_poses[0, 0, 2] > 0) > 0.5
    assert pose_of(simulator)[2] == pytest.approx(-0.67, abs=0.001)
    assert pose_of(simulator)[0] > 0.029


def test_friction_is_the_same_near_the_edge():
    slides = []
    for y in (0, 0.48):
        simulator = on_table(box(at(-0.6, y, 0.03), friction=0.3))
        change(simulator, body_twists=[0.6, 0, 0, 0, 0, 0])
        slides.append(run(simulator, 0.4)[-1].body_poses[0, 0, 0])
    assert slides[1] == pytest.approx(slides[0], abs=0.001)


def test_near_its_edge_a_tilted_table_holds_against_the_cameras():
    slope = 0.1
    normal = np.array([np.sin(slope), 0, np.cos(slope)])
    simulator = on_table(
        box(at(*(np.array([-0.02, 0, 0.202]) + 0.03 * normal), (0, slope, 0))), ground=[*normal, -0.2 * normal[2]]
    )
    run(simulator, 0.3)
    simulator.correct(
        Correction(np.array([[[0, 0, -0.02, 0, 0, 0]]]), 1e8 * np.eye(6)[None, None], np.zeros((1, 1, 6)))
    )
    assert pose_of(simulator)[:3] @ normal - 0.2 * normal[2] == pytest.approx(0.03, abs=3e-4)


@pytest.mark.parametrize(
    ("item", "overhang"), [(lambda: rope(pose=at(-0.12)), 0.08), (lambda: cloth(at(-0.05, 0, 0.001)), 0.05)]
)
def test_a_short_end_hangs_over_the_edge(item, overhang):
    simulator = on_table(item())
    start = points(simulator)
    run(simulator, 1)
    assert -overhang < points(simulator)[:, 2].min() < -0.5 * overhang
    assert points(simulator)[:, 0].min() == pytest.approx(start[:, 0].min(), abs=0.003)


@pytest.mark.parametrize("item", [lambda: rope(pose=at(0.05)), lambda: sponge(at(0.02, 0, 0.025))])
def test_a_long_end_takes_the_rest_to_the_floor(item):
    simulator = on_table(item())
    run(simulator, 2)
    assert -0.7 < points(simulator)[:, 2].min() < -0.69
    assert points(simulator)[:, 0].min() > 0
