"""Readings of a lab whose motion a test writes down or simulates, as a perfect tracker would give them."""

from dataclasses import replace
from functools import cache

import numpy as np
from tabletop import START_NS, at, camera, gantry, mesh

from realissim.geometry import poses
from realissim.identification.measure_shapes import Shapes
from realissim.identification.measures import Measures, Reading
from realissim.physics.simulator import Simulator
from realissim.scene.batches import States, link_poses, to_state
from realissim.scene.description import Scene
from realissim.scene.objects import object_from_mesh
from realissim.scene.state import CameraSnapshot, Status

RATE, START = 30, START_NS / 1e9
TOUCHING = -0.075  # the slide at which the paddle meets a block at the origin
SEEN = CameraSnapshot(poses.IDENTITY, 0.0, False, 0.2, 1.0)


@cache
def shapes(*names):
    block = object_from_mesh("", mesh("box"), color=(0.8, 0.1, 0.1))
    objects = tuple(replace(block, name=name, pose=at(0.11 * i, yaw=0), friction=0.6) for i, name in enumerate(names))
    return Shapes(Scene((camera("front"), camera("left")), (gantry((0, 0, 0.061)),), objects))


def ramp(time, start, end, distance):
    return distance * np.clip((time - start) / (end - start), 0, 1)


def reading(shapes, tick, state, status=Status.TRACKED, cameras=None, framed=("front", "left")):
    count, cameras = len(shapes.names), {"front": SEEN, "left": SEEN} | (cameras or {})
    time_ns = START_NS + tick * 10**9 // RATE
    return Reading(time_ns, state, (status,) * count, np.zeros(count), cameras, frozenset(framed), ({},) * count)


def scripted(seconds, slide=lambda t: -0.3, extras=lambda t: {}, **paths):
    """Each path gives an object's x, or its x, y and z, at a time. Tracking adds 0.2 mm of noise."""
    own, rng, readings = shapes(*paths), np.random.default_rng(0), []
    for tick in range(round(seconds * RATE)):
        time = tick / RATE
        X_WO = {name: at(*np.atleast_1d(path(time)), yaw=0)[None] for name, path in paths.items()}
        for pose in X_WO.values():
            pose[0, :3] += rng.normal(0, 2e-4, 3)
        state = to_state(own.scene, States(X_WO, {"gantry": np.array([[slide(time)]])}))
        readings.append(reading(own, tick, state, **extras(time)))
    return own, Measures.of(own, readings)


def simulated(seconds, slide, friction=0.6, late_ticks=0):
    """The paddle moves a block whose friction the scene gives as 0.6, and which the cameras may show late."""
    own = shapes("block")
    scene = replace(own.scene, objects=(replace(own.items[0], friction=friction),))
    simulator, states = Simulator(scene), []
    simulator.set_state(to_state(scene, States({"block": at(yaw=0)[None]}, {"gantry": np.array([[slide(0)]])})))
    for tick in range(round(seconds * RATE)):
        simulator.step(1 / RATE, link_poses(scene, {"gantry": np.array([[slide(tick / RATE)]])}, 1)[0])
        states.append(simulator.state())
    shown = [states[max(tick - late_ticks, 0)] for tick in range(len(states))]
    return own, [
        reading(own, tick, replace(seen, link_poses=state.link_poses))
        for tick, (state, seen) in enumerate(zip(states, shown, strict=True))
    ]
