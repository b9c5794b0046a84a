import numpy as np
import pytest
import trimesh
from scene.samples import box
from scipy.spatial import ConvexHull

from realissim.geometry import poses
from realissim.scene.mesh import Mesh
from realissim.scene.skin import OBJECT_GAUSSIANS, skin
from realissim.scene.winding import wind_outwards


def alpha(gaussians, R_OC, pixels):
    """In an orthographic view, with the Gaussians that face away left out."""
    seen = gaussians.normals @ R_OC[:, 2] < 0
    axes = R_OC[:, :2].T @ poses.rotation_matrix(gaussians.orientations[seen]) * gaussians.scales[seen, None]
    (a, b), (_, c) = np.linalg.inv(axes @ axes.transpose(0, 2, 1)).transpose(1, 2, 0)
    x, y = (pixels[:, None] - gaussians.means[seen] @ R_OC[:, :2]).transpose(2, 0, 1)
    exponent = np.minimum(a * x * x + 2 * b * x * y + c * y * y, 50)
    return 1 - (1 - gaussians.opacities[seen] * np.exp(-exponent / 2)).prod(1)


@pytest.mark.parametrize(
    "mesh",
    [
        box(),
        box().apply_transform(trimesh.transformations.rotation_matrix(0.6, [1, 2, 3])),
        trimesh.creation.cylinder(0.03, 0.15, sections=256),
        trimesh.creation.icosphere(6, 0.05),
    ],
    ids=["box", "slanted box", "slivers", "dense"],
)
def test_the_outline_is_the_silhouette_and_the_inside_is_opaque(mesh):
    gaussians, spacing = skin(wind_outwards(Mesh.plain(mesh.triangles))), np.sqrt(mesh.area / OBJECT_GAUSSIANS)
    assert len(gaussians) == pytest.approx(OBJECT_GAUSSIANS, rel=0.15)
    assert ((gaussians.normals * gaussians.means).sum(1) > 0).all()
    rng = np.random.default_rng(0)
    for eye in ([0.1, 0.05, 1], [1, 0.6, 0.8]):
        R_OC = poses.rotation_matrix(poses.look_at(eye, [0, 0, 0])[3:])
        hull = ConvexHull(mesh.vertices @ R_OC[:, :2])
        ends = hull.points[hull.simplices]
        lengths = np.linalg.norm(ends[:, 1] - ends[:, 0], axis=1)
        side = rng.choice(len(ends), 300, p=lengths / lengths.sum())
        rim = ends[side, 0] + rng.random((300, 1)) * (ends[side, 1] - ends[side, 0])
        outward = spacing * hull.equations[side, :2]
        assert (alpha(gaussians, R_OC, rim - 0.25 * outward) > 0.5).mean() > 0.95
        assert (alpha(gaussians, R_OC, rim + 0.25 * outward) < 0.5).mean() > 0.95
        inside = alpha(gaussians, R_OC, rim * 0.85 * np.sqrt(rng.random((300, 1))))
        assert np.percentile(inside, 2) > 0.95 and inside.min() > 0.9


def test_a_flat_sheet_is_seen_from_both_sides():
    gaussians = skin(wind_outwards(Mesh.plain(np.array([[[0, 0, 0], [0.1, 0, 0], [0, 0.1, 0]]]))), 200)
    assert not gaussians.one_sided
    assert gaussians.means[:, 2] == pytest.approx(0)
    assert poses.rotation_matrix(gaussians.orientations)[:, :, 2] == pytest.approx(gaussians.normals, abs=1e-5)
