"""`realissim episodes`: lists, labels, discards and copies episodes."""

from __future__ import annotations

import json
import os
import shutil
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from realissim.cli import console
from realissim.errors import UserError
from realissim.recording import episode_folders as folders
from realissim.recording.episodes import open_episode, scene_path_of

_LISTED = (
    "text",
    "outcome",
    "discarded",
    "mode",
    "source",
    "created",
    "ending",
    "ticks",
    "seconds",
    "frames",
    "dropped",
)


def show(paths: Sequence[Path], as_json: bool) -> None:
    """An episode that cannot be read is a warning here, so that it can be found."""
    entries = []
    for path in folders.all_episodes(paths):
        try:
            entries.append(_entry(path))
        except UserError as error:
            console.warn(str(error))
    if as_json:
        click.echo(json.dumps(entries, indent=1))
    elif not entries:
        click.echo(f"There is no episode in {', '.join(map(str, paths))}.")
    else:
        rows = [("episode", "seconds", "mode", "frames", "outcome", "notes", "task"), *map(_cells, entries)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            click.echo("  ".join(map(str.ljust, row, widths)).rstrip())
        counts = Counter("discarded" if entry["discarded"] else entry["outcome"] for entry in entries)
        seconds = sum(entry["seconds"] for entry in entries if not entry["discarded"])
        click.echo(f"{', '.join(f'{count} {word}' for word, count in counts.items())}; {seconds:.1f} s are kept.")


def _entry(path: Path) -> dict[str, Any]:
    header = folders.read_header(path)
    entry = {"path": str(path), **{key: getattr(header, key) for key in (*_LISTED, "metadata")}}
    if header.ticks is None or header.seconds is None:
        episode = open_episode(path)
        entry |= {"ticks": len(episode), "seconds": (episode.times_ns[-1] - episode.times_ns[0]) / 1e9}
        entry["frames"] = len(episode.kept_frames([]).entries) if episode.has_frames else 0
    return entry


def _cells(entry: dict[str, Any]) -> tuple[str, ...]:
    notes = ["discarded"] * entry["discarded"] + [entry["ending"] or "unfinished"] * (entry["ending"] != "stopped")
    notes += [f"{count} {what} dropped" for what, count in entry["dropped"].items()]
    text = "".join(letter if letter.isprintable() else " " for letter in entry["text"])
    sizes = f"{entry['seconds']:.1f}", entry["mode"], str(entry["frames"] or "-")
    return entry["path"], *sizes, entry["outcome"], ", ".join(notes), text


def change(paths: Sequence[Path], done: str, **changes: Any) -> None:
    """Each must be named, since a folder's outcomes would be lost to one slip. All must be readable."""
    episodes = [folders.episode_folder(path) for path in paths if path.name != folders.SCENES]  # as `DIR/*` gives
    for path in episodes:
        folders.read_header(path)
    for path in episodes:
        folders.change_header(path, **changes)
    click.echo(f"{done} {_counted(episodes)}.")


def copy(paths: Sequence[Path], out: Path) -> None:
    if not (episodes := folders.find_episodes(paths)):
        raise UserError(f"There is no episode in {', '.join(map(str, paths))} that is not discarded.")
    targets = [out / path.resolve().name for path in episodes]
    for target, count in Counter(targets).items():
        if count > 1 or os.path.lexists(target):
            raise UserError(f"{target} would be overwritten, so nothing was copied. Choose another folder.")
    scenes = {scene_path_of(path, folders.read_header(path)).parent for path in episodes}
    with folders.blaming_disk(out):
        for source, target in (
            *((s, out / folders.SCENES / s.name) for s in scenes),
            *zip(episodes, targets, strict=True),
        ):
            if not target.exists():
                with folders.drafted(target) as draft:
                    shutil.copytree(source, draft, dirs_exist_ok=True)
    click.echo(f"Copied {_counted(episodes)} to {out}.")


def _counted(episodes: Sequence[Path]) -> str:
    return f"{len(episodes)} episode{'s' * (len(episodes) != 1)}"
