"""The table of the task PushT: as that task's own scene describes it, and as it truly is."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from realissim.geometry import poses
from realissim.rig import shapes
from realissim.rig.layout import Layout, Prop
from realissim.rig.scene_file import Known
from realissim.rig.staging import CENTER, random_layout, resting

# As in learning/scenes/pusht.yaml, which is a layer above. A test holds the two together.
_COLOR, _MASS, _FRICTION = [0.11, 0.4, 0.81], 0.16, 0.4
KNOWN = Known(
    objects={
        "tblock": {"color": _COLOR, "mass": _MASS, "friction": _FRICTION, "pose": {"position": [0.37, 0, 0.0175]}}
    },
    virtual_cameras={
        "wrist": {
            "parent_link": "arm/pusher",
            "pose": {"position": [0.1, 0, 0], "orientation": [0.6943, 0.6943, -0.1337, -0.1337]},
            "size": [96, 96],
            "fov": 1.9,
            "rate": 10,
        },
        "top": {
            "pose": {"position": [0.8, 0, 0.5], "orientation": [0.6658, 0.6658, -0.2381, -0.2381]},
            "size": [96, 96],
            "fov": 0.88,
            "rate": 10,
        },
    },
)


def layout(rng: np.random.Generator) -> Layout:
    """The block is as far from what the scene says as in the other scenarios."""
    shape = shapes.prism("tee", 0.14, 0.035)
    slip = rng.uniform(-1, 1, 6) * (0.003, 0.003, 0, 0, 0, np.radians(2))
    pose = poses.displace(resting(shape, CENTER, poses.IDENTITY[3:]), slip)
    mass, friction = (np.array([_MASS, _FRICTION]) * (1 + rng.choice([-1, 1], 2) * rng.uniform(0.08, 0.2, 2))).round(3)
    block = Prop("tblock", shape, _COLOR + rng.uniform(-0.04, 0.04, 3), pose, mass, friction)
    return replace(random_layout(rng, [block]), is_ray_cast=True)
