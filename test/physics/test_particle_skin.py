import numpy as np
import pytest
import trimesh

from realissim.physics.particle_skin import particle_skin
from realissim.scene.shapes import Particles

STEPS = np.arange(6) * 0.01
SQUARE = np.stack(np.meshgrid(STEPS, STEPS, [0.0]), -1).reshape(-1, 3)
CUBE = np.stack(np.meshgrid(STEPS, STEPS, STEPS), -1).reshape(-1, 3)
SHELL = CUBE[np.abs(CUBE - 0.025).max(1) > 0.02]


@pytest.mark.parametrize(
    "centers", [SQUARE[:1], SQUARE[:6], SQUARE, CUBE, SHELL], ids=["one", "row", "sheet", "cube", "shell"]
)
def test_the_skin_is_one_closed_surface_around_the_spheres(centers):
    skin = particle_skin(Particles(centers, np.full(len(centers), 0.005)))
    mesh = trimesh.Trimesh(skin.vertices, skin.faces, process=False)
    assert set(map(tuple, mesh.edges)) == set(map(tuple, mesh.edges[:, ::-1]))
    assert mesh.body_count == 1
    assert 0.3 < mesh.volume / np.prod(np.ptp(centers, axis=0) + 0.01) < 1.05
    np.testing.assert_allclose(mesh.bounds, [centers.min(0) - 0.005, centers.max(0) + 0.005], atol=0.002)
