"""Compiles the kernels before the loop needs them."""

from __future__ import annotations

import importlib
import threading
from collections.abc import Callable

import warp as wp

KERNEL_MODULES = (
    "realissim.physics.step_kernels",
    "realissim.correction.cue_kernels",
    "realissim.physics.correction_kernels",
    "realissim.correction.probe_kernels",
    "realissim.splatting.raster_kernels",
    "realissim.correction.search_kernels",
    "realissim.correction.picture_kernels",
    "realissim.physics.distance_kernels",
)
NOTICE_AFTER = 1.5  # s; loading them from the cache takes a fraction of this


def prepare_kernels(say: Callable[[str], None] = lambda _: None, device: str = "cpu") -> None:
    """Loads every kernel of a tick, and says so if that means compiling them."""
    wp.config.log_level = max(wp.config.log_level, wp.LOG_WARNING)
    wp.init()
    modules = [importlib.import_module(name) for name in KERNEL_MODULES]
    message = f"Compiling the physics and rendering kernels. This happens once; they are kept in {wp.config.kernel_cache_dir}."
    notice = threading.Timer(NOTICE_AFTER, say, [message])
    notice.start()
    try:
        for module in modules:
            wp.load_module(module, device=device)
    finally:
        notice.cancel()
