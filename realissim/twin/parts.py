"""Where a snapshot puts the parts of `Scene.gaussians`."""

from __future__ import annotations

import numpy as np

from realissim.scene.description import Scene
from realissim.scene.state import Status
from realissim.twin.snapshot import Snapshot


def object_parts(scene: Scene) -> dict[str, int]:
    """Each object's index in `Scene.gaussians`."""
    items = (*scene.bodies, *scene.fixtures, *(None for _ in scene.links), *scene.deformables)
    return {item.name: part for part, item in enumerate(items) if item is not None}


def first_link_part(scene: Scene) -> int:
    return len(scene.bodies) + len(scene.fixtures)


def link_poses(scene: Scene, snapshot: Snapshot) -> dict[int, np.ndarray]:
    """`X_WL` by index in `Scene.links`, for the robots whose joints are known."""
    known: dict[int, np.ndarray] = {}
    first = 0
    for robot in scene.robots:
        if robot.name in snapshot.robots:
            known |= dict(enumerate(snapshot.robots[robot.name].link_poses, first))
        first += len(robot.links)
    return known


def placed_parts(scene: Scene, snapshot: Snapshot) -> dict[int, np.ndarray]:
    """The pose of each part that is shown: not an object that is yet to be found, nor a robot yet to be heard."""
    parts, first_link = object_parts(scene), first_link_part(scene)
    placed = {parts[item.name]: item.pose for item in scene.fixtures if item.pose is not None}
    for name, item in (*snapshot.objects.items(), *snapshot.deformables.items()):
        if item.status is not Status.LOCATING:
            placed[parts[name]] = item.pose
    placed |= {first_link + link: X_WL for link, X_WL in link_poses(scene, snapshot).items()}
    return {part: placed[part] for part in sorted(placed) if scene.gaussians[part]}
