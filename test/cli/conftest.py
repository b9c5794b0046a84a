import json
import shutil

import pytest
import yaml

from realissim import sample


class SampleCopy:
    """The sample in a folder of its own, to be changed by a test."""

    def __init__(self, folder):
        shutil.copytree(sample.FOLDER, folder, ignore=shutil.ignore_patterns("__*"))
        self.folder, self.scene, self.recording = folder, folder / "scene.yaml", folder / "recording"

    def edit_scene(self, change):
        content = yaml.safe_load(self.scene.read_text())
        change(content)
        self.scene.write_text(yaml.safe_dump(content))

    def cut(self, seconds, *cameras):
        """Ends these cameras early, or without names the whole recording."""
        for path in (self.recording / "videos").glob("*.json"):
            if not cameras or path.stem in cameras:
                content = json.loads(path.read_text())
                content["timestamps"] = content["timestamps"][: round(30 * seconds)]
                path.write_text(json.dumps(content))
        if not cameras:
            content = json.loads((self.recording / "robots.json").read_text())
            content["arm"]["states_timestamps"] = content["arm"]["states_timestamps"][: round(100 * seconds)]
            (self.recording / "robots.json").write_text(json.dumps(content))


@pytest.fixture
def copy(tmp_path):
    return SampleCopy(tmp_path / "a lab")


@pytest.fixture
def short(copy):
    copy.cut(0.5)
    return copy


@pytest.fixture
def ros():
    pytest.importorskip("rclpy", reason="needs ROS 2 or the `ros` extra")
