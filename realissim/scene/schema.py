"""The scene file, format 1. Reading it opens none of the files that it names."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import numpy as np
from pydantic import Field, ValidationError, ValidationInfo, field_validator, model_validator

from realissim.geometry import poses
from realissim.scene import limits
from realissim.scene.description import DEFAULT_FRICTION
from realissim.scene.document import Document, Key
from realissim.scene.fields import (
    Color,
    Entry,
    Friction,
    ImageSize,
    Outline,
    Plane,
    Point,
    Quaternion,
    Scale,
    Stiffness,
    Text,
    Topic,
    Topics,
    WrongKey,
    within,
)
from realissim.scene.names import is_legible, suggestion, topic_token
from realissim.scene.robot import DEFAULT_LINK_FRICTION

FORMAT = 1

Kind = Literal["rigid", "static", "rope", "cloth", "soft"]

_MOST = {
    "cameras": limits.MAX_CAMERAS,
    "virtual_cameras": limits.MAX_CAMERAS,
    "robots": limits.MAX_ROBOTS,
    "objects": limits.MAX_OBJECTS,
}
MATERIAL_KINDS = {
    "stretch_stiffness": ("rope", "cloth"),
    "bend_stiffness": ("rope", "cloth"),
    "twist_stiffness": ("rope",),
    "shear_stiffness": ("cloth",),
    "youngs_modulus": ("soft",),
    "poisson_ratio": ("soft",),
}
_KEY_KINDS = MATERIAL_KINDS | {
    "center_of_mass": ("rigid",),
    "restitution": ("rigid",),
    "polyline": ("rope",),
    "radius": ("rope",),
    "thickness": ("cloth",),
    "mesh": ("rigid", "static", "cloth", "soft"),
}


class PoseEntry(Entry):
    position: Point
    orientation: Quaternion = (0.0, 0.0, 0.0, 1.0)

    @property
    def array(self) -> np.ndarray:
        return poses.make(self.position, self.orientation)


class CameraEntry(Entry):
    image_topic: Topic
    info_topic: Topic
    depth_topic: Topic | None = None
    depth_info_topic: Topic | None = None
    mask_topic: Topic | None = None
    pose: PoseEntry | None = None
    parent_link: Text | None = None
    latency: Annotated[float, within(-1, 2, "Give seconds, not milliseconds.")] = 0.0

    @model_validator(mode="after")
    def _consistent(self) -> CameraEntry:
        if self.depth_info_topic and not self.depth_topic:
            raise WrongKey("depth_info_topic", "has no depth to describe. Add `depth_topic`, or remove it.")
        if self.parent_link and not self.pose:
            raise WrongKey("parent_link", "needs the camera's `pose` in that link. Add it, or remove both to use TF.")
        return self


class VirtualCameraEntry(Entry):
    pose: PoseEntry
    parent_link: Text | None = None
    size: ImageSize = (640, 480)
    fov: Annotated[float, within(0.01, 3.1, "Give the horizontal angle in radians, not degrees.")] = 1.2
    rate: Annotated[float, within(0.01, 1000, "Give pictures a second.")] = 30.0


class GripperEntry(Entry):
    joint: Text
    action: Topic | None = None
    effort: Annotated[float, within(0, 10_000, "Give newtons.")] = 20.0


class WorkspaceEntry(Entry):
    min: Point
    max: Point

    @model_validator(mode="after")
    def _has_room(self) -> WorkspaceEntry:
        if (np.subtract(self.max, self.min) < limits.MIN_WORKSPACE).any():
            raise WrongKey("max", f"must exceed `min` by at least {limits.MIN_WORKSPACE:g} m along each axis.")
        return self


class RobotEntry(Entry):
    urdf: Text | None = None
    description_topic: Topic = "/robot_description"
    joint_states_topic: Topics = ("/joint_states",)
    pose: PoseEntry = PoseEntry.model_construct(position=(0.0, 0.0, 0.0))
    tool_link: Text | None = None
    friction: Friction = DEFAULT_LINK_FRICTION
    command_topic: Topic | None = None
    controlled_joints: tuple[Text, ...] | None = None
    joint_limits: Text | None = None
    gripper: GripperEntry | None = None
    workspace: WorkspaceEntry | None = None
    start_joints: dict[str, float] = Field(default_factory=dict)
    colors: Text | None = None

    @model_validator(mode="after")
    def _consistent(self) -> RobotEntry:
        if self.urdf and "description_topic" in self.model_fields_set:
            raise WrongKey("description_topic", "and `urdf` both describe the robot. Remove one of them.")
        if not self.joint_states_topic:
            raise WrongKey("joint_states_topic", "is empty. Name at least one topic.")
        if self.workspace and not self.tool_link:
            raise WrongKey("workspace", "holds the tool, and the robot has none. Add `tool_link`.")
        joints = self.controlled_joints
        if joints is not None and not 0 < len(joints) == len(set(joints)):
            raise WrongKey("controlled_joints", "is empty or repeats a joint. List each joint once.")
        return self


class ObjectEntry(Entry):
    kind: Kind = "rigid"
    mesh: Text | None = None
    body: Text | None = None
    splat: Text | None = None
    polyline: tuple[Point, ...] | None = None
    near: Point | None = None
    masks: dict[str, Text] = Field(default_factory=dict)  # by camera: pictures of the object, for `scan`
    scale: Scale = 1.0
    color: Color | None = None
    mass: Annotated[float, within(1e-6, 1e4, "Give kilograms; a thing that never moves is `kind: static`.")] | None = (
        None
    )
    friction: Friction = DEFAULT_FRICTION
    center_of_mass: Point | None = None
    restitution: Annotated[float, within(0, 1, "It is the share of its speed with which it rebounds.")] | None = None
    pose: PoseEntry | None = None
    radius: Annotated[float, within(1e-4, 0.1, "Give metres, not millimetres.")] | None = None
    thickness: Annotated[float, within(1e-5, 0.05, "Give metres, not millimetres.")] | None = None
    stretch_stiffness: Stiffness | None = None
    bend_stiffness: Stiffness | None = None
    twist_stiffness: Stiffness | None = None
    shear_stiffness: Stiffness | None = None
    youngs_modulus: Annotated[float, within(100, 1e12, "Give pascals: a sponge has about 10000.")] | None = None
    poisson_ratio: Annotated[float, within(0, 0.49, "Foam has about 0.2, and rubber 0.49.")] | None = None

    @model_validator(mode="after")
    def _consistent(self) -> ObjectEntry:
        if sum(source is not None for source in (self.mesh, self.body, self.splat, self.polyline, self.near)) != 1:
            raise ValueError("needs exactly one of `mesh`, `body`, `splat`, `polyline` and `near`.")
        for key, kinds in _KEY_KINDS.items():
            if getattr(self, key) is not None and self.kind not in kinds:
                raise WrongKey(key, f"is for `kind: {' or '.join(kinds)}`, not {self.kind}. Change one of the two.")
        if self.polyline is not None and len(self.polyline) < 2:
            raise WrongKey("polyline", "needs at least two points, as in [[0.4, 0, 0.01], [0.4, 0.3, 0.01]].")
        if self.polyline and not self.radius:
            raise WrongKey("radius", "is missing. Give half the rope's thickness, in metres.")
        if self.scale != 1 and not (self.mesh or self.splat):
            raise WrongKey("scale", "applies to a `mesh` or a `splat` only. Remove it.")
        if self.masks and not self.near:
            raise WrongKey("masks", "serve to scan an object that is given by `near`. Remove them.")
        if self.kind == "static" and not (self.pose or self.near):
            raise WrongKey("pose", "is missing. A static object is not searched for, so say where it is.")
        return self


class TableEntry(Entry):
    outline: Outline
    height: Annotated[float, within(0.01, 10, "Give the metres from the floor up to the table's top.")] = 0.75


class SurroundingsEntry(Entry):
    splat: Text
    scale: Scale = 1.0
    pose: PoseEntry = PoseEntry.model_construct(position=(0.0, 0.0, 0.0))


class SceneFile(Entry):
    format: int = FORMAT
    world_frame: Text = "world"
    ground: Plane = (0.0, 0.0, 1.0, 0.0)
    table: TableEntry | None = None
    surroundings: SurroundingsEntry | None = None
    cameras: dict[str, CameraEntry] = Field(default_factory=dict)
    virtual_cameras: dict[str, VirtualCameraEntry] = Field(default_factory=dict)
    robots: dict[str, RobotEntry] = Field(default_factory=dict)
    objects: dict[str, ObjectEntry] = Field(default_factory=dict)

    @field_validator(*_MOST, mode="before")
    @classmethod
    def _few_and_distinct(cls, entries: Any, info: ValidationInfo) -> Any:
        if not isinstance(entries, dict):
            return entries
        if len(entries) > (most := _MOST[str(info.field_name)]):
            raise ValueError(f"has {len(entries)} entries, and the limit is {most}. Remove some.")
        taken: dict[str, str] = {}
        for name in entries:
            if not is_legible(name):
                raise ValueError(f"the name {name!r} is blank or holds control characters. Choose another.")
            token = topic_token(name)
            if (other := taken.setdefault(token, name)) != name:
                raise WrongKey(name, f"and '{other}' would both be '{token}' in topics. Rename one of them.")
        return entries

    @model_validator(mode="after")
    def _cameras_differ(self) -> SceneFile:
        taken: dict[str, str] = {}
        for name, camera in self.cameras.items():
            if (other := taken.setdefault(camera.image_topic.removesuffix("/compressed"), name)) != name:
                raise WrongKey("cameras", f"'{other}' and '{name}' have the same `image_topic`. Give each its own.")
        return self


def read_scene_file(path: str | Path) -> SceneFile:
    return validate(Document(Path(path)))


def validate(document: Document) -> SceneFile:
    content = document.content
    if not isinstance(content, dict) or not content:
        raise document.error((), "holds no scene. A scene file has `format: 1`, `cameras:` and `objects:`.")
    # Before all else: a newer file is likely to have keys that are unknown here.
    _check_format(document, str(content.get("format") or FORMAT))
    try:
        return SceneFile.model_validate(content)
    except ValidationError as error:
        raise document.error(*explain(error.errors()[0])) from None


def _check_format(document: Document, written: str) -> None:
    try:
        version = float(written)
    except ValueError:
        version = 0
    if version > FORMAT:
        raise document.error(("format",), f"{written} is newer than this version reads ({FORMAT}). Upgrade realissim.")
    if version != FORMAT:
        raise document.error(("format",), f"{written!r} is no format. Write `format: {FORMAT}`.")


def explain(error: Mapping[str, Any]) -> tuple[Key, str]:
    """The key that one of pydantic's errors is about, and what to tell the user."""
    key, kind, value = error["loc"], error["type"], error["input"]
    if kind == "value_error":
        cause = error["ctx"]["error"]
        return ((*key, cause.key) if isinstance(cause, WrongKey) else key), str(cause)
    if kind == "missing":
        return key, "is missing. Add it."
    shown = "nothing" if value is None else f"{value!r:.60}"
    if kind == "literal_error":
        return key, f"{shown} is no kind of object. {suggestion(str(value), get_args(Kind))}"
    expected = {
        "float": "a number, with a point for decimals and no unit",
        "finite": "a finite number",
        "int": "a whole number",
        "string": "one name or path",
        "tuple": "a list, as in [a, b]",
        "dict": "`name: ...` entries, indented below it and without dashes",
        "model": "`key: value` entries, indented below it or in braces",
    }.get(kind.partition("_")[0])
    return key, f"got {shown}. Give {expected}." if expected else f"got {shown}. {error['msg']}."
