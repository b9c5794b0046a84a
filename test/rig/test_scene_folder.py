import pytest

from realissim.errors import UserError
from realissim.rig.scene_folder import provide_scene


def test_a_folder_is_filled_once_and_never_overwritten(tmp_path):
    scene = provide_scene("textured", 1, tmp_path / "rig")
    written = scene.stat().st_mtime_ns
    assert provide_scene("textured", 1, tmp_path / "rig") == scene
    for folder in (tmp_path / "rig", tmp_path, scene):
        with pytest.raises(UserError, match="something other than"):
            provide_scene("textured", 2, folder)
    assert scene.stat().st_mtime_ns == written
    with pytest.raises(UserError, match="Cannot write"):
        provide_scene("textured", 1, scene / "below")
