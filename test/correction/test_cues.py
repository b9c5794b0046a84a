"""The cues, measured on their own."""

from dataclasses import replace

import numpy as np
import pytest
from painter import Thing, paint
from tabletop import LENS, RED, at, camera, mesh

from realissim.correction.appearance import Appearance
from realissim.correction.bodies import Extent
from realissim.correction.cameras import Cameras
from realissim.correction.comparison import Comparator, Sighting
from realissim.correction.probe_kernels import OUTLINE, TEXTURE
from realissim.geometry import poses
from realissim.scene.description import Scene
from realissim.scene.objects import object_from_mesh
from realissim.scene.observation import Frame
from realissim.splatting.warp_renderer import WarpRenderer
from realissim.twin.warmup import prepare_kernels

SHARP = LENS.resized(480, 270)
X_WO = at(0.03, -0.02, z=0.05, roll=0.3)
KINDS = {"outline": np.s_[:OUTLINE], "depth": np.s_[OUTLINE + TEXTURE :]}


@pytest.fixture(scope="module")
def cues_at():
    """The cues of a rendering at `X_WO`, in a frame that shows the body displaced from there."""
    prepare_kernels()
    body = replace(object_from_mesh("wedge", mesh("wedge"), color=RED), pose=X_WO)
    scene, extent = Scene(cameras=(camera("front"),), objects=(body,)), Extent.of(body)
    renderer = WarpRenderer([body.gaussians])

    def measure(displacement):
        thing = Thing(mesh("wedge"), poses.displace(X_WO, displacement, extent.center), RED)
        painting = paint(SHARP, scene.cameras[0].pose, [thing], contrast=0.0)
        cameras = Cameras(scene, [extent], "cpu")
        cameras.history.append(0, X_WO[None])
        exposures = cameras.take(
            0, [Frame("front", 0, painting.colors.astype(np.uint8), SHARP, depth=painting.depth)], (0,)
        )
        cameras.set_aside(exposures)
        sighting = Sighting(exposures[0], 0, X_WO, Appearance(), reach=7, use_plate=False)
        return Comparator(renderer, cameras.backgrounds, [extent], "cpu").compare([sighting], np.zeros((1, 6))).table[0]

    return measure


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("axis", range(6))
def test_jacobians_agree_with_finite_differences(cues_at, kind, axis):
    step = np.eye(6)[axis] * (0.002 if axis < 3 else 0.05)
    ahead, behind = (cues_at(sign * step)[KINDS[kind]] for sign in (1, -1))
    both = (ahead["confidence"] > 0.3) & (behind["confidence"] > 0.3)
    found, expected = (ahead["offset"] - behind["offset"])[both] / 2, ahead["jacobian"][both] @ step
    assert both.sum() > 30
    assert found @ expected / (expected @ expected) == pytest.approx(1, abs=0.1)
    assert np.median(np.abs(found - expected)) < 0.15 * np.abs(expected).max()


@pytest.mark.parametrize("kind", KINDS)
def test_offsets_vanish_at_the_true_pose(cues_at, kind):
    cues = cues_at(np.zeros(6))[KINDS[kind]]
    confident = cues["confidence"] > 0.3
    assert confident.sum() > 30 and np.median(np.abs(cues["offset"][confident])) < 0.4
