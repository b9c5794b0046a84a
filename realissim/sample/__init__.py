"""A short recording with ground truth, made by the rig's `sample` scenario. Reading it needs no MuJoCo or OpenGL."""

from pathlib import Path

FOLDER = Path(__file__).parent  # also holds truth.npz and truth.json
SCENE = FOLDER / "scene.yaml"
RECORDING = FOLDER / "recording"
