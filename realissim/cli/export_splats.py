"""Writes the Gaussians of a scene, or of one object, for other programs."""

from __future__ import annotations

from pathlib import Path

import click
import numpy as np

from realissim.cli import console
from realissim.errors import UserError
from realissim.geometry import poses
from realissim.scene import schema
from realissim.scene.description import Scene
from realissim.scene.document import Document
from realissim.scene.lighting import shading
from realissim.scene.loader import build_scene
from realissim.scene.names import suggestion
from realissim.scene.shapes import Gaussians
from realissim.scene.splat_files import write_ply


def export(scene_path: Path, out: Path, name: str | None, overwrite: bool) -> None:
    if out.suffix.lower() != ".ply":
        raise UserError(f"{out} would be a PLY file. Give it a name that ends in .ply.")
    if out.exists() and not overwrite:
        raise UserError(f"{out} already exists. Choose another name, or add --overwrite.")
    scene = _load(scene_path, name)
    parts = _start_poses(scene) if name is None else [(scene.objects[0].gaussians, poses.IDENTITY)]
    if not parts:
        raise UserError(f"Nothing in {scene_path} has both Gaussians and a pose. Export one object with --object.")
    columns = zip(*(_placed(*part) for part in parts), strict=True)
    means, orientations, scales, opacities, colors, normals = map(np.concatenate, columns)
    out.parent.mkdir(parents=True, exist_ok=True)
    write_ply(out, Gaussians(means, orientations, scales, opacities, colors, normals))
    up = scene.ground[:3] if name is None else scene.objects[0].up
    click.echo(f"{len(means)} Gaussians are in {out}, in metres. Up is {(up.round(2) + 0.0).tolist()}.")


def _load(path: Path, name: str | None) -> Scene:
    document = Document(path)
    entries = schema.validate(document)
    needed: dict[str, object] = {"cameras": {}, "virtual_cameras": {}}
    if name is None:
        needed["robots"] = {key: robot for key, robot in entries.robots.items() if robot.urdf}
        for key in (key for key, robot in entries.robots.items() if not robot.urdf):
            console.warn(f"The robot {key} is left out, because it has no `urdf`.")
    elif name in entries.objects:
        needed |= {"robots": {}, "surroundings": None, "objects": {name: entries.objects[name]}}
    else:
        raise UserError(f"--object: '{name}' is not in {path}. {suggestion(name, entries.objects)}")
    return build_scene(document, entries.model_copy(update=needed), {})


def _start_poses(scene: Scene) -> list[tuple[Gaussians, np.ndarray]]:
    parts = [] if scene.surroundings is None else [(scene.surroundings, poses.IDENTITY)]
    for item in scene.objects:
        if item.pose is None:
            console.warn(f"{item.name} is left out, because it has no `pose`.")
        else:
            parts.append((item.gaussians, item.pose))
    for robot in scene.robots:
        X_WL = robot.link_poses(robot.start_positions)
        parts += [(link.gaussians, X) for link, X in zip(robot.links, X_WL, strict=True) if link.gaussians]
    return parts


def _placed(gaussians: Gaussians, pose: np.ndarray) -> tuple[np.ndarray, ...]:
    """Viewers add no light, so colours that hold none get that of the virtual cameras."""
    normals = poses.rotate(pose[3:], gaussians.normals)
    return (
        poses.transform_points(pose, gaussians.means),
        poses.multiply_quaternions(pose[3:], gaussians.orientations),
        gaussians.scales,
        gaussians.opacities,
        gaussians.colors if gaussians.lit else np.minimum(gaussians.colors * shading(normals), 1),
        normals,
    )
