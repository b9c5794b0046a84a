"""A rig camera's picture as the messages that its driver would send, for a bag or for live topics."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np

from realissim.recording import messages
from realissim.rig.layout import RigCamera
from realissim.rig.sensor import Picture

JPEG_QUALITY = 92
TYPES = {  # by the keys of `scene_file.camera_topics`
    "info_topic": messages.CAMERA_INFO,
    "depth_topic": messages.IMAGE,
    "mask_topic": messages.IMAGE,
    "image_topic": messages.COMPRESSED_IMAGE,
}


def optical_frame(camera: RigCamera) -> str:
    return f"{camera.name}_color_optical_frame"


def picture_messages(picture: Picture, stamp_ns: int) -> Iterator[tuple[str, Any]]:
    """Each with its key in `TYPES`. Colour comes last, so that what goes with it has arrived."""
    frame = optical_frame(picture.camera)
    yield "info_topic", messages.camera_info(stamp_ns, frame, picture.camera.intrinsics)
    if picture.depth is not None:
        yield "depth_topic", messages.image(stamp_ns, frame, np.rint(1000 * picture.depth).astype(np.uint16), "16UC1")
    if picture.mask is not None:
        yield "mask_topic", messages.image(stamp_ns, frame, picture.mask, "mono8")
    bgr = cv2.cvtColor(picture.rgb, cv2.COLOR_RGB2BGR)
    jpeg = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1]
    yield "image_topic", messages.compressed_image(stamp_ns, frame, jpeg, "rgb8; jpeg compressed bgr8")
