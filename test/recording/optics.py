"""Lens models written out from their formulas, to distort pictures without the code under test."""

import numpy as np

LENSES = {
    "plumb_bob": ("plumb_bob", [-0.12, 0.03, 0.002, -0.0015, -0.002]),
    "plumb_bob_8": ("plumb_bob", [0.4, -0.05, 0.001, 0.002, 0.01, 0.5, -0.03, 0.012]),
    "rational_polynomial": ("rational_polynomial", [0.3, 0.06, -0.002, 0.001, 0.004, 0.42, 0.05, 0.006]),
    "equidistant": ("equidistant", [0.12, 0.05, -0.01, 0.002]),
}


def distort(rays, model, d):
    """From (x/z, y/z) [..., 2] to where the lens puts it."""
    x, y = rays[..., :1], rays[..., 1:]
    r2 = x * x + y * y
    if model == "equidistant":
        r = np.sqrt(r2) + 1e-12
        angle = np.arctan(r)
        return rays / r * angle * (1 + sum(k * angle ** (2 * i + 2) for i, k in enumerate(d)))
    k1, k2, p1, p2, k3, k4, k5, k6 = [*d, 0, 0, 0][:8]
    radial = (1 + r2 * (k1 + r2 * (k2 + r2 * k3))) / (1 + r2 * (k4 + r2 * (k5 + r2 * k6)))
    tangential = [2 * p1 * x * y + p2 * (r2 + 2 * x * x), p1 * (r2 + 2 * y * y) + 2 * p2 * x * y]
    return rays * radial + np.concatenate(tangential, -1)


def pixel_grid(camera):
    return np.dstack(np.meshgrid(np.arange(camera.width), np.arange(camera.height))).astype(float)


def ideal_pixels(camera, model, d):
    """[H, W, 2] float32: for each pixel of the distorted picture, its place in the pinhole one."""
    seen = camera.unproject(pixel_grid(camera), 1.0)[..., :2]
    rays = seen.copy()
    for _ in range(40):
        rays = (rays + seen - distort(rays, model, d)).clip(-2, 2)
    return (rays * (camera.fx, camera.fy) + (camera.cx, camera.cy)).astype(np.float32)
