"""What happens in each scenario. A script acts on the layout's first prop unless it says otherwise."""

from __future__ import annotations

import numpy as np

from realissim.geometry import poses
from realissim.rig import arm
from realissim.rig.director import BACK_OFF, Director, Script, together, wait
from realissim.rig.staging import CENTER, heading, resting, turned

STILL_START = 0.2  # s before the arm first moves


def _subject(director: Director) -> str:
    return next(iter(director.props))


def _push_about(director: Director, count: int) -> Script:
    """Off-centre pushes, which turn the prop, towards points spread round the middle of the workspace."""
    name, rng = _subject(director), director.rng
    angle = director.bearing(name, CENTER) + rng.uniform(-0.5, 0.5)
    for _ in range(count):
        offset = rng.choice([-1, 1]) * rng.uniform(0.12, 0.22) * director.props[name].shape.extents.max()
        bearing = director.bearing(name, CENTER + 0.07 * heading(angle))
        yield from director.push(name, bearing, rng.uniform(0.08, 0.1), 1.0, offset)
        angle += rng.uniform(1.9, 2.6)


def go_home(director: Director) -> Script:
    """Takes the arm back to where it started, so that it does not jump when a scenario starts over."""
    layout, (x, y, z) = director.world.layout, director.tip
    yield from director.move_tip((0.95 * x, 0.95 * y, max(z, 0.15)), 0.5)  # inwards, to stay within reach
    yield from together(director.move_tip(layout.tip, 0.7, layout.facing), director.move_fingers(arm.OPENING, 0.7))
    yield from wait(0.2)


def three_pushes(director: Director) -> Script:
    yield from wait(STILL_START)
    yield from _push_about(director, 3)
    yield from wait(0.2)


def sample(director: Director) -> Script:
    name = _subject(director)
    yield from wait(STILL_START)
    for angle, distance, offset in ((1.5, 0.15, -0.03), (-2.2, 0.12, -0.028), (-0.3, 0.12, 0.028)):
        yield from director.push(name, angle, distance, 1.25, offset)
    yield from director.move_tip(director.tip + np.array([-0.01, 0, 0.09]), 0.5)


def topple(director: Director) -> Script:
    """Slides the tall box with a low push, tips it over with a high one, and pushes it where it lies."""
    name = _subject(director)

    def across() -> float:
        x, y, _ = poses.rotate(director.world.prop_pose(name)[3:], np.array([0.0, 1.0, 0.0]))
        return float(np.arctan2(y, x))

    _, thickness, height = director.props[name].shape.extents
    yield from wait(STILL_START)
    yield from director.push(name, across(), 0.03, 0.6)
    with director.event("topple", object=name):
        yield from director.push(name, across(), 1.25 * thickness, 0.8, height=0.8 * height)
        yield from wait(0.6)
    yield from director.push(name, director.bearing(name, CENTER) + 0.9, 0.07, 0.9, offset=0.01)
    yield from wait(0.2)


def collide(director: Director) -> Script:
    """Drives the first prop into the second and both into the third, then the third into the wall."""
    first, second, third, wall = director.props

    def gap() -> float:
        return float(director.points(wall)[:, 0].min() - director.points(third)[:, 0].max())

    yield from wait(STILL_START)
    yield from director.push(first, director.bearing(first, director.center(second)[:2]), 0.13, 1.9)
    yield from director.push(third, 0.0, gap(), 0.9)
    with director.event("push", object=third):
        # The prop turned as it went and fell short. Overshooting would crush it into the wall.
        for slack in (BACK_OFF, 0.001):
            yield from director.move_tip(director.tip + np.array([gap() + slack, 0, 0]), 0.25)
    yield from director.move_tip(director.tip + np.array([-0.01, 0, 0.1]), 0.5)
    yield from wait(0.2)


def occluded(director: Director) -> Script:
    name, rng = _subject(director), director.rng
    side = rng.choice([-1, 1])
    facing = np.pi - side * rng.uniform(0.65, 0.9)  # it reaches in between two cameras

    def palm(xy: np.ndarray, z: float, turn: float = 0.0) -> np.ndarray:
        return poses.make((*xy, z), turned((0, 0, 1), facing + turn))

    start, top = director.world.prop_pose(name)[:2], director.props[name].shape.extents[2]
    dragged, carried = start + np.array([0.02, -0.09 * side]), start + np.array([-0.03, 0.02 * side])
    behind, grip = -0.128 * heading(facing), top + 0.016  # the prop is then under the fingertips, partly in sight

    def hand() -> Script:
        director.hand = palm(start - 0.6 * heading(facing), 0.25)
        yield from wait(0.5)
        with director.event("hand", object=name):
            yield from director.move_hand(palm(start, 0.07), 0.6)
            yield from director.move_hand(palm(start, top / 2 + 0.005), 0.2)
            with director.event("hidden", object=name):
                yield from wait(0.7)
            yield from director.move_hand(palm(start + behind, grip), 0.4)
            with director.event("hand_drag", object=name):
                yield from director.move_hand(palm(dragged + behind, grip, 0.3), 0.9, name)
            with director.event("hand_lift", object=name, height_m=0.08):
                yield from director.move_hand(palm(dragged + behind, grip + 0.08, 0.3), 0.5, name)
                yield from director.move_hand(palm(carried + behind, grip + 0.08), 0.6, name)
                yield from director.move_hand(palm(carried + behind, grip), 0.5, name)
            yield from director.move_hand(palm(carried - 0.7 * heading(facing), 0.35), 0.6)
        yield from wait(0.5)

    def light() -> Script:
        yield from wait(2.6)
        yield from director.fade_light(0.6, 0.3)
        yield from wait(1.6)
        yield from director.fade_light(0.9, 1.0)

    yield from together(hand(), light())


def jump(director: Director) -> Script:
    name, rng = _subject(director), director.rng
    shape = director.props[name].shape
    yield from wait(STILL_START)
    yield from _push_about(director, 1)
    yield from director.move_tip((*director.tip[:2], 0.16), 0.45)
    landing = director.center(name)[:2] + 0.15 * heading(director.bearing(name, CENTER) + rng.uniform(-0.4, 0.4))
    on_its_side = poses.multiply_quaternions(
        turned((0, 0, 1), rng.uniform(-np.pi, np.pi)), turned((1, 0, 0), np.pi / 2)
    )
    director.teleport(name, resting(shape, landing, on_its_side))
    yield from wait(1.3)
    yield from _push_about(director, 1)
    yield from wait(0.3)


def camera_faults(director: Director) -> Script:
    freezing, vanishing, bumped = director.rng.permutation(list(director.sensors)).tolist()

    def faults() -> Script:
        yield from wait(1.0)
        yield from director.freeze_camera(freezing, 1.2)
        yield from wait(0.7)
        director.bump_camera(bumped, director.rng.uniform(2, 3))
        yield from wait(0.7)
        yield from director.silence_camera(vanishing, 1.5)

    yield from together(three_pushes(director), faults())


def shoves(director: Director) -> Script:
    """The pusher peaks at about 0.8 m/s and stops short, so that the prop slides on alone."""
    name, rng = _subject(director), director.rng
    yield from wait(STILL_START)
    for _ in range(3):
        bearing = director.bearing(name, CENTER)
        yield from director.push(name, bearing, 0.06, 0.19, rng.uniform(-0.004, 0.004), run_up=0.04)
        yield from wait(0.6)
