"""The commands' arguments and help. The work of each is in a module of its own."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

import click

from realissim import __version__


class _Positive(click.FloatRange):
    name = "number"

    def __init__(self, most: float) -> None:
        super().__init__(0, most, min_open=True)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        if math.isnan(number):  # it fails no comparison
            self.fail(f"{value} is not a number.", param, ctx)
        return number


# Whether a path exists is checked where it is opened, with a better message than click's.
_PATH = click.Path(path_type=Path, readable=False)

_scene = click.argument("scene", type=_PATH)
_rate = click.option(
    "--rate", type=_Positive(1000), default=30.0, show_default=True, metavar="HZ", help="Ticks a second."
)
_video = click.option("--video", is_flag=True, help="Also write film.mp4: camera, twin and their difference.")
_overwrite = click.option("--overwrite", is_flag=True, help="Replace earlier results in DIR.")


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, message="%(prog)s %(version)s")
def commands() -> None:
    """A real-time digital twin for robot labs.

    SCENE is a scene file. RECORDING is a rosbag2 folder, an .mcap or .db3 file, a ROS 1 .bag, or an Embodied
    Gaussians folder.
    """


@commands.command()
@_scene
@click.argument("recording", type=_PATH)
@click.option("--out", type=_PATH, required=True, metavar="DIR", help="Where the results go.")
@_rate
@_video
@click.option("--no-visual-forces", is_flag=True, help="Physics alone: the cameras correct nothing.")
@click.option("--no-physics", is_flag=True, help="Cameras alone: objects move only as they are seen to.")
@_overwrite
def track(
    scene: Path,
    recording: Path,
    out: Path,
    rate: float,
    video: bool,
    no_visual_forces: bool,
    no_physics: bool,
    overwrite: bool,
) -> None:
    """Track the objects in a recording.

    Runs as fast as it can and never looks ahead. Writes poses.csv, particles.npz and summary.json.
    """
    from realissim.cli.track import track
    from realissim.twin.settings import Settings

    settings = Settings(visual_forces=not no_visual_forces, physics=not no_physics)
    track(scene, recording, out, rate, settings, video, overwrite)


@commands.command()
@click.argument("scenario")
@click.option("--out", type=_PATH, required=True, metavar="DIR", help="A new or empty folder.")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True, help="Picks objects, light and cameras.")
@click.option("--duration", type=_Positive(3600), metavar="SECONDS", help="Cut the scenario short.")
def synthesize(scenario: str, out: Path, seed: int, duration: float | None) -> None:
    """Make a recording with ground truth on the stand-in rig.

    SCENARIO is push, topple, occluded or another of the rig's; an unknown name lists them all. Needs the `rig` extra.
    """
    from realissim.cli.synthesize import synthesize

    synthesize(scenario, out, seed, duration)
