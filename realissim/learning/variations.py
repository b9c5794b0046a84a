"""Draws a `Randomization`'s values for episodes, and turns them into parameters and looks."""

from __future__ import annotations

import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from realissim.errors import UserError
from realissim.geometry import poses
from realissim.learning.randomization import Randomization
from realissim.scene.batches import Arrays
from realissim.scene.description import Scene
from realissim.scene.lighting import LIGHT
from realissim.scene.names import suggestion
from realissim.twin.looks import Looks

PHYSICAL = ("friction", "mass", "stiffness")
_STREAM = 2  # beside those of starts and of the planner, for the same seed
_DARKEST = 0.01  # of a channel that a factor can still bring to another colour


class Variations:
    """`values` has a row for each world, under keys such as "latency" and "friction/tblock".

    Friction and mass are absolute there. Each key has a random stream of its own, so adding one changes no other.
    """

    def __init__(self, randomization: Randomization, scene: Scene, count: int) -> None:
        self._scene, self._ranges = scene, _ranges(randomization, scene)
        self.values = {key: np.stack([ends.mean(0)] * count) for key, ends in self._ranges.items()}

    def draw(self, seeds: Sequence[int], rows: np.ndarray) -> None:
        for key, (low, high) in self._ranges.items():
            for row, seed in zip(rows, seeds, strict=True):
                rng = np.random.default_rng([seed, _STREAM, zlib.crc32(key.encode())])
                self.values[key][row] = rng.uniform(low, high)

    def named(self, kind: str, rows: np.ndarray | slice = slice(None)) -> Arrays:
        """Those of one kind, by the name of their object, robot or camera."""
        prefix = f"{kind}/"
        return {key.removeprefix(prefix): each[rows] for key, each in self.values.items() if key.startswith(prefix)}

    def looks(self, rows: np.ndarray) -> Looks:
        values, zeros = {key: each[rows] for key, each in self.values.items()}, np.zeros((len(rows), 3))
        tints, surroundings, lamps = self.named("color", rows), values.get("surroundings_color"), None
        if "light" in values:
            light = values["light"][:, None] + zeros
            names = [item.name for item in self._scene.objects] + [robot.name for robot in self._scene.robots]
            tints = {name: tints.get(name, 1) * light for name in names}
            surroundings = values.get("surroundings_color", 1) * light
        if "light_direction" in values:
            turns = poses.quaternion_from_rotvec(values["light_direction"])
            lamps = np.c_[poses.rotate(turns, zeros + LIGHT[:3]), np.full(len(rows), LIGHT[3])]
        shifts, rotations = self.named("camera_position", rows), self.named("camera_rotation", rows)
        offsets = {
            name: np.c_[shifts.get(name, zeros), poses.quaternion_from_rotvec(rotations.get(name, zeros))]
            for name in shifts | rotations
        }
        return Looks(tints, surroundings, lamps, offsets)


def _ranges(randomization: Randomization, scene: Scene) -> Arrays:
    """By key, the low and the high end [2, ...]."""
    ranges: Arrays = {}
    for kind in PHYSICAL:
        items = {item.name: item for item in (() if kind == "stiffness" else scene.bodies) + scene.deformables}
        for name, given in _by_name(randomization, kind, list(items)).items():
            nominal = getattr(items[name], kind, 1.0)
            ranges[f"{kind}/{name}"] = np.array(given["absolute"]) if "absolute" in given else nominal * np.array(given)
    skins = {item.name: [item.gaussians] for item in scene.objects}
    by_default = list(skins)
    skins |= {robot.name: [link.gaussians for link in robot.links if link.gaussians] for robot in scene.robots}
    for name, given in _by_name(randomization, "color", list(skins), by_default).items():
        if "absolute" not in given:
            ranges[f"color/{name}"] = np.outer(given, np.ones(3))
        elif not skins[name] or (mean := np.vstack([skin.colors for skin in skins[name]]).mean(0)).min() < _DARKEST:
            raise UserError(
                f"'{name}' lacks red, green or blue, so it cannot be scaled to an absolute colour. Give it a `color` "
                f"of at least {_DARKEST} in each, or randomise by factors."
            )
        else:
            ranges[f"color/{name}"] = np.array(given["absolute"]) / mean
    for kind in ("camera_position", "camera_rotation"):
        for name, most in _by_name(randomization, kind, [camera.name for camera in scene.virtual_cameras]).items():
            ranges[f"{kind}/{name}"] = np.outer([-most, most], np.ones(3))
    ranges |= {kind: np.array(ends) for kind in ("latency", "light") if (ends := getattr(randomization, kind))}
    if randomization.surroundings_color:
        ranges["surroundings_color"] = np.outer(randomization.surroundings_color, np.ones(3))
    if most := randomization.light_direction:
        ranges["light_direction"] = np.outer([-most, most], np.ones(3))
    return ranges


def _by_name(
    randomization: Randomization, kind: str, known: list[str], by_default: list[str] | None = None
) -> Mapping[str, Any]:
    if not isinstance(given := getattr(randomization, kind), Mapping):
        return {} if given is None else dict.fromkeys(known if by_default is None else by_default, given)
    for name in given:
        if name not in known:
            hint = suggestion(str(name), known) if known else "Leave it out."
            raise UserError(f"The randomization varies the {kind} of '{name}', and the scene has no such thing. {hint}")
    return given
