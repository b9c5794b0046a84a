"""The flags that choose a task."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import click

from realissim.cli.commands.options import PATH

_Command = TypeVar("_Command", bound=Callable[..., Any])


def _parsed(_context: click.Context, _parameter: click.Parameter, given: tuple[str, ...]) -> dict[str, Any]:
    import yaml

    options = {}
    for each in given:
        key, equals, text = each.partition("=")
        try:
            options[key] = yaml.safe_load(text)
        except yaml.YAMLError:
            equals = ""
        if not (key and equals):
            raise click.BadParameter(f"{each!r} is not NAME=VALUE, such as 'goal=[0.4, 0, 0]'.")
    return options


def task(command: _Command) -> _Command:
    """Gives the command `task_name` and `task_options`."""
    name = click.option(
        "--task", "task_name", metavar="TASK", help="pusht, rope or file.py:Class. Default: the checkpoint's, or pusht."
    )
    options = click.option(
        "--option", "task_options", multiple=True, callback=_parsed, metavar="NAME=VALUE", help="An option of the task."
    )
    return name(options(command))


scene = click.option(
    "--scene", type=PATH, metavar="FILE", help="A scene for the task, in place of the episodes' or its own."
)
