"""A recording played into the twin: ros2 launch realissim replay.launch.py scene:=scene.yaml recording:=bag

It takes the arguments of twin.launch.py too. Everything ends when the recording does.
"""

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

from launch import LaunchContext, LaunchDescription

WAIT = "600"  # s for the twin, whose first start compiles its kernels


def player(context: LaunchContext) -> list[Node]:
    given = context.launch_configurations
    arguments = ["-m", "realissim", "play", given["scene"], given["recording"]]
    arguments += ["--clock", "--speed", given["speed"], "--wait", WAIT]
    if evaluate_condition_expression(context, [LaunchConfiguration("loop")]):
        arguments.append("--loop")
    return [Node(executable=given["python"], exec_name="player", arguments=arguments, output="screen")]


def generate_launch_description() -> LaunchDescription:
    twin = PythonLaunchDescriptionSource(str(Path(__file__).with_name("twin.launch.py")))
    given = {"scene": LaunchConfiguration("scene"), "use_sim_time": "true"}
    return LaunchDescription(
        [
            DeclareLaunchArgument("scene", description="The scene file."),
            DeclareLaunchArgument("recording", description="A bag, or a folder of videos."),
            DeclareLaunchArgument("speed", default_value="1", description="Times the recorded speed."),
            DeclareLaunchArgument("loop", default_value="false", description="true: start over at the end."),
            RegisterEventHandler(OnProcessExit(on_exit=[Shutdown()])),
            IncludeLaunchDescription(twin, launch_arguments=given.items()),
            OpaqueFunction(function=player),
        ]
    )
