"""`Deformables`: the ropes, cloths and soft bodies of a batch of worlds, as `Simulator` steps them."""

from __future__ import annotations

from itertools import combinations
from typing import Any

import numpy as np
import warp as wp
from numpy.typing import ArrayLike
from scipy.spatial import cKDTree

from realissim.geometry import poses
from realissim.physics import particle_layout_kernels as layout
from realissim.physics.elements import Elements, elements_of
from realissim.physics.layout_kernels import Answer, ModelArrays, Mover, WorldArrays
from realissim.physics.mirror import Mirror, packed, records
from realissim.physics.particle_correction_kernels import Spring
from realissim.physics.particle_kernels import correct_particles, step_particles
from realissim.scene.description import GRAVITY, Scene, SceneObject
from realissim.scene.state import ParticleCorrection

KINDS = {"rope": layout.ROPE, "cloth": layout.CLOTH, "soft": layout.SOFT}
CALMING = {"rope": 3.0, "cloth": 4.0, "soft": 150.0}  # 1/s
GIVE = {"rope": 0.002, "cloth": 0.03, "soft": 0.1}  # of a tie's length: by how much a correction may change it
PINCH_WEIGHTS = 5.0  # one contact bears this many times the deformable's weight, and then the shape slips in
UNSEEN_SIGMA = 0.02  # m; how loosely a correction holds a particle in the directions that no camera sees
TOUCHES_PER_FACET = 3
ANSWERS_PER_FACET = 8
MAX_FIRMNESS = 100.0  # times the scene's stiffness over mass; the steps grow in number with its root
MAX_SHEAR = 0.5  # rad between a rope and the frames of its particles; a state with more is given new frames


