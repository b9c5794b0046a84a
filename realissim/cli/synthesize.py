"""`realissim synthesize`: a recording with ground truth from the stand-in rig."""

from __future__ import annotations

import shlex
import sys
from pathlib import Path

import click

from realissim.rig.record import record


def synthesize(scenario: str, out: Path, seed: int, duration: float | None) -> None:
    def show(seconds: float) -> None:  # no bar: a scenario's length is known only when its script ends
        click.echo(f"\rRecorded {seconds:.1f} s", nl=False, err=True)

    on_terminal = sys.stderr.isatty()
    try:
        scene = record(scenario, out, seed, duration=duration, on_progress=show if on_terminal else None)
    finally:
        if on_terminal:
            click.echo("\r\033[K", nl=False, err=True)
    command = shlex.join(["realissim", "track", str(scene), str(out / "recording"), "--out", str(out / "run")])
    click.echo(f"Wrote a scene, a recording and its truth to {out}. Track it with:\n  {command}")
