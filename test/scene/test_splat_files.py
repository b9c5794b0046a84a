import numpy as np
import pytest
import trimesh

from realissim.errors import UserError
from realissim.geometry import poses
from realissim.scene import limits
from realissim.scene.shapes import Gaussians
from realissim.scene.splat_files import read_splats, write_ply

SH = 0.28209479177387814
NAMES = {"f4": "float", "f8": "double", "u1": "uchar", "u4": "uint"}


def cloud(count=300, seed=0):
    rng = np.random.default_rng(seed)
    orientations = poses.make(orientation=rng.normal(size=(count, 4)))[:, 3:]
    arrays = (rng.uniform(-0.1, 0.1, (count, 3)), orientations, rng.uniform(1e-3, 1e-2, (count, 3)))
    arrays += (rng.uniform(0.1, 0.9, count), rng.random((count, 3)), poses.rotation_matrix(orientations)[..., 2])
    return Gaussians(*(array.astype(np.float32) for array in arrays))


def properties(g, bands=0):
    groups = {"f_dc": (g.colors - 0.5) / SH, "f_rest": np.ones((len(g), 3 * (bands + 1) ** 2 - 3))}
    groups |= {"scale": np.log(g.scales), "rot": 3 * np.roll(g.orientations, 1, 1)}
    named = {f"{name}_{i}": column for name, array in groups.items() for i, column in enumerate(array.T)}
    named |= dict(zip("xyz", g.means.T, strict=True)) | {"opacity": np.log(g.opacities / (1 - g.opacities))}
    return {name: column.astype("f4") for name, column in named.items()}


def ply(encoding="binary_little_endian", newline="\n", **elements):
    header, body = ["ply", f"format {encoding} 1.0", "comment made by a test"], b""
    for element, columns in elements.items():
        order = ">" if "big" in encoding else "<"
        table = np.rec.fromarrays(list(columns.values()), [(k, order + v.dtype.str[1:]) for k, v in columns.items()])
        header += [f"element {element} {len(table)}"]
        header += [f"property {NAMES[column.dtype.str[1:]]} {name}" for name, column in columns.items()]
        text = "".join(" ".join(map(str, row)) + newline for row in table.tolist())
        body += text.encode() if encoding == "ascii" else table.tobytes()
    return newline.join([*header, "end_header", ""]).encode() + body


def compressed_ply(color_ranges):
    """One Gaussian: at (max, min, max) of its chunk, turned a quarter about z, and orange."""
    ranges = {"x": (0, 1), "y": (2, 3), "z": (4, 5), **dict.fromkeys(("scale_x", "scale_y", "scale_z"), (-6, -4))}
    ranges |= dict.fromkeys("rgb", (0.25, 0.75)) if color_ranges else {}
    chunk = {f"{end}_{k}": np.float32([v[i]]) for k, v in ranges.items() for i, end in enumerate(("min", "max"))}
    words = {"position": 0xFFE007FF, "rotation": 511 << 20 | 511 << 10 | 1023, "scale": 0x7FF, "color": 0xFF6600CC}
    return ply(chunk=chunk, vertex={f"packed_{name}": np.uint32([word]) for name, word in words.items()})


def splat(g):
    rest = np.c_[255 * g.colors, 255 * g.opacities, 128 * np.roll(g.orientations, 1, 1) + 128].round().clip(0, 255)
    return np.c_[np.c_[g.means, g.scales].astype("<f4").view(np.uint8), rest.astype(np.uint8)].tobytes()


@pytest.fixture
def read(tmp_path):
    def read(data, name="a.ply", **options):
        (tmp_path / name).write_bytes(data)
        return read_splats(tmp_path / name, **options)

    return read


def assert_alike(found, wanted, tolerance=1e-5):
    order = np.linalg.norm(found.means - wanted.means[:, None], axis=2).argmin(1)
    assert len(found) == len(wanted)
    for name, size in (("means", 0.1), ("scales", 0.01), ("opacities", 1), ("colors", 1)):
        np.testing.assert_allclose(getattr(found, name)[order], getattr(wanted, name), atol=size * tolerance)
    assert np.abs((found.orientations[order] * wanted.orientations).sum(1)).min() > 1 - tolerance / 10 - 1e-6


def test_what_is_written_is_read_again_scaled_and_moved(tmp_path):
    g, pose = cloud(), poses.make((1, 2, 3), (1, 2, 3, 4))
    write_ply(tmp_path / "a.ply", g)
    assert_alike(read_splats(tmp_path / "a.ply"), g)
    moved = read_splats(tmp_path / "a.ply", scale=2, pose=pose)
    assert moved.lit
    np.testing.assert_allclose(moved.means, poses.transform_points(pose, 2 * g.means), atol=1e-6)
    np.testing.assert_allclose(moved.scales, 2 * g.scales, rtol=1e-5)
    np.testing.assert_allclose(moved.normals, poses.rotate(pose[3:], g.normals), atol=1e-6)
    np.testing.assert_allclose(moved.normals, poses.rotation_matrix(moved.orientations)[..., 2], atol=1e-5)


@pytest.mark.parametrize("encoding", ["ascii", "binary_little_endian", "binary_big_endian"])
@pytest.mark.parametrize(("bands", "newline"), [(0, "\n"), (4, "\r\n")])
def test_any_encoding_order_type_and_degree(read, encoding, bands, newline):
    g, rng = cloud(), np.random.default_rng(bands)
    columns = properties(g, bands) | dict.fromkeys(("nx", "ny", "nz"), np.ones(len(g), "u1"))
    shuffled = {name: columns[name].astype(rng.choice(["f4", "f8"])) for name in rng.permutation(list(columns))}
    found = read(ply(encoding, newline, camera={"focal": np.ones(2)}, vertex=shuffled), "wrongly named.splat")
    assert_alike(found, g)
    assert not found.normals.any()


