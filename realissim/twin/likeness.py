"""What a real camera should have seen, going by the twin: the picture that films set beside the frame."""

from __future__ import annotations

import cv2
import numpy as np

from realissim.correction.appearance import features
from realissim.correction.estimator import Estimator
from realissim.scene.observation import Frame
from realissim.scene.state import State
from realissim.splatting.renderer import Renderer, View

NO_PLATE = 0.25  # the grey behind a camera that moves
AMBIENT = 0.6  # of the light on robots and fixtures, whose shading is not learnt


def likeness(frame: Frame, estimator: Estimator, renderer: Renderer, state: State) -> np.ndarray:
    exposure = estimator.cameras.exposure_of(frame.camera)
    if exposure is None:
        return np.full_like(frame.rgb, round(255 * NO_PLATE))
    X_WP, shown = estimator.cameras.history.at(frame.time_ns), estimator.known_parts(state)
    particles = estimator.cameras.particle_history.at(frame.time_ns) if estimator.followers else None
    renderer.render([View(frame.intrinsics, exposure.X_WC, shown, X_WP[list(shown)], particles)])
    image, background = renderer.image(0), estimator.cameras.backgrounds[exposure.camera]
    plate = exposure.fixed and background.intrinsics == frame.intrinsics
    picture = background.picture() if plate else np.full(frame.rgb.shape, NO_PLATE, np.float32)
    drawn = image.alpha > 0.02
    alpha = image.alpha[drawn][:, None]
    albedo, normals = image.color[drawn] / alpha, image.normal[drawn] / alpha
    colors = albedo * (AMBIENT + (1 - AMBIENT) * normals[:, 2:].clip(0))
    # The faint rim of a body has no label of its own.
    labels = cv2.dilate(image.labels.astype(np.float32), np.ones((5, 5), np.uint8))[drawn]
    labels = np.where(image.labels[drawn] > 0, image.labels[drawn], labels)
    for body, watch in enumerate(estimator.watches):
        own = labels == body + 1
        colors[own] = (
            features(albedo[own], normals[own]) @ watch.best_appearance(exposure.camera).response[..., None]
        )[..., 0].T
    for part, follower in enumerate(estimator.followers, estimator.cameras.first_deformable):
        colors[labels == part + 1] = albedo[labels == part + 1] * follower.coloring.gain(exposure.camera)
    picture[drawn] += alpha * (colors * background.gain - picture[drawn])
    return cv2.convertScaleAbs(picture.clip(0), alpha=255)
