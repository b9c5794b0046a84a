"""Writes a rosbag2 from plain arrays."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike
from rosbags.interfaces import Qos, QosDurability, QosHistory, QosLiveliness, QosReliability, QosTime
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer

from realissim.errors import UserError
from realissim.geometry.camera import Intrinsics
from realissim.recording import messages
from realissim.recording.messages import Message
from realissim.recording.topics import TF, TF_STATIC

_NEVER = QosTime(0, 0)
# Without this, `ros2 bag play` would not give static transforms to a node that starts after it.
_LATCHED = Qos(
    QosHistory.KEEP_LAST,
    1,
    QosReliability.RELIABLE,
    QosDurability.TRANSIENT_LOCAL,
    _NEVER,
    _NEVER,
    QosLiveliness.AUTOMATIC,
    _NEVER,
    False,
)


class BagWriter:
    """A context manager for a new rosbag2 folder. A message is received at its stamp unless `received_ns` is given.

    `storage` is "mcap" or "sqlite3". `compression` (zstd) is "none", "file", "message" or "storage" (MCAP chunks).
    """

    def __init__(self, path: Path | str, storage: str = "mcap", compression: str = "none") -> None:
        if Path(path).exists():
            raise UserError(f"{path} already exists. Remove it or choose another name for the bag.")
        self._writer = Writer(Path(path), version=8, storage_plugin=StoragePlugin[storage.upper()])
        self._writer.set_compression(CompressionMode[compression.upper()], CompressionFormat.ZSTD)
        self._connections: dict[str, Any] = {}

    def __enter__(self) -> BagWriter:
        self._writer.open()
        return self

    def __exit__(self, *_: object) -> None:
        self._writer.close()

    def write(self, item: Message) -> None:
        store = messages.typestore()
        if item.topic not in self._connections:
            latched = item.topic == TF_STATIC or item.type == messages.STRING
            self._connections[item.topic] = self._writer.add_connection(
                item.topic, item.type, typestore=store, offered_qos_profiles=[_LATCHED] if latched else []
            )
        self._writer.write(
            self._connections[item.topic], item.received_ns, store.serialize_cdr(item.message, item.type)
        )

    def image(
        self,
        topic: str,
        stamp_ns: int,
        rgb: np.ndarray,
        frame: str = "",
        received_ns: int | None = None,
        jpeg_quality: int = 92,
    ) -> None:
        """`rgb` [H, W, 3] uint8, as JPEG on a topic that ends in /compressed and as rgb8 on any other."""
        if topic.endswith("/compressed"):
            bgr = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
            jpeg = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, jpeg_quality])[1]
            message = messages.compressed_image(stamp_ns, frame, jpeg, "rgb8; jpeg compressed bgr8")
            self._write(topic, messages.COMPRESSED_IMAGE, stamp_ns, received_ns, message)
        else:
            self._write(topic, messages.IMAGE, stamp_ns, received_ns, messages.image(stamp_ns, frame, rgb, "rgb8"))

    def depth(
        self, topic: str, stamp_ns: int, metres: np.ndarray, frame: str = "", received_ns: int | None = None
    ) -> None:
        """`metres` [H, W] as 16UC1 millimetres; what that cannot hold becomes 0, unknown."""
        millimetres = np.where((metres > 0) & (metres < 65.535), np.rint(metres * 1000), 0).astype(np.uint16)
        self._write(topic, messages.IMAGE, stamp_ns, received_ns, messages.image(stamp_ns, frame, millimetres, "16UC1"))

    def camera_info(
        self, topic: str, stamp_ns: int, intrinsics: Intrinsics, frame: str = "", received_ns: int | None = None
    ) -> None:
        message = messages.camera_info(stamp_ns, frame, intrinsics)
        self._write(topic, messages.CAMERA_INFO, stamp_ns, received_ns, message)

    def joint_states(
        self, topic: str, stamp_ns: int, names: Sequence[str], positions: ArrayLike, received_ns: int | None = None
    ) -> None:
        self._write(
            topic, messages.JOINT_STATE, stamp_ns, received_ns, messages.joint_state(stamp_ns, names, positions)
        )

    def transforms(
        self,
        stamp_ns: int,
        edges: Sequence[tuple[str, str, np.ndarray]],
        static: bool = False,
        received_ns: int | None = None,
    ) -> None:
        """Each edge is (parent, child, the child's pose in the parent)."""
        message = messages.transforms(stamp_ns, edges)
        self._write(TF_STATIC if static else TF, messages.TF_MESSAGE, stamp_ns, received_ns, message)

    def _write(self, topic: str, type: str, stamp_ns: int, received_ns: int | None, message: Any) -> None:
        self.write(Message(topic, type, int(stamp_ns if received_ns is None else received_ns), message))
