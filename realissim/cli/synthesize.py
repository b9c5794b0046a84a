"""`realissim synthesize`: a recording with ground truth from the stand-in rig."""

from __future__ import annotations

import shlex
import sys
from pathlib import Path

import click

from realissim.rig.record import SCENARIOS, record


def synthesize(scenario: str, out: Path, seed: int, duration: float | None) -> None:
    def show(seconds: float) -> None:  # no bar: a scenario's length is known only when its script ends
        click.echo(f"\rRecorded {seconds:.1f} s", nl=False, err=True)

    on_terminal = sys.stderr.isatty()
    try:
        scene = record(scenario, out, seed, duration=duration, on_progress=show if on_terminal else None)
    finally:
        if on_terminal:
            click.echo("\r\033[K", nl=False, err=True)
    known, recording = SCENARIOS[scenario].known, out / "recording"
    written = f"Wrote a scene, a recording and its truth to {out}."
    if not known.camera_poses:
        click.echo(f"{written} The board is described in {out / 'truth.json'}.")
        return
    click.echo(f"{written} Track it with:")
    if not known.shapes:
        _suggest("scan", scene, recording, out / "scan")
        scene = out / "scan" / "scene.yaml"
    _suggest("track", scene, recording, out / "run")


def _suggest(command: str, scene: Path, recording: Path, out: Path) -> None:
    click.echo("  " + shlex.join(["realissim", command, str(scene), str(recording), "--out", str(out)]))
