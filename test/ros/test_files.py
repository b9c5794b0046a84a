"""The launch file, config/ and the manual agree with the code."""

from ros.peer import PATIENCE, process

# isort: split
import os
import signal
import sys
from pathlib import Path

import pytest
import yaml
from diagnostic_msgs.msg import DiagnosticArray

from realissim import sample
from realissim.recording.messages import stamp_of
from realissim.ros.context import PROFILE, large_shared_memory
from realissim.ros.nodes import SimulatorSettings
from realissim.twin.settings import Settings

ROOT = Path(__file__).parents[2]
LAUNCH = """
import sys
from launch import LaunchDescription, LaunchService
from launch.actions import IncludeLaunchDescription
from launch.launch_description_sources import PythonLaunchDescriptionSource

arguments = [argument.split(":=") for argument in sys.argv[2:]]
service = LaunchService(noninteractive=True)
include = IncludeLaunchDescription(PythonLaunchDescriptionSource(sys.argv[1]), launch_arguments=arguments)
service.include_launch_description(LaunchDescription([include]))
sys.exit(service.run())
"""


def test_config_has_the_profile_that_the_package_uses():
    assert (ROOT / "config/fastdds.xml").read_text() == PROFILE.read_text()


def test_a_users_profile_is_left_alone(monkeypatch):
    monkeypatch.delenv("FASTDDS_DEFAULT_PROFILES_FILE", raising=False)
    monkeypatch.setenv("FASTRTPS_DEFAULT_PROFILES_FILE", "mine.xml")
    with large_shared_memory():
        assert str(PROFILE) not in os.environ.values()
    monkeypatch.delenv("FASTRTPS_DEFAULT_PROFILES_FILE")
    with large_shared_memory():
        assert str(PROFILE) in os.environ.values()
    assert str(PROFILE) not in os.environ.values()


def test_the_example_and_the_manual_list_every_parameter():
    example = yaml.safe_load((ROOT / "config/twin.yaml").read_text())
    assert example["/**/estimator"]["ros__parameters"] == Settings().model_dump()
    assert example["/**/simulator"]["ros__parameters"] == {**SimulatorSettings().model_dump(), "use_sim_time": False}
    manual = (ROOT / "docs/ros.md").read_text()
    assert all(f"| `{name}` |" in manual for name in (*Settings.model_fields, *SimulatorSettings.model_fields))


def test_the_launch_file_starts_the_twin(peer, tmp_path):
    pytest.importorskip("launch.actions", reason="needs the `launch` package of a ROS installation")
    arguments = {"scene": sample.SCENE, "mode": "offline", "namespace": "lab", "rate": 8, "python": sys.executable}
    arguments["params_file"] = ROOT / "config/twin.yaml"
    given = [f"{name}:={value}" for name, value in arguments.items()]
    statuses = peer.collect(DiagnosticArray, "/lab/status")
    with process(tmp_path / "launch.log", "-c", LAUNCH, ROOT / "launch/twin.launch.py", *given) as launch:
        try:
            peer.until(lambda: len(statuses) > 3 or launch.poll() is not None)
        finally:
            launch.send_signal(signal.SIGINT)
            launch.wait(PATIENCE)
    assert "finished cleanly" in (tmp_path / "launch.log").read_text()
    assert {stamp_of(message) % 125_000_000 for message in statuses} == {0}
