"""Which JointTrajectory messages ros2_control's trajectory controller takes, with its default settings on Jazzy."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from realissim.recording.messages import SECOND, stamp_of

AT_REST = float(np.finfo(np.float32).eps)  # rad/s


def offset_ns(point: Any) -> int:
    return int(point.time_from_start.sec) * SECOND + int(point.time_from_start.nanosec)


def why_rejected(message: Any, joints: Sequence[str], now_ns: int) -> str | None:
    """It is stricter in two things that the real one would hand to the motors: a repeated joint, and NaN."""
    if sorted(message.joint_names) != sorted(joints):
        return f"it names the joints {list(message.joint_names)}, and the controller has {list(joints)}"
    if not len(message.points):
        return "it has no points"
    for index, point in enumerate(message.points):
        for field in ("positions", "velocities", "accelerations"):
            values = getattr(point, field)
            if len(values) != len(joints) and (len(values) or field == "positions"):
                return f"point {index} has {len(values)} {field} for {len(joints)} joints"
            if not all(map(math.isfinite, values)):
                return f"point {index} has {field} that are not finite"
        if len(point.effort):
            return f"point {index} has efforts, and the controller commands positions"
    last = message.points[-1]
    if (speed := max(map(abs, last.velocities), default=0.0)) > AT_REST:
        return f"it ends with a velocity of {speed:.3g}"
    if stamp_of(message) and (late_ns := now_ns - stamp_of(message) - offset_ns(last)) > 0:
        return f"it ended {late_ns / SECOND:.3f} s in the past"
    if any(later <= earlier for earlier, later in pairwise(map(offset_ns, message.points))):
        return "the times of its points do not strictly increase"
    return None
