"""Parses URDF and xacro into joints and descriptions of shapes. No mesh is opened here.

The URDF libraries import trimesh, which would double the time to start.
"""

from __future__ import annotations

import math
import re
import threading
from dataclasses import dataclass, replace
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from realissim.errors import UserError
from realissim.geometry import poses
from realissim.geometry.conventions import quaternion_from_rpy
from realissim.scene import limits
from realissim.scene.kinematics import Joint
from realissim.scene.names import suggestion
from realissim.scene.packages import find_package, resolve_uri

_JOINT_KINDS = ("revolute", "continuous", "prismatic", "fixed")
_SHAPE_SIZES = {
    "box": {"size": 3},
    "cylinder": {"radius": 1, "length": 1},
    "capsule": {"radius": 1, "length": 1},
    "sphere": {"radius": 1},
}
_xacro_lock = threading.Lock()


@dataclass(frozen=True)
class Shape:
    kind: str  # "mesh", or a key of `_SHAPE_SIZES`
    size: tuple[float, ...]  # a primitive's sizes in m, or a mesh's scale along each axis
    pose: tuple[float, ...]  # in the link
    color: tuple[float, ...] | None
    path: Path | None = None


@dataclass(frozen=True)
class LinkShapes:
    name: str
    visuals: tuple[Shape, ...]
    collisions: tuple[Shape, ...]


def parse_urdf(text: str, folder: Path) -> tuple[list[LinkShapes], list[Joint]]:
    """Links and joints, parents before children. Relative file names start at `folder`."""
    try:
        robot = ElementTree.fromstring(text)
    except (ElementTree.ParseError, ValueError) as error:
        raise UserError(f"not valid XML ({error}). Check it with `check_urdf`.") from error
    for element in robot.iter():
        element.tag = element.tag.rpartition("}")[2]
    links, joints = _by_name(robot, "link"), _by_name(robot, "joint")
    if robot.tag != "robot" or not links:
        raise UserError("has no <robot> with links. Name a URDF, or the xacro file that calls the robot's macro.")
    if len(links) > limits.MAX_LINKS:
        raise UserError(f"has {len(links)} links, and the limit is {limits.MAX_LINKS}. Merge or remove some.")

    palette = {m.get("name"): color for m in robot.iter("material") if (color := _own_color(m))}
    root, ordered = _tree(list(links), [_joint(name, element) for name, element in joints.items()])
    names = [root, *(joint.child for joint in ordered)]
    return [_link(name, links[name], palette, folder) for name in names], _resolve_mimics(ordered)


def expand_xacro(path: Path, text: str) -> str:
    """The plain URDF for the text of the file at `path`."""
    if not re.search(r"<xacro:|\$[{(]", re.sub(r"<!--.*?-->", "", text, flags=re.S)):
        return text

    import xacro
    from xacro import substitution_args

    def find(package: str) -> str:
        return str(find_package(package, path.parent))

    # xacro has no hook for `$(find)`, and its own needs a ROS installation.
    with _xacro_lock:
        original = substitution_args._eval_find
        substitution_args._eval_find = substitution_args._eval_dict["find"] = find
        try:
            xacro.init_stacks(str(path))
            document = xacro.parse(text)
            xacro.process_doc(document)
            return str(document.toxml())
        except Exception as error:  # xacro evaluates the file's expressions, which can raise anything
            reason = " ".join(str(error).replace(f"{UserError}: ", "").split())
            raise UserError(
                f"xacro failed: {reason} (If it needs arguments, run `xacro` and name its output.)"
            ) from error
        finally:
            substitution_args._eval_find = substitution_args._eval_dict["find"] = original


def _by_name(robot: Element, tag: str) -> dict[str, Element]:
    elements: dict[str, Element] = {}
    for element in robot.findall(tag):
        name = element.get("name", "")
        if not name or name in elements:
            raise UserError(f"a {tag} has the empty or repeated name '{name}'. Give each {tag} its own.")
        elements[name] = element
    return elements


def _numbers(
    owner: str, element: Element | None, attribute: str, count: int, default: tuple[float, ...] = ()
) -> tuple[float, ...]:
    text = None if element is None else element.get(attribute)
    if text is None and default:
        return default
    try:
        numbers = tuple(float(word) for word in (text or "").split())
    except ValueError:
        numbers = ()
    if len(numbers) != count or not all(map(math.isfinite, numbers)):
        raise UserError(f'{owner} has {attribute}="{text or ""}". Give {count} finite number{"s" * (count > 1)}.')
    return numbers


def _origin(owner: str, element: Element) -> np.ndarray:
    xyz, rpy = (_numbers(owner, element.find("origin"), attribute, 3, (0, 0, 0)) for attribute in ("xyz", "rpy"))
    if max(map(abs, xyz)) > limits.MAX_COORDINATE:
        raise UserError(f"{owner} has its origin at {xyz}. Give metres, not millimetres.")
    return poses.make(xyz, quaternion_from_rpy(rpy))


