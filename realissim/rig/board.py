"""A printed ChArUco board on a thin plate."""

from __future__ import annotations

from dataclasses import dataclass, replace

import cv2
import numpy as np

from realissim.rig import shapes

THICKNESS = 0.003  # m
_SQUARE_TEXELS, _MARGIN_TEXELS = 96, 32  # a marker of six cells then has whole texels


@dataclass(frozen=True, eq=False)
class Board:
    """Its frame is OpenCV's: from the pattern's top left corner, x to the right, y down and z into the plate."""

    square: float  # m
    pose: np.ndarray  # in the world or in `parent_link`
    parent_link: str | None = None
    squares: tuple[int, int] = (7, 5)  # along x and y
    dictionary: str = "DICT_4X4_50"

    @property
    def marker(self) -> float:
        return round(0.75 * self.square, 6)

    @property
    def middle(self) -> np.ndarray:
        """[3] m in its own frame."""
        return np.array([*self.squares, 0]) * self.square / 2

    @property
    def shape(self) -> shapes.Shape:
        """The plate, in the board's frame."""
        dictionary = cv2.aruco.getPredefinedDictionary(getattr(cv2.aruco, self.dictionary))
        pattern = cv2.aruco.CharucoBoard(self.squares, 1, 0.75, dictionary)
        texels = np.array(self.squares) * _SQUARE_TEXELS + 2 * _MARGIN_TEXELS
        inked = pattern.generateImage(texels.tolist(), marginSize=_MARGIN_TEXELS)[..., None] == 0
        length, width = texels * self.square / _SQUARE_TEXELS
        plate = shapes.prism("box", length, THICKNESS, width)
        uv = plate.vertices[plate.faces, :2] / (length, -width) + 0.5
        uv[plate.mesh.face_normals[:, 2] > -0.5] = 0.01  # the back and the rim are blank
        vertices = plate.vertices + self.middle + (0, 0, THICKNESS / 2)
        return replace(plate, vertices=vertices, texture=np.where(inked, [20] * 3, 240).astype(np.uint8), uv=uv)
