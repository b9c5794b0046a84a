from dataclasses import replace

import numpy as np
import pytest
from splatting.test_renderer import CAMERA, X_WC, cloud, render

from realissim.geometry import poses
from realissim.splatting.gradients import Drawing

SHAPE = (CAMERA.height, CAMERA.width, 3)
BACKGROUND = np.random.default_rng(0).uniform(size=SHAPE)


@pytest.mark.parametrize("one_sided", [False, True])
def test_it_draws_what_the_renderer_draws(one_sided):
    gaussians = replace(cloud(1, 300), one_sided=one_sided)
    expected = render([gaussians], [poses.IDENTITY]).image(0).over(BACKGROUND)
    assert np.abs(Drawing(gaussians, CAMERA, X_WC, BACKGROUND).color - expected).max() < 0.01


CHANGES = {
    "means": (1e-4, lambda g, d: replace(g, means=g.means + d)),
    "turns": (
        1e-2,
        lambda g, d: replace(
            g, orientations=poses.multiply_quaternions(poses.quaternion_from_rotvec(d), g.orientations)
        ),
    ),
    "log_scales": (1e-2, lambda g, d: replace(g, scales=g.scales * np.exp(d))),
    "opacities": (1e-2, lambda g, d: replace(g, opacities=g.opacities + d)),
    "colors": (1e-2, lambda g, d: replace(g, colors=g.colors + d)),
}


@pytest.mark.parametrize("name", CHANGES)
def test_gradients_match_finite_differences(name):
    gaussians = cloud(2, 12, spread=0.02, scales=(0.003, 0.012))
    gaussians = replace(gaussians, opacities=0.9 * gaussians.opacities)
    rows, columns, channels = np.indices(SHAPE)
    slopes, (step, change) = np.sin(rows / 4 + channels) + np.cos(columns / 3 - channels), CHANGES[name]
    found = getattr(Drawing(gaussians, CAMERA, X_WC, BACKGROUND).gradients(slopes), name)
    expected = np.zeros_like(found)
    for index in np.ndindex(found.shape):
        delta = np.zeros_like(found)
        delta[index] = step
        more, less = (Drawing(change(gaussians, d), CAMERA, X_WC, BACKGROUND).color for d in (delta, -delta))
        expected[index] = ((more - less) * slopes).sum() / (2 * step)
    assert np.linalg.norm(found - expected) < 0.08 * np.linalg.norm(expected)
