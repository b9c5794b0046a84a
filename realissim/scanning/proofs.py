"""Each photograph beside the scan's rendering from the same place."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from realissim.geometry import poses
from realissim.scanning.scanner import Scanned
from realissim.scene.description import Scene
from realissim.scene.lighting import LIGHT
from realissim.splatting.renderer import View
from realissim.splatting.warp_renderer import WarpRenderer


@dataclass(frozen=True, eq=False)
class Proof:
    name: str
    picture: np.ndarray  # [H, 2 W, 3] uint8 RGB
    psnr: float  # dB, over the whole picture


def proofs(scene: Scene, scanned: Scanned) -> Iterator[Proof]:
    placed = [(replace(item.gaussians, bonds=None), item.pose) for item in scene.objects if item.pose is not None]
    placed += [(found.scan.gaussians, found.pose) for found in scanned.objects]
    placed.append((scanned.surroundings, scanned.ground.X_WT))
    links = [link.gaussians for robot in scanned.robots for link in robot.links]
    renderer = WarpRenderer([*(skin for skin, _ in placed), *links])
    for shot in scanned.shots:
        X_WC = poses.compose(scanned.ground.X_WT, shot.X_TC)
        X_WP = np.vstack([*(pose for _, pose in placed), poses.compose(X_WC, shot.X_CL)])
        renderer.render([View(shot.intrinsics, X_WC, tuple(range(len(X_WP))), X_WP, light=LIGHT)])
        photo, drawn = ((image * shot.gain).clip(0, 1) for image in (shot.rgb, renderer.image(0).over(0.25)))
        psnr = -10 * np.log10(np.mean((photo - drawn) ** 2) + 1e-10)
        yield Proof(shot.name, np.rint(255 * np.hstack([photo, drawn])).astype(np.uint8), float(psnr))