def _joint(name: str, element: Element) -> Joint:
    owner, kind = f"joint '{name}'", element.get("type", "")
    if kind not in _JOINT_KINDS:
        raise UserError(f"{owner} has the unsupported type '{kind}'. {suggestion(kind, _JOINT_KINDS)}")
    parent, child = ("" if (end := element.find(tag)) is None else end.get("link", "") for tag in ("parent", "child"))
    joint = Joint(name, kind, parent, child, _origin(owner, element))
    if kind == "fixed":
        return joint
    axis = np.array(_numbers(owner, element.find("axis"), "xyz", 3, (1, 0, 0)))
    if not axis.any():
        raise UserError(f'{owner} moves about a zero axis. Give it one, such as <axis xyz="0 0 1"/>.')

    def number(tag: str, attribute: str, default: float) -> float:
        return _numbers(owner, element.find(tag), attribute, 1, (default,))[0]

    bounded, mimic = kind != "continuous", element.find("mimic")
    lower, upper = number("limit", "lower", -math.inf), number("limit", "upper", math.inf)
    # Some URDFs hold the real arm's range only in the soft limits. Exporters write both as 0 for "none".
    soft_lower = max(lower, number("safety_controller", "soft_lower_limit", lower))
    soft_upper = min(upper, number("safety_controller", "soft_upper_limit", upper))
    lower, upper = (soft_lower, soft_upper) if soft_lower < soft_upper else (lower, upper)
    return replace(
        joint,
        axis=axis / np.linalg.norm(axis),
        lower=lower if bounded else -math.inf,
        upper=upper if bounded else math.inf,
        # Exporters write 0 for "not known".
        max_velocity=number("limit", "velocity", 0) or math.inf,
        max_effort=number("limit", "effort", 0) or math.inf,
        mimics=None if mimic is None else mimic.get("joint", ""),
        multiplier=number("mimic", "multiplier", 1.0),
        offset=number("mimic", "offset", 0.0),
    )


def _tree(links: list[str], joints: list[Joint]) -> tuple[str, list[Joint]]:
    """The root link, and the joints depth first in the file's order."""
    children: dict[str, list[Joint]] = {link: [] for link in links}
    moved: set[str] = set()
    for joint in joints:
        for link in (joint.parent, joint.child):
            if link not in children:
                raise UserError(f"joint '{joint.name}' names the unknown link '{link}'. {suggestion(link, links)}")
        if joint.child in moved:
            raise UserError(f"link '{joint.child}' is the child of two joints. Remove one: a URDF is a tree.")
        moved.add(joint.child)
        children[joint.parent].append(joint)
    roots = [link for link in links if link not in moved]
    if len(roots) > 1:
        raise UserError(f"no joint connects the links '{roots[0]}' and '{roots[1]}'. Add a fixed joint.")
    ordered, waiting = [], children[roots[0]][::-1] if roots else []
    while waiting:
        ordered.append(waiting.pop())
        waiting += children[ordered[-1].child][::-1]
    if len(ordered) < len(joints):
        raise UserError("its joints form a loop. Remove one of them: a URDF is a tree.")
    return roots[0], ordered


def _resolve_mimics(joints: list[Joint]) -> list[Joint]:
    """Makes each mimic follow a joint that moves on its own."""
    moving = {joint.name: joint for joint in joints if joint.kind != "fixed"}
    resolved = []
    for joint in joints:
        for _ in joints:
            if joint.mimics is None:
                break
            if (leader := moving.get(joint.mimics)) is None:
                mend = suggestion(joint.mimics, moving)
                raise UserError(f"joint '{joint.name}' mimics '{joint.mimics}', which is no moving joint. {mend}")
            if leader.mimics is None:
                break
            multiplier, offset = joint.multiplier * leader.multiplier, joint.multiplier * leader.offset + joint.offset
            joint = replace(joint, mimics=leader.mimics, multiplier=multiplier, offset=offset)
        else:
            raise UserError(f"joint '{joint.name}' mimics joints that mimic each other. Let one move on its own.")
        resolved.append(joint)
    return resolved


def _own_color(material: Element) -> tuple[float, ...] | None:
    if (color := material.find("color")) is None:
        return None
    rgb = np.array(_numbers(f"material '{material.get('name', '')}'", color, "rgba", 4)[:3])
    return tuple((rgb / 255 if rgb.max() > 2 else rgb).clip(0, 1).tolist())


def _link(name: str, link: Element, palette: dict[str | None, tuple[float, ...]], folder: Path) -> LinkShapes:
    owner = f"link '{name}'"

    def shape(element: Element) -> Shape:
        material, geometry = element.find("material"), element.find("geometry/*")
        color = None if material is None else _own_color(material) or palette.get(material.get("name", ""))
        pose = tuple(_origin(owner, element).tolist())
        if geometry is not None and geometry.tag == "mesh":
            count = 1 if len(geometry.get("scale", "").split()) == 1 else 3
            scale = _numbers(owner, geometry, "scale", count, (1.0, 1.0, 1.0))
            return Shape("mesh", scale, pose, color, resolve_uri(geometry.get("filename", ""), folder).absolute())
        if geometry is None or geometry.tag not in _SHAPE_SIZES:
            raise UserError(f"{owner} has a <{element.tag}> of no known shape. Use mesh, {', '.join(_SHAPE_SIZES)}.")
        size = tuple(x for key, n in _SHAPE_SIZES[geometry.tag].items() for x in _numbers(owner, geometry, key, n))
        if min(size) < 0:
            raise UserError(f"{owner} has a {geometry.tag} of negative size. Make it positive.")
        return Shape(geometry.tag, size, pose, color)

    # Frames are often marked with a shape of no size.
    visuals, collisions = (
        tuple(s for s in map(shape, link.findall(tag)) if all(s.size)) for tag in ("visual", "collision")
    )
    return LinkShapes(name, visuals, collisions)
