"""An episode's ticks on a regular grid of times."""

from __future__ import annotations

import numpy as np

from realissim.errors import UserError
from realissim.recording.episode_blocks import Columns
from realissim.recording.episode_ticks import POSE_GROUPS, TIME, is_moving

_SAME_NS = 100_000  # a tick this near to a time of the grid is taken as it is


def resample(columns: Columns, rate: float) -> Columns:
    """States are interpolated, which bridges missed ticks. A row's command is the last one before the next row."""
    if not 0 < rate <= 1000:
        raise UserError(f"The rate must be above 0 and at most 1000 Hz, not {rate}.")
    times = columns[TIME]
    count = int((times[-1] - times[0] + _SAME_NS) * rate / 1e9) + 1
    grid = times[0] + np.rint(np.arange(count + 1) * 1e9 / rate).astype(np.int64)
    rows, shares = _places(times, grid[:-1], _SAME_NS)
    nearest, following = rows + (shares > 0.5), np.minimum(rows + 1, len(times) - 1)
    last, ahead = _places(times, grid[1:], -_SAME_NS)
    ahead[last == len(times) - 1] = 1
    result = {}
    for (key, name), array in columns.items():
        if key.startswith("command"):
            result[key, name] = array[last]
            if key in ("commanded_joints", "commanded_tools"):
                # A trajectory's or a twist's target is for the next tick, which may lie beyond the grid's next time.
                moving = is_moving(columns["command_kinds", name][last])
                start = columns[key.removeprefix("commanded_"), name][last]
                eased = _between(start, array[last], ahead, key == "commanded_tools")
                result[key, name] = np.where(moving[:, None], eased, array[last])
        elif array.dtype.kind == "f":
            result[key, name] = _between(array[rows], array[following], shares, key in POSE_GROUPS)
        else:
            result[key, name] = array[nearest]
    return result | {TIME: grid[:-1]}


def _places(times: np.ndarray, wanted: np.ndarray, slack_ns: int) -> tuple[np.ndarray, np.ndarray]:
    """The last rows up to `wanted + slack_ns`, and the shares of the way from them to the next."""
    rows = np.searchsorted(times, wanted + slack_ns, "right") - 1
    spans, passed = times[np.minimum(rows + 1, len(times) - 1)] - times[rows], wanted - times[rows]
    return rows, np.where((passed > _SAME_NS) & (spans > 0), passed / np.maximum(spans, 1), 0).clip(0, 1)


def _between(start: np.ndarray, end: np.ndarray, shares: np.ndarray, are_poses: bool) -> np.ndarray:
    if not shares.any():
        return start
    shares, end = shares.reshape(-1, *[1] * (start.ndim - 1)), end.copy()
    if are_poses:
        end[..., 3:] *= np.where((start[..., 3:] * end[..., 3:]).sum(-1, keepdims=True) < 0, -1, 1)
    mixed = start + shares * (end - start)
    if are_poses:
        mixed[..., 3:] /= np.linalg.norm(mixed[..., 3:], axis=-1, keepdims=True)
    return np.where(shares > 0, mixed, start)