class Deformables:
    def __init__(self, scene: Scene, solids: ModelArrays, worlds: WorldArrays, timing: wp.array) -> None:
        self._scene, device, count = scene, str(timing.device), worlds.poses.shape[0]
        parts = [elements_of(item) for item in scene.deformables]
        self._model = model = _model(scene, parts, device)
        self._masses = np.concatenate([part.masses for part in parts])
        self._inverse_inertias = np.concatenate([0 * p.masses if p.inertias is None else 1 / p.inertias for p in parts])
        self._owners, self._cell_corners = model.owners.numpy(), model.cells.numpy()["particles"][:, 0]
        self._friction, self._heaviness, self._firmness = (Mirror((count, len(parts)), float, device) for _ in range(3))
        model.friction, model.heaviness = self._friction.array, self._heaviness.array
        model.firmness = self._firmness.array

        size, facets = len(self._masses), len(model.facets)
        self._particles = Mirror((count, size), layout.Particle, device)
        self._cell_rotations = Mirror((count, len(model.cells)), wp.quat, device)
        self._remembered_count = Mirror((count,), int, device)
        self._springs = Mirror((count, size), Spring, device)

        def scratch(length: int, dtype: Any) -> wp.array:
            return wp.zeros((count, length), dtype, device=device)

        # A recorded launch holds only addresses, so the arrays are kept here.
        self._state = state = layout.ParticleWorlds()
        state.particles, state.cell_rotations = self._particles.array, self._cell_rotations.array
        state.remembered_count = self._remembered_count.array
        state.touches, state.remembered = (scratch(TOUCHES_PER_FACET * facets, layout.Touch) for _ in range(2))
        state.answers = scratch(1 << (ANSWERS_PER_FACET * facets).bit_length(), Answer)
        state.movers, state.moments = scratch(worlds.poses.shape[1], Mover), scratch(size, wp.mat33)
        state.yielding = scratch(len(scene.bodies), layout.Yielding)
        state.bounds = scratch(len(parts), layout.Box)
        state.bunches = scratch(-(-len(model.outer) // layout.BUNCH), layout.Box)
        self._tensions = scratch(len(model.ties), wp.vec2)
        self.substep, self._correct = (
            wp.launch(kernel, count, [solids, worlds, model, state, *inputs], device=device, record_cmd=True)
            for kernel, inputs in (
                (step_particles, [timing]),
                (correct_particles, [self._springs.array, self._tensions]),
            )
        )
        self._scene_masses = np.array([item.mass for item in scene.deformables])
        self.set_parameters(
            mass=self._scene_masses, friction=[item.friction for item in scene.deformables], stiffness=1
        )
        self.place(np.concatenate([_as_in_scene(item) for item in scene.deformables]), np.zeros(6))

    def set_parameters(
        self, *, mass: ArrayLike | None = None, friction: ArrayLike | None = None, stiffness: ArrayLike | None = None
    ) -> None:
        """Takes values that broadcast to [W, D]. `stiffness` multiplies every stiffness that the scene gives."""
        heaviness = self._heaviness.host if mass is None else np.asarray(mass, float) / self._scene_masses
        firmness = self._firmness.host if stiffness is None else np.asarray(stiffness, float)
        friction = self._friction.host if friction is None else np.asarray(friction, float)
        for name, values in (("mass", heaviness), ("stiffness", firmness)):
            if not (np.isfinite(values) & (values > 0)).all():
                raise ValueError(f"every {name} must be finite and positive")
        if not (np.isfinite(friction) & (friction >= 0)).all():
            raise ValueError("every friction must be finite and not negative")
        if (firmness / heaviness > MAX_FIRMNESS).any():
            raise ValueError(f"stiffness over mass may be at most {MAX_FIRMNESS:g} times that of the scene")
        for mirror, values in ((self._heaviness, heaviness), (self._firmness, firmness), (self._friction, friction)):
            mirror.host[:] = values
            mirror.upload()
        scale = self._heaviness.host[:, self._owners]
        self._particles.host["inverse_mass"] = 1 / (self._masses * scale)
        self._particles.host["inverse_inertia"] = self._inverse_inertias / scale
        self._particles.upload()

    def poses(self) -> np.ndarray:
        return np.concatenate([self._particles.host["position"], self._particles.host["rotation"]], -1, dtype=float)

    def twists(self) -> np.ndarray:
        return np.concatenate([self._particles.host["velocity"], self._particles.host["spin"]], -1, dtype=float)

    def place(self, particle_poses: np.ndarray, twists: np.ndarray) -> np.ndarray:
        """Teleports. Returns the worlds [W] in which a particle moved, and which forget their contacts."""
        particles = self._particles.host
        moved = ~(np.abs(particle_poses - self.poses()) <= 1e-6).all((1, 2))
        particles["velocity"], particles["spin"] = twists[..., :3], twists[..., 3:]
        if moved.any():
            placed = np.broadcast_to(particle_poses, (*particles.shape, 7))[moved]
            for item, own in zip(self._scene.deformables, self._scene.particle_slices, strict=True):
                if item.kind == "rope":
                    placed[:, own, 3:] = _along_rope(item.particles.positions, placed[:, own])
            particles["position"][moved], particles["rotation"][moved] = placed[..., :3], placed[..., 3:]
            for name in ("push", "drag", "held", "force", "torque"):
                particles[name][moved] = 0
            self._cell_rotations.download()
            self._remembered_count.download()
            self._cell_rotations.host[moved] = placed[:, self._cell_corners, 3:]
            self._remembered_count.host[moved] = 0
            self._cell_rotations.upload()
            self._remembered_count.upload()
        self._particles.upload()
        return moved

    def download(self) -> None:
        self._particles.download()

    def correct(self, correction: ParticleCorrection) -> np.ndarray:
        """Returns the displacements [W, P, 3]."""
        springs, stiffness = self._springs.host, correction.stiffness
        springs["compliance"] = np.linalg.inv(stiffness + np.eye(3) / UNSEEN_SIGMA**2)
        springs["target"] = correction.displacement * (np.trace(stiffness, axis1=-1, axis2=-2) > 0)[..., None]
        springs["velocity_change"] = correction.velocity_change
        before = self._particles.host["position"].astype(float)
        self._springs.upload()
        self._correct.launch()
        self._particles.download()
        for item, own in zip(self._scene.deformables, self._scene.particle_slices, strict=True):
            if item.kind == "soft":
                # It would spring back within a tick, and so turn the displacement into velocity.
                particles = self._particles.host[:, own]
                particles["held"] = _beyond_rigid(before[:, own] - particles["held"], particles["position"])
        self._particles.upload()
        return self._particles.host["position"] - before


def _beyond_rigid(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """What is left of the move of points [W, N, 3] once the nearest rigid one is taken out."""
    before, after = (points - points.mean(1, keepdims=True, dtype=float) for points in (before, after))
    left, _, right = np.linalg.svd(before.swapaxes(1, 2) @ after)
    left[..., 2] *= np.linalg.det(left @ right)[:, None]
    return after - before @ left @ right


def _as_in_scene(item: SceneObject) -> np.ndarray:
    assert item.pose is not None
    positions = poses.transform_points(item.pose, item.particles.positions)
    return np.c_[positions, np.tile(item.pose[3:], (len(positions), 1))]


def _along_rope(rest: np.ndarray, placed: np.ndarray) -> np.ndarray:
    """The orientations [W, P, 4], turned onto the rope where they stand across it."""
    held, wanted = poses.rotate(placed[..., 3:], np.gradient(rest, axis=0)), np.gradient(placed[..., :3], axis=1)
    lengths = np.linalg.norm(held, axis=-1, keepdims=True) * np.linalg.norm(wanted, axis=-1, keepdims=True)
    agreement = (held * wanted).sum(-1, keepdims=True)
    turns = np.concatenate([np.cross(held, wanted), lengths + agreement], -1) / (lengths + 1e-30) + [0, 0, 1e-9, 0]
    turned = poses.multiply_quaternions(turns / np.linalg.norm(turns, axis=-1, keepdims=True), placed[..., 3:])
    return np.where((agreement < np.cos(MAX_SHEAR) * lengths).any(1, keepdims=True), turned, placed[..., 3:])


def _model(scene: Scene, parts: list[Elements], device: str) -> layout.ParticleModel:
    structs = {"rope": layout.Segment, "cloth": layout.Panel, "soft": layout.Cell}
    structs |= {"hinges": layout.Hinge, "facets": layout.Facet, "ties": layout.Tie}
    lists: dict[str, list[np.ndarray]] = {name: [] for name in structs}

    def append(name: str, added: np.ndarray, first: int) -> tuple[int, int]:
        for field in {"particles", "first", "a", "b"}.intersection(added.dtype.names or ()):
            added[field] += first
        start = sum(map(len, lists[name]))
        lists[name].append(added)
        return start, start + len(added)

    items, outer = records(layout.Deformable, len(parts)), []
    for record, item, part, own in zip(items, scene.deformables, parts, scene.particle_slices, strict=True):
        facets, ties = _facets(item), _ties(item)
        touched = np.unique(facets["particles"])
        outer.append(own.start + touched[cKDTree(item.particles.positions[touched], layout.BUNCH).indices])
        record["kind"], record["particles"] = KINDS[item.kind], (own.start, own.stop)
        record["elements"] = append(item.kind, part.records, own.start)
        record["hinges"] = append("hinges", part.hinges, own.start)
        record["facets"] = append("facets", facets, own.start)
        append("ties", ties, own.start)
        spacing = np.quantile(np.linalg.norm(ties["span"], axis=1), 0.2)
        record["radius"], record["spacing"] = item.particles.radii[0], spacing
        record["rate"], record["bend_rate"], record["calming"] = part.rate, part.bend_rate, CALMING[item.kind]
        record["pinch"] = max(PINCH_WEIGHTS * GRAVITY * item.mass, 4 * item.material.youngs_modulus * spacing**2)

    model = layout.ParticleModel()
    model.deformables = packed(layout.Deformable, [items], device)
    model.segments, model.panels, model.cells, model.hinges, model.facets, model.ties = (
        packed(struct, lists[name], device) for name, struct in structs.items()
    )
    owners = np.repeat(np.arange(len(parts)), [len(part.masses) for part in parts])
    model.owners, model.outer = (wp.array(values, int, device=device) for values in (owners, np.concatenate(outer)))
    model.up, model.ground_level = wp.vec3(*scene.ground[:3]), -scene.ground[3]
    return model


def _pairs(members: np.ndarray) -> np.ndarray:
    """[N, 2] of those that share a row."""
    pairs = members[:, list(combinations(range(members.shape[1]), 2))].reshape(-1, 2)
    return np.unique(np.sort(pairs, 1), axis=0)


def _facets(item: SceneObject) -> np.ndarray:
    assert item.elements is not None
    faces = np.zeros((0, 3), int) if item.surface is None else item.surface.faces
    edges = _pairs(faces if len(faces) else item.elements)
    groups = faces, edges[:, [0, 1, 1]], np.unique(edges)[:, None].repeat(3, 1)
    facets = records(layout.Facet, sum(map(len, groups)))
    facets["particles"], facets["corners"] = np.concatenate(groups), np.repeat([3, 2, 1], list(map(len, groups)))
    return facets


def _ties(item: SceneObject) -> np.ndarray:
    assert item.elements is not None
    a, b = _pairs(item.elements).T
    ties = records(layout.Tie, len(a))
    ties["a"], ties["b"], ties["span"] = a, b, item.particles.positions[b] - item.particles.positions[a]
    ties["give"] = GIVE[item.kind] ** 2 * (ties["span"] ** 2).sum(1)
    return ties
