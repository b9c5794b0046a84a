"""Tasks, batched environments, planning, policies and evaluation. Importing this registers the Gymnasium ids.

The names in `__all__` are the public interface. Each is imported on first use.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

import gymnasium

__all__ = ["Policy", "PushT", "Randomization", "States", "StraightenRope", "Targets", "Task"]

_MODULES = {
    "Policy": "learning.policy",
    "PushT": "learning.pusht",
    "Randomization": "learning.randomization",
    "States": "scene.batches",
    "StraightenRope": "learning.rope",
    "Targets": "scene.batches",
    "Task": "learning.task",
}

for _id, _task in {"realissim/PushT-v0": "pusht", "realissim/StraightenRope-v0": "rope"}.items():
    if _id not in gymnasium.registry:
        gymnasium.register(
            _id,
            entry_point=f"{__name__}.environments:TaskEnv",
            vector_entry_point=f"{__name__}.environments_vector:TaskVectorEnv",
            kwargs={"task": _task},
        )

if TYPE_CHECKING:
    from realissim.learning.policy import Policy
    from realissim.learning.pusht import PushT
    from realissim.learning.randomization import Randomization
    from realissim.learning.rope import StraightenRope
    from realissim.learning.task import Task
    from realissim.scene.batches import States, Targets
else:  # hidden from type checkers, which would otherwise accept any misspelt name

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"realissim.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
