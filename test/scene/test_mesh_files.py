import numpy as np
import pytest
import trimesh
from PIL import Image
from scene.samples import box
from trimesh.visual import TextureVisuals
from trimesh.visual.material import PBRMaterial

from realissim.errors import UserError
from realissim.scene import limits
from realissim.scene.mesh_files import read_mesh
from realissim.scene.objects import object_from_mesh_file

SQUARE = "v 0 0 0\nv .1 0 0\nv .1 .1 0\nv 0 .1 0\nvt 0 0\nvt 1 0\nvt 1 1\nvt 0 1\n"
QUARTERS = np.array([[[255, 0, 0], [0, 255, 0]], [[0, 0, 255], [128, 128, 128]]], np.uint8)


def colors(path):
    mesh = read_mesh(path, set())
    samples = mesh.sample(200)
    return samples.points, mesh.colors_at(samples)


def textured_obj(folder):
    Image.fromarray(QUARTERS).save(folder / "my skin.png")
    (folder / "a.mtl").write_text("newmtl m\nKd 0.5 0.5 0.5\nmap_Kd C:\\art\\my skin.png\n")
    (folder / "a.obj").write_text(f"mtllib a.mtl\n{SQUARE}usemtl m\nf 1/1 2/2 3/3 4/4\n")
    return folder / "a.obj"


@pytest.mark.parametrize("suffix", ["obj", "STL", "ply", "glb", "dae"])
def test_each_format_keeps_its_axes(tmp_path, suffix):
    box(at=(1, 2, 3)).export(tmp_path / f"a.{suffix}")
    mesh = read_mesh(tmp_path / f"a.{suffix}", set())
    assert mesh.triangles.max((0, 1)) == pytest.approx([1.05, 2.03, 3.02])
    assert not mesh.has_color or suffix == "dae"


@pytest.mark.parametrize(("suffix", "grey"), [("obj", 0.2), ("ply", 0.2), ("glb", 0.4845)])
def test_vertex_colours_are_srgb(tmp_path, suffix, grey):
    mesh = box()
    mesh.visual.vertex_colors = [255, 51, 0]
    mesh.export(tmp_path / f"a.{suffix}")
    assert np.allclose(colors(tmp_path / f"a.{suffix}")[1], [1, grey, 0], atol=0.005)


def test_textures_lie_the_right_way_up(tmp_path):
    obj = textured_obj(tmp_path)
    square = trimesh.load_mesh(obj)
    material = PBRMaterial(baseColorTexture=Image.fromarray(QUARTERS))
    square.visual = TextureVisuals(square.vertices[:, :2] * 10, material)
    square.export(tmp_path / "a.glb")
    for path in (obj, tmp_path / "a.glb"):
        points, found = colors(path)
        expected = QUARTERS[(points[:, 1] < 0.05).astype(int), (points[:, 0] > 0.05).astype(int)] / 255
        assert found == pytest.approx(expected, abs=1e-5)


def test_each_obj_material_colours_its_faces(tmp_path):
    (tmp_path / "a.mtl").write_text("newmtl r\nKd 1 0 0\nnewmtl b\nKd 0 0 1\n")
    text = f"mtllib a.mtl\n{SQUARE}usemtl r\nf 1/1 2/2 3/3\nusemtl b\nf 1/1 3/3 4/4\n"
    (tmp_path / "a.obj").write_text(text, "utf-8-sig")
    points, found = colors(tmp_path / "a.obj")
    assert np.allclose(found, np.where(points[:, :1] > points[:, 1:2], [1, 0, 0], [0, 0, 1]))


@pytest.mark.parametrize("header", ["", "mtllib gone.mtl\nusemtl m\n"])
def test_texture_coordinates_alone_are_no_colour(tmp_path, caplog, header):
    (tmp_path / "a.obj").write_text(f"{header}{SQUARE}f 1/1 2/2 3/3\n")
    assert not read_mesh(tmp_path / "a.obj", set()).has_color
    assert ("gone.mtl" in caplog.text) == bool(header)


def test_glb_nodes_are_placed_and_their_linear_colour_converted(tmp_path):
    mesh, scene = box(), trimesh.Scene()
    mesh.visual = TextureVisuals(material=PBRMaterial(baseColorFactor=[1.0, 0.2, 0.0, 1.0]))
    scene.add_geometry(mesh, transform=trimesh.transformations.translation_matrix([1, 0, 0]) @ np.diag([-2, 1, 1, 1]))
    scene.export(tmp_path / "a.glb")
    found = read_mesh(tmp_path / "a.glb", set())
    assert found.triangles.max((0, 1)) == pytest.approx([1.1, 0.03, 0.02])
    assert ((found.triangles.mean(1) - [1, 0, 0]) * found.normals).sum(1).min() > 0
    assert np.allclose(found.colors, [1, 0.4845, 0], atol=0.005)


@pytest.mark.parametrize("up", ["Y_UP", "Z_UP"])
def test_collada_is_scaled_by_its_unit_and_not_turned(tmp_path, up):
    text = box((100, 60, 40)).export(file_type="dae").decode()
    assert "<up_axis>Y_UP" in text
    (tmp_path / "a.dae").write_text(text.replace("<up_axis>Y_UP", f'<unit name="mm" meter="1e-3"/><up_axis>{up}'))
    assert read_mesh(tmp_path / "a.dae", set()).triangles.max((0, 1)) == pytest.approx([0.05, 0.03, 0.02])


def test_collada_keeps_its_material_colour(tmp_path):
    mesh = box()
    mesh.visual = TextureVisuals(np.zeros((8, 2)), PBRMaterial(baseColorFactor=[1.0, 0.2, 0.0, 1.0]))
    mesh.export(tmp_path / "a.dae")
    assert np.allclose(colors(tmp_path / "a.dae")[1], [1, 0.2, 0], atol=0.005)


@pytest.mark.parametrize(
    ("name", "content", "problem"),
    [
        ("a.step", b"ISO", "Export it as"),
        ("a.obj", b"v 0 0 0\n", "no triangles"),
        ("a.obj", b"v 0 0 0\nf 1 2 9\n", "not a readable"),
        ("a.glb", b"glTF\x02", "not a readable"),
        ("a.stl", box().export(file_type="stl")[:-70], "a.stl"),
        ("a.stl", b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
    ids=range(6),
)
def test_a_broken_mesh_is_refused(tmp_path, name, content, problem):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=problem):
        read_mesh(tmp_path / name, set())


def test_too_many_triangles_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FACES", 1)
    with pytest.raises(UserError, match="Decimate"):
        read_mesh(textured_obj(tmp_path), set())


def test_a_repainted_texture_is_seen_despite_the_cache(tmp_path):
    path = textured_obj(tmp_path)
    assert np.ptp(object_from_mesh_file("a", path).gaussians.colors) == pytest.approx(1)
    Image.new("RGB", (2, 2), "white").save(tmp_path / "my skin.png")
    assert np.allclose(object_from_mesh_file("a", path).gaussians.colors, 1)
