"""The clients of examples/ against the twin and the rig, as benchmarks/lead.py runs them."""

import ros.peer  # noqa: F401

# isort: split
import runpy
from pathlib import Path

import pytest

BENCHMARK = Path(__file__).parents[2] / "benchmarks" / "lead.py"


@pytest.mark.parametrize(("task", "offline"), [("push", False), ("push", True), ("pick", False)])
def test_a_client_that_sees_only_the_twin_moves_the_block(task, offline, tmp_path, request):
    if task == "pick":
        pytest.importorskip("control_msgs", reason="needs control_msgs, which `make dev` builds")
    if not offline:
        request.getfixturevalue("opengl")
    benchmark = runpy.run_path(str(BENCHMARK))
    figures = benchmark["measure"](task, 1, tmp_path, offline, camera_rate=2, parameters=("delay:=0.02",))
    assert benchmark["misses"](task, figures) == [], figures
