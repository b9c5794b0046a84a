"""The numbers that a fit of the physics looks for, and what to tell the user about each."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from realissim.identification.calibration_file import Estimate
from realissim.identification.rollouts import Parameters, scene_parameters
from realissim.identification.rollouts_course import movers
from realissim.scene.description import Scene

FRICTIONS = (0.02, 2.0)
STIFFNESS_FACTOR = 16.0  # either way; a step costs its root
ADVICE = {
    "friction": "Slow pushes look alike at any friction. Have the robot shove it at 0.5 m/s or more and stop short, "
    "so that it slides on alone for a few centimetres.",
    "deformable_friction": "Have the robot push it quickly and stop short, or drag it by one end.",
    "center_of_mass": "Have the robot push it from several sides. For the height of its centre, tip it over.",
    "restitution": "It did not visibly rebound. Have the robot drop it, or shove it against something.",
    "mass": "A robot moves a light object as it does a heavy one. Weigh it, or have the robot shove it into an "
    "object that was weighed.",
    "reference_mass": "Collisions show only ratios of masses, so the others are given against this one. Weigh it.",
    "stiffness": "Have the robot bend, fold or squash it in full view, and let go.",
    "link_friction": "Have the robot push an object at a slant, so that the tool slides along its side.",
    "unmoved": "No robot was seen to move it, and what a hand does says nothing about its physics.",
}


@dataclass(frozen=True)
class Unknown:
    """One entry of `Parameters`. The solver's variable is its change from `before`: of the logarithm, if `is_scale`."""

    key: str
    index: tuple[int, ...]
    before: float
    limits: tuple[float, float]
    is_scale: bool
    prior: float  # standard deviation of the variable
    probe: float  # the step of its differences: well above the roughness of contact
    floor: float  # standard deviation that no amount of footage removes, since the model is not the world
    widest: float  # half of the widest interval that still counts as an answer

    def value(self, variable: float) -> float:
        value = self._origin * np.exp(variable) if self.is_scale else self.before + variable
        return float(np.clip(value, *self.limits))

    def variable(self, value: float) -> float:
        return float(np.log(value / self._origin) if self.is_scale else value - self.before)

    @property
    def _origin(self) -> float:
        return max(self.before, self.limits[0])

    def estimate(self, variable: float, half_width: float) -> Estimate | None:
        """None if it is undetermined."""
        low, value, high = (self.value(variable + side * half_width) for side in (-1, 0, 1))
        estimate = Estimate.fitted(value, low, high, self.before)
        # Where the scene's value is refuted, even a rough answer is better.
        return estimate if half_width <= self.widest * (1.5 if is_refuted(estimate) else 1) else None


def is_refuted(estimate: Estimate) -> bool:
    return estimate.interval is not None and not estimate.interval[0] <= estimate.before <= estimate.interval[1]


def unknowns_of(
    scene: Scene, moved: Collection[int], reference: int | None, together: Collection[int]
) -> list[Unknown]:
    """For the objects that `moved`. Those that moved `together` get a mass against the `reference`."""
    before, bodies, unknowns = scene_parameters(scene), len(scene.bodies), []

    def add(key: str, index: tuple[int, ...], limits: tuple[float, float], is_scale: bool, *sizes: float) -> None:
        unknowns.append(Unknown(key, index, float(before[key][index]), limits, is_scale, *sizes))

    for index in sorted(moved):
        item = movers(scene)[index]
        if index >= bodies:
            add("friction", (index,), FRICTIONS, True, 0.4, 0.3, 0.08, 0.4)
            add("stiffness", (index - bodies,), (1 / STIFFNESS_FACTOR, STIFFNESS_FACTOR), True, 1.5, 0.7, 0.25, 1.1)
            continue
        add("friction", (index,), FRICTIONS, True, 0.7, 0.12, 0.05, 0.3)
        add("restitution", (index,), (0, 0.95), False, 0.2, 0.15, 0.06, 0.22)
        extents = np.ptp(item.bounds, axis=0)
        for axis, (low, high) in enumerate(item.bounds.T + np.outer(extents, [0.02, -0.02])):
            size = max(extents[axis], 1e-4)
            limits = min(low, item.center_of_mass[axis]), max(high, item.center_of_mass[axis])
            add(
                "center_of_mass", (index, axis), limits, False, 0.2 * size, 0.05 * size, 0.012 * extents.max(), size / 7
            )
        if index in together and index != reference:
            add("mass", (index,), (item.mass / 10, item.mass * 10), True, 0.7, 0.25, 0.06, 0.35)
    if any(index < bodies for index in moved):
        for index in range(len(scene.robots)):
            add("link_friction", (index,), FRICTIONS, True, 0.4, 0.25, 0.2, 0.55)
    return unknowns


def parameters_at(scene: Scene, unknowns: Sequence[Unknown], variables: np.ndarray) -> Parameters:
    parameters = scene_parameters(scene)
    for unknown, variable in zip(unknowns, variables, strict=False):
        parameters[unknown.key][unknown.index] = unknown.value(variable)
    return parameters


def owner(scene: Scene, unknown: Unknown) -> int | None:
    """Its object's place in `movers`; None for a robot's."""
    if unknown.key == "link_friction":
        return None
    return unknown.index[0] + (len(scene.bodies) if unknown.key == "stiffness" else 0)
