"""What the loop hands to the viewer's thread."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

from realissim.scene.observation import Frame
from realissim.twin.snapshot import Snapshot


@dataclass(frozen=True, eq=False)
class Shot:
    """A frame with the snapshot that it corrected, since a later one would seem to be off."""

    frame: Frame
    snapshot: Snapshot


@dataclass(frozen=True, eq=False)
class Tick:
    snapshot: Snapshot
    shots: dict[str, Shot]  # the newest of each camera
    arrived: float  # s, on the monotonic clock
    armed: tuple[bool, str] | None = None  # whether the real robot follows, and the twin's words for it


class Controls(Protocol):
    """A further part of the panel."""

    def update(self, tick: Tick | None) -> Tick | None:
        """On the viewer's thread. It gets the newest tick, and returns the one to draw."""
