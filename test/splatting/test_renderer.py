from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from realissim.geometry import poses
from realissim.geometry.camera import Intrinsics
from realissim.scene.shapes import Gaussians
from realissim.splatting import raster_kernels, warp_renderer
from realissim.splatting.renderer import View
from realissim.splatting.warp_renderer import WarpRenderer

CAMERA = Intrinsics(96, 70, 110.0, 100.0, 45.3, 36.1)
X_WC = poses.look_at([0.3, -0.4, 0.35], [0, 0, 0])


def cloud(seed, count, spread=0.08, scales=(0.001, 0.012)):
    rng = np.random.default_rng(seed)
    normals = rng.normal(size=(count, 3))
    arrays = (
        rng.normal(0, spread, (count, 3)),
        Rotation.random(count, random_state=seed).as_quat(),
        rng.uniform(*scales, (count, 3)),
        rng.uniform(0.2, 1, count),
        rng.uniform(0, 1, (count, 3)),
        normals / np.linalg.norm(normals, axis=1, keepdims=True),
    )
    return Gaussians(*(array.astype(np.float32) for array in arrays))


def render(parts, X_WP, camera=CAMERA):
    renderer = WarpRenderer(parts)
    renderer.render([View(camera, X_WC, tuple(range(len(parts))), np.array(X_WP))])
    return renderer


def plain_render(parts, X_WP):
    """Every Gaussian at every pixel, with library maths."""
    splats = []
    for label, (part, pose) in enumerate(zip(parts, X_WP, strict=True), 1):
        X_CP = np.linalg.inv(poses.to_matrix(X_WC)) @ poses.to_matrix(pose)
        for i in range(len(part)):
            x, y, z = X_CP[:3, :3] @ part.means[i] + X_CP[:3, 3]
            if z < raster_kernels.NEAR:
                continue
            axes = X_CP[:3, :3] @ Rotation.from_quat(part.orientations[i]).as_matrix() * part.scales[i]
            J = np.array([[CAMERA.fx, 0, -CAMERA.fx * x / z], [0, CAMERA.fy, -CAMERA.fy * y / z], [0, 0, z]]) / z
            values = np.r_[part.colors[i], poses.rotate(pose[3:], part.normals[i]), z, 1]
            splats.append(
                (values, CAMERA.project(np.array([x, y, z])), J @ axes @ axes.T @ J.T, part.opacities[i], label)
            )
    grid = np.stack(np.meshgrid(np.arange(CAMERA.width), np.arange(CAMERA.height)), -1)
    pixels, labels = np.zeros((*grid.shape[:2], 8)), np.zeros(grid.shape[:2], int)
    for values, centre, covariance, opacity, label in sorted(splats, key=lambda splat: splat[0][6]):
        blurred = covariance[:2, :2] + raster_kernels.PIXEL_VARIANCE * np.eye(2)
        whitened = (grid - centre) @ np.linalg.inv(blurred)
        alpha = opacity * np.sqrt(np.linalg.det(covariance[:2, :2]) / np.linalg.det(blurred))
        alpha = np.minimum(alpha * np.exp(-0.5 * (whitened * (grid - centre)).sum(-1)), 0.99)
        weight = np.where(alpha >= 1 / 255, alpha, 0) * (1 - pixels[..., 7])
        labels[(pixels[..., 7] < 0.5) & (pixels[..., 7] + weight >= 0.5)] = label
        pixels += weight[..., None] * values
        pixels[..., 6] += weight * (whitened @ covariance[:2, 2])
    return pixels, labels


def test_the_kernels_agree_with_a_plain_rasteriser():
    parts = [cloud(0, 600), cloud(1, 300, spread=0.12)]
    X_WP = [poses.make([0.02, 0, 0], [0.1, 0.5, 0.2, 1]), poses.make([-0.05, 0.03, 0], [1, 0, 0.3, 0.2])]
    image, (pixels, labels) = render(parts, X_WP).image(0), plain_render(parts, X_WP)
    assert set(np.unique(labels)) == {0, 1, 2}
    assert image.color == pytest.approx(pixels[..., :3], abs=5e-3)
    assert image.normal == pytest.approx(pixels[..., 3:6], abs=5e-3)
    assert image.depth * image.alpha == pytest.approx(pixels[..., 6], abs=5e-3)
    assert image.alpha == pytest.approx(pixels[..., 7], abs=5e-3)
    assert np.abs(image.color - pixels[..., :3]).mean() < 1e-4
    assert (image.labels != labels).mean() < 1e-3


def test_the_projection_agrees_with_gsplat():
    torch = pytest.importorskip("torch")
    oracle = pytest.importorskip("gsplat.cuda._torch_impl")
    part = cloud(2, 200, spread=0.05, scales=(0.003, 0.012))
    renderer = render([part], [poses.IDENTITY])
    splats = renderer._splats.read(int(renderer._counts.read(1)[0]))

    def tensor(array):
        return torch.tensor(np.asarray(array), dtype=torch.float32)

    axes = tensor(Rotation.from_quat(part.orientations).as_matrix() * part.scales[:, None])
    _, means, depths, conics, compensations = oracle._fully_fused_projection(
        tensor(part.means),
        axes @ axes.transpose(1, 2),
        tensor(poses.to_matrix(poses.invert(X_WC))[None]),
        tensor(CAMERA.matrix[None]),
        CAMERA.width,
        CAMERA.height,
        eps2d=raster_kernels.PIXEL_VARIANCE,
        calc_compensations=True,
    )
    assert len(splats) == len(part)
    assert splats["center"] == pytest.approx(means[0].numpy(), abs=1e-3)
    assert splats["values"][:, 6] == pytest.approx(depths[0].numpy(), abs=1e-5)
    assert splats["conic"] == pytest.approx(conics[0].numpy(), rel=1e-3, abs=1e-4)
    assert splats["opacity"] == pytest.approx(part.opacities * compensations[0].numpy(), rel=1e-3)


