"""A scene file as an order for a scan: what is known already, and what is to be built."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from pathlib import Path

import cv2
import numpy as np

from realissim.errors import UserError
from realissim.scanning.scanner import Wish
from realissim.scene import files, limits, schema
from realissim.scene.description import Scene
from realissim.scene.document import Document
from realissim.scene.loader import build_scene
from realissim.scene.names import suggestion
from realissim.scene.packages import resolve_uri

SAME_POINT = 0.005  # m


class Order:
    def __init__(self, path: Path) -> None:
        self.document = Document(path)
        self.entries = schema.validate(self.document)
        self.wishes = [
            Wish(name, entry.kind, np.array(entry.near), {camera: self._mask(name, camera) for camera in entry.masks})
            for name, entry in self.entries.objects.items()
            if entry.near is not None
        ]
        for a, b in itertools.combinations(self.wishes, 2):
            if np.linalg.norm(a.near - b.near) < SAME_POINT and not (a.masks and b.masks):
                raise self.document.error(("objects", b.name, "near"), f"is the point of '{a.name}'. Give it its own.")

    @property
    def find_all(self) -> bool:
        return not self.entries.objects

    def known_scene(self, robot_descriptions: Mapping[str, str]) -> Scene:
        """Without the objects to be scanned, and without what an earlier scan found."""
        objects = {name: entry for name, entry in self.entries.objects.items() if entry.near is None}
        robots = {name: entry.model_copy(update={"colors": None}) for name, entry in self.entries.robots.items()}
        entries = self.entries.model_copy(update={"objects": objects, "robots": robots, "surroundings": None})
        return build_scene(self.document, entries, robot_descriptions)

    def _mask(self, name: str, camera: str) -> np.ndarray:
        with self.document.at("objects", name, "masks", camera):
            if camera not in self.entries.cameras:
                raise UserError(f"'{camera}' is no camera of the scene. {suggestion(camera, self.entries.cameras)}")
            path = resolve_uri(self.entries.objects[name].masks[camera], self.document.path.parent)
            data = np.frombuffer(files.read_bytes(path, limits.MAX_GEOMETRY_FILE_BYTES), np.uint8)
            if not len(data) or (image := cv2.imdecode(data, cv2.IMREAD_UNCHANGED)) is None:
                raise UserError(f"{path} is no picture. Save the mask as a PNG.")
            image = np.atleast_3d(image)
            cut_out = image.shape[2] == 4 and not image[..., 3].all()
            mask = image[..., 3] > 0 if cut_out else image[..., :3].max(2) > 0
            if mask.all() or not mask.any():
                raise UserError(
                    f"{path} marks {'everything' if mask.any() else 'nothing'}. Make it zero but on the object."
                )
            return mask
