"""Layouts and scripts with a rope, a cloth or a soft body."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from realissim.geometry import poses
from realissim.rig import arm, deformables, shapes, textures
from realissim.rig.deformables import Deformable
from realissim.rig.director import PUSH_HEIGHT, RUN_UP, Director, Script, wait
from realissim.rig.layout import Layout, Prop
from realissim.rig.scripts import STILL_START
from realissim.rig.staging import CENTER, heading, random_layout, random_prop, turned, vivid_color, with_first_depth

Print = Callable[[np.random.Generator, np.ndarray], np.ndarray]


def on_table(xy: np.ndarray, yaw: float) -> np.ndarray:
    return poses.make((*xy, 0), turned((0, 0, 1), yaw))


def coat(rng: np.random.Generator, seed: int, printed: Print) -> np.ndarray:
    """Even seeds are plain."""
    color = vivid_color(rng.uniform(), rng.uniform(0.6, 0.9), rng.uniform(0.65, 0.9))
    return printed(rng, color) if seed % 2 else textures.plain(color)


def around(rng: np.random.Generator, deformable: Deformable, props: Sequence[Prop] = ()) -> Layout:
    return replace(with_first_depth(random_layout(rng, props)), deformables=(deformable,))


def rope(rng: np.random.Generator, seed: int) -> Layout:
    place, length = on_table(CENTER - (0.02, 0), np.pi / 2 + rng.uniform(-0.3, 0.3)), rng.uniform(0.3, 0.45)
    return around(rng, deformables.rope(rng, place, length, coat(rng, seed, textures.braid)))


def cloth(rng: np.random.Generator, seed: int) -> Layout:
    place, size = on_table(CENTER, rng.uniform(-np.pi, np.pi)), rng.uniform(0.17, 0.23, 2)
    layout = around(rng, deformables.cloth(rng, place, size, coat(rng, seed, textures.plaid)))
    return replace(layout, arm_friction=1.5)  # a rubber tip, or the cloth would stay with the table


def soft(rng: np.random.Generator, seed: int) -> Layout:
    place = on_table(CENTER + rng.uniform(-0.03, 0.03, 2), rng.uniform(-np.pi, np.pi))
    size = rng.uniform((0.09, 0.065, 0.045), (0.13, 0.09, 0.06))
    return around(rng, deformables.soft(rng, place, size, coat(rng, seed, textures.spots)))


def rope_and_block(rng: np.random.Generator) -> Layout:
    hue, side = rng.uniform(), rng.choice([-1, 1])
    place = on_table(CENTER + np.array([0, 0.01 * side]), rng.uniform(-0.2, 0.2))
    cord = deformables.rope(rng, place, rng.uniform(0.28, 0.32), textures.braid(rng, vivid_color(hue)))
    shape = shapes.prism(str(rng.choice(["box", "trapezoid"])), rng.uniform(0.07, 0.09), rng.uniform(0.03, 0.04))
    block = random_prop(rng, "block", shape, CENTER - (0, 0.08 * side), rng.uniform(-0.2, 0.2))
    return around(rng, replace(cord, young=1e4), [replace(block, color=vivid_color(hue + 0.4))])


def _bend(director: Director, fraction: float, toward: np.ndarray, distance: float) -> Script:
    """Pushes the rope across itself, that far along it, to the side that lies more towards a direction."""
    nodes = director.world.nodes("rope")
    index = round(fraction * (len(nodes) - 1))
    dx, dy, _ = nodes[index + 1] - nodes[index - 1]
    across = np.array([-dy, dx, 0]) / np.hypot(dx, dy)
    across *= np.sign(across[:2] @ toward)
    clearance = director.deformables["rope"].radius + arm.PUSHER_RADIUS
    contact = np.array([*nodes[index, :2], PUSH_HEIGHT / 4]) - clearance * across
    yield from director.hop(contact - RUN_UP * across, 0.7)
    with director.event("push", object="rope"):
        yield from director.move_tip(contact + distance * across, 1.2)
    yield from director.move_tip(director.tip - 0.008 * across, 0.1)


def _withdraw(director: Director) -> Script:
    return director.move_tip((*director.tip[:2], 0.09), 0.4)


def bend_rope(director: Director) -> Script:
    rng = director.rng
    yield from wait(STILL_START)
    yield from _bend(director, rng.uniform(0.42, 0.58), heading(0), rng.uniform(0.09, 0.12))
    for fraction, toward in zip(rng.permutation([0.2, 0.8]), (np.pi, 0), strict=True):
        yield from _bend(director, fraction + rng.uniform(-0.04, 0.04), heading(toward), rng.uniform(0.07, 0.09))
    yield from _withdraw(director)


def wrinkle_cloth(director: Director) -> Script:
    """Presses on the cloth and drags: one corner inwards, that corner out again, and another inwards."""
    rng, sheet = director.rng, director.deformables["cloth"]
    assert sheet.uv is not None
    first = rng.choice([0.14, 0.86], 2)
    yield from wait(STILL_START)
    for corner, distance in ((first, 0.09), (first, -0.12), ((1 - first[0], first[1]), 0.1)):
        nodes = director.world.nodes("cloth")
        spot = nodes[np.linalg.norm(sheet.uv - corner, axis=1).argmin()]
        inward = (nodes.mean(0) - spot)[:2]
        way = heading(np.arctan2(inward[1], inward[0]) + rng.uniform(-0.3, 0.3))
        yield from director.hop(spot + np.array([0, 0, 0.008]), 0.6)
        yield from director.move_tip((*spot[:2], 1.1 * sheet.radius), 0.2)
        with director.event("drag", object="cloth"):
            yield from director.move_tip(director.tip + np.array([*(distance * way), 0]), 1.1)
        yield from director.move_tip(director.tip + np.array([0, 0, 0.015]), 0.12)
    yield from _withdraw(director)


def squash_and_push(director: Director) -> Script:
    rng, top = director.rng, director.deformables["sponge"].top
    yield from wait(STILL_START)
    yield from director.hop(top + np.array([0, 0, 0.008]), 0.6)
    with director.event("squash", object="sponge"):
        yield from director.move_tip(top * (1, 1, rng.uniform(0.56, 0.64)), 0.7)
        yield from wait(0.4)
        yield from director.move_tip(top + np.array([0, 0, 0.008]), 0.6)
    for side in rng.permutation([-1, 1]):
        bearing = director.bearing("sponge", CENTER + np.array([0, 0.06 * side]))
        yield from director.push("sponge", bearing, rng.uniform(0.07, 0.09), 1.0, 0.01 * side, height=0.01)
    yield from _withdraw(director)


def block_into_rope(director: Director) -> Script:
    across = np.pi / 2 * -np.sign(director.center("block")[1])
    yield from wait(STILL_START)
    yield from director.push("block", across, 0.12, 1.5)
    yield from _bend(director, 0.88, heading(across), 0.06)
    yield from director.push("block", np.pi, 0.05, 0.8)
    yield from _withdraw(director)
