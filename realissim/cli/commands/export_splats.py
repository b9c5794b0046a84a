"""`export-splats`."""

from __future__ import annotations

from pathlib import Path

import click

from realissim.cli.commands import options
from realissim.cli.commands.group import commands
from realissim.cli.commands.options import PATH


@commands.command("export-splats")
@options.scene
@click.option("--out", type=PATH, required=True, metavar="FILE", help="The .ply file to write.")
@click.option("--object", "name", metavar="NAME", help="Only this object, in its own frame.")
@click.option("--overwrite", is_flag=True, help="Replace FILE.")
def export_splats(scene: Path, out: Path, name: str | None, overwrite: bool) -> None:
    """Write a scene's Gaussians as 3DGS PLY.

    Objects are at their start poses, and robots have their joints at zero.
    """
    from realissim.cli.export_splats import export

    export(scene, out, name, overwrite)
