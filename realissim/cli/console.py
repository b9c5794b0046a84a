"""What commands print. Results go to standard output; progress and warnings go to standard error."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from realissim.twin.results import FILM


def say(text: str) -> None:
    click.echo(text, err=True)


def warn(text: str) -> None:
    click.echo(f"{click.style('Warning:', fg='yellow')} {text}", err=True)


@contextmanager
def progress(label: str, length: int) -> Iterator[Callable[[int], None]]:
    """Yields a function that takes the number of steps done so far. It draws only on a terminal."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    with click.progressbar(length=length, label=label, file=sys.stderr, width=0) as bar:
        yield lambda done: bar.update(done - bar.pos)


def report(summary: Mapping[str, Any], folder: Path, video: bool) -> None:
    """The closing lines of a run, from the contents of its summary.json."""
    if not summary["ticks"]:
        return
    times = summary["tick_ms"]
    click.echo(
        f"{summary['ticks']} ticks over {summary['end'] - summary['start']:.1f} s. "
        f"A tick took {times['p50']:.1f} ms (p99 {times['p99']:.1f} ms)."
    )
    for name, item in summary["objects"].items():
        shares = ", ".join(f"{status} {share:.1%}" for status, share in item["status"].items() if share)
        residual = item["residual_px"]["mean"]
        click.echo(f"  {name}: {shares}" + ("" if residual is None else f"; residual {residual:.2f} px"))
    for text in summary["warnings"]:
        warn(text)
    has_film = video and (folder / FILM).exists()
    if video and not has_film:
        warn("There is no film, because no camera gave a picture.")
    film = f", and the film is {folder / FILM}" if has_film else ""
    click.echo(f"Results{'' if summary['complete'] else ' so far'} are in {folder}{film}.")
