"""A robot: its links, its joints and their forward kinematics."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from realissim.scene.shapes import Gaussians, Surface


@dataclass(frozen=True, eq=False)
class Link:
    """Geometry is in the link's frame; a link without any has None."""

    name: str
    surface: Surface | None  # what touches objects
    gaussians: Gaussians | None  # what cameras see


@dataclass(frozen=True, eq=False)
class Robot:
    name: str
    links: tuple[Link, ...]  # parents before children
    joint_names: tuple[str, ...]  # the joints that move on their own (no mimics), in the order of joint vectors
    pose: np.ndarray  # of the root link in the world
    joint_states_topics: tuple[str, ...]
    friction: float  # of its links against objects

    def link_poses(self, positions: np.ndarray) -> np.ndarray:
        """`X_WL` [..., links, 7] for joint positions [..., joints]."""
        raise NotImplementedError
