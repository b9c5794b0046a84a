"""The light in which virtual cameras show Gaussians that are not `lit`. A scan divides it out of what it sees."""

from __future__ import annotations

import numpy as np

LIGHT = (0.12, -0.16, 0.35, 0.62)  # towards the lamp, as long as it is strong; then the ambient share


def shading(normals_W: np.ndarray) -> np.ndarray:
    """[..., 1] by which the colour of a surface is scaled."""
    return np.maximum(normals_W @ LIGHT[:3], 0)[..., None] + LIGHT[3]
