"""`synthesize`."""

from __future__ import annotations

from pathlib import Path

import click

from realissim.cli.commands.group import commands
from realissim.cli.commands.options import PATH, Positive


@commands.command()
@click.argument("scenario")
@click.option("--out", type=PATH, required=True, metavar="DIR", help="A new or empty folder.")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True, help="Picks objects, light and cameras.")
@click.option("--duration", type=Positive(3600), metavar="SECONDS", help="Cut the scenario short.")
def synthesize(scenario: str, out: Path, seed: int, duration: float | None) -> None:
    """Make a recording with ground truth on the stand-in rig.

    SCENARIO is push, topple, occluded or another of the rig's; an unknown name lists them all. Needs the `rig` extra.
    """
    from realissim.cli.synthesize import synthesize

    synthesize(scenario, out, seed, duration)
