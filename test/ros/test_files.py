"""package.xml, config/ and the manual agree with the code."""

import ros.peer  # noqa: F401  (skips without ROS)

# isort: split
import os
import re
from pathlib import Path

import yaml

from realissim.ros.context import PROFILE, large_shared_memory
from realissim.ros.gap import GapSettings
from realissim.ros.nodes import SimulatorSettings
from realissim.twin.record_settings import RecorderSettings
from realissim.twin.settings import Settings

ROOT = Path(__file__).parents[2]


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
    assert example["/**/estimator"]["ros__parameters"] == Settings().model_dump() | GapSettings().model_dump()
    assert example["/**/simulator"]["ros__parameters"] == {**SimulatorSettings().model_dump(), "use_sim_time": False}
    assert example["/**/recorder"]["ros__parameters"] == RecorderSettings().model_dump()
    manual = (ROOT / "docs/ros.md").read_text()
    names = (*Settings.model_fields, *SimulatorSettings.model_fields, *GapSettings.model_fields)
    assert all(f"| `{name}` |" in manual for name in names)


def test_package_xml_lists_every_ros_package_that_is_imported():
    files = [path for folder in ("realissim/ros", "launch", "examples") for path in (ROOT / folder).glob("*.py")]
    pattern = r"^ *(?:from|import) (\w+_(?:msgs|srvs|interfaces)|rclpy|launch\w*|cv_bridge|message_filters)\b"
    imported = {name for path in files for name in re.findall(pattern, path.read_text(), re.MULTILINE)}
    assert {"rclpy", "launch_ros", "cv_bridge"} < imported
    assert imported <= set(re.findall(r"<exec_depend>(\w+)", (ROOT / "package.xml").read_text()))
