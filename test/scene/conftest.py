import pytest
import trimesh
from scene.samples import ARM


@pytest.fixture(scope="session")
def cache_home(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(autouse=True)
def private_environment(cache_home, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache_home))
    monkeypatch.delenv("AMENT_PREFIX_PATH", raising=False)
    monkeypatch.delenv("ROS_PACKAGE_PATH", raising=False)


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    """A folder with the files that `samples.SCENE` names. Tests share it, and so its cached shapes."""
    folder = tmp_path_factory.mktemp("my lab")
    trimesh.creation.box((0.1, 0.06, 0.04)).export(folder / "red block.obj")
    trimesh.creation.box((100, 60, 40)).export(folder / "millimetres.stl")
    (folder / "arm.urdf").write_text(ARM)
    (folder / "limits.yaml").write_text(
        "default_velocity_scaling_factor: 0.1\njoint_limits:\n"
        "  shoulder: {has_velocity_limits: true, max_velocity: 5e-1, has_jerk_limits: false, max_jerk: 0}\n"
    )
    return folder
