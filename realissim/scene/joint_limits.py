"""MoveIt's `joint_limits.yaml`."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from realissim.scene.document import Document
from realissim.scene.names import suggestion
from realissim.scene.robot import JointLimits
from realissim.scene.schema import explain

_KEYS = {
    "position": ("min_position", "max_position"),
    "velocity": ("max_velocity",),
    "acceleration": ("max_acceleration",),
    "jerk": ("max_jerk",),
}


def read_joint_limits(path: Path, joints: Collection[str]) -> dict[str, JointLimits]:
    """The limits that the file switches on. Its other keys belong to MoveIt and are left alone."""
    document = Document(path)
    entries = document.content.get("joint_limits") if isinstance(document.content, dict) else None
    if not isinstance(entries, dict) or not all(isinstance(entry, dict) for entry in entries.values()):
        raise document.error(("joint_limits",), "must map each joint to its limits, as in MoveIt's joint_limits.yaml.")
    limits = {}
    for joint, entry in entries.items():
        key = ("joint_limits", joint)
        if joint not in joints:
            raise document.error(key, f"the robot has no such moving joint. {suggestion(joint, joints)}")
        values = {
            name: entry.get(name) or ""
            for quantity, names in _KEYS.items()
            if str(entry.get(f"has_{quantity}_limits")).lower() in ("true", "yes", "on", "1")
            for name in names
        }
        try:
            numbers = TypeAdapter(dict[str, float], config={"allow_inf_nan": False}).validate_python(values)
        except ValidationError as error:
            inner, message = explain(error.errors()[0])
            raise document.error((*key, *inner), message) from None
        for name, value in numbers.items():
            least = numbers["min_position"] if name == "max_position" else 0
            if name != "min_position" and value <= least:
                raise document.error((*key, name), f"{value:g} leaves no room to move. Give more than {least:g}.")
        limits[joint] = JointLimits(**numbers)
    return limits
