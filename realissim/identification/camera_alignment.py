"""Takes the cameras from the scene's values to the adjusted ones, and works out what pins them."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from realissim.identification.camera_adjustment import Adjusted, adjust
from realissim.identification.camera_search import search
from realissim.identification.camera_views import Guess, Views

_REPEATS = 4  # of the adjustment at most, where it has to find the latencies by itself
_BRISK = 5.0  # px/s at which outlines must typically move, for a robot to pin the clocks


@dataclass(frozen=True, eq=False)
class Alignment:
    adjusted: Adjusted | None  # None: no camera recognised anything
    sees_links: np.ndarray  # [C] bool
    uses: np.ndarray  # [C] bool: it recognised links or objects
    held: np.ndarray  # [C, 7] bool: nothing pins these changes, so they add up to zero over the cameras


def align(views: Views) -> Alignment:
    count, guess = len(views.mounts), views.start()
    start, moves = guess.cameras, np.array([mount.moves for mount in views.mounts])
    sees_links, uses = np.zeros((2, count), bool)
    for camera in np.flatnonzero(~moves).tolist() if views.scene.links and views.frames else ():
        if (found := search(views, guess, camera, links=True, objects=False)).convincing:
            guess, sees_links[camera] = guess.with_camera(camera, found.values), True
    if sees_links.any():
        guess = replace(guess, lag=float((guess.cameras - start)[sees_links, 6].mean()))
    others, held = np.flatnonzero(~sees_links & np.isin(range(count), views.cameras)), np.zeros((count, 7), bool)
    if sees_links.any() and len(others) and views.stays:
        # Those others have had a say in the tracked poses, which would confirm their errors.
        placed = adjust(views, guess, sees_links, sees_links, held).guess
        guess = replace(placed, cameras=np.where(sees_links[:, None], placed.cameras, start))
    for camera in others.tolist():
        # With no fixed camera to tell, objects seem to move so that a moving camera's wrong latency fits.
        timed = not moves[camera] or bool(sees_links.any())
        if (found := search(views, guess, camera, links=bool(moves[camera]), objects=True, timed=timed)).convincing:
            guess, uses[camera] = guess.with_camera(camera, found.values), True
    for camera in (
        np.flatnonzero(uses & ~moves).tolist() if views.scene.links else ()
    ):  # it may have been too far off for them
        if (found := search(views, guess, camera, links=True, objects=False)).convincing:
            guess, sees_links[camera] = guess.with_camera(camera, found.values), True
    searched_in_time = sees_links.any() or not (uses & moves).any()
    sees_links |= uses & moves
    uses |= sees_links
    if not uses.any():
        return Alignment(None, sees_links, uses, held)
    held[uses, :6], held[uses, 6] = not sees_links.any(), not _robot_pins_clocks(views, guess, sees_links)
    if held[:, 6].any():
        cameras = guess.cameras.copy()
        cameras[uses, 6] -= cameras[uses, 6].mean()
        guess = replace(guess, cameras=cameras, lag=0.0)
    adjusted = adjust(views, guess, sees_links, uses, held)
    for _ in range(0 if searched_in_time else _REPEATS):
        last, adjusted = adjusted, adjust(views, adjusted.guess, sees_links, uses, held)
        step = (adjusted.guess.cameras - last.guess.cameras).ravel()
        adjusted = replace(adjusted, scatter=adjusted.scatter + np.outer(step, step))
        if (step**2 < np.diag(adjusted.covariance)).all():
            break
    return Alignment(adjusted, sees_links, uses, held)


def _robot_pins_clocks(views: Views, guess: Guess, sees_links: np.ndarray) -> bool:
    """Whether a link moves before a camera, or carries one past something."""
    probes = views.probes(guess, np.flatnonzero(sees_links[views.cameras])[::5])
    carried = np.array([mount.moves for mount in views.mounts])[views.cameras[probes.views]]
    probes = probes[carried | (probes.parts >= views.outlines.first_link)]
    return bool(len(probes)) and bool(np.sqrt((views.project(guess, probes).camera_slopes[:, 6] ** 2).mean()) > _BRISK)
