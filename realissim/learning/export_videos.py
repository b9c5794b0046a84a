"""One camera's videos in a LeRobot data set. Each file holds several whole episodes."""

from __future__ import annotations

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np

VIDEO_PATH = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
FILES_PER_CHUNK, VIDEO_MEGABYTES = 1000, 200
_LONGEST = 600.0  # s. Readers match times to 0.1 ms, and some do so in float32, which is coarser from 1000 s on.
# A small render loses much of its colour in 4:2:0. Training reads single frames, so key frames are close together.
_PIXELS, _CRF, _KEY_EVERY = "yuv444p", 18, 2


class Videos:
    def __init__(self, folder: Path, key: str, rate: float) -> None:
        self._folder, self._key, self._rate = folder, key, Fraction(rate).limit_denominator(10_000)
        self._number, self._frames, self._bytes = -1, 0, 0
        self._container: Any = None
        self._stream: Any = None

    def add(self, pictures: Iterable[np.ndarray]) -> dict[str, Any]:
        """Appends an episode, and returns where it is, as columns of LeRobot's table of episodes."""
        if self._container is None or self._bytes > VIDEO_MEGABYTES * 2**20 or self._frames / self._rate > _LONGEST:
            self.close()
            self._number, self._frames, self._bytes = self._number + 1, 0, 0
        first, (chunk, file) = self._frames, divmod(self._number, FILES_PER_CHUNK)
        for rgb in pictures:
            if self._container is None:
                self._open(VIDEO_PATH.format(video_key=self._key, chunk_index=chunk, file_index=file), rgb)
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(rgb), format="rgb24").reformat(format=_PIXELS)
            frame.pts, frame.time_base = self._frames, 1 / self._rate
            if self._frames == first:  # so that the episode can be cut out
                frame.pict_type = av.video.frame.PictureType.I
            self._encode(frame)
            self._frames += 1
        times = {"from_timestamp": float(first / self._rate), "to_timestamp": float(self._frames / self._rate)}
        columns = {"chunk_index": chunk, "file_index": file, **times}
        return {f"videos/{self._key}/{name}": value for name, value in columns.items()}

    def info(self, fps: float) -> dict[str, Any]:
        height, width = self._stream.height, self._stream.width
        video = {"height": height, "width": width, "codec": "h264", "pix_fmt": _PIXELS, "fps": fps, "channels": 3}
        video |= {"g": _KEY_EVERY, "crf": _CRF}
        return {f"video.{key}": value for key, value in video.items()} | {"has_audio": False, "is_depth_map": False}

    def close(self) -> None:
        if self._container is not None:
            try:
                self._encode(None)
            finally:
                container, self._container = self._container, None
                container.close()

    def _open(self, name: str, rgb: np.ndarray) -> None:
        (path := self._folder / name).parent.mkdir(parents=True, exist_ok=True)
        # An absolute path, because FFmpeg takes what precedes a colon for a protocol.
        container = av.open(str(path.absolute()), "w", format="mp4", options={"movflags": "faststart"})
        coding = {"preset": "veryfast", "crf": str(_CRF), "g": str(_KEY_EVERY), "bf": "0", "threads": "1"}
        coding |= {"forced-idr": "1", "x264-params": "colormatrix=smpte170m"}  # FFmpeg converts by BT.601
        self._stream = container.add_stream("libx264", rate=self._rate, options=coding)
        self._stream.height, self._stream.width, self._stream.pix_fmt = *rgb.shape[:2], _PIXELS
        self._container = container

    def _encode(self, frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(frame):
            self._bytes += packet.size
            self._container.mux(packet)
