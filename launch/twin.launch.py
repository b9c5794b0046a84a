"""Starts `realissim run`: ros2 launch realissim twin.launch.py scene:=/path/to/scene.yaml"""

from launch.actions import DeclareLaunchArgument, ExecuteProcess, OpaqueFunction

from launch import LaunchContext, LaunchDescription

# Name, default (None: required) and description. An empty value leaves the parameter to `params_file` or the node.
ARGUMENTS = (
    ("scene", None, "The scene file."),
    ("mode", "mirror", "mirror: follow the real cameras and robots. offline: physics alone."),
    ("namespace", "twin", "Of the nodes, topics and services."),
    ("rate", "", "Ticks per second; 30 if not given."),
    ("use_sim_time", "", "true: take the time from /clock."),
    ("params_file", "", "A parameters file, such as config/twin.yaml."),
    ("python", "python3", "The interpreter that has realissim's dependencies, such as a venv's."),
)


def twin(context: LaunchContext) -> list[ExecuteProcess]:
    given = context.launch_configurations
    # No launch_ros Node: it would run the system's interpreter, and the process holds several nodes.
    command = [given["python"], "-m", "realissim", "run", given["scene"], "--mode", given["mode"]]
    command += ["--ros-args", "-r", f"__ns:=/{given['namespace'].strip('/')}"]
    if given["params_file"]:
        command += ["--params-file", given["params_file"]]
    for name in ("rate", "use_sim_time"):
        if given[name]:
            command += ["-p", f"{name}:={given[name]}"]
    return [ExecuteProcess(cmd=command, name="twin", output="screen")]


def generate_launch_description() -> LaunchDescription:
    arguments = [DeclareLaunchArgument(name, default_value=value, description=text) for name, value, text in ARGUMENTS]
    return LaunchDescription([*arguments, OpaqueFunction(function=twin)])
