"""Output folders for commands that were given none."""

from __future__ import annotations

import itertools
import os
from pathlib import Path


def unused_folder(name: str) -> Path:
    """The first of out/NAME, out/NAME-2, ... that does not exist."""
    candidates = (Path("out", name if number == 1 else f"{name}-{number}") for number in itertools.count(1))
    return next(path for path in candidates if not os.path.lexists(path))
