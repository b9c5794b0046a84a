"""Imports MuJoCo on first use, with an OpenGL backend that suits the machine."""

from __future__ import annotations

import ctypes.util
import os
import sys
from pathlib import Path
from typing import Any

from realissim.errors import UserError

OPENGL_MEND = "Install a software renderer (Debian, Ubuntu: `sudo apt install libosmesa6`) and set MUJOCO_GL=osmesa."


def choose_backend(has_gpu: bool, has_display: bool, has_egl: bool, has_osmesa: bool) -> str:
    """A value of MUJOCO_GL for Linux. Physics runs even with "disable"."""
    if has_gpu and has_egl:
        return "egl"
    if has_osmesa:
        return "osmesa"
    if has_display:
        return "glfw"
    return "egl" if has_egl else "disable"


def import_mujoco() -> Any:
    # MuJoCo reads MUJOCO_GL once, when it is imported.
    if sys.platform == "linux" and "mujoco" not in sys.modules and not os.environ.get("MUJOCO_GL"):
        devices = [*Path("/dev/dri").glob("renderD*"), Path("/dev/nvidiactl")]
        os.environ["MUJOCO_GL"] = choose_backend(
            has_gpu=any(os.access(device, os.R_OK | os.W_OK) for device in devices),
            has_display=bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")),
            has_egl=ctypes.util.find_library("EGL") is not None,
            has_osmesa=ctypes.util.find_library("OSMesa") is not None,
        )
    try:
        import mujoco
    except Exception as error:  # PyOpenGL reports a missing library as ImportError, AttributeError or OSError
        if isinstance(error, ModuleNotFoundError) and error.name == "mujoco":
            raise UserError("The rig needs MuJoCo. Install it with `pip install 'realissim[rig]'`.") from error
        raise opengl_error(error) from error
    return mujoco


def opengl_error(cause: Exception) -> UserError:
    backend = os.environ.get("MUJOCO_GL", "")
    return UserError(f"The rig cannot start OpenGL with MUJOCO_GL={backend} ({cause}). {OPENGL_MEND}")
