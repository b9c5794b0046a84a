"""The commands' arguments and help. The work of each is in a module of its own."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

import click

from realissim import __version__
from realissim.cli.folders import unused_folder


class _Positive(click.FloatRange):
    name = "number"

    def __init__(self, most: float) -> None:
        super().__init__(0, most, min_open=True)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        if math.isnan(number):  # it fails no comparison
            self.fail(f"{value} is not a number.", param, ctx)
        return number


class _RosCommand(click.Command):
    """Passes `--ros-args` and all that follows it on as `ros_args`, as any ROS executable takes them."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        split = args.index("--ros-args") if "--ros-args" in args else len(args)
        rest = super().parse_args(ctx, args[:split])
        ctx.params["ros_args"] = args[split:]
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[--ros-args ...]"]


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


@commands.command(cls=_RosCommand)
@_scene
@click.option(
    "--mode",
    type=click.Choice(["mirror", "lead", "offline"]),
    default="mirror",
    show_default=True,
    help="mirror follows the real robot and cameras; offline is physics alone; lead is not in this version.",
)
@_rate
@click.option("--namespace", default="/twin", show_default=True, help="Of the twin's nodes and topics.")
@click.option("--out", type=_PATH, metavar="DIR", help="Also write results, as `track` does.")
@_video
@_overwrite
def run(
    scene: Path,
    mode: str,
    rate: float,
    namespace: str,
    out: Path | None,
    video: bool,
    overwrite: bool,
    ros_args: list[str],
) -> None:
    """Run the twin on live ROS 2 topics, until Ctrl-C."""
    if out is not None:
        from realissim.cli.run import run_and_keep
        from realissim.twin.results import Results

        results = Results(out, overwrite=overwrite, about={"scene": str(scene), "mode": mode})
        run_and_keep(scene, mode, rate, namespace, ros_args, results, video)
    elif video:
        raise click.UsageError("--video needs --out DIR to put the film in.")
    else:
        from realissim.ros.stack import run

        run(scene, mode=mode, rate=rate, namespace=namespace, ros_args=ros_args)


@commands.command(cls=_RosCommand)
@_scene
@click.argument("recording", type=_PATH)
@click.option("--speed", type=_Positive(1000), default=1.0, show_default=True, help="Times the recorded speed.")
@click.option("--loop", is_flag=True, help="Start over at the end, until Ctrl-C.")
@click.option("--clock", is_flag=True, help="Publish /clock and keep the recorded stamps, for use_sim_time.")
@click.option(
    "--wait", type=click.FloatRange(0), default=5.0, show_default=True, metavar="SECONDS", help="For subscribers."
)
def play(scene: Path, recording: Path, speed: float, loop: bool, clock: bool, wait: float, ros_args: list[str]) -> None:
    """Publish a recording on the scene's topics."""
    from realissim.cli.console import say
    from realissim.ros.player import play

    play(scene, recording, speed=speed, loop=loop, clock=clock, wait=wait, ros_args=ros_args, say=say)


@commands.command(cls=_RosCommand)
@_scene
@click.argument("recording", type=_PATH, required=False)
@click.option("--out", type=_PATH, metavar="DIR", help="For the pictures.  [default: a new out/doctor]")
@_overwrite
@click.option(
    "--listen", type=_Positive(3600), default=5.0, show_default=True, metavar="SECONDS", help="To live topics."
)
def doctor(
    scene: Path, recording: Path | None, out: Path | None, overwrite: bool, listen: float, ros_args: list[str]
) -> None:
    """Check a scene against a recording, or against live topics.

    Reports topics, rates, frame loss, QoS, clock skew and objects out of view, and draws the scene over each camera's
    picture. Fails if something must be mended.
    """
    from realissim.cli.doctor.command import doctor

    doctor(scene, recording, out or unused_folder("doctor"), overwrite, listen, ros_args)


@commands.command()
@click.option("--out", type=_PATH, metavar="DIR", help="For results and film.  [default: a new out/demo]")
@_overwrite
def demo(out: Path | None, overwrite: bool) -> None:
    """Play the sample through the live nodes, and score it.

    Its ROS traffic stays on this machine, in a domain of its own.
    """
    from realissim.cli.demo import demo

    demo(out or unused_folder("demo"), overwrite)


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
