import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

import realissim
from realissim import sample

PUBLIC = {
    "Episode",
    "Frame",
    "Intrinsics",
    "Observation",
    "Settings",
    "Snapshot",
    "States",
    "Status",
    "Targets",
    "Twin",
    "UserError",
    "Worlds",
    "__version__",
    "find_episodes",
    "fork_episode",
    "load_scene",
    "open_episode",
    "open_recording",
    "replay",
}


def test_the_public_names_are_these():
    assert set(realissim.__all__) == PUBLIC
    assert set(dir(realissim)) >= PUBLIC
    for name in PUBLIC - {"__version__"}:
        assert getattr(realissim, name).__name__ == name


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="Twim"):
        _ = realissim.Twim


def test_importing_the_package_and_its_command_line_loads_no_heavy_library():
    code = "import sys, realissim.cli; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numpy", "cv2", "warp", "pydantic", "rclpy"} & set(loaded)


def test_the_ros_manifest_has_the_same_version():
    assert ElementTree.parse(Path(__file__).parents[1] / "package.xml").findtext("version") == realissim.__version__


def test_the_public_names_suffice_to_track():
    scene = realissim.load_scene(sample.SCENE)
    twin = realissim.Twin(scene, realissim.Settings())
    with (
        realissim.open_recording(sample.RECORDING, scene) as recording,
        realissim.replay(recording, scene, 30) as ticks,
    ):
        for _, observation in zip(range(10), ticks, strict=False):
            snapshot = twin.step(observation)
    assert snapshot.objects["tblock"].status is realissim.Status.TRACKED
