"""Arrays that both kernels and NumPy use."""

from __future__ import annotations

from typing import Any

import numpy as np
import warp as wp


def records(struct: Any, count: int) -> np.ndarray:
    return np.zeros(count, struct.numpy_dtype())


def packed(struct: Any, parts: list[np.ndarray], device: str) -> wp.array:
    empty = records(struct, 0)
    return wp.array(np.concatenate([empty, *parts], dtype=empty.dtype), struct, device=device)  # keeps Warp's padding


def clear_rows(array: wp.array, where: np.ndarray) -> None:
    """Zeroes the rows that the mask `where` picks."""
    if not array.size:
        return
    if where.all():
        array.zero_()
        return
    for first, end in np.flatnonzero(np.diff(where, prepend=False, append=False)).reshape(-1, 2).tolist():
        array[first:end].zero_()


class Mirror:
    """A device array and its view on the host. On the CPU they are the same memory, and nothing is copied."""

    def __init__(self, shape: tuple[int, ...], dtype: Any, device: str) -> None:
        self.array = wp.zeros(shape, dtype=dtype, device=device)
        self._staging = self.array if self.array.device.is_cpu else wp.zeros(shape, dtype=dtype, device="cpu")
        self.host = self._staging.numpy()

    def upload(self) -> None:
        if self._staging is not self.array and self.host.size:
            wp.copy(self.array, self._staging)

    def download(self) -> None:
        if self._staging is not self.array and self.host.size:
            wp.copy(self._staging, self.array)
            wp.synchronize_device(self.array.device)
