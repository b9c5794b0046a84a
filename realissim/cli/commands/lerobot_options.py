"""The flag that says where LeRobot is installed."""

from __future__ import annotations

import os
from pathlib import Path

import click


def _export(_context: click.Context, _parameter: click.Parameter, given: str | None) -> None:
    """Through the environment, it reaches worker processes too."""
    if given:
        from realissim.learning.lerobot_folder import PYTHON_VARIABLE

        os.environ[PYTHON_VARIABLE] = str(Path(given).expanduser().absolute()) if os.sep in given else given


lerobot_python = click.option(
    "--lerobot-python",
    metavar="PATH",
    callback=_export,
    expose_value=False,
    help="The Python that has lerobot, for its policies. Default: $REALISSIM_LEROBOT_PYTHON, or this one.",
)
