"""The folder in which `render` keeps one virtual camera's pictures."""

from __future__ import annotations

import json
import re
from collections.abc import Collection
from contextlib import ExitStack, suppress
from pathlib import Path

import cv2
import numpy as np

from realissim.errors import UserError
from realissim.scene.description import Scene, VirtualCamera
from realissim.scene.names import topic_token
from realissim.twin.film import Encoder
from realissim.twin.results import format_time
from realissim.twin.virtual import VirtualImage, label_names

FORMAT = 1
VIDEO, INFO, FRAMES = "color.mp4", "camera.json", "frames.csv"
_SERIES = ("color", "depth", "labels")  # folders with a file for each picture


class Footage(ExitStack):
    """Nothing is written or replaced before the first picture. Without "color" among `series`, colour is a video."""

    def __init__(
        self, out: Path, scene: Scene, camera: VirtualCamera, series: Collection[str], overwrite: bool
    ) -> None:
        super().__init__()
        self.folder, self.count = out / topic_token(camera.name), 0
        self._scene, self._camera, self._series = scene, camera, series
        self._video: Encoder | None = None
        if (blocker := next(path for path in (self.folder, *self.folder.parents) if path.exists())).is_file():
            raise UserError(f"{blocker} is not a folder, so pictures cannot go to {self.folder}. Choose another.")
        if not overwrite and self._earlier_files():
            raise UserError(f"{self.folder} already holds pictures. Choose another folder, or add --overwrite.")

    def add(self, time_ns: int, image: VirtualImage, rate: float) -> None:
        """`rate` is that of the pictures, in Hz."""
        if not self.count:
            self._start(rate)
        stem = f"{self.count:06d}"
        if self._video is None:
            self._write_png(f"color/{stem}.png", image.rgb[..., ::-1])
        else:
            height, width = image.depth.shape
            self._video.write(np.pad(image.rgb, ((0, height % 2), (0, width % 2), (0, 0)), "edge"), self.count)
        if "depth" in self._series:
            np.save(self.folder / f"depth/{stem}.npy", image.depth)
        if "labels" in self._series:
            self._write_png(f"labels/{stem}.png", image.labels)
        print(self.count, format_time(time_ns), *(f"{x:.7f}" for x in image.X_WC), sep=",", file=self._rows, flush=True)
        self.count += 1

    def _earlier_files(self) -> list[Path]:
        numbered = (path for name in _SERIES for path in (self.folder / name).glob("*"))
        found = [path for path in numbered if re.fullmatch(r"\d{6,}\.(png|npy)", path.name)]
        return found + [path for name in (VIDEO, INFO, FRAMES) if (path := self.folder / name).exists()]

    def _start(self, rate: float) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        for path in self._earlier_files():
            path.unlink()
        for name in _SERIES:
            if name in self._series:
                (self.folder / name).mkdir(exist_ok=True)
            else:
                with suppress(OSError):  # it is not there, or holds someone else's files
                    (self.folder / name).rmdir()
        lens = self._camera.intrinsics
        info = {
            "format": FORMAT,
            "name": self._camera.name,
            "width": lens.width,
            "height": lens.height,
            "K": lens.matrix.tolist(),
            "rate_hz": rate,
            "parent_link": self._camera.parent_link,
            "labels": label_names(self._scene),
        }
        (self.folder / INFO).write_text(json.dumps(info, indent=2) + "\n")
        self._rows = self.enter_context((self.folder / FRAMES).open("w"))
        print("frame,time,x,y,z,qx,qy,qz,qw", file=self._rows)
        if "color" not in self._series:
            even = lens.width + lens.width % 2, lens.height + lens.height % 2  # as 4:2:0 needs
            self._video = self.enter_context(Encoder(self.folder / VIDEO, rate, even, "veryfast"))

    def _write_png(self, name: str, pixels: np.ndarray) -> None:
        (self.folder / name).write_bytes(cv2.imencode(".png", pixels)[1].tobytes())
