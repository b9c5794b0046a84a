import numpy as np
import pytest
import trimesh
from tabletop import mesh

from realissim.correction.bodies import Extent
from realissim.correction.quarry import Quarry
from realissim.correction.symmetry import symmetries
from realissim.geometry import poses
from realissim.physics.resting import resting_orientations
from realissim.scene.objects import object_from_mesh


def turns_of(shape):
    body = object_from_mesh("body", shape)
    surface = np.random.default_rng(0).permutation(body.gaussians.means - body.center_of_mass).astype(np.float32)
    probes = Quarry(body, Extent.of(body), resting_orientations(body)).points
    return symmetries(surface[:4000], probes, body.inertia)


@pytest.mark.parametrize(("shape", "count"), [("wedge", 1), ("box", 4), ((0.04, 0.04, 0.1), 8), ((0.05,) * 3, 24)])
def test_counts_the_turns_that_leave_a_shape_as_it_is(shape, count):
    turns = turns_of(mesh(shape))
    assert len(turns) == count
    np.testing.assert_array_equal(turns[0], [0, 0, 0, 1])


def test_finds_them_for_a_shape_that_is_askew_in_its_file():
    askew = mesh("box").copy().apply_transform(trimesh.transformations.euler_matrix(0.4, 0.7, 0.2))
    turns = turns_of(askew)
    assert len(turns) == 4
    for turn in turns:
        gaps = np.linalg.norm(poses.rotate(turn, np.array(askew.vertices))[:, None] - askew.vertices, axis=2)
        assert gaps.min(1).max() < 0.002


def test_a_can_keeps_its_axis():
    turns = turns_of(mesh("can"))
    assert len(turns) >= 8
    assert np.abs(poses.rotation_matrix(turns)[:, 2, 2]).min() > 0.95
