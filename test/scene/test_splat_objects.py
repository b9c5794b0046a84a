import numpy as np
import pytest
import trimesh

from realissim.errors import UserError
from realissim.geometry import poses
from realissim.scene import splat_dust
from realissim.scene.loader import load_scene
from realissim.scene.mesh import Mesh
from realissim.scene.shapes import Gaussians
from realissim.scene.splat_files import read_splats, write_ply
from realissim.scene.splat_objects import object_from_splat_file

SIZE = np.array([0.12, 0.08, 0.05])
BOX = Mesh.plain(trimesh.creation.box(SIZE).triangles)
OPEN_BELOW = Mesh.plain(BOX.triangles[BOX.normals[:, 2] > -0.5])


@pytest.fixture(autouse=True)
def coarse(monkeypatch):
    monkeypatch.setattr(splat_dust, "GRAINS", 60_000)
    monkeypatch.setattr(splat_dust, "WALL_VOXELS", 3000)


def trained(path, mesh, count=100_000):
    """Red where x is positive and else blue; without normals, and with floaters near, far and huge."""
    rng = np.random.default_rng(0)
    floaters = rng.normal(size=(200, 3)) * rng.choice([1, 100], (200, 1)) * mesh.size
    means = np.vstack([mesh.sample(count).points, floaters])
    scales = np.sqrt(mesh.area / count) * rng.lognormal(0, 0.3, means.shape)
    scales[count:] *= 4
    scales[-5:] = mesh.size
    colors = np.where(means[:, :1] > 0, (0.9, 0.1, 0.1), (0.1, 0.1, 0.9))
    turns = poses.make(orientation=rng.normal(size=(len(means), 4)))[:, 3:]
    write_ply(path, Gaussians(means, turns, scales, rng.uniform(0.3, 1, len(means)), colors, 0 * means))
    return path


def test_a_dense_splat_with_floaters_and_no_underside_becomes_a_solid(tmp_path):
    askew = poses.make(orientation=(3, 1, 0, 2))
    trained(tmp_path / "box.ply", OPEN_BELOW.placed(1000, askew))
    (tmp_path / "scene.yaml").write_text("objects: {box: {splat: box.ply, scale: 0.001, mass: 0.3}}")
    for _ in ("built", "from the cache"):
        box = load_scene(tmp_path / "scene.yaml").objects[0]
        R, g = poses.rotation_matrix(askew[3:]), box.gaussians
        assert trimesh.Trimesh(box.surface.vertices, box.surface.faces, process=False).is_watertight
        np.testing.assert_allclose(np.ptp(box.surface.vertices @ R, axis=0), SIZE, atol=0.003)
        np.testing.assert_allclose(box.center_of_mass, 0, atol=0.001)
        np.testing.assert_allclose(np.diag(R.T @ box.inertia @ R), 0.3 * (SIZE @ SIZE - SIZE**2) / 12, rtol=0.08)
        assert box.up @ R[:, 2] > 0.999
        reach = (np.abs(box.particles.positions @ R) + box.particles.radii[:, None] - SIZE / 2).max(1)
        assert -0.001 < reach.max() < 0.002 and reach.min() < -0.01
        assert len(g) < 4000 and g.lit and g.one_sided
        assert ((g.normals * g.means).sum(1) > 0).mean() > 0.99
        assert 0.05 < g.unseen.mean() < 0.25 and (g.means[g.unseen] @ R[:, 2] < -0.02).all()
        clear = ~g.unseen & (np.abs(g.means[:, 0]) > 0.01)
        assert ((g.colors[clear, 0] > 0.8) == (g.means[clear, 0] > 0)).all()


@pytest.mark.parametrize(("orientation", "is_filled"), [((0, 0, 0, 1), True), ((1, 0, 0, 0), False)])
def test_a_pose_tells_a_missing_underside_from_the_mouth_of_a_bin(tmp_path, orientation, is_filled):
    path, pose = trained(tmp_path / "box.ply", OPEN_BELOW, 20_000), poses.make((0, 0, 0.025), orientation)
    item = object_from_splat_file("box", path, kind="static", pose=pose, color=(0, 1, 0))
    assert (np.linalg.norm(item.particles.positions, axis=1).min() < 0.015) == is_filled
    assert 0 < item.mass / 500 / SIZE.prod() - 0.9 * is_filled < 0.25
    assert (item.gaussians.colors == (0, 1, 0)).all()


def test_a_sparse_splat_keeps_its_gaussians_and_gets_a_lid(tmp_path):
    path = trained(tmp_path / "box.ply", OPEN_BELOW, 2500)
    g, given = object_from_splat_file("box", path).gaussians, read_splats(path)
    kept = np.isin(given.means[:, 0], g.means[~g.unseen, 0])
    assert kept[:2500].all() and kept[2500:].mean() < 0.1
    assert g.unseen.any() and (g.normals[g.unseen, 2] < -0.9).all()
    assert ((g.normals * g.means).sum(1) > 0).all()


def test_deformables(tmp_path):
    tube = Mesh.plain(trimesh.creation.cylinder(0.008, 0.3).triangles)
    sheet = Mesh.plain(BOX.triangles[BOX.normals[:, 2] > 0.5]).placed(2)
    for kind, mesh, size in (("rope", tube, 0.29), ("cloth", sheet, 0.24 * 0.16), ("soft", OPEN_BELOW, SIZE.prod())):
        item = object_from_splat_file("it", trained(tmp_path / f"{kind}.ply", mesh, 20_000), kind=kind)
        assert item.kind == kind and item.gaussians.bonds is not None
        assert item.element_sizes.sum() == pytest.approx(size, rel=0.3 if kind == "soft" else 0.06)
        assert kind != "rope" or item.particles.radii[0] == pytest.approx(0.008, abs=0.0015)


def test_wrong_sizes_and_mere_haze_are_refused(tmp_path):
    path = trained(tmp_path / "box.ply", BOX.placed(1000), 5000)
    with pytest.raises(UserError, match=r"is 12\d.* m long.*scale: 0\.001"):
        object_from_splat_file("box", path)
    rng, ones = np.random.default_rng(0), np.ones((500, 3))
    haze = Gaussians(rng.random((500, 3)), np.eye(4)[[3] * 500], 0.001 * ones, 0.1 * ones[:, 0], ones, 0 * ones)
    write_ply(path, haze)
    with pytest.raises(UserError, match="too faint"):
        object_from_splat_file("haze", path)
