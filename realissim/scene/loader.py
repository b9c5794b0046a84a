"""From a scene file to a `Scene`."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from realissim.errors import UserError
from realissim.geometry.camera import Intrinsics
from realissim.scene import limits, origin, placement, schema
from realissim.scene.bodies import object_from_body_file
from realissim.scene.description import DEFORMABLE_KINDS, Camera, Scene, SceneObject, Table, VirtualCamera
from realissim.scene.document import Document
from realissim.scene.joint_limits import read_joint_limits
from realissim.scene.link_colors import with_link_colors
from realissim.scene.links import robot_from_urdf
from realissim.scene.names import suggestion
from realissim.scene.objects import object_from_mesh_file
from realissim.scene.packages import resolve_uri
from realissim.scene.robot import Gripper, Robot
from realissim.scene.scanned import object_from_scan, read_scan
from realissim.scene.shapes import Form, Gaussians


def description_topics(path: str | Path) -> dict[str, str]:
    """For each robot without a `urdf`, the topic whose text `load_scene` needs."""
    robots = schema.read_scene_file(path).robots
    return {name: robot.description_topic for name, robot in robots.items() if robot.urdf is None}


def load_scene(path: str | Path, robot_descriptions: Mapping[str, str] | None = None) -> Scene:
    """`robot_descriptions` holds the URDF text of each robot that `description_topics` lists, by the robot's name."""
    document = Document(Path(path))
    return build_scene(document, schema.validate(document), robot_descriptions or {})


def build_scene(document: Document, entries: schema.SceneFile, texts: Mapping[str, str]) -> Scene:
    """`entries` are those of the document, or some of them."""
    with origin.noting() as files:
        scene = _scene(document, entries, texts)
    content = entries.model_dump(mode="json", exclude_unset=True)
    return replace(scene, origin=origin.Origin(content, document.path.parent.absolute(), files))


def _scene(document: Document, entries: schema.SceneFile, texts: Mapping[str, str]) -> Scene:
    _refuse_unscanned(document, entries)
    scene = Scene(
        robots=tuple(_robot(document, name, entry, texts.get(name)) for name, entry in entries.robots.items()),
        ground=np.array(entries.ground),
        world_frame=entries.world_frame,
        path=document.path,
        table=Table(np.array(entries.table.outline), entries.table.height) if entries.table else None,
        surroundings=_surroundings(document, entries.surroundings) if entries.surroundings else None,
    )
    for name, entry in entries.objects.items():
        scene = replace(scene, objects=(*scene.objects, _object(document, name, entry, scene)))
        with document.at("objects", name):
            _check_totals(scene)
    return replace(
        scene,
        cameras=tuple(_camera(document, name, entry, scene) for name, entry in entries.cameras.items()),
        virtual_cameras=tuple(
            _virtual_camera(document, name, entry, scene) for name, entry in entries.virtual_cameras.items()
        ),
    )


def _refuse_unscanned(document: Document, entries: schema.SceneFile) -> None:
    for name, entry in entries.objects.items():
        if entry.near is not None:
            mend = f"Run `realissim scan {document.path} RECORDING --out DIR` and use DIR/scene.yaml."
            raise document.error(("objects", name, "near"), f"the object has no shape yet. {mend}")


def _check_totals(scene: Scene) -> None:
    skins = [item.gaussians for item in scene.objects] + [link.gaussians for link in scene.links]
    for what, count, most in (
        ("particles", sum(len(item.particles) for item in scene.objects), limits.MAX_PARTICLES),
        ("Gaussians", sum(len(skin) for skin in skins if skin), limits.MAX_GAUSSIANS),
    ):
        if count > most:
            raise UserError(f"brings the scene to {count} {what}, and the limit is {most}. Use fewer or coarser ones.")


def _object(document: Document, name: str, entry: schema.ObjectEntry, scene: Scene) -> SceneObject:
    options: dict[str, Any] = entry.model_dump(include={"kind", "color", "mass", "friction"})
    options["pose"] = entry.pose.array if entry.pose else None
    source = next(key for key in ("mesh", "splat", "polyline", "body") if getattr(entry, key))
    with document.at("objects", name, source):
        build = _deformable if entry.kind in DEFORMABLE_KINDS else _solid
        item = build(name, entry, document.path.parent, options)
    with document.at("objects", name, "pose"):
        placement.check_object(item, scene.ground)
    if entry.center_of_mass is not None:
        item = replace(item, center_of_mass=np.array(entry.center_of_mass))
        with document.at("objects", name, "center_of_mass"):
            placement.check_center_of_mass(item)
    return replace(item, restitution=entry.restitution or 0.0)


def _solid(name: str, entry: schema.ObjectEntry, folder: Path, options: dict[str, Any]) -> SceneObject:
    path = resolve_uri(entry.mesh or entry.splat or entry.body or "", folder)
    if entry.mesh:
        return object_from_mesh_file(name, path, scale=entry.scale, **options)
    if entry.splat:
        from realissim.scene.splat_objects import object_from_splat_file

        return object_from_splat_file(name, path, scale=entry.scale, **options)
    if path.suffix == ".npz":
        return object_from_scan(name, read_scan(path), **options)
    return object_from_body_file(name, path, **options)


