"""Scripts: generators that act on the rig and yield once for each step of its world."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import zip_longest
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from realissim.geometry import poses
from realissim.rig import arm
from realissim.rig.layout import Layout
from realissim.rig.model import STEP_NS
from realissim.rig.sensor import Sensor
from realissim.rig.staging import heading, turned
from realissim.rig.world import World

Script = Iterator[None]

PUSH_HEIGHT = 0.006  # m, of the tip over the table
RUN_UP = 0.012  # m between pusher and prop before a push
BACK_OFF = 0.006  # m that the pusher withdraws after one


def progress(seconds: float) -> Iterator[float]:
    """A fraction for each step, ending at 1."""
    steps = round(seconds * 1e9 / STEP_NS)
    return ((step + 1) / steps for step in range(steps))


def eased(fraction: float) -> float:
    """Starts and ends at rest, and peaks at 1.5 times the mean speed."""
    fraction = min(max(fraction, 0.0), 1.0)
    return fraction * fraction * (3 - 2 * fraction)


def wait(seconds: float) -> Script:
    return (None for _ in progress(seconds))


def together(*scripts: Script) -> Script:
    return (None for _ in zip_longest(*scripts))


class Director:
    """A world with its sensors, the moves that scripts are made of, and a log of what was done."""

    def __init__(self, layout: Layout, rng: np.random.Generator) -> None:
        self.rng = rng
        self.world = World(layout)
        self.props = {prop.name: prop for prop in layout.props}
        self.deformables = {deformable.name: deformable for deformable in layout.deformables}
        self.sensors = {camera.name: Sensor(camera, rng.spawn(1)[0]) for camera in layout.cameras}
        self.events: list[dict[str, Any]] = []  # type, start and end (s on the world's clock), and details
        self.tip, self.facing, self.lean = layout.tip, layout.facing, 0.0  # as last commanded
        self.opening = arm.OPENING
        self.hand = poses.make((0, 0, -5))

    def perform(self, script: Script) -> Iterator[int]:
        """Steps the world through a script, and yields the time in ns of every state from the first on."""
        yield self.world.time_ns
        for _ in script:
            self.world.step()
            yield self.world.time_ns

    def note(self, kind: str, **details: Any) -> dict[str, Any]:
        now = self.world.time_ns / 1e9
        self.events.append({"type": kind, "start": now, "end": now, **details})
        return self.events[-1]

    @contextmanager
    def event(self, kind: str, **details: Any) -> Iterator[None]:
        entry = self.note(kind, **details)
        yield
        entry["end"] = self.world.time_ns / 1e9

    def center(self, name: str) -> np.ndarray:
        """An object's centre of mass in the world."""
        if name in self.deformables:
            return self.world.nodes(name).mean(0)
        return poses.transform_points(self.world.prop_pose(name), self.props[name].shape.mesh.center_mass)

    def points(self, name: str) -> np.ndarray:
        """A dense sample [N, 3] of a prop's surface in the world, or a deformable's nodes."""
        if name in self.deformables:
            return self.world.nodes(name)
        return poses.transform_points(self.world.prop_pose(name), self.props[name].shape.surface_points(4000))

    def bearing(self, name: str, goal: ArrayLike) -> float:
        """The direction from a prop to a point on the table, in radians from +x."""
        dx, dy = np.asarray(goal) - self.center(name)[:2]
        return float(np.arctan2(dy, dx))

    def move_tip(self, goal: ArrayLike, seconds: float, facing: float | None = None, lean: float = 0.0) -> Script:
        """`facing` and `lean` are those of `arm.joints_for_tip`. Without a `facing`, the tool keeps its own."""
        start, start_facing, start_lean = self.tip, self.facing, self.lean
        for fraction in progress(seconds):
            self.lean = start_lean + eased(fraction) * (lean - start_lean)
            if facing is not None:
                self.facing = start_facing + eased(fraction) * (facing - start_facing)
            self._command(start + eased(fraction) * (np.asarray(goal) - start))
            yield

    def hop(self, goal: np.ndarray, seconds: float) -> Script:
        """Takes the tip up over every prop, across and down."""
        start = self.tip
        top = 0.025 + max(self.points(name)[:, 2].max() for name in self.world.layout.names)
        top = max(top, start[2], goal[2])
        for fraction in progress(seconds):
            tip = start + eased((fraction - 0.22) / 0.56) * (goal - start)
            rise, fall = eased(fraction / 0.32), eased((fraction - 0.68) / 0.32)
            tip[2] = start[2] + rise * (top - start[2]) + fall * (goal[2] - top)
            self._command(tip)
            yield

    def push(
        self,
        name: str,
        angle: float,
        distance: float,
        seconds: float,
        offset: float = 0.0,
        height: float = PUSH_HEIGHT,
        run_up: float = RUN_UP,
    ) -> Script:
        """Pushes along a line that passes `offset` m left of the centre of mass, for `distance` m after contact.

        Getting there and backing off take another 0.85 s.
        """
        along, left = heading(angle), heading(angle + np.pi / 2)
        origin = self.center(name)[:2] + offset * left
        points = self.points(name)[:, :2] - origin
        aside = np.abs(points @ left)
        # The margin keeps the descending pusher clear of a side that runs along the line.
        contact = (points @ along)[aside < max(arm.PUSHER_RADIUS + 0.002, aside.min() + 0.002)].min()

        def on_line(travel: float) -> np.ndarray:
            return np.array([*(origin + (contact - arm.PUSHER_RADIUS + travel) * along), height])

        yield from self.hop(on_line(-run_up), 0.75)
        with self.event("push", object=name):
            yield from self.move_tip(on_line(distance), seconds)
        yield from self.move_tip(on_line(distance - BACK_OFF), 0.1)

    def move_fingers(self, opening: float, seconds: float) -> Script:
        """Commands the gap between the fingers, in metres. An object in the way is squeezed."""
        start = self.opening
        for fraction in progress(seconds):
            self.opening = start + eased(fraction) * (opening - start)
            self._command(self.tip)
            yield

    def move_hand(self, goal: np.ndarray, seconds: float, holding: str | None = None) -> Script:
        """Moves the hand to a pose; a prop that it is holding moves rigidly with it."""
        start = self.hand
        X_HO = poses.compose(poses.invert(start), self.world.prop_pose(holding)) if holding else poses.IDENTITY
        for fraction in progress(seconds):
            self.hand = poses.interpolate(start, goal, eased(fraction))
            self.world.place_hand(self.hand)
            if holding:
                self.world.place_prop(holding, poses.compose(self.hand, X_HO))
            yield

    def fade_light(self, brightness: float, seconds: float) -> Script:
        start = self.world.brightness
        with self.event("lighting", factor=brightness):
            for fraction in progress(seconds):
                self.world.brightness = start + fraction * (brightness - start)
                yield

    def teleport(self, name: str, X_WO: np.ndarray) -> None:
        move = poses.displacement(self.world.prop_pose(name), X_WO)
        distance, angle = np.linalg.norm(move[:3]), np.degrees(np.linalg.norm(move[3:]))
        self.note("jump", object=name, distance_m=round(float(distance), 3), angle_deg=round(float(angle), 1))
        self.world.place_prop(name, X_WO)

    def freeze_camera(self, name: str, seconds: float) -> Script:
        with self.event("freeze", camera=name):
            self.sensors[name].frozen = True
            yield from wait(seconds)
            self.sensors[name].frozen = False

    def silence_camera(self, name: str, seconds: float) -> Script:
        with self.event("dropout", camera=name):
            self.sensors[name].silent = True
            yield from wait(seconds)
            self.sensors[name].silent = False

    def bump_camera(self, name: str, degrees: float) -> None:
        """Turns the camera about an axis in its image plane, for good."""
        turn = poses.make(orientation=turned((*heading(self.rng.uniform(-np.pi, np.pi)), 0), np.radians(degrees)))
        mount = self.world.camera_mounts[name] = poses.compose(self.world.camera_mounts[name], turn)
        pose = {"position": mount[:3].tolist(), "orientation": mount[3:].tolist()}
        self.note("bump", camera=name, angle_deg=round(degrees, 2), pose=pose)

    def _command(self, tip: np.ndarray) -> None:
        self.tip = tip
        joints = arm.joints_for_tip(tip, self.facing, self.lean)
        self.world.set_joint_targets(np.append(joints, self.opening / 2) if self.world.layout.has_gripper else joints)
