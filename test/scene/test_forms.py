import numpy as np
import pytest
import trimesh
from scipy.spatial import cKDTree

from realissim.errors import UserError
from realissim.scene.forms import closed_surface, cloth_form, rope_form
from realissim.scene.shapes import Form

NO_FACES = np.zeros((0, 3), np.int32)


def solid(form):
    surface = closed_surface(form)
    return trimesh.Trimesh(surface.vertices, surface.faces)


def length(line):
    return np.linalg.norm(np.diff(line, axis=0), axis=1).sum()


def test_a_rope_is_followed_through_its_own_crossing():
    t = np.linspace(-1.7, 1.7, 400)
    loop = 0.07 * np.c_[t**3 - t, 1.5 * (1 - t**2), 0.1 * t]
    points = trimesh.sample.sample_surface(solid(Form(loop, NO_FACES, 0.012)), 9000, seed=0)[0]
    form = rope_form(points + np.random.default_rng(0).normal(0, 0.0005, points.shape))
    assert length(form.vertices) == pytest.approx(length(loop), rel=0.02)
    assert cKDTree(loop).query(form.vertices)[0].mean() < 0.001
    assert form.thickness == pytest.approx(0.012, abs=0.001)


def test_a_lump_is_no_rope():
    with pytest.raises(UserError, match="strand"):
        rope_form(trimesh.sample.sample_surface(trimesh.creation.box((0.1, 0.08, 0.06)), 3000, seed=0)[0])


def test_a_sheet_keeps_its_notch_and_its_wave_and_closes_outwards():
    x, y = np.random.default_rng(0).uniform(0, 0.2, (2, 20_000))
    form = cloth_form(np.c_[x, y, 0.01 * np.sin(30 * x)][(x < 0.1) | (y < 0.1)], 0.002)
    assert np.abs(form.vertices[:, 2] - 0.01 * np.sin(30 * form.vertices[:, 0])).mean() < 0.0005
    assert solid(form).is_watertight
    assert solid(form).volume == pytest.approx(0.03 * 0.002, rel=0.08)
