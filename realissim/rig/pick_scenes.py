"""Layouts and the script in which a parallel gripper picks things up, by friction alone."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from realissim.geometry import poses
from realissim.rig import arm, deformables, shapes, textures
from realissim.rig.deformable_scenes import around, coat, on_table
from realissim.rig.director import Director, Script, together, wait
from realissim.rig.layout import Layout
from realissim.rig.scripts import STILL_START
from realissim.rig.staging import CENTER, heading, random_layout, random_prop

CARRY_HEIGHT, DROP_HEIGHT = 0.07, 0.04  # m
SOFT_SQUEEZE = 0.78  # of its width; the others are gripped with the gripper's whole force


class Grasp(NamedTuple):
    tip: np.ndarray  # [3] m
    facing: float  # rad, of the object's long axis
    wide: float  # m between the fingers as they come and go
    tight: float  # m commanded while they hold


def _gripping(layout: Layout) -> Layout:
    return replace(layout, has_gripper=True, arm_friction=1.0, tip=np.array([0.17, 0.0, 0.19]))


def _start(rng: np.random.Generator) -> tuple[np.ndarray, float]:
    return CENTER + np.array([rng.uniform(-0.03, 0.03), 0.07 * rng.choice([-1, 1])]), rng.uniform(-0.7, 0.7)


def block(rng: np.random.Generator) -> Layout:
    shape = shapes.prism("box", rng.uniform(0.07, 0.1), rng.uniform(0.035, 0.05), rng.uniform(0.035, 0.05))
    return _gripping(random_layout(rng, [random_prop(rng, "block", shape, *_start(rng))]))


def rope(rng: np.random.Generator, seed: int) -> Layout:
    place, length = on_table(*_start(rng)), rng.uniform(0.26, 0.32)
    return _gripping(around(rng, deformables.rope(rng, place, length, coat(rng, seed, textures.braid))))


def soft(rng: np.random.Generator, seed: int) -> Layout:
    place, size = on_table(*_start(rng)), rng.uniform((0.085, 0.05, 0.04), (0.11, 0.065, 0.055))
    return _gripping(around(rng, deformables.soft(rng, place, size, coat(rng, seed, textures.spots))))


def _grasp(director: Director, name: str, along_rope: float) -> Grasp:
    if name in director.props:
        kind, points = (
            "rigid",
            poses.transform_points(director.world.prop_pose(name), director.props[name].shape.vertices),
        )
    else:
        kind, points = director.deformables[name].kind, director.world.nodes(name)
    if kind == "rope":
        points = points[round(along_rope * len(points)) - 1 :][:3]
    middle = points.mean(0)[:2]
    (dx, dy), across = np.linalg.svd(points[:, :2] - middle, full_matrices=False)[2]
    facing = (np.arctan2(dy, dx) + np.pi / 2) % np.pi - np.pi / 2
    width = np.ptp(points[:, :2] @ across)
    tip = np.array([*middle, 0.002 if kind == "rope" else 0.008])
    return Grasp(tip, facing, min(width + 0.045, arm.OPENING), SOFT_SQUEEZE * width if kind == "soft" else 0.0)


def _pick_up(director: Director, grasp: Grasp, approach: float, height: float) -> Script:
    above = grasp.tip + np.array([0, 0, CARRY_HEIGHT])
    yield from together(director.move_tip(above, approach, grasp.facing), director.move_fingers(grasp.wide, approach))
    yield from director.move_tip(grasp.tip, 0.35)
    yield from director.move_fingers(grasp.tight, 0.3)
    yield from wait(0.05)
    yield from director.move_tip(grasp.tip + np.array([0, 0, height]), 0.4)


def pick_twice(director: Director) -> Script:
    """Carries and turns the object and sets it down; then picks it up again, carries it back and drops it."""
    (name,), rng = director.world.layout.names, director.rng
    side, rise = np.sign(director.center(name)[1]), np.array([0, 0, CARRY_HEIGHT])
    yield from wait(STILL_START)
    grasp = _grasp(director, name, 0.5)
    yield from _pick_up(director, grasp, 0.6, CARRY_HEIGHT)
    goal = np.array([*(CENTER + 0.07 * heading(-side * rng.uniform(1.2, 1.9))), grasp.tip[2]])
    with director.event("carry", object=name):
        yield from director.move_tip(goal + rise, 0.9, grasp.facing - np.sign(grasp.facing) * rng.uniform(0.8, 1.1))
        yield from director.move_tip(goal, 0.4)
    yield from director.move_fingers(grasp.wide, 0.25)
    yield from director.move_tip(goal + rise, 0.3)

    grasp = _grasp(director, name, 0.3)
    yield from _pick_up(director, grasp, 0.3, DROP_HEIGHT)
    with director.event("carry", object=name):
        yield from director.move_tip(director.tip + np.array([0, 0.07 * side, 0]), 0.55)
    with director.event("drop", object=name, height_m=DROP_HEIGHT):
        yield from director.move_fingers(grasp.wide, 0.2)
        yield from wait(0.3)
    yield from director.move_tip(director.tip + rise, 0.35)
