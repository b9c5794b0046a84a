"""`realissim export`: episodes as a data set."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from pathlib import Path

import click

from realissim.cli import console
from realissim.errors import UserError
from realissim.learning import export as exporting
from realissim.recording.episode_folders import find_episodes, read_header


def export(given: Sequence[Path], out: Path, outcomes: Collection[str], request: exporting.Request) -> None:
    found = {path: read_header(path).outcome for path in find_episodes(given)}
    paths = [path for path, outcome in found.items() if outcome in outcomes]
    others = " ".join(f"--outcome {outcome}" for outcome in sorted(set(found.values())))
    if not paths:
        mend = f"None has the outcome {' or '.join(outcomes)}. Give {others}." if found else "Record some first."
        raise UserError(f"There is no episode to export in {', '.join(map(str, given))}. {mend}")
    with console.progress("Exporting", len(paths)) as advance:
        manifest = exporting.export(paths, out, request, console.warn, advance)
    rows, task = sum(episode["length"] for episode in manifest["episodes"]), manifest["task"]
    click.echo(
        f"{len(paths)} episode(s), {rows} rows at {manifest['rate']:g} Hz, "
        f"{'for the task ' + task['name'] if task else 'without a task'}, are in {out}."
    )
    for key, feature in manifest["features"].items():
        if feature["shape"]:
            click.echo(f"  {key}: {' x '.join(map(str, feature['shape']))}")
    if len(paths) < len(found):
        click.echo(f"{len(found) - len(paths)} were left out for their outcome. For all, give {others}.")
