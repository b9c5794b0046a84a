"""What a scan is judged against: a view that the recording lacks, and the props' true meshes."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from realissim.rig import shapes
from realissim.rig.layout import Layout
from realissim.rig.renderer import Renderer
from realissim.rig.staging import random_camera


def write_heldout(layout: Layout, renderer: Renderer, folder: Path, rng: np.random.Generator) -> None:
    """Call it before the world's first step."""
    camera = random_camera(rng, "heldout", azimuth=0.82 * rng.choice([-1, 1]))  # between two of the others
    depth, labels = renderer.depth_and_labels(camera.intrinsics, camera.pose)
    np.savez_compressed(
        folder / "heldout.npz",
        rgb=renderer.color(camera.intrinsics, camera.pose),
        depth=depth,
        labels=labels,
        names=np.array(layout.names),
        K=camera.intrinsics.matrix,
        X_WC=camera.pose,
    )
    for prop in layout.props:
        (folder / "truth").mkdir(exist_ok=True)
        shapes.write_obj(prop.shape, folder / "truth" / f"{prop.name}.obj")
