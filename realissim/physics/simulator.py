"""`Simulator`: a batch of worlds of one scene. Each call is one kernel launch, with a thread per world."""

from __future__ import annotations

import numpy as np
import warp as wp

from realissim.geometry import poses
from realissim.physics.collision_kernels import PAIR_CONTACTS
from realissim.physics.contact_kernels import Row
from realissim.physics.correction_kernels import Pull, correct_worlds
from realissim.physics.layout_kernels import NOT_FINITE, Answer, Contact, Mover, WorldArrays
from realissim.physics.mirror import Mirror
from realissim.physics.model import Model
from realissim.physics.step_kernels import step_worlds
from realissim.scene.description import Scene
from realissim.scene.state import Correction, State

MAX_DT = 10.0  # s; far beyond it, single precision could no longer count the substeps
NEIGHBOURS = 6  # shapes per body for whose contacts there is room
SPARE_CONTACTS = 512  # room for one pair before it is thinned
ANSWERS_PER_BODY = 4096  # distances that a world remembers
UNSEEN_SIGMA = 0.3  # m; how loosely a correction holds a body in the directions that no camera sees


class SimulationError(RuntimeError):
    """The physics cannot go on from this state."""


class Simulator:
    """Bodies without a pose, and all links, start inactive; `set_state` activates them."""

    def __init__(self, scene: Scene, worlds: int = 1, device: str = "cpu") -> None:
        self.scene, self.worlds = scene, worlds
        self.model = model = Model(scene, worlds, device)
        bodies, shapes = len(scene.bodies), model.shape_count
        capacity = bodies * min(shapes - 1, NEIGHBOURS) * PAIR_CONTACTS + SPARE_CONTACTS

        self._poses = Mirror((worlds, shapes), wp.transform, device)
        self._twists = Mirror((worlds, bodies), wp.spatial_vector, device)
        self._active = Mirror((worlds, shapes), wp.uint8, device)
        self._health = Mirror((worlds,), int, device)
        self._remembered_count = Mirror((worlds,), int, device)
        self._link_targets = Mirror((worlds, len(scene.links)), wp.transform, device)
        self._duration = Mirror((1,), float, device)
        self._support = Mirror((worlds, bodies), wp.spatial_matrix, device)
        self._pulls = Mirror((worlds, bodies), Pull, device)

        # A recorded launch holds only addresses, so the arrays are kept here.
        self._arrays = arrays = WorldArrays()
        arrays.poses, arrays.twists, arrays.active = self._poses.array, self._twists.array, self._active.array
        arrays.health, arrays.remembered_count = self._health.array, self._remembered_count.array
        arrays.movers = wp.zeros((worlds, shapes), Mover, device=device)
        arrays.contacts = wp.zeros((worlds, capacity), Contact, device=device)
        arrays.remembered = wp.zeros((worlds, capacity), Contact, device=device)
        arrays.answers = wp.zeros((worlds, 1 << (ANSWERS_PER_BODY * bodies - 1).bit_length()), Answer, device=device)
        self._rows = wp.zeros((worlds, capacity), Row, device=device)
        self._forgiven = wp.zeros((worlds, bodies, shapes), float, device=device)
        step_inputs = [self._rows, self._link_targets.array, self._duration.array, self._support.array]
        self._step, self._correct = (
            wp.launch(kernel, worlds, [model.arrays, arrays, *inputs], device=device, record_cmd=True)
            for kernel, inputs in ((step_worlds, step_inputs), (correct_worlds, [self._pulls.array, self._forgiven]))
        )
        self._place_as_in_scene()
        placed = [
            poses.compose(
                item.pose, poses.make(item.particles.positions, np.tile(poses.IDENTITY[3:], (len(item.particles), 1)))
            )
            for item in scene.deformables
        ]
        self._particle_poses = np.tile(np.concatenate([np.zeros((0, 7)), *placed]), (worlds, 1, 1))
        self._particle_twists = np.zeros((*self._particle_poses.shape[:2], 6))
        self.particle_displacements = np.zeros((*self._particle_poses.shape[:2], 3))

    def state(self) -> State:
        """A copy. A twist is that of the centre of mass."""
        all_poses, active = self._poses.host.astype(float), self._active.host.astype(bool)
        bodies, links = self.model.bodies, self.model.links
        twists = self._twists.host.astype(float)
        return State(
            all_poses[:, bodies],
            twists,
            active[:, bodies],
            all_poses[:, links],
            active[:, links],
            self._particle_poses.copy(),
            self._particle_twists.copy(),
        )

    def set_state(self, state: State) -> None:
        """Teleports. A state of one world is given to all. A body that was moved has no support until the next step."""
        _require_finite(body_poses=state.body_poses, body_twists=state.body_twists, link_poses=state.link_poses)
        bodies, links = self.model.bodies, self.model.links
        body_poses, link_poses = _normalised(state.body_poses), _normalised(state.link_poses)
        moved = np.abs(body_poses - self._poses.host[:, bodies]).max(-1) > 1e-6
        moved |= state.body_active != self._active.host[:, bodies]
        if moved.any():
            self._remembered_count.download()
            self._remembered_count.host[moved.any(1)] = 0
            self._remembered_count.upload()
            self._support.host[moved] = 0
        self._poses.host[:, bodies], self._poses.host[:, links] = body_poses, link_poses
        self._active.host[:, bodies], self._active.host[:, links] = state.body_active, state.link_active
        self._twists.host[:] = state.body_twists
        self._particle_poses[:], self._particle_twists[:] = state.particle_poses, state.particle_twists
        for mirror in (self._poses, self._active, self._twists):
            mirror.upload()

    def step(self, dt: float, link_poses: np.ndarray | None = None) -> None:
        """Advances by `dt` seconds, in which the links move evenly to `link_poses` [W, L, 7] or stay where they are."""
        if not 0 < dt <= MAX_DT:
            raise ValueError(f"dt must be above 0 and at most {MAX_DT} s, not {dt}")
        if link_poses is None:
            link_poses = self._poses.host[:, self.model.links]
        _require_finite(link_poses=link_poses)
        self._link_targets.host[:] = link_poses
        self._duration.host[0] = dt
        self._link_targets.upload()
        self._duration.upload()
        self._run(self._step)
        self._support.download()

    def correct(self, correction: Correction) -> np.ndarray:
        """Moves the bodies as near to where they were seen as contacts allow. Returns the displacements [W, B, 6]."""
        stiffness = correction.stiffness
        _require_finite(displacement=correction.displacement, stiffness=stiffness, twist_change=correction.twist_change)
        axes = poses.rotation_matrix(self._poses.host[:, self.model.bodies, 3:].astype(float))
        unseen = np.zeros((*axes.shape[:2], 6, 6))
        unseen[..., :3, :3] = np.eye(3)
        unseen[..., 3:, 3:] = axes @ self.model.gyration @ axes.swapaxes(-1, -2)
        pulls = self._pulls.host
        pulls["compliance"] = np.linalg.inv(stiffness + unseen / UNSEEN_SIGMA**2)
        pulls["target"] = correction.displacement * (np.trace(stiffness, axis1=-1, axis2=-2) > 0)[..., None]
        pulls["twist_change"] = correction.twist_change
        self._pulls.upload()
        self._run(self._correct)
        self._pulls.download()
        return pulls["applied"].astype(float)

    def support(self) -> np.ndarray:
        """[W, B, 6, 6]: the mean of J J^T, with J = [n, r x n], over the points on which each body rests; else zero."""
        return self._support.host.astype(float)

    def _place_as_in_scene(self) -> None:
        placed, active = self._poses.host, self._active.host
        placed[:] = poses.IDENTITY
        for items, first in ((self.scene.bodies, 0), (self.scene.fixtures, self.model.fixtures.start)):
            for index, item in enumerate(items, first):
                if item.pose is not None:
                    placed[:, index], active[:, index] = item.pose, True
        # The ground is the xy plane of its frame.
        normal, offset = self.scene.ground[:3], self.scene.ground[3]
        placed[:, -1], active[:, -1] = poses.make(-offset * normal, [-normal[1], normal[0], 0, 1 + normal[2]]), True
        self._poses.upload()
        self._active.upload()

    def _run(self, launch: wp.Launch) -> None:
        launch.launch()
        for mirror in (self._poses, self._twists, self._health):
            mirror.download()
        if self._health.host.any():
            world = int(np.flatnonzero(self._health.host)[0])
            if self._health.host[world] == NOT_FINITE:
                raise SimulationError(
                    f"the motion of a body in world {world} is no longer finite; it keeps its last good state"
                )
            raise SimulationError(f"world {world} has more contacts than the {self._rows.shape[1]} there is room for")


def _require_finite(**arrays: np.ndarray) -> None:
    for name, values in arrays.items():
        if not np.isfinite(values).all():
            raise ValueError(f"{name} holds NaN or infinity at {np.argwhere(~np.isfinite(values))[0].tolist()}")


def _normalised(given: np.ndarray) -> np.ndarray:
    if not given[..., 3:].any(-1).all():
        raise ValueError("a pose has a quaternion of zero length")
    return poses.make(given[..., :3], given[..., 3:])
