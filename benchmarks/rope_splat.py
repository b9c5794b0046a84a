"""Renders a splat of a real rope from its four cameras, and compares each rendering with the photograph's mask.

    python benchmarks/rope_splat.py FOLDER [--out PICTURE]

FOLDER holds the rope of robo-alex/gs-dynamics: gs_orig.splat, img_N.png, mask_N.png and the cameras' .npy files. A row
of the picture is a photograph, the file's Gaussians and the object made of them, each with the mask's outline.
The file's place in the world is known only to some millimetres, so one shift is also fitted to all four masks.
"""

from __future__ import annotations

import argparse
from pathlib import Path

import cv2
import numpy as np
from scipy.optimize import minimize

from realissim.geometry import poses
from realissim.geometry.camera import Intrinsics
from realissim.scene.splat_files import read_splats
from realissim.scene.splat_objects import object_from_splat_file
from realissim.splatting.renderer import Image, View
from realissim.splatting.warp_renderer import WarpRenderer

X_WS = poses.make((0.322, 0.080, -0.021), (1, 0, 0, 1))  # the file is centred, and turned about x


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--out", type=Path, default=Path("out/rope-splat.png"))
    args = parser.parse_args()
    file = args.folder / "gs_orig.splat"
    parts = {"file": read_splats(file), "object": object_from_splat_file("rope", file).gaussians}
    renderer = WarpRenderer(list(parts.values()))
    print(", ".join(f"{name}: {len(gaussians)} Gaussians" for name, gaussians in parts.items()))
    Ks, rotations, positions = (np.load(args.folder / f"{name}_list.npy") for name in ("intr", "R", "t"))
    X_WC = poses.from_matrix(np.dstack([rotations, positions]))
    masks = [cv2.imread(str(args.folder / f"mask_{index}.png"), cv2.IMREAD_GRAYSCALE) > 127 for index in range(len(Ks))]
    lenses = [Intrinsics.from_matrix(K, *mask.shape[::-1]) for K, mask in zip(Ks, masks, strict=True)]

    def images(part: int, shift_mm: np.ndarray) -> list[Image]:
        X_WP = X_WS + np.r_[shift_mm / 1000, np.zeros(4)]
        renderer.render([View(k, X, (part,), X_WP[None]) for k, X in zip(lenses, X_WC, strict=True)])
        return [renderer.image(index) for index in range(len(lenses))]

    def misfit(shift_mm: np.ndarray) -> float:
        return sum(((image.alpha - mask) ** 2).sum() for image, mask in zip(images(0, shift_mm), masks, strict=True))

    search = {"initial_simplex": 3 * np.eye(4, 3), "xatol": 0.2, "fatol": np.inf}
    fitted = minimize(misfit, np.zeros(3), method="Nelder-Mead", options=search).x
    for shift in (np.zeros(3), fitted):
        for part, name in enumerate(parts):
            drawn = np.array([image.alpha > 0.5 for image in images(part, shift)])
            ious = (drawn & masks).sum((1, 2)) / (drawn | masks).sum((1, 2))
            print(f"{name}, shifted by {shift.round(1)} mm: IoU {ious.round(3)}, mean {ious.mean():.3f}")
    columns = [[cv2.imread(str(args.folder / f"img_{index}.png")) for index in range(len(masks))]]
    columns += [[np.uint8(255 * image.over(0.25))[..., ::-1] for image in images(part, fitted)] for part in (0, 1)]
    args.out.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(args.out), np.hstack([np.vstack(list(map(_close_up, column, masks))) for column in columns]))


def _close_up(picture: np.ndarray, mask: np.ndarray, size: tuple[int, int] = (640, 400)) -> np.ndarray:
    left, top, width, height = cv2.boundingRect(np.uint8(mask))
    zoom = 0.9 * min(size[0] / width, size[1] / height)
    warp = np.column_stack(
        [zoom * np.eye(2), np.divide(size, 2) - zoom * np.array([left + width / 2, top + height / 2])]
    )
    outlines, _ = cv2.findContours(cv2.warpAffine(np.uint8(mask), warp, size), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    return cv2.drawContours(cv2.warpAffine(picture, warp, size), outlines, -1, (0, 255, 0))


if __name__ == "__main__":
    main()
