from dataclasses import replace

import numpy as np
import pytest
from pliable import Shape, modelled
from scipy.spatial.transform import Rotation

from realissim.geometry import poses
from realissim.geometry.camera import Intrinsics
from realissim.scene.bonds import aligned, bonded, deformed
from realissim.splatting.renderer import View
from realissim.splatting.warp_renderer import WarpRenderer

LENS, X_WC = Intrinsics.from_fov(0.7, 160, 120), poses.look_at((0.1, -0.3, 0.3), (0, 0, 0))
SHAPES = {"rope": Shape(curl=12, yaw=0.2), "cloth": Shape(fold=0.9), "soft": Shape(squash=0.3, curl=4)}


def particles_of(kind):
    bonds = modelled(kind).gaussians.bonds
    return aligned(bonds, aligned(bonds, poses.make(SHAPES[kind].of(bonds.rest))))


def frozen(gaussians, particles):
    means, axes, normals = deformed(gaussians, particles)
    turns, scales, _ = np.linalg.svd(axes)
    turns[..., 2] *= np.linalg.det(turns)[:, None]
    quaternions = Rotation.from_matrix(turns).as_quat()
    return replace(gaussians, means=means, orientations=quaternions, scales=scales, normals=normals, bonds=None)


@pytest.mark.parametrize("kind", SHAPES)
def test_gaussians_go_where_the_material_goes(kind):
    gaussians = modelled(kind).gaussians
    errors = np.linalg.norm(deformed(gaussians, particles_of(kind))[0] - SHAPES[kind].of(gaussians.means), axis=1)
    assert errors.mean() < 0.0006
    X_WO = poses.make((0.1, 0.2, 0.3), (1, 2, 3, 4))
    means, _, normals = deformed(gaussians, poses.compose(X_WO, poses.make(gaussians.bonds.rest)))
    assert means == pytest.approx(poses.transform_points(X_WO, gaussians.means), abs=1e-6)
    assert normals == pytest.approx(poses.rotate(X_WO[3:], gaussians.normals), abs=1e-4)


def test_a_rope_that_is_bent_at_rest_keeps_its_girth_when_straight():
    item, bent = modelled("rope"), Shape(curl=24)
    skin = replace(item.gaussians, means=bent.of(item.gaussians.means))
    skin = bonded(skin, bent.of(item.particles.positions), item.elements)
    turns = poses.quaternion_from_rotvec(np.outer(-24 * item.particles.positions[:, 0], (0, 0, 1)))
    means = deformed(skin, poses.make(item.particles.positions, turns))[0]
    assert np.abs(means[:, 1]).mean() == pytest.approx(np.abs(item.gaussians.means[:, 1]).mean(), rel=0.04)


def test_the_renderer_draws_them_as_deformed_and_can_name_them():
    skins, particles = [modelled(kind, printed=True).gaussians for kind in SHAPES], [particles_of(k) for k in SHAPES]
    renderer, everyone = WarpRenderer([*map(frozen, skins, particles), *skins]), np.concatenate(particles)
    for part, skin in enumerate(skins):
        plain, live = (View(LENS, X_WC, (index,), poses.IDENTITY[None], everyone) for index in (part, part + 3))
        renderer.render([plain, live, replace(live, identify=True)])
        expected, drawn, named = map(renderer.image, range(3))
        assert expected.alpha.sum() > 500
        for name in ("color", "normal", "alpha"):
            assert np.abs(getattr(drawn, name) - getattr(expected, name)).mean() < 2e-4
        assert set(np.unique(drawn.labels)) == {0, part + 4}
        rows, columns = np.nonzero(named.labels)
        means = deformed(skin, particles[part])[0][named.labels[rows, columns] - 1]
        pixels = LENS.project(poses.transform_points(poses.invert(X_WC), means))
        assert np.linalg.norm(pixels - np.c_[columns, rows], axis=1).mean() < 2
    with pytest.raises(ValueError, match="particles"):
        renderer.render([replace(live, particles=None)])
