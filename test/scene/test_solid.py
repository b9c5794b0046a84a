"""Winding, mass properties and particles."""

import numpy as np
import pytest
import trimesh
from scene.samples import box, open_bin

from realissim.errors import UserError
from realissim.scene.description import DEFAULT_DENSITY
from realissim.scene.filling import fill
from realissim.scene.mesh import Mesh
from realissim.scene.objects import object_from_mesh
from realissim.scene.solid import Solid
from realissim.scene.winding import wind_outwards

SIZE, CENTRE = np.array([0.1, 0.06, 0.04]), np.array([0.3, -0.2, 0.1])
BOX = np.array(box(SIZE, CENTRE).triangles)
UNIT_INERTIA = np.diag((SIZE**2).sum() - SIZE**2) / 12


def solid(triangles, **options):
    return Solid(wind_outwards(Mesh.plain(triangles)), **options)


def halves(length):
    shift = np.array([(0.1 - length) / 2, 0, 0])
    return np.concatenate([box((length, 0.06, 0.04), CENTRE + side * shift).triangles for side in (-1, 1)])


def test_a_box_has_its_closed_form_mass_properties():
    item = object_from_mesh("box", box(SIZE, CENTRE))
    assert item.mass == pytest.approx(DEFAULT_DENSITY * SIZE.prod())
    assert item.center_of_mass == pytest.approx(CENTRE)
    assert item.inertia == pytest.approx(item.mass * UNIT_INERTIA)
    assert (item.friction, item.has_color, item.gaussians.one_sided) == (0.5, False, True)


@pytest.mark.parametrize(
    "triangles",
    [
        BOX[:, ::-1],
        np.where(np.arange(12)[:, None, None] % 3 == 0, BOX[:, ::-1], BOX),
        BOX[BOX[:, :, 2].max(1) > CENTRE[2]],
        BOX[1:, ::-1],
        np.concatenate([BOX, BOX[:3], BOX[:1, [0, 0, 1]]]),
        np.concatenate([BOX[:, ::-1], BOX]),
        halves(0.07),
        halves(0.05),
    ],
    ids=["inside out", "mixed", "no bottom", "open and inside out", "repeats", "two-sided", "overlapping", "touching"],
)
def test_a_flawed_mesh_of_a_box_is_still_that_box(triangles):
    flawed = solid(triangles)
    assert flawed.mass_shape.volume == pytest.approx(SIZE.prod(), rel=0.01)
    assert flawed.mass_shape.center == pytest.approx(CENTRE, abs=2e-4)
    assert flawed.mass_shape.unit_inertia == pytest.approx(UNIT_INERTIA, abs=1e-5)
    corners = flawed.shell.surface.vertices[flawed.shell.surface.faces]
    outer = np.isclose(np.abs(corners.mean(1) - CENTRE), SIZE / 2).any(1)
    assert ((Mesh.plain(corners).normals * (corners.mean(1) - CENTRE)).sum(1)[outer] > 0).all()


def test_a_cavity_stays_empty_but_an_inverted_neighbour_does_not():
    inner, beside = box(SIZE / 2, CENTRE).triangles[:, ::-1], box(SIZE / 2, CENTRE + 0.07).triangles[:, ::-1]
    assert solid(np.concatenate([BOX, inner])).mass_shape.volume == pytest.approx(SIZE.prod() * 7 / 8, rel=0.01)
    assert solid(np.concatenate([BOX, beside])).mass_shape.volume == pytest.approx(SIZE.prod() * 9 / 8, rel=0.01)


@pytest.mark.parametrize(
    "size", [SIZE, (0.06, 0.06, 0.06), (0.2, 0.15, 0.002), (0.2, 0.2, 0.0005), (0.2, 0.008, 0.008)]
)
def test_particles_reach_every_face_of_a_box_and_stay_inside(size):
    particles = fill(solid(box(size).triangles))
    assert 100 < len(particles) < 800
    for side in (-1, 1):
        reach = (side * particles.positions + particles.radii[:, None]).max(0)
        assert (reach < np.divide(size, 2) + 3e-4).all()
        assert reach == pytest.approx(np.divide(size, 2), abs=1e-3)


def test_particles_sit_in_the_corners_and_fill_the_middle():
    particles = fill(solid(BOX))
    radius = particles.radii.max()
    for corner in box(SIZE - 2 * radius, CENTRE).vertices:
        assert np.linalg.norm(particles.positions - corner, axis=1).min() < 2e-4
    inside = CENTRE + np.random.default_rng(0).uniform(-0.45, 0.45, (300, 1, 3)) * SIZE
    assert np.linalg.norm(particles.positions - inside, axis=2).min(1).max() < 2.5 * radius


def test_particles_touch_a_ball_from_within():
    particles = fill(solid(trimesh.creation.icosphere(4, 0.04).triangles))
    reach = np.linalg.norm(particles.positions, axis=1) + particles.radii
    assert reach.max() < 0.0401 and (reach > 0.0398).sum() > 150


def test_a_bin_is_hollow_and_all_its_walls_have_particles():
    bin_ = solid(open_bin().triangles)
    assert bin_.mass_shape.volume == pytest.approx(0.2 * 0.2 * 0.1 - 0.194 * 0.194 * 0.097, rel=0.02)
    particles = fill(bin_)
    (x, y, z), radii = particles.positions.T, particles.radii
    assert ((np.maximum(abs(x), abs(y)) - radii > 0.0965) | (z + radii < 0.0035)).all()
    assert (np.maximum(abs(x), abs(y)) + radii < 0.1005).all() and (z - radii > -0.0005).all()
    assert min((wall > 0.097).sum() for wall in (x, -x, y, -y, 0.1 - z)) > 40


def test_a_fixture_of_bare_faces_keeps_its_mouth_open():
    faces = BOX[BOX[:, :, 2].min(1) < CENTRE[2]]
    tray = object_from_mesh("tray", trimesh.Trimesh(faces.reshape(-1, 3), np.arange(30).reshape(-1, 3)), kind="static")
    assert np.isclose(np.abs(tray.particles.positions - CENTRE), SIZE / 2).any(1).all()
    assert not tray.gaussians.one_sided and (np.linalg.eigvalsh(tray.inertia) > 0).all()


@pytest.mark.parametrize(("triangles", "problem"), [(BOX * np.nan, "NaN"), (BOX * [1, 0, 0], "no area")])
def test_a_mesh_without_a_surface_is_refused(triangles, problem):
    with pytest.raises(UserError, match=problem):
        solid(triangles)
