import numpy as np
import pytest
import trimesh
from physics.props import at, ball, box, lumpy_slab, solid

from realissim.physics.resting import MAX_ORIENTATIONS, resting_orientations


def test_a_box_has_six_with_its_broad_faces_first():
    found = resting_orientations(box(at(), (0.1, 0.06, 0.02)))
    assert [int(np.abs(resting.down).argmax()) for resting in found] == [2, 2, 1, 1, 0, 0]
    np.testing.assert_allclose([resting.height for resting in found], [0.01, 0.01, 0.03, 0.03, 0.05, 0.05])
    assert found[0].share == pytest.approx(np.arctan(5 * 3 / np.sqrt(35)) / np.pi)
    assert sum(resting.share for resting in found) == pytest.approx(1)


def test_faces_that_the_centre_of_mass_overhangs_are_dropped():
    leaning = trimesh.creation.box((0.02, 0.02, 0.1))
    leaning.vertices[:, 0] += leaning.vertices[:, 2]
    found = resting_orientations(solid(leaning, at()))
    assert len(found) == 4
    assert all(abs(resting.down[2]) < 0.9 for resting in found)


def test_a_can_stands_on_either_end_or_lies_on_its_side():
    found = resting_orientations(solid(trimesh.creation.cylinder(0.03, 0.1, sections=96), at()))
    assert sorted(round(resting.down[2]) for resting in found[:2]) == [-1, 1]
    assert 6 <= len(found) <= MAX_ORIENTATIONS
    np.testing.assert_allclose([resting.height for resting in found[2:]], 0.03, atol=1e-4)


def test_a_ball_gets_a_bounded_spread():
    downs = np.array([resting.down for resting in resting_orientations(ball(at()))])
    assert len(downs) == MAX_ORIENTATIONS
    assert (trimesh.creation.icosphere(2).vertices @ downs.T).max(1).min() > np.cos(np.radians(60))


def test_the_lumps_of_a_particle_body_merge_into_faces():
    first, second, *_ = resting_orientations(lumpy_slab(at()))
    assert first.down[2] * second.down[2] < -0.9998
    assert first.height == pytest.approx(0.021, abs=0.0015)
