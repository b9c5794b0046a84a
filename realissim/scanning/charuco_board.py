"""A ChArUco board's layout, and a page of it to print.

Its frame B has the origin at the pattern's top left corner, x down the left edge, y along the top edge and z out of
the print. So a board on a table has z up, and a wrong number of rows moves nothing.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from realissim.errors import UserError
from realissim.scene.names import suggestion

DICTIONARIES = {name[5:].upper(): getattr(cv2.aruco, name) for name in dir(cv2.aruco) if name.startswith("DICT_")}

_PAGE_SQUARE = 420  # pixels
_PAGE_MARGIN = 0.42  # squares


@dataclass(frozen=True)
class Board:
    """On the pattern, places are (right, down) in squares from its top left corner."""

    columns: int
    rows: int
    square: float  # m
    marker: float  # m
    dictionary: str  # a key of `DICTIONARIES`
    legacy: bool = False  # as OpenCV drew boards before 4.6, which differs for an even number of rows

    def check(self) -> None:
        if self.dictionary not in DICTIONARIES:
            raise UserError(f"'{self.dictionary}' is no ArUco dictionary. {suggestion(self.dictionary, DICTIONARIES)}")
        if not 0.4 <= self.marker / self.square <= 0.9:
            raise UserError(
                f"A marker of {self.marker:g} m does not suit a square of {self.square:g} m. Give both in metres: a "
                "marker is 0.4 to 0.9 of a square."
            )
        if (needed := self.columns * self.rows // 2) > (size := len(self.codes.bytesList)):
            raise UserError(f"The board has {needed} markers, and {self.dictionary} only {size}. Name a larger one.")

    @property
    def options(self) -> str:
        """As the commands take it."""
        sizes = f"--squares {self.columns}x{self.rows} --square {self.square:g} --marker {self.marker:g}"
        return f"{sizes} --dictionary {self.dictionary}{' --legacy' if self.legacy else ''}"

    @cached_property
    def codes(self) -> Any:
        return cv2.aruco.getPredefinedDictionary(DICTIONARIES[self.dictionary])

    @cached_property
    def marker_corners(self) -> np.ndarray:
        """[markers, 4, 2] on the pattern, by id."""
        return np.array(self._pattern.getObjPoints(), float)[..., :2]

    @cached_property
    def corners(self) -> np.ndarray:
        """[N, 2] on the pattern: where four squares meet."""
        return np.mgrid[1 : self.rows, 1 : self.columns].reshape(2, -1).T[:, ::-1].astype(float)

    @cached_property
    def corners_B(self) -> np.ndarray:
        """[N, 3] m."""
        return self.square * np.column_stack([self.corners[:, ::-1], np.zeros(len(self.corners))])

    def is_white(self, places: np.ndarray) -> np.ndarray:
        """Whether places [..., 2] are in squares that hold a marker."""
        return (np.floor(places).sum(-1) - np.floor(self.marker_corners[0, 0]).sum()) % 2 == 0

    def picture(self, square_pixels: int) -> np.ndarray:
        """[H, W] uint8 of the pattern alone."""
        return self._pattern.generateImage((self.columns * square_pixels, self.rows * square_pixels))

    @cached_property
    def _pattern(self) -> Any:
        pattern = cv2.aruco.CharucoBoard((self.columns, self.rows), 1.0, self.marker / self.square, self.codes)
        pattern.setLegacyPattern(self.legacy)
        return pattern


def write_page(path: Path, board: Board) -> tuple[float, float]:
    """A PDF or PNG at true scale, with the layout and the axes in its margin. Returns its width and height in m."""
    from PIL import Image

    if path.suffix.lower() not in (".pdf", ".png"):
        raise UserError(f"{path} is neither .pdf nor .png. Name one of those.")
    square = min(_PAGE_SQUARE, 8000 // max(board.columns, board.rows))
    margin = round(_PAGE_MARGIN * square)
    page = np.pad(board.picture(square), margin, constant_values=255)
    near, far, pen = round(0.7 * margin), margin + square, max(square // 140, 1)

    def write(text: str, x: int, y: int, size: float = square / 300) -> None:
        cv2.putText(page, text, (x, y), cv2.FONT_HERSHEY_SIMPLEX, size, (0,), pen)

    cv2.arrowedLine(page, (near, margin), (near, far), (0,), pen, tipLength=0.07)
    cv2.arrowedLine(page, (margin, near), (far, near), (0,), pen, tipLength=0.07)
    write("x", near - square // 25, far + square // 8)
    write("y", far + square // 16, near)
    (width, _), _ = cv2.getTextSize(board.options, cv2.FONT_HERSHEY_SIMPLEX, 1, pen)
    write(board.options, margin, len(page) - margin // 2, min(square / 300, board.columns * square / width))
    dpi = square / board.square * 0.0254
    Image.fromarray(page > 127).save(path, dpi=(dpi, dpi))
    return page.shape[1] / square * board.square, page.shape[0] / square * board.square
