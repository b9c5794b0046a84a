import numpy as np
import pytest
import trimesh
from physics.props import DT, at, ball, box, change, lumpy_slab, rod, run, simulate, solid

LENGTHS = np.array([1, 1, 1, 0.03, 0.03, 0.03])  # m, to compare turning with moving


def pinned_directions(support):
    return int((np.linalg.eigvalsh(support / np.outer(LENGTHS, LENGTHS)) > 0.02).sum())


@pytest.mark.parametrize(
    ("body", "rank"),
    [
        (box(at(z=0.03)), 3),
        (lumpy_slab(at(z=0.023)), 3),
        (solid(trimesh.creation.cylinder(0.02, 0.1, sections=64), at(z=0.02, turn=(np.pi / 2, 0, 0))), 2),
        (ball(at(z=0.03)), 1),
        (box(at(z=1)), 0),
    ],
    ids=["face", "lumpy face", "line", "point", "falling"],
)
def test_rank(body, rank):
    simulator = simulate(body)
    run(simulator, 0.3)
    support = simulator.support()[0, 0]
    assert pinned_directions(support) == rank
    assert support[2, 2] == pytest.approx(min(rank, 1), abs=1e-5)


def test_it_is_the_same_at_rest_sliding_and_pushed():
    simulator = simulate(box(at(z=0.02), (0.1, 0.1, 0.04)), links=[(rod(), at(-0.06, 0, 0.01))])
    run(simulator, 0.2)
    at_rest = simulator.support()
    change(simulator, body_twists=[0.4, 0, 0, 0, 0, 0])
    for _ in range(15):
        run(simulator, DT, link_velocity=[0.1, 0, 0])
        np.testing.assert_allclose(simulator.support(), at_rest, atol=3e-4)


def test_only_what_is_beneath_a_body_supports_it():
    simulator = simulate(box(at(0.01, 0, 0.09)), box(at(z=0.03)))
    alone = simulate(box(at(z=0.03)))
    run(simulator, 0.3)
    run(alone, 0.3)
    assert pinned_directions(simulator.support()[0, 0]) == 3
    np.testing.assert_allclose(simulator.support()[0, 1], alone.support()[0, 0], atol=1e-5)


def test_a_fixture_supports_and_a_link_does_not():
    shelf = trimesh.creation.box((0.2, 0.2, 0.02))
    simulator = simulate(
        box(at(z=0.24)), box(at(1, 0, 0.24)), solid(shelf, at(z=0.2), kind="static"), links=[(shelf, at(1, 0, 0.2))]
    )
    np.testing.assert_allclose(run(simulator, 0.3)[-1].body_poses[0, :, 2], 0.24, atol=1e-4)
    assert [pinned_directions(support) for support in simulator.support()[0]] == [3, 0]


def test_a_teleport_clears_it():
    simulator = simulate(box(at(z=0.03)))
    run(simulator, 0.1)
    change(simulator, body_poses=at(z=1))
    assert not simulator.support().any()
