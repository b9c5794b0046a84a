from contextlib import closing
from dataclasses import replace

import cv2
import numpy as np
import pytest

from realissim.geometry import poses
from realissim.geometry.camera import Intrinsics
from realissim.rig import shapes, textures
from realissim.rig.layout import Layout, Prop, RigCamera
from realissim.rig.renderer import Renderer
from realissim.rig.world import World

pytestmark = pytest.mark.usefixtures("opengl")

LENS = Intrinsics(320, 200, 260.0, 245.0, 171.3, 92.6)  # off-centre, with pixels that are not square
X_WC = poses.look_at((0.75, 0.2, 0.5), (0.4, 0.0, 0.0), up=(0.1, 0.1, 1))
RED = np.array([1.0, 0.0, 0.0])


def world_of(props, lens=LENS):
    cameras = (RigCamera("tested", lens, X_WC), RigCamera("larger", Intrinsics.from_fov(1, 400, 240), X_WC))
    black = np.zeros((8, 8, 3), np.uint8)
    return World(Layout(tuple(props), cameras, black, np.array([0.1, 0.1, -1.0]), np.array([-0.2, 0.2, 0.3])))


def card_facing_the_camera(name, pixel):
    """Its image is a rectangle centred on the pixel."""
    X_CO = poses.make(LENS.unproject(np.array(pixel), 0.3), poses.quaternion_from_rotvec(np.array([0, 0, 0.37])))
    return Prop(name, shapes.prism("box", 0.04, 0.00002), RED, poses.compose(X_WC, X_CO), kind="static")


def centroid(weights):
    moments = cv2.moments(weights.astype(float))
    return np.array([moments["m10"], moments["m01"]]) / moments["m00"]


@pytest.mark.parametrize("pixel", [(171.3, 92.6), (40.25, 30.5), (280.7, 165.1)])
def test_a_known_point_lands_within_a_tenth_of_a_pixel(pixel):
    with closing(Renderer(world_of([card_facing_the_camera("card", pixel)]))) as renderer:
        rgb = renderer.color(LENS, X_WC).astype(float)
        depth, labels = renderer.depth_and_labels(LENS, X_WC)
    redness = (rgb[..., 0] - rgb[..., 1]).clip(0)
    assert centroid(redness) == pytest.approx(pixel, abs=0.1)
    assert centroid(labels == 1) == pytest.approx(pixel, abs=0.1)
    assert depth[labels == 1] == pytest.approx(0.3, abs=1e-4)
    assert ((redness > 0.2 * redness.max()) & (redness < 0.8 * redness.max())).sum() > 20, "edges are anti-aliased"


def test_depth_puts_the_table_at_height_zero():
    with closing(Renderer(world_of([]))) as renderer:
        depth, _ = renderer.depth_and_labels(LENS, X_WC)
    pixels = np.stack(np.meshgrid(np.arange(100, 300), np.arange(90, 190)), -1)
    points = poses.transform_points(X_WC, LENS.unproject(pixels, depth[90:190, 100:300]))
    assert np.abs(points[..., 2]).max() < 1e-4


def test_a_texture_is_seen_as_its_obj_file_describes_it(tmp_path):
    import trimesh

    box = shapes.wrapped(shapes.prism("box", 0.2, 0.1), textures.packaging(np.random.default_rng(0)))
    prop = Prop("box", box, RED, poses.make((0.4, 0, 0.05)))
    with closing(Renderer(world_of([prop]))) as renderer:
        rgb = renderer.color(LENS, X_WC)
    shapes.write_obj(box, tmp_path / "box.obj")
    mesh = trimesh.load_mesh(tmp_path / "box.obj")
    points, faces, colors = trimesh.sample.sample_surface(mesh, 600, sample_color=True, seed=0)
    facing = mesh.face_normals[faces].max(1) > 0.9  # the camera sees +x, +y and +z
    points_C = poses.transform_points(poses.invert(X_WC), poses.transform_points(prop.pose, points[facing]))
    x, y = LENS.project(points_C).round().astype(int).T
    seen, described = (c / np.linalg.norm(c, axis=1, keepdims=True).clip(1) for c in (rgb[y, x], colors[facing, :3]))
    assert np.mean(np.linalg.norm(seen - described, axis=1) < 0.15) > 0.75


def test_brightness_scales_the_picture_and_props_cast_shadows():
    pillar = Prop("pillar", shapes.prism("box", 0.05, 0.2), RED, poses.make((0.4, 0, 0.1)))
    grey = np.full((8, 8, 3), 180, np.uint8)
    world = World(replace(world_of([pillar]).layout, table=grey, sunlight=np.array([0.0, 1.0, -1.0])))
    with closing(Renderer(world)) as renderer:
        full = renderer.color(LENS, X_WC)
        world.brightness = 0.5
        dimmed = renderer.color(LENS, X_WC)
    assert dimmed.mean() / full.mean() == pytest.approx(0.5, abs=0.02)
    spots = poses.transform_points(poses.invert(X_WC), np.array([[0.4, 0.1, 0], [0.5, 0.1, 0]]))
    shaded, lit = (full[y, x].mean() for x, y in LENS.project(spots).round().astype(int))
    assert shaded < 0.7 * lit
