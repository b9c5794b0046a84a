"""A TF buffer. It needs no tf2_ros, so that recordings and live topics share it."""

from __future__ import annotations

import math
import threading
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from realissim.geometry import poses
from realissim.recording.clocks import Clocks, StreamClock
from realissim.recording.messages import MS, SECOND, frame_of, stamp_of
from realissim.scene.description import Scene

_MAX_FRAMES = 2000
_HISTORY, _MAX_SAMPLES = 3 * SECOND, 4000
_MAX_EXTRAPOLATION = 50 * MS
_MAX_AGE = 250 * MS  # of the nearest pose of a frame that moves


class NoTransform(Exception):
    """The text says which link is missing."""


@dataclass
class _Edge:
    parent: str
    clock: StreamClock | None = None  # made when it first comes on /tf
    samples: deque[tuple[int, tuple[float, ...]]] = field(default_factory=lambda: deque(maxlen=_MAX_SAMPLES))


class Transforms:
    """Thread-safe. Times are on the twin's clock."""

    def __init__(self, scene: Scene, clocks: Clocks) -> None:
        self._clocks, self._lock = clocks, threading.Lock()
        self._edges: dict[str, _Edge] = {}  # by child
        # Frames whose pose in the world the scene knows. Many labs have no frame above the robot's base.
        self._anchors = [(scene.world_frame.lstrip("/"), poses.IDENTITY)]
        roots = [robot.links[0].name for robot in scene.robots]
        self._anchors += [(root, r.pose) for root, r in zip(roots, scene.robots, strict=True) if roots.count(root) == 1]

    def receive(self, message: Any, received_ns: int, static: bool) -> None:
        with self._lock:
            for item in message.transforms:
                p, q = item.transform.translation, item.transform.rotation
                pose, parent, child = (
                    (p.x, p.y, p.z, q.x, q.y, q.z, q.w),
                    frame_of(item),
                    item.child_frame_id.lstrip("/"),
                )
                is_pose = math.isfinite(sum(pose)) and abs(math.hypot(*pose[3:]) - 1) < 0.1
                if not is_pose or parent == child or (child not in self._edges and len(self._edges) >= _MAX_FRAMES):
                    continue
                edge = self._edges.get(child) or self._edges.setdefault(child, _Edge(parent))
                time_ns, jumped = received_ns, False
                if not static:
                    edge.clock = edge.clock or self._clocks.stream("tf")
                    time_ns, jumped, _ = edge.clock.map(stamp_of(item), received_ns)
                if static or jumped or parent != edge.parent:
                    edge.parent = parent
                    edge.samples.clear()
                while edge.samples and edge.samples[-1][0] >= time_ns:
                    edge.samples.pop()
                edge.samples.append((time_ns, pose))
                while len(edge.samples) > 2 and edge.samples[1][0] < time_ns - _HISTORY:
                    edge.samples.popleft()

    def world_pose(self, frame: str, time_ns: int) -> np.ndarray:
        """`X_WF`, or `NoTransform`."""
        with self._lock:
            for anchor, X_WA in self._anchors:
                if (X_AF := self._pose(anchor, frame, time_ns)) is not None:
                    return poses.compose(X_WA, X_AF)
            raise self._unconnected(self._anchors[0][0], frame)

    def pose(self, parent: str, child: str, time_ns: int) -> np.ndarray:
        """The pose of any frame in any other, or `NoTransform`."""
        with self._lock:
            if (pose := self._pose(parent, child, time_ns)) is None:
                raise self._unconnected(parent, child)
            return pose

    def _pose(self, parent: str, child: str, time_ns: int) -> np.ndarray | None:
        above_parent, above_child = self._ancestry(parent), self._ancestry(child)
        if (common := next((frame for frame in above_child if frame in above_parent), None)) is None:
            return None
        X_CP, X_CF = (self._chain(line[: line.index(common)], time_ns) for line in (above_parent, above_child))
        return poses.compose(poses.invert(X_CP), X_CF)

    def _ancestry(self, frame: str) -> list[str]:
        line = [frame]
        while line[-1] in self._edges and self._edges[line[-1]].parent not in line:
            line.append(self._edges[line[-1]].parent)
        return line

    def _chain(self, frames: Sequence[str], time_ns: int) -> np.ndarray:
        pose = poses.IDENTITY
        for frame in frames:
            pose = poses.compose(self._edge_at(frame, time_ns), pose)
        return pose

    def _edge_at(self, child: str, time_ns: int) -> np.ndarray:
        samples = self._edges[child].samples
        index = len(samples) - 1
        while index > 1 and samples[index - 1][0] > time_ns:
            index -= 1
        (start_ns, start), (end_ns, end) = samples[max(index - 1, 0)], samples[index]
        X_end = poses.make(end[:3], end[3:])
        if start == end:  # static, or at rest
            return X_end
        if not start_ns - _MAX_AGE <= time_ns <= end_ns + max(_MAX_AGE, min(2 * (end_ns - start_ns), _HISTORY)):
            raise NoTransform(f"TF has no pose of the moving frame {child!r} near the time of the picture")
        time_ns = min(max(time_ns, start_ns), end_ns + min(_MAX_EXTRAPOLATION, end_ns - start_ns))
        return poses.interpolate(poses.make(start[:3], start[3:]), X_end, (time_ns - start_ns) / (end_ns - start_ns))

    def _unconnected(self, parent: str, child: str) -> NoTransform:
        if not self._edges:
            return NoTransform(f"nothing has come on /tf or /tf_static to link {child!r} to {parent!r}")
        if child not in self._edges:
            known = ", ".join(sorted(self._edges, key=lambda name: ("optical" not in name, name))[:12])
            return NoTransform(f"TF has no frame {child!r} under {parent!r} (it has {known})")
        return NoTransform(f"TF leads from {child!r} up to {self._ancestry(child)[-1]!r}, and not to {parent!r}")
