"""A real-time digital twin for robot labs.

The names in `__all__` are the public interface. Each is imported on first use, so `import realissim` costs nothing.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

__version__ = "0.1.0"

__all__ = [
    "Episode",
    "Frame",
    "Intrinsics",
    "Observation",
    "Settings",
    "Snapshot",
    "States",
    "Status",
    "Targets",
    "Twin",
    "UserError",
    "Worlds",
    "__version__",
    "find_episodes",
    "fork_episode",
    "load_scene",
    "open_episode",
    "open_recording",
    "replay",
]

_MODULES = {
    "Episode": "recording.episodes",
    "Frame": "scene.observation",
    "Intrinsics": "geometry.camera",
    "Observation": "scene.observation",
    "Settings": "twin.settings",
    "Snapshot": "twin.snapshot",
    "States": "scene.batches",
    "Status": "scene.state",
    "Targets": "scene.batches",
    "Twin": "twin.twin",
    "UserError": "errors",
    "Worlds": "twin.worlds",
    "find_episodes": "recording.episodes",
    "fork_episode": "twin.recorded",
    "load_scene": "scene.loader",
    "open_episode": "recording.episodes",
    "open_recording": "recording.source",
    "replay": "recording.replay",
}

if TYPE_CHECKING:
    from realissim.errors import UserError
    from realissim.geometry.camera import Intrinsics
    from realissim.recording.episodes import Episode, find_episodes, open_episode
    from realissim.recording.replay import replay
    from realissim.recording.source import open_recording
    from realissim.scene.batches import States, Targets
    from realissim.scene.loader import load_scene
    from realissim.scene.observation import Frame, Observation
    from realissim.scene.state import Status
    from realissim.twin.recorded import fork_episode
    from realissim.twin.settings import Settings
    from realissim.twin.snapshot import Snapshot
    from realissim.twin.twin import Twin
    from realissim.twin.worlds import Worlds
else:  # hidden from type checkers, which would otherwise accept any misspelt name

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
