"""`extrinsics` and `board`."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from realissim.cli.commands import options
from realissim.cli.commands.group import commands
from realissim.cli.commands.options import PATH, Positive, RosCommand

if TYPE_CHECKING:
    from realissim.scanning.charuco_board import Board

_MARKER_SHARE = 0.75  # of a square


def _squares(_context: click.Context, _option: click.Parameter, text: str) -> tuple[int, int]:
    match = re.fullmatch(r"\s*([0-9]{1,2})\s*[xX,\u00d7]\s*([0-9]{1,2})\s*", text)
    if match is None or min(int(match[1]), int(match[2])) < 4:
        raise click.BadParameter("give the squares across and down, each from 4 to 99, as in 7x5.")
    return int(match[1]), int(match[2])


def _layout(**square: Any) -> Callable[[Callable[..., None]], Callable[..., None]]:
    def add(command: Callable[..., None]) -> Callable[..., None]:
        shown: dict[str, Any] = {"show_default": True}
        for option in (
            click.option("--legacy", is_flag=True, help="The pattern of OpenCV before 4.6."),
            click.option("--dictionary", default="4X4_250", metavar="NAME", help="OpenCV's name of it.", **shown),
            click.option(
                "--marker", type=Positive(1), metavar="METRES", help="A marker's side.  [default: 3/4 square]"
            ),
            click.option("--square", type=Positive(1), metavar="METRES", help="A square's side.", **shown, **square),
            click.option("--squares", default="7x5", callback=_squares, metavar="CxR", help="Across, down.", **shown),
        ):
            command = option(command)
        return command

    return add


def _board(squares: tuple[int, int], square: float, marker: float | None, dictionary: str, legacy: bool) -> Board:
    from realissim.scanning.charuco_board import Board

    made = Board(*squares, square, marker or _MARKER_SHARE * square, dictionary.upper().removeprefix("DICT_"), legacy)
    made.check()
    return made


@commands.command(cls=RosCommand)
@options.scene
@click.argument("recording", type=PATH, required=False)
@_layout(required=True)
@click.option("--board-link", metavar="LINK", help="The robot link that carries the board.")
@click.option(
    "--board-pose",
    type=float,
    nargs=7,
    metavar="X Y Z QX QY QZ QW",
    help="Where the board is, in the world or in its link. Default: found from the robot's motion; if nothing rides "
    "on a robot, the board's frame is the world.",
)
@click.option("--camera", "cameras", multiple=True, metavar="NAME", help="Only this camera; may be repeated.")
@click.option("--seconds", type=Positive(3600), help="How long to listen.  [default: 5, or 300 if a robot moves]")
@click.option("--out", type=PATH, metavar="FILE", help="Write another scene file, and leave SCENE alone.")
def extrinsics(
    scene: Path,
    recording: Path | None,
    board_link: str | None,
    board_pose: tuple[float, ...] | None,
    cameras: tuple[str, ...],
    seconds: float | None,
    out: Path | None,
    ros_args: list[str],
    **layout: Any,
) -> None:
    """Find the cameras' poses from a ChArUco board.

    Writes each camera's `pose` into SCENE and keeps a copy of the old file. Without a RECORDING it listens to live
    topics; Ctrl-C ends that early. Measure --square on the print.
    """
    from realissim.cli.extrinsics import Request, find_extrinsics

    find_extrinsics(
        Request(scene, _board(**layout), board_link, board_pose, cameras, out), recording, seconds, ros_args
    )


@commands.command()
@click.argument("file", type=PATH)
@_layout(default=0.035)
@click.option("--overwrite", is_flag=True, help="Replace FILE.")
def board(file: Path, overwrite: bool, **layout: Any) -> None:
    """Write a ChArUco board to print.

    FILE is a .pdf or a .png, at true scale. The default fits A4 and Letter.
    """
    from realissim.errors import UserError
    from realissim.scanning.charuco_board import write_page

    if file.exists() and not overwrite:
        raise UserError(f"{file} already exists. Choose another name, or add --overwrite.")
    made = _board(**layout)
    width, height = write_page(file, made)
    click.echo(
        f"{file} is {1000 * width:.0f} x {1000 * height:.0f} mm. Print it at 100%, glue it to something flat, check "
        f"that {made.columns} squares measure {1000 * made.columns * made.square:g} mm, and run\n"
        f"  realissim extrinsics SCENE {made.options}"
    )
