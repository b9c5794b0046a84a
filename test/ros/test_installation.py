"""With the tools of a ROS installation: colcon, launch, the `ros2` command, tf2_ros and message_filters.

The ROS wheels have none of them, so there each test skips.
"""

from ros.peer import PATIENCE, edited_scene, process, vector, with_cameras

# isort: split
import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
import yaml
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.time import Time

from realissim import sample
from realissim.recording.messages import stamp_of
from realissim.ros.stack import Stack

ROOT = Path(__file__).parents[2]
LAB = """
from launch import LaunchDescription
from launch.actions import GroupAction, IncludeLaunchDescription
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch_ros.actions import PushRosNamespace, SetParameter

def generate_launch_description():
    twin = IncludeLaunchDescription(PythonLaunchDescriptionSource({twin!r}), launch_arguments={arguments!r})
    return LaunchDescription([GroupAction([PushRosNamespace("cell"), SetParameter("align_ticks", False), twin])])
"""


def needs(*modules):
    for module in modules:
        pytest.importorskip(module, reason=f"needs the {module} of a ROS installation")


@contextmanager
def ros2(log, *arguments, setup="/dev/null"):
    """Ended by Ctrl-C, as in a terminal."""
    needs("ros2cli")
    command = ["bash", "-c", 'source "$0" && exec ros2 "$@"', setup, *map(str, arguments)]
    environment = os.environ | {"PYTHONUNBUFFERED": "1"}
    with log.open("w") as file:
        child = subprocess.Popen(
            command, stdout=file, stderr=file, env=environment, start_new_session=True, cwd=log.parent
        )
    try:
        yield child
    finally:
        if child.poll() is None:
            os.killpg(child.pid, signal.SIGINT)
        child.wait(PATIENCE)


def launch(log, *file, setup="/dev/null", **arguments):
    needs("ros2launch")
    return ros2(log, "launch", *file, *(f"{name}:={value}" for name, value in arguments.items()), setup=setup)


def is_tracked(statuses):
    return any(message.status[0].message == "tracked" for message in statuses)


def test_colcon_builds_it_and_ros2_launches_it(peer, tmp_path):
    needs("colcon_ros", "ros2launch")
    build = subprocess.run(
        [sys.executable, "-m", "colcon", "build", "--base-paths", ROOT], cwd=tmp_path, capture_output=True
    )
    assert build.returncode == 0, build.stderr.decode()
    share, log = tmp_path / "install/realissim/share/realissim", tmp_path / "launch.log"
    assert (share / "rviz/twin.rviz").exists()
    arguments = {"scene": sample.SCENE, "mode": "offline", "namespace": "lab", "rate": 8}
    arguments |= {"params_file": share / "config/twin.yaml", "setup": tmp_path / "install/setup.bash"}
    statuses = peer.collect(DiagnosticArray, "/lab/status")
    with launch(log, "realissim", "twin.launch.py", **arguments) as twin:
        peer.until(lambda: len(statuses) > 3 or twin.poll() is not None)
    assert "finished cleanly" in log.read_text()
    assert {stamp_of(message) % 125_000_000 for message in statuses} == {0}


def test_a_labs_include_takes_its_namespace_and_lays_rviz_out_for_it(peer, tmp_path, monkeypatch):
    # In place of RViz, which needs a screen: it keeps the layout that it is given.
    (tmp_path / "rviz2").write_text(f'#!/bin/sh\nmv "$2" {tmp_path}/given.rviz\n')
    (tmp_path / "rviz2").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    arguments = {"scene": str(sample.SCENE), "mode": "offline", "rviz": "true", "python": sys.executable}
    text = LAB.format(twin=str(ROOT / "launch/twin.launch.py"), arguments=list(arguments.items()))
    (tmp_path / "lab.launch.py").write_text(text)
    statuses = peer.collect(DiagnosticArray, "/cell/twin/status")
    with launch(tmp_path / "launch.log", tmp_path / "lab.launch.py") as lab:
        peer.until(lambda: (statuses and (tmp_path / "given.rviz").exists()) or lab.poll() is not None)
    assert statuses
    assert "/cell/twin/markers" in str(yaml.safe_load((tmp_path / "given.rviz").read_text()))


def test_an_interpreter_without_the_dependencies_is_named(tmp_path):
    with launch(tmp_path / "launch.log", ROOT / "launch/twin.launch.py", scene=sample.SCENE, python="false") as twin:
        assert twin.wait(PATIENCE)
    assert "Activate the venv" in (tmp_path / "launch.log").read_text()


def test_the_replay_tracks_and_ends_with_the_recording(peer, tmp_path):
    statuses, log = peer.collect(DiagnosticArray, "/twin/status"), tmp_path / "launch.log"
    arguments = {"scene": sample.SCENE, "recording": sample.RECORDING, "python": sys.executable}
    with launch(log, ROOT / "launch/replay.launch.py", **arguments) as replay:
        peer.until(lambda: replay.poll() is not None)
    assert replay.returncode == 0 and log.read_text().count("finished cleanly") == 2
    assert is_tracked(statuses)


def test_the_rig_is_tracked(mujoco, peer, tmp_path):
    needs("ros2launch")
    statuses, log = peer.collect(DiagnosticArray, "/twin/status"), tmp_path / "launch.log"
    with launch(log, ROOT / "launch/rig.launch.py", out=tmp_path / "rig", python=sys.executable) as rig:
        peer.until(lambda: is_tracked(statuses) or rig.poll() is not None)
    assert is_tracked(statuses), log.read_text()


def test_the_ros2_command_measures_a_topic_and_sets_a_state(peer, cleanup, tmp_path):
    needs("ros2topic", "ros2lifecycle")
    cleanup.enter_context(Stack(edited_scene(tmp_path, with_cameras), mode="offline"))
    with ros2(log := tmp_path / "hz.log", "topic", "hz", "/twin/cameras/top/image_raw") as hz:
        peer.until(lambda: "average rate" in log.read_text() or hz.poll() is not None)
    assert float(re.search(r"average rate: ([\d.]+)", log.read_text())[1]) > 0
    with ros2(log, "lifecycle", "set", "--no-daemon", "--spin-time", 5, "/twin/simulator", "deactivate") as setter:
        setter.wait(PATIENCE)
    assert "Transitioning successful" in log.read_text()


def test_tf2_ros_looks_an_object_up_from_a_camera(peer, cleanup, tmp_path):
    needs("tf2_ros")
    from tf2_ros import Buffer, TransformListener

    cleanup.enter_context(Stack(edited_scene(tmp_path, with_cameras), mode="offline"))
    buffer = Buffer()
    cleanup.callback(TransformListener(buffer, peer.node).unregister)
    peer.until(lambda: buffer.can_transform("twin/cameras/top", "twin/tblock", Time()))
    found = buffer.lookup_transform("twin/cameras/top", "twin/tblock", Time())
    assert vector(found.transform.translation) == pytest.approx([0, 0, 0.5 - 0.0175], abs=0.003)
    assert buffer.can_transform("twin/robots/arm/tip", "twin/cameras/wrist", Time())


def test_the_example_node_gets_whole_ticks(peer, cleanup, tmp_path):
    needs("message_filters")
    cleanup.enter_context(Stack(edited_scene(tmp_path, with_cameras), mode="offline"))
    with process(log := tmp_path / "consumer.log", ROOT / "examples/consumer.py") as consumer:
        peer.until(lambda: "tblock" in log.read_text() or consumer.poll() is not None)
    assert re.search(r"picture \(32, 32, 3\), joints .* tblock predicted at 0\.39", log.read_text())
    assert "Traceback" not in log.read_text()
