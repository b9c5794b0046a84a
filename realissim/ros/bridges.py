"""cv_bridge and message_filters for the live cameras, where the ROS installation has them and they work."""

from __future__ import annotations

import importlib.util
import subprocess
import sys
from collections.abc import Sequence
from functools import cache, partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from realissim.recording.camera_input import ImageTools
from realissim.recording.frame_queue import Held, nearest_partner
from realissim.recording.images import raw_pixels
from realissim.ros.messages import time_message

# In a process of its own: built against numpy 1 and run with numpy 2, cv_bridge crashes the interpreter. The one on
# PyPI is for ROS 1, and misreads 16 bits.
_BRIDGE_TRIAL = """
from cv_bridge import CvBridge
from sensor_msgs.msg import Image
read = CvBridge().imgmsg_to_cv2
assert read(Image(height=1, width=1, step=3, encoding="bgr8", data=[1, 2, 3]), "rgb8").tolist() == [[[3, 2, 1]]]
assert read(Image(height=1, width=2, step=4, encoding="16UC1", data=[1, 2, 3, 4])).tolist() == [[513, 1027]]
"""
_TRIAL_TIME = 60.0  # s


@cache
def image_tools() -> tuple[ImageTools, str]:
    """The tools, and a sentence that names them."""
    tools, reader, pairer = ImageTools(), "realissim's decoder", "realissim's pairing"
    if _bridge_works():
        from cv_bridge import CvBridge

        tools, reader = tools._replace(read_pixels=partial(bridged_pixels, CvBridge())), "cv_bridge"
    elif importlib.util.find_spec("cv_bridge"):
        reader += " (cv_bridge does not work with this Python and numpy)"
    if _filters_work():
        tools, pairer = tools._replace(find_partner=synchronized_partner), "message_filters"
    return tools, f"Raw images are read by {reader}, and matched with depth by {pairer}."


def bridged_pixels(bridge: Any, message: Any) -> tuple[np.ndarray, str]:
    """As `raw_pixels`, which also checks the message and reads what cv_bridge refuses or would misread."""
    pixels, layout = raw_pixels(message)
    if message.is_bigendian or not message.step * message.height == len(message.data) == pixels.nbytes:
        return pixels, layout
    try:
        # OpenCV reads past the end of a YUV picture of odd width, and of a tiny mosaic.
        if pixels.dtype == np.uint8 and layout != "mono" and message.width % 2 == 0 and min(pixels.shape[:2]) > 2:
            return bridge.imgmsg_to_cv2(message, "rgb8"), "rgb"
        return bridge.imgmsg_to_cv2(message), layout
    except TypeError:  # its CvBridgeError, for an encoding that it does not know
        return pixels, layout


def synchronized_partner(picture: Held, candidates: Sequence[Held], tolerance_ns: int) -> Held | None:
    """As `nearest_partner`. The synchronizer is only asked: fed directly, it would keep colour back without depth."""
    from message_filters import ApproximateTimeSynchronizer, SimpleFilter

    colour, other, found = SimpleFilter(), SimpleFilter(), []
    # It needs less than the slop, where the tolerance itself is allowed.
    synchronizer = ApproximateTimeSynchronizer([colour, other], len(candidates) + 1, (tolerance_ns + 1.5) / 1e9)
    synchronizer.registerCallback(lambda _, partner: found.append(partner.held))
    origin_ns = min(item.time_ns for item in (picture, *candidates))  # ROS has no times below zero
    for source, item in (*((other, candidate) for candidate in candidates), (colour, picture)):
        stamp = time_message(item.time_ns - origin_ns)
        source.signalMessage(SimpleNamespace(header=SimpleNamespace(stamp=stamp), held=item))
    return found[0] if found else None


def _bridge_works() -> bool:
    if importlib.util.find_spec("cv_bridge") is None:
        return False
    try:
        trial = subprocess.run([sys.executable, "-c", _BRIDGE_TRIAL], capture_output=True, timeout=_TRIAL_TIME)
    except subprocess.TimeoutExpired:
        return False
    return trial.returncode == 0


def _filters_work() -> bool:
    picture, *candidates = (Held(None, time_ns, 0, False) for time_ns in (100, 0, 90, 200))
    try:
        return synchronized_partner(picture, candidates, 50) == nearest_partner(picture, candidates, 50)
    except Exception:  # absent, or the one of ROS 1
        return False