def _deformable(name: str, entry: schema.ObjectEntry, folder: Path, options: dict[str, Any]) -> SceneObject:
    from realissim.scene.deformables import deformable_from_mesh_file, deformable_object

    options = options | entry.model_dump(include=set(schema.MATERIAL_KINDS))
    thickness = 2 * entry.radius if entry.radius else entry.thickness
    if entry.polyline and thickness:
        form = Form(np.array(entry.polyline), np.zeros((0, 3), np.int32), thickness)
        return deformable_object(name, form=form, **options)
    path = resolve_uri(entry.mesh or entry.splat or entry.body or "", folder)
    if entry.splat:
        from realissim.scene.splat_objects import object_from_splat_file

        return object_from_splat_file(name, path, scale=entry.scale, thickness=thickness, **options)
    if entry.mesh:
        return deformable_from_mesh_file(name, path, scale=entry.scale, thickness=thickness, **options)
    if path.suffix != ".npz":
        raise UserError("an Embodied Gaussians body is rigid. Write `kind: rigid`, or scan the object with `near`.")
    scan = read_scan(path)
    form = replace(scan.form, thickness=thickness or scan.form.thickness)
    return object_from_scan(name, replace(scan, form=form), **options)


def _surroundings(document: Document, entry: schema.SurroundingsEntry) -> Gaussians:
    from realissim.scene.splat_files import read_splats

    with document.at("surroundings", "splat"):
        return read_splats(resolve_uri(entry.splat, document.path.parent), scale=entry.scale, pose=entry.pose.array)


def _robot(document: Document, name: str, entry: schema.RobotEntry, description: str | None) -> Robot:
    folder = document.path.parent
    with document.at("robots", name, "urdf" if entry.urdf else "description_topic"):
        urdf = resolve_uri(entry.urdf, folder) if entry.urdf else description
        if urdf is None:
            raise UserError(f"no description came on {entry.description_topic}. Publish it there, or add `urdf`.")
        robot = robot_from_urdf(name, urdf, folder=folder, pose=entry.pose.array)

    def require(value: str, valid: Collection[str], what: str, *key: str | int) -> None:
        if value not in valid:
            raise document.error(("robots", name, *key), f"'{value}' is no {what}. {suggestion(value, valid)}")

    tool_link = entry.tool_link and entry.tool_link.removeprefix(f"{name}/")
    if tool_link is not None:
        require(tool_link, [link.name for link in robot.links], "link of this robot", "tool_link")
    for index, joint in enumerate(entry.controlled_joints or ()):
        require(joint, robot.joint_names, "joint that moves on its own", "controlled_joints", index)
    if entry.gripper:
        require(entry.gripper.joint, robot.joint_names, "joint that moves on its own", "gripper", "joint")
    for joint, position in entry.start_joints.items():
        require(joint, robot.joint_names, "joint that moves on its own", "start_joints", joint)
        lower, upper = next((item.lower, item.upper) for item in robot.joints if item.name == joint)
        if not lower <= position <= upper:
            message = f"{position:g} is outside the joint's {lower:g} to {upper:g}. Give radians or metres."
            raise document.error(("robots", name, "start_joints", joint), message)
    if entry.colors:
        with document.at("robots", name, "colors"):
            robot = with_link_colors(robot, resolve_uri(entry.colors, folder))
    if entry.joint_limits:
        with document.at("robots", name, "joint_limits"):
            moving = [joint.name for joint in robot.joints if joint.kind != "fixed"]
            robot = replace(robot, joint_limits=read_joint_limits(resolve_uri(entry.joint_limits, folder), moving))
    return replace(
        robot,
        joint_states_topics=entry.joint_states_topic,
        friction=entry.friction,
        tool_link=tool_link,
        command_topic=entry.command_topic,
        controlled_joints=entry.controlled_joints or (robot.chain(tool_link) if tool_link else ()),
        gripper=Gripper(**entry.gripper.model_dump()) if entry.gripper else None,
        workspace=np.array([entry.workspace.min, entry.workspace.max]) if entry.workspace else None,
        start_joints=entry.start_joints,
    )


def _camera(document: Document, name: str, entry: schema.CameraEntry, scene: Scene) -> Camera:
    with document.at("cameras", name, "parent_link"):
        parent_link = full_link_name(entry.parent_link, scene)
    pose = entry.pose.array if entry.pose else None
    if pose is not None and parent_link is None:
        with document.at("cameras", name, "pose"):
            placement.check_camera(pose, scene)
    return Camera(name, pose=pose, parent_link=parent_link, **entry.model_dump(exclude={"pose", "parent_link"}))


def _virtual_camera(document: Document, name: str, entry: schema.VirtualCameraEntry, scene: Scene) -> VirtualCamera:
    with document.at("virtual_cameras", name, "parent_link"):
        parent_link = full_link_name(entry.parent_link, scene)
    return VirtualCamera(name, Intrinsics.from_fov(entry.fov, *entry.size), entry.pose.array, parent_link, entry.rate)


def full_link_name(written: str | None, scene: Scene) -> str | None:
    if written is None or written in scene.link_index:
        return written
    matches = [full for full, index in scene.link_index.items() if scene.links[index].name == written]
    if len(matches) > 1:
        raise UserError(f"several robots have a link '{written}'. Write {' or '.join(matches)}.")
    if not matches:
        names = scene.link_index if "/" in written else [link.name for link in scene.links]
        raise UserError(f"no robot has a link '{written}'. {suggestion(written, names)}")
    return matches[0]
