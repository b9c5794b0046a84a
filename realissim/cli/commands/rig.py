"""`rig`."""

from __future__ import annotations

import shlex
from contextlib import suppress
from pathlib import Path

import click

from realissim.cli.commands.group import commands
from realissim.cli.commands.options import PATH, Positive, RosCommand
from realissim.cli.folders import unused_folder
from realissim.cli.signals import Stopped

SLOWEST = 0.001


@commands.command(cls=RosCommand)
@click.argument("scenario", default="push")
@click.option("--out", type=PATH, metavar="DIR", help="For the scene file.  [default: a new out/rig]")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True, help="Picks objects, light and cameras.")
@click.option("--loop", is_flag=True, help="Start over at the end, until Ctrl-C.")
@click.option("--speed", type=Positive(1000), default=1.0, show_default=True, help="Times real time, at most.")
@click.option(
    "--wait",
    type=click.FloatRange(0),
    default=30.0,
    show_default=True,
    metavar="SECONDS",
    help="For a camera's first subscriber, before the arm moves.",
)
@click.option("--camera-rate", type=Positive(500), metavar="HZ", help="Of every camera, in place of its own.")
@click.option(
    "--lockstep", multiple=True, metavar="TOPIC", help="Wait for each tick of the twin or policy with this status."
)
@click.option("--scene-only", is_flag=True, help="Write the scene file and exit.")
def rig(
    scenario: str,
    out: Path | None,
    seed: int,
    loop: bool,
    speed: float,
    wait: float,
    camera_rate: float | None,
    lockstep: tuple[str, ...],
    scene_only: bool,
    ros_args: list[str],
) -> None:
    """Run the stand-in rig as camera and robot drivers on ROS 2 topics.

    SCENARIO is one of those of `synthesize`, by default push; or lead-push, lead-pusht or lead-pick, whose arm takes
    commands as a real one does. Stamps follow /clock. Needs the `rig` extra.
    """
    from realissim.cli.console import say
    from realissim.rig.scenarios import find
    from realissim.rig.scene_folder import provide_scene

    if speed < SLOWEST:
        raise click.BadParameter(f"{speed} is under {SLOWEST}.", param_hint="'--speed'")
    scene = provide_scene(scenario, seed, out or unused_folder("rig"))
    say(f"The rig's scene is {scene}.")
    if scene_only:
        return
    with suppress(Stopped):  # a driver has no other end than being stopped, even while it starts
        from realissim.ros.rig_node import run_rig

        if (chosen := find(scenario)).known.shapes and chosen.known.camera_poses:
            verb, mode = ("Follow", "") if chosen.script else ("Drive", " --mode lead")
            say(f"{verb} it with:\n  realissim run {shlex.quote(str(scene))}{mode} --ros-args -p use_sim_time:=true")
        run_rig(
            scenario,
            seed,
            loop=loop,
            speed=speed,
            wait_seconds=wait,
            camera_rate=camera_rate,
            lockstep_topics=lockstep,
            ros_args=ros_args,
            say=say,
        )
