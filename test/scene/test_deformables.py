"""Ropes, cloths and soft bodies from forms and from scene files."""

import numpy as np
import pytest
import trimesh
from scipy.spatial import cKDTree

from realissim.errors import UserError
from realissim.scene.bonds import deformed
from realissim.scene.deformables import deformable_object
from realissim.scene.loader import load_scene
from realissim.scene.scanned import Scan, write_scan
from realissim.scene.shapes import Form

LINE = "kind: rope, polyline: [[0.3, 0, 0.01], [0.3, 0.2, 0.01], [0.5, 0.2, 0.01]], radius: 0.01"
SHEET = trimesh.Trimesh([[0, 0, 0], [0.3, 0, 0], [0.3, 0.2, 0], [0, 0.2, 0]], [[0, 1, 2], [0, 2, 3]])


def form_of(mesh, thickness=0.002):
    return Form(np.array(mesh.vertices), np.array(mesh.faces), thickness)


@pytest.fixture
def load(tmp_path):
    SHEET.export(tmp_path / "sheet.stl")
    trimesh.creation.box((0.08, 0.06, 0.04)).apply_translation([0, 0, 0.02]).export(tmp_path / "box.stl")

    def load(entry):
        (tmp_path / "scene.yaml").write_text(f"objects:\n  a: {{{entry}}}\n")
        return load_scene(tmp_path / "scene.yaml").objects[0]

    return load


def test_a_rope_from_a_polyline(load):
    item = load(f"{LINE}, color: [1, 0, 0], mass: 0.05, bend_stiffness: 1e-3")
    positions = item.particles.positions
    assert positions[[0, -1]] == pytest.approx(np.array([[0.3, 0, 0.01], [0.5, 0.2, 0.01]]))
    assert np.linalg.norm(np.diff(positions, axis=0), axis=1) == pytest.approx(0.01, rel=0.02)
    assert (item.mass, item.material.bend_stiffness) == (0.05, 1e-3)
    assert item.pose == pytest.approx([0, 0, 0, 0, 0, 0, 1])
    assert item.gaussians.colors.mean(0) == pytest.approx([1, 0, 0])
    assert np.ptp(item.gaussians.means[:, 2]) == pytest.approx(0.02, abs=0.002)
    at_rest = np.c_[positions, np.tile([0, 0, 0, 1], (len(positions), 1))]
    assert deformed(item.gaussians, at_rest)[0] == pytest.approx(item.gaussians.means, abs=1e-5)


def test_a_cloth_from_a_mesh(load):
    item = load("kind: cloth, mesh: sheet.stl, thickness: 0.004, shear_stiffness: 2, pose: {position: [0, 0, 0.002]}")
    assert item.particles.radii == pytest.approx(0.002)
    assert item.material.shear_stiffness == 2
    assert item.mass == pytest.approx(0.015, rel=0.01)
    assert not item.gaussians.one_sided
    assert not item.has_color


def test_a_soft_body_from_a_mesh(load):
    item = load("kind: soft, mesh: box.stl, youngs_modulus: 5e4, poisson_ratio: 0")
    assert (item.material.youngs_modulus, item.material.poisson_ratio) == (5e4, 0)
    assert item.center_of_mass == pytest.approx([0, 0, 0.02], abs=5e-4)


def test_a_scanned_rope_takes_the_scene_s_material_and_radius(load, tmp_path):
    declared = load(LINE)
    gaussians = declared.gaussians
    gaussians = type(gaussians)(**vars(gaussians) | {"unseen": np.zeros(len(gaussians), bool)})
    form = Form(declared.particles.positions, np.zeros((0, 3), np.int32), 0.02)
    write_scan(tmp_path / "a.npz", Scan("rope", form, gaussians))
    item = load("kind: rope, body: a.npz, radius: 0.008, twist_stiffness: 1e-5")
    assert (item.particles.radii[0], item.material.twist_stiffness) == (0.008, 1e-5)
    assert item.gaussians.means == pytest.approx(gaussians.means)


@pytest.mark.parametrize(
    ("entry", "key", "words"),
    [
        ("kind: rope, polyline: [[0, 0, 0], [1, 0, 0]]", "radius", "is missing"),
        ("kind: rope, polyline: [[0, 0, 0]], radius: 0.01", "polyline", "two points"),
        ("kind: rope, polyline: [[0, 0, 0], [0, 0, 0]], radius: 0.01", "polyline", "longer than it is thick"),
        ("kind: rope, polyline: [[0, 0, 0], [40, 0, 0]], radius: 0.01", "polyline", "Give metres"),
        ("kind: rope, polyline: [[0, 0, 0], [1, 0, 0]], radius: 5", "radius", "not millimetres"),
        ("kind: rope, polyline: [[0, 0, -1], [1, 0, -1]], radius: 0.01", "pose", "under the ground"),
        ("polyline: [[0, 0, 0], [1, 0, 0]], radius: 0.01", "polyline", "not rigid"),
        (f"{LINE}, youngs_modulus: 1e4", "youngs_modulus", "kind: soft"),
        (f"{LINE}, bend_stiffness: 0", "bend_stiffness", "positive"),
        ("kind: soft, mesh: box.stl, poisson_ratio: 0.5", "poisson_ratio", "0.49"),
        ("kind: soft, mesh: sheet.stl", "mesh", "kind: cloth"),
        ("kind: cloth, mesh: sheet.stl, scale: 1000", "mesh", "millimetres"),
        ("kind: cloth, body: a.json", "body", "is rigid"),
        ("kind: cloth, near: [0, 0, 0], bend_stiffness: 1e-5, thickness: 0.001", "near", "realissim scan"),
    ],
)
def test_a_mistake_names_its_key(load, entry, key, words):
    with pytest.raises(UserError, match=rf"objects\.a\.{key}: .*{words}"):
        load(entry)


def tube():
    mesh = trimesh.creation.cylinder(0.05, 0.2, sections=40)
    return mesh.submesh([np.abs(mesh.face_normals[:, 2]) < 0.5], append=True)


@pytest.mark.parametrize("mesh", [SHEET, SHEET.subdivide(iterations=6), tube()])
def test_a_sheet_of_any_fineness_gets_even_particles_up_to_its_edges(mesh):
    item = deformable_object("a", "cloth", form_of(mesh))
    positions = item.particles.positions
    assert 140 <= len(positions) <= 250
    assert item.element_sizes.sum() == pytest.approx(mesh.area, rel=0.02)
    assert np.ptp(positions, axis=0) == pytest.approx(mesh.extents, abs=0.002)
    gaps = cKDTree(positions).query(positions, k=2)[0][:, 1]
    assert gaps.min() > 0.4 * gaps.max()
    assert trimesh.Trimesh(positions, item.elements).is_winding_consistent


@pytest.mark.parametrize(
    "mesh",
    [
        trimesh.creation.box((0.12, 0.08, 0.05), trimesh.transformations.euler_matrix(0.2, 0.3, 0.5)),
        trimesh.creation.box((0.2, 0.15, 0.006)),
        trimesh.creation.icosphere(3, 0.04),
        trimesh.creation.torus(0.05, 0.015),
    ],
)
def test_a_soft_body_is_filled_up_to_its_surface(mesh):
    item = deformable_object("a", "soft", form_of(mesh))
    assert 100 <= len(item.particles) <= 200
    assert item.element_sizes.sum() == pytest.approx(mesh.volume, rel=0.2)
    assert np.ptp(item.particles.positions, axis=0) == pytest.approx(mesh.extents, abs=0.006)
