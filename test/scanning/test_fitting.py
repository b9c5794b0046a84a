from dataclasses import replace

import numpy as np
from painter import paint
from scanning.bench import YELLOW, thing
from tabletop import BLUE, EYES, at, mesh

from realissim.geometry import poses
from realissim.geometry.camera import Intrinsics
from realissim.scanning.fitting import Photo, fit
from realissim.scene.lighting import shading
from realissim.scene.mesh import Mesh
from realissim.scene.skin import skin
from realissim.scene.winding import wind_outwards
from realissim.splatting.gradients import Drawing

LENS = Intrinsics.from_fov(0.25, 100, 80)
THINGS = [
    thing("box", at(yaw=0), BLUE),
    *(thing((0.006, 0.05, 0.0002), at(x=x, z=0.04, yaw=0), YELLOW) for x in (-0.02, 0.01)),
]


def photo(eye):
    X_WC = poses.look_at(eye, (0, 0, 0.02))
    rgb, background = (paint(LENS, X_WC, things).colors / 255 for things in (THINGS, []))
    return Photo(LENS, X_WC, rgb, background, np.ones(rgb.shape[:2]))


def misfit(gaussians, view):
    shaded = replace(gaussians, colors=gaussians.colors * shading(gaussians.normals))
    return np.sqrt(np.mean((Drawing(shaded, LENS, view.X_TC, view.background).color - view.rgb) ** 2))


def test_fitting_improves_a_view_that_it_did_not_see():
    too_small = mesh("box").triangles * 0.98 + (0, 0, 0.02)
    start = skin(wind_outwards(Mesh.plain(too_small).painted(BLUE)), 900)
    start = replace(start, unseen=np.zeros(len(start), bool))
    start.opacities[0] = 0.01
    fitted = fit(start, [photo(eye) for eye in EYES.values()], 0.0014)
    unseen = photo((0.3, -0.3, 0.4))
    assert misfit(fitted, unseen) < 0.6 * misfit(start, unseen)
    assert len(fitted) > len(start) and fitted.opacities.min() > 0.1
    assert np.ptp(fitted.means[:, 0]) > np.ptp(start.means[:, 0]) + 0.0005
