import json

import numpy as np
import pytest

from realissim.errors import UserError
from realissim.scene.bodies import object_from_body_file


@pytest.fixture
def body():
    """A 60 mm cube, scanned lying on its side, with a Gaussian on two of its faces."""
    grid = (np.indices((6, 6, 6)).reshape(3, -1).T - 2.5) * 0.01
    return {
        "X_WB": [[1, 0, 0, 5], [0, 0, -1, 5], [0, 1, 0, 5], [0, 0, 0, 1]],
        "particles": {"means": grid.tolist(), "radii": [0.005] * len(grid)},
        "gaussians": {
            "means": [[0.03, 0, 0], [0, 0, -0.03]],
            "quats": [[2, 0, 0, 0], [0, 1, 0, 0]],
            "scales": [[0.003] * 3] * 2,
            "opacities": [0.5, 0.6],
            "colors": [[0.1, 0.2, 0.9]] * 2,
        },
    }


def load(tmp_path, body):
    (tmp_path / "body.json").write_text(json.dumps(body))
    return object_from_body_file("cube", tmp_path / "body.json", mass=2.0)


def test_a_body_is_converted_to_our_conventions(tmp_path, body):
    cube = load(tmp_path, body)
    assert cube.pose is None and cube.surface is None and cube.up.tolist() == [0, 1, 0]
    assert cube.gaussians.orientations.tolist() == [[0, 0, 0, 1], [1, 0, 0, 0]]
    assert cube.gaussians.colors[0] == pytest.approx([0.9, 0.2, 0.1])
    assert np.allclose(cube.gaussians.normals, [[1, 0, 0], [0, 0, -1]], atol=1e-6)
    assert cube.inertia == pytest.approx(np.eye(3) * 2.0 * 0.06**2 / 6)


@pytest.mark.parametrize(
    ("group", "key", "value", "problem"),
    [
        ("gaussians", "scales", [[-5.0] * 3] * 2, "not logarithms"),
        ("gaussians", "opacities", [3, -2], "not logits"),
        ("gaussians", "colors", [[0, 0, 0]], "2 x 3"),
        ("gaussians", "means", [[float("nan")] * 3] * 2, "finite"),
        ("particles", "radii", None, "missing"),
        ("particles", "means", [], "N x 3"),
    ],
)
def test_a_flawed_body_is_refused_by_key(tmp_path, body, group, key, value, problem):
    body[group][key] = value
    with pytest.raises(UserError, match=f"body.json: {group}.{key} .*{problem}"):
        load(tmp_path, body)