def sheet(count=15, size=0.2):
    """A smoothly coloured, square in the plane z = 0."""
    u, v = (axis.ravel() for axis in np.meshgrid(*[np.linspace(-0.5, 0.5, count)] * 2))
    ones = np.ones((count**2, 1))
    arrays = (
        np.c_[u, v, 0 * u] * size,
        ones * [0, 0, 0, 1],
        ones * [0.015, 0.015, 1e-4],
        ones[:, 0] * 0.5,
        0.5 + 0.5 * np.sin(np.c_[9 * u, 7 * v, 5 * (u + v)]),
        ones * [0, 0, 1],
    )
    return Gaussians(*(array.astype(np.float32) for array in arrays))


@pytest.mark.parametrize("axis", range(6))
def test_derivatives_agree_with_finite_differences(axis):
    part, pivot, step = sheet(), np.array([0.02, -0.01, 0.05]), np.eye(6)[axis] * (1e-3 if axis < 3 else 1e-2)
    fine = CAMERA.resized(288, 210)

    def channels(displacement):
        image = render([part], [poses.displace(poses.IDENTITY, displacement, pivot)], fine).image(0)
        return np.dstack([image.color, image.depth * image.alpha, image.alpha])

    expected = (channels(step) - channels(-step)) / (2 * step[axis])
    derivatives = render([part], [poses.IDENTITY], fine).derivatives(0, pivot)[..., axis]
    error = np.linalg.norm(derivatives - expected, axis=(0, 1)) / np.linalg.norm(expected, axis=(0, 1))
    assert error.max() < 0.1


def test_depth_follows_a_slanted_surface():
    image = render([replace(sheet(), opacities=np.full(225, 0.99, np.float32))], [poses.IDENTITY]).image(0)
    pixels = np.argwhere(image.alpha > 0.99)[:, ::-1]
    points = poses.transform_points(X_WC, CAMERA.unproject(pixels, image.depth[image.alpha > 0.99]))
    assert len(points) > 500
    assert np.abs(points[:, 2]).mean() < 1e-3


def test_a_window_and_a_batch_show_what_the_whole_view_shows():
    parts, away = [cloud(3, 700), None, cloud(4, 50)], poses.make([0.9, -1.2, 1.05])
    whole = render(parts[:1], [poses.IDENTITY]).image(0)
    renderer = WarpRenderer(parts)
    renderer.render(
        [
            View(CAMERA, X_WC, (2,), away[None]),
            View(CAMERA.cropped(30, 20, 25, 40), X_WC, (0, 1), np.array([poses.IDENTITY] * 2)),
            View(CAMERA, X_WC, (), np.zeros((0, 7))),
        ]
    )
    assert renderer.image(0).alpha.max() == 0, "behind the camera"
    assert renderer.image(1).color == pytest.approx(whole.color[20:60, 30:55], abs=5e-3)
    assert renderer.image(2).alpha.max() == 0


def test_one_sided_gaussians_are_not_seen_from_behind():
    part, flipped = replace(sheet(), one_sided=True), poses.make(orientation=[1, 0, 0, 0])
    assert render([part], [poses.IDENTITY]).image(0).alpha.max() > 0.5
    assert render([part], [flipped]).image(0).alpha.max() == 0


def test_parts_out_of_view_change_nothing_and_take_no_memory(monkeypatch):
    parts = [cloud(seed, 20, spread=0.02) for seed in range(60)]
    X_WP = poses.make(np.random.default_rng(0).uniform(-0.6, 0.6, (60, 3)) * [1, 1, 0])
    renderer = render(parts, X_WP)
    monkeypatch.setattr(warp_renderer, "FEW_PARTS", len(parts))
    unculled = render(parts, X_WP).image(0)
    assert renderer.image(0).color == pytest.approx(unculled.color, abs=1e-3)
    assert 5 < len(np.unique(unculled.labels)) - 1 <= len(renderer._planned[0]) < 40


def test_the_portable_blend_agrees_with_the_vector_one():
    """A view under four pixels wide takes the path that CUDA takes."""
    parts, X_WP = [cloud(0, 200), cloud(1, 200)], [poses.IDENTITY] * 2
    whole, strip = (render(parts, X_WP, camera).image(0) for camera in (CAMERA, CAMERA.cropped(44, 0, 3, 70)))
    assert strip.alpha.mean() > 0.3
    assert np.abs(strip.color - whole.color[:, 44:47]).max() < 0.01
    assert (strip.labels == whole.labels[:, 44:47]).mean() > 0.98
