"""Layouts and scripts for scenes that are scanned: their scene files give only a point on each object."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from realissim.geometry import poses
from realissim.geometry.camera import Intrinsics
from realissim.rig import arm, shapes, textures
from realissim.rig.director import RUN_UP, Director, Script, wait
from realissim.rig.layout import Layout, Prop, RigCamera
from realissim.rig.scripts import STILL_START
from realissim.rig.staging import CENTER, heading, random_layout, random_prop, vivid_color, with_first_depth

TOUCHING = 0.0006  # m between props that touch
ORBIT_RADIUS, ORBIT_HEIGHT, ORBIT_FACINGS = 0.13, 0.14, np.linspace(-2.4, 2.4, 5)  # m, m and rad, of the tip


def _shape(rng: np.random.Generator, name: str) -> shapes.Shape:
    if name == "carton":
        return shapes.prism("box", rng.uniform(0.055, 0.075), rng.uniform(0.1, 0.122), rng.uniform(0.032, 0.04))
    if name == "can":
        return shapes.cylinder(rng.uniform(0.026, 0.04), rng.uniform(0.035, 0.065))
    if name == "bun":
        return shapes.bun(rng.uniform(0.07, 0.1), rng.uniform(0.055, 0.07), rng.uniform(0.035, 0.05))
    return shapes.prism(name, rng.uniform(0.07, 0.115), rng.uniform(0.022, 0.05))


def _footprint(prop: Prop) -> np.ndarray:
    return poses.transform_points(prop.pose, prop.shape.surface_points(4000))[:, :2]


def _shifted(prop: Prop, by: np.ndarray) -> Prop:
    return replace(prop, pose=prop.pose + np.array([*by, 0, 0, 0, 0, 0]))


def _beside(others: Sequence[Prop], prop: Prop, angle: float, gap: float) -> Prop:
    """Slides the prop in along the ray at `angle` through its place, until it is `gap` m from the others."""
    tree, points, distance = KDTree(np.vstack([*map(_footprint, others)])), _footprint(prop)[::4], 0.4
    while distance > 0 and (room := tree.query(points + distance * heading(angle))[0].min() - gap) > 1e-4:
        distance -= room
    return _shifted(prop, distance * heading(angle))


def _cluster(rng: np.random.Generator, names: Sequence[str]) -> list[Prop]:
    props: list[Prop] = []
    hue, angle = rng.uniform(), rng.uniform(-np.pi, np.pi)
    touching = rng.choice([0, 2, 3], p=[0.3, 0.4, 0.3])  # so many plain props come first, and touch
    for index, name in enumerate(names):
        shape = _shape(rng, name)
        if index >= touching and rng.uniform() < 0.45:
            shape = shapes.wrapped(shape, textures.packaging(rng))
        color = vivid_color(hue + index / len(names), rng.uniform(0.55, 0.9), rng.uniform(0.55, 0.9))
        prop = replace(random_prop(rng, name, shape), color=color)
        if props:
            angle += 2 * np.pi / max(len(names) - 1, 3) + rng.uniform(-0.2, 0.2)
            gap = TOUCHING if index < touching else rng.uniform(0.015, 0.04)
            prop = _beside(props, prop, angle, gap)
        props.append(prop)
    middle = np.mean([prop.pose[:2] for prop in props], axis=0)
    return [_shifted(prop, CENTER - middle) for prop in props]


def clutter(rng: np.random.Generator, seed: int) -> Layout:
    count = 1 + seed % 6
    names = rng.permutation([*shapes.OUTLINES, "can", "bun"]).tolist()[:count]
    if count >= 3 or rng.uniform() < 0.4:
        names[-1] = "carton"  # the last stands at the edge, where it has room to fall
    if count >= 5 and not {"can", "bun"} & set(names):
        names[1] = str(rng.choice(["can", "bun"]))
    return with_first_depth(random_layout(rng, _cluster(rng, names)))


def hard(rng: np.random.Generator) -> Layout:
    side, hue = rng.choice([-1, 1]), rng.uniform()

    def place(name: str, shape: shapes.Shape, x: float, y: float, shift: float, yaw: float = 0.0) -> Prop:
        prop = random_prop(rng, name, shape, np.array([x, side * y]), yaw)
        return replace(prop, color=vivid_color(hue + shift))

    height, lengths = rng.uniform(0.03, 0.04), rng.uniform(0.05, 0.065, 2)
    first = place("first", shapes.prism("box", lengths[0], height, 0.05), 0.29, -0.13, 0)
    second = place("second", shapes.prism("box", lengths[1], height, 0.05), 0.2902 + lengths.mean(), -0.13, 0.35)
    card = place("card", shapes.prism("box", rng.uniform(0.08, 0.1), 0.002), 0.48, 0.0, 0.85, rng.uniform(-0.5, 0.5))
    coat = textures.plain_with_underside(vivid_color(hue + 0.6), vivid_color(hue + 0.12))
    carton = place("carton", shapes.wrapped(_shape(rng, "carton"), coat), 0.33, 0.13, 0, rng.uniform(-0.2, 0.2))
    tray = place("bin", shapes.open_bin(0.11, 0.13, rng.uniform(0.04, 0.06), 0.006), 0.5, 0.15, 0)
    props = (
        first,
        second,
        replace(card, mass=0.02, friction=0.2),
        carton,
        replace(tray, color=np.array([0.3, 0.33, 0.4]), kind="static"),
    )
    return with_first_depth(random_layout(rng, props))


def under_wrist_camera(rng: np.random.Generator) -> Layout:
    props = _cluster(rng, rng.permutation([*shapes.OUTLINES, "can", "bun"]).tolist()[:3])
    mount = poses.look_at((-0.04, 0.055, 0.0), (0.06, 0.035, -0.14), up=(1, 0, 0))
    lens, phase = Intrinsics.from_fov(1.5, 480, 270), rng.uniform(0, 1 / 30)
    camera = RigCamera("wrist", lens, mount, "pusher", phase=phase, has_depth=True, raw_depth=True)
    facing = float(ORBIT_FACINGS[0])
    return replace(random_layout(rng, props), cameras=(camera,), tip=_on_orbit(facing), facing=facing)


def _on_orbit(facing: float) -> np.ndarray:
    return np.array([*(CENTER - ORBIT_RADIUS * heading(facing)), ORBIT_HEIGHT])


def _best_push(director: Director, angles: np.ndarray, distance: float, moved: set[str]) -> tuple[str, float]:
    """The prop and direction that leave the pusher room to come down, and upset the most props not yet moved."""
    points = {name: director.points(name)[::4, :2] for name in director.props}
    tree = KDTree(np.vstack([*points.values()]))

    def merit(push: tuple[str, float]) -> float:
        name, angle = push
        axes, center = np.array([heading(angle), heading(angle + np.pi / 2)]), director.center(name)[:2]
        local = {other: (outline - center) @ axes.T for other, outline in points.items()}
        rear = local[name][np.abs(local[name][:, 1]) < 0.012, 0].min(initial=0)
        landing = center + (rear - arm.PUSHER_RADIUS - RUN_UP) * axes[0]
        blocked = tree.query(landing)[0] < arm.PUSHER_RADIUS + 0.006 or not 0.2 < np.linalg.norm(landing) < 0.56
        reach = local[name][:, 0].max() + distance / 2
        hit = {other for other, xy in local.items() if (np.abs(xy - (reach / 2, 0)) < (reach / 2, 0.02)).all(1).any()}
        straying = np.linalg.norm(center + (1 + len(hit) / 4) * distance * axes[0] - CENTER)
        return -100 * blocked + len(hit - moved) + 0.3 * len(hit) - 150 * max(straying - 0.07, 0) ** 2

    return max(((name, float(angle)) for name in points for angle in angles), key=merit)


def _tip_over(director: Director, name: str, angle: float) -> Script:
    _, thickness, height = director.props[name].shape.extents
    with director.event("topple", object=name):
        yield from director.push(name, angle, 1.3 * thickness, 0.8, height=0.8 * height)
        yield from wait(0.4)


def _broadside(director: Director, name: str) -> float:
    x, y, _ = poses.rotate(director.world.prop_pose(name)[3:], np.array([0.0, 1.0, 0.0]))
    return float(np.arctan2(y, x))


def stir(director: Director) -> Script:
    """Topples the carton, if there is one, and pushes props into each other."""
    rng, start = director.rng, {name: director.center(name) for name in director.props}
    yield from wait(STILL_START)
    if "carton" in director.props:
        others = np.vstack([CENTER + 1, *(director.points(name)[:, :2] for name in start if name != "carton")])

        def room(angle: float) -> float:
            landing = start["carton"][:2] + np.outer((0.05, 0.09, 0.13), heading(angle))
            return min(KDTree(others).query(landing)[0].min(), 0.04) - 0.1 * np.linalg.norm(landing[-1] - CENTER)

        across = _broadside(director, "carton")
        yield from _tip_over(director, "carton", max(across, across + np.pi, key=room))
    for _ in range(3 - ("carton" in director.props)):
        moved = {name for name, place in start.items() if np.linalg.norm(director.center(name) - place) > 0.02}
        distance = rng.uniform(0.09, 0.12)
        name, angle = _best_push(director, rng.uniform(0, 0.3) + np.arange(24) * np.pi / 12, distance, moved)
        yield from director.push(name, angle, distance, 1.2, rng.uniform(-0.002, 0.002))
    yield from director.move_tip((*director.tip[:2], 0.06), 0.3)


def hard_moves(director: Director) -> Script:
    """Topples the carton to show a camera its underside, pushes the pair, and drags the card by pressing on it."""
    side = np.sign(director.center("carton")[1])
    yield from wait(STILL_START)
    yield from _tip_over(director, "carton", _broadside(director, "carton") + np.pi * (side > 0))
    yield from director.push("first", 0.0, 0.075, 1.0, offset=0.006)
    pressed = np.array([*director.center("card")[:2], 0.0014])
    yield from director.hop(pressed + np.array([0, 0, 0.006]), 0.75)
    yield from director.move_tip(pressed, 0.2)
    with director.event("drag", object="card"):
        yield from director.move_tip(pressed + np.array([0.04, -0.05 * side, 0]), 0.9)
    yield from director.move_tip((*director.tip[:2], 0.1), 0.4)


def orbit_then_push(director: Director) -> Script:
    with director.event("orbit"):
        yield from wait(STILL_START)
        for facing in ORBIT_FACINGS[1:]:
            yield from director.move_tip(_on_orbit(facing), 0.52, facing)
            yield from wait(0.18)
    name, angle = _best_push(director, np.linspace(0.3, 2.2, 12), 0.09, set())
    yield from director.move_tip(_on_orbit(angle), 0.6, angle)
    yield from director.push(name, angle, 0.09, 1.3)
    yield from director.move_tip((*director.tip[:2], 0.08), 0.4)
