"""`teleop`."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

import click

from realissim.cli.commands import options
from realissim.cli.commands.group import commands
from realissim.cli.signals import Stopped


@commands.command(cls=options.RosCommand)
@options.scene
@click.option(
    "--device",
    type=click.Choice(["gamepad", "spacemouse"]),
    default="gamepad",
    show_default=True,
    help="Sets the topic, axes and buttons.",
)
@click.option("--robot", metavar="NAME", help="Needed if the scene has several.")
@click.option("--namespace", default="/twin", show_default=True, help="Of the twin to steer.")
def teleop(scene: Path, device: str, robot: str | None, namespace: str, ros_args: list[str]) -> None:
    """Steer a running twin's robot with a gamepad or a space mouse, until Ctrl-C.

    It moves only while the dead-man button is held: the left shoulder button, or the space mouse's left one.
    """
    with suppress(Stopped):
        from realissim.ros.teleop_joy import run_teleop

        run_teleop(scene, device, robot, namespace, ros_args)
