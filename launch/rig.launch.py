"""The twin on the stand-in rig's cameras and robot, with no hardware: ros2 launch realissim rig.launch.py

It takes the arguments of twin.launch.py too, but for `scene`. It needs the `rig` extra.
"""

import runpy
import subprocess
import tempfile
from pathlib import Path

from launch.actions import (
    DeclareLaunchArgument,
    IncludeLaunchDescription,
    OpaqueFunction,
    RegisterEventHandler,
    Shutdown,
)
from launch.conditions import evaluate_condition_expression
from launch.event_handlers import OnProcessExit
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node

from launch import Action, LaunchContext, LaunchDescription

TWIN = str(Path(__file__).with_name("twin.launch.py"))
WAIT = "600"  # s for the twin, whose first start compiles its kernels


def rig(context: LaunchContext) -> list[Action]:
    given = context.launch_configurations
    python = runpy.run_path(TWIN)["find_python"](given.get("python", ""))
    folder = Path(given["out"] or tempfile.mkdtemp(prefix="realissim-rig-"))
    arguments = ["-m", "realissim", "rig", given["scenario"], "--seed", given["seed"], "--out", str(folder)]
    if (written := subprocess.run([python, *arguments, "--scene-only"], capture_output=True, text=True)).returncode:
        raise RuntimeError(written.stderr.strip())
    arguments += ["--speed", given["speed"], "--wait", WAIT]
    if evaluate_condition_expression(context, [LaunchConfiguration("loop")]):
        arguments.append("--loop")
    twin = {"scene": str(folder / "scene.yaml"), "use_sim_time": "true", "python": python}
    return [
        RegisterEventHandler(OnProcessExit(on_exit=[Shutdown()])),
        IncludeLaunchDescription(PythonLaunchDescriptionSource(TWIN), launch_arguments=twin.items()),
        Node(executable=python, exec_name="rig", arguments=arguments, output="screen"),
    ]


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription(
        [
            DeclareLaunchArgument("scenario", default_value="push", description="As for `realissim rig`."),
            DeclareLaunchArgument("seed", default_value="0", description="Of the scenario."),
            DeclareLaunchArgument("speed", default_value="1", description="Of its clock, at most."),
            DeclareLaunchArgument("loop", default_value="true", description="false: all ends when the scenario does."),
            DeclareLaunchArgument("out", default_value="", description="A folder for its scene; a new one if empty."),
            OpaqueFunction(function=rig),
        ]
    )
