import os
import subprocess
import sys

import pytest

from realissim.rig.backend import choose_backend

RECORD = """
from realissim.errors import UserError
from realissim.rig.record import record
try:
    record("push", sys.argv[1])
except UserError as error:
    print(error)
"""


def run_python(code, *arguments, **environment):
    command = [sys.executable, "-c", f"import sys\n{code}", *map(str, arguments)]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize(
    ("present", "expected"),
    [
        ({"gpu", "display", "egl", "osmesa"}, "egl"),
        ({"egl", "osmesa"}, "osmesa"),
        ({"gpu", "osmesa"}, "osmesa"),
        ({"display", "egl"}, "glfw"),
        ({"egl"}, "egl"),
        (set(), "disable"),
    ],
)
def test_the_backend_suits_the_machine(present, expected):
    assert choose_backend(*(part in present for part in ("gpu", "display", "egl", "osmesa"))) == expected


def test_without_mujoco_the_rig_imports_and_recording_names_the_extra(tmp_path):
    message = run_python(f"sys.modules['mujoco'] = None\nimport realissim.rig.scoring\n{RECORD}", tmp_path / "out")
    assert "realissim[rig]" in message
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("backend", ["disable", "misspelt"])
def test_without_opengl_recording_names_the_mend(mujoco, tmp_path, backend):
    message = run_python(RECORD, tmp_path / "out", MUJOCO_GL=backend)
    assert f"MUJOCO_GL={backend}" in message
    assert "libosmesa6" in message
    assert not (tmp_path / "out").exists()