def test_two_scales_make_a_flat_gaussian_and_bytes_a_colour(read):
    g = cloud()
    columns = {k: v for k, v in properties(g).items() if k != "scale_2" and not k.startswith("f_dc")}
    columns |= dict(zip(("red", "green", "blue"), np.uint8(255 * g.colors.T), strict=True))
    found = read(ply(vertex=columns))
    np.testing.assert_allclose(found.scales, np.c_[g.scales[:, :2], 0.01 * g.scales[:, :2].min(1)], rtol=1e-5)
    np.testing.assert_allclose(found.colors, g.colors, atol=1 / 255)


@pytest.mark.parametrize(("color_ranges", "color"), [(False, (1, 0.4, 0)), (True, (0.75, 0.45, 0.25))])
def test_compressed_ply(read, color_ranges, color):
    g = read(compressed_ply(color_ranges))
    found = np.r_[g.means[0], g.orientations[0], np.log(g.scales[0]), g.colors[0], g.opacities]
    np.testing.assert_allclose(found, [1, 2, 5, 0, 0, 0.7071, 0.7071, -6, -6, -4, *color, 0.8], atol=1e-3)


def test_splat(read):
    assert_alike(read(splat(cloud()), "a.SPLAT"), cloud(), 0.005)


def test_gsplat_agrees_on_all_three_layouts(read):
    torch = pytest.importorskip("torch", reason="needs gsplat as an oracle")
    exporter = pytest.importorskip("gsplat.exporter", reason="needs gsplat as an oracle")
    g = cloud(600)
    arrays = (g.means, np.log(g.scales), np.roll(g.orientations, 1, 1), properties(g)["opacity"])
    tensors = [torch.tensor(array) for array in (*arrays, (g.colors[:, None] - 0.5) / SH)]
    for layout, name, tolerance in (
        ("ply", "a.ply", 1e-5),
        ("ply_compressed", "a.ply", 3e-3),
        ("splat", "a.splat", 5e-3),
    ):
        assert_alike(read(exporter.export_splats(*tensors, torch.ones(600, 15, 3), layout), name), g, tolerance)


def test_broken_and_invisible_gaussians_are_dropped(read):
    columns = properties(g := cloud())
    columns["x"][0] = columns["f_dc_1"][1] = columns["opacity"][2] = np.nan
    columns["scale_0"][3], columns["opacity"][4] = np.inf, -30
    for name in ("rot_0", "rot_1", "rot_2", "rot_3"):
        columns[name][5] = 0
    columns["opacity"][6], columns["scale_2"][6] = np.inf, -np.inf  # opaque and flat, as some editors write them
    found = read(ply(vertex=columns))
    np.testing.assert_array_equal(found.means, g.means[6:])
    assert found.opacities[0] == 1 and found.scales.min() > 0


def test_wrong_files_are_named(read, monkeypatch):
    g = cloud()
    good, columns = ply(vertex=properties(g)), properties(g)
    for data, name, message in (
        (good[:-100], "a.ply", "ends after 298 of its 300 rows"),
        (good.replace(b"vertex 300", b"vertex 99999999999999"), "a.ply", "ends after 300"),
        (good[:100], "a.ply", "header has no end"),
        (trimesh.creation.box().export(file_type="ply"), "a.ply", "is a mesh.*`mesh:`"),
        (ply(vertex={axis: columns[axis] for axis in "xyz"}), "a.ply", "plain point cloud"),
        (ply(vertex={k: v for k, v in columns.items() if k != "opacity"}), "a.ply", "lacks opacity"),
        (ply(vertex=columns | {"y": columns["y"] * np.nan}), "a.ply", "300 of 300 Gaussians have broken numbers"),
        (ply(vertex=columns | {"opacity": columns["opacity"] - 20}), "a.ply", "only transparent"),
        (splat(g)[:-1], "a.splat", "32 for each"),
        (b"Not found, sorry" * 20, "a.splat", "32-byte"),
        (b"\x1f\x8b" + bytes(62), "a.spz", "no PLY or .splat"),
    ):
        with pytest.raises(UserError, match=message):
            read(data, name)
    monkeypatch.setattr(limits, "MAX_GAUSSIANS", 299)
    with pytest.raises(UserError, match="300 Gaussians, and the limit is 299"):
        read(good)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_any_damage_gives_sound_gaussians_or_one_message(read):
    rng, columns = np.random.default_rng(0), properties(cloud(8))
    files = [ply(vertex=columns), ply("ascii", vertex=columns), compressed_ply(True), splat(cloud(8))]
    refused = 0
    for index in range(800):
        data = bytearray(files[index % 4])
        for place in rng.integers(len(data), size=rng.integers(1, 4)):
            data[place : place + rng.choice([1, 1, 1, 9, 10**6])] = rng.choice([rng.bytes(1), b"7", b" ", b"\n"])
        try:
            g = read(data, "a.splat")
        except UserError:
            refused += 1
            continue
        arrays = np.c_[g.means, g.orientations, g.scales, g.normals, g.colors, g.opacities]
        assert arrays.dtype == np.float32 and np.isfinite(arrays).all()
        assert len(g) and g.scales.min() > 0 and (np.abs(arrays[:, -4:] - 0.5) <= 0.5).all()
        np.testing.assert_allclose(np.linalg.norm(g.orientations, axis=1), 1, atol=1e-4)
    assert 80 < refused < 760
