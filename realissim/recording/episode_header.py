"""What `episode.json` holds."""

from __future__ import annotations

import json
from datetime import datetime, timezone
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from realissim.errors import UserError
from realissim.scene.description import Scene, SceneObject

FORMAT = 1
CONTENT = "realissim episode"
_SAME_SIZE = 0.15  # of an object's length; versions may fill the same mesh with other particles

Outcome = Literal["success", "failure", "unknown"]
_Point = tuple[float, float, float]


class Header(BaseModel):
    """Keys that a later version adds are kept."""

    model_config = ConfigDict(extra="allow", frozen=True, defer_build=True)

    content: str = CONTENT
    format: int = FORMAT
    scene: str = Field(pattern="^[0-9a-f]+$")  # its digest, which names its folder
    text: str = ""
    outcome: Outcome = "unknown"
    discarded: bool = False
    mode: Literal["mirror", "lead", "offline"] = "offline"
    source: Literal["simulated", "live"] = "simulated"  # live: the twin followed cameras or a real robot
    created: str = ""  # ISO 8601
    ending: str | None = None  # why it ended; None: it is being recorded, or its process was killed
    ticks: int | None = None  # known once it has ended, as the next three are
    seconds: float | None = None
    frames: int | None = None
    dropped: dict[str, int] = Field(default_factory=dict)  # "ticks" and "frames" that the disk was too slow for
    metadata: dict[str, Any] = Field(default_factory=dict)
    joint_names: dict[str, tuple[str, ...]] = Field(default_factory=dict)  # by robot
    sizes: dict[str, tuple[_Point, _Point]] = Field(default_factory=dict)  # by object: its box at rest, in its frame

    def describes(self, item: SceneObject) -> bool:
        """False for another object of the same name, to whose frame the recorded poses do not apply."""
        size = _size(item)
        allowed = _SAME_SIZE * np.ptp(size, axis=0).max() + item.particles.radii.max()
        return bool(np.abs(self.sizes.get(item.name, size) - size).max() <= allowed)

    def changed(self, **changes: Any) -> Header:
        return _checked(**{**self.model_dump(), **changes})

    def as_bytes(self) -> bytes:
        """A key a line."""
        lines = (f" {json.dumps(key)}: {json.dumps(value)}" for key, value in self.model_dump().items())
        return ("{\n" + ",\n".join(lines) + "\n}\n").encode()


def make_header(scene: Scene, **values: Any) -> Header:
    """The scene's digest is filled in once that is stored."""
    return _checked(
        scene="0",
        joint_names={robot.name: robot.joint_names for robot in scene.robots},
        sizes={item.name: _size(item).round(5).tolist() for item in (*scene.bodies, *scene.deformables)},
        created=datetime.now(timezone.utc).isoformat(timespec="seconds"),
        **values,
    )


def _size(item: SceneObject) -> np.ndarray:
    return np.array([item.particles.positions.min(0), item.particles.positions.max(0)], float)


def _checked(**values: Any) -> Header:
    try:
        values["metadata"] = json.loads(json.dumps(values.get("metadata") or {}, default=_plain, allow_nan=False))
        return Header(**values)
    except ValidationError as error:
        first = error.errors()[0]
        raise UserError(f"An episode's {first['loc'][0]} cannot be {first['input']!r:.60}. {first['msg']}.") from None
    except (TypeError, ValueError) as error:
        raise UserError(f"An episode's metadata must be JSON, with finite numbers: {error}.") from None


def _plain(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise TypeError(f"{value!r:.60} is not")
    return value.tolist()
