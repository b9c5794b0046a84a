"""A film of a run, with a row for each camera: what it saw, the twin from the same place, and their difference."""

from __future__ import annotations

import math
import queue
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from realissim.errors import UserError
from realissim.scene.observation import Observation
from realissim.scene.state import Status
from realissim.twin.snapshot import Snapshot

if TYPE_CHECKING:
    from realissim.twin.twin import Twin

_CELL_WIDTH, _MAX_HEIGHT, _BANNER_HEIGHT = 480, 2160, 28  # px
_MAX_PAUSE = 2.0  # s; a longer gap between ticks is cut out
_OLD = 0.5  # s after which a camera's picture is marked
_LIVE_SHARE = 1 / 3  # of real time, at most, for rendering on the loop's thread
_WHITE = (255, 255, 255)
_COLORS = {
    Status.LOCATING: (130, 190, 255),
    Status.TRACKED: (110, 230, 120),
    Status.PREDICTED: (255, 205, 80),
    Status.LOST: (255, 95, 85),
}


@dataclass(frozen=True, eq=False)
class _Row:
    slot: int  # the film frame in which it was rendered
    seen: np.ndarray
    rendered: np.ndarray


@dataclass(frozen=True, eq=False)
class _Shot:
    slot: int
    seconds: float  # since the first tick
    rows: dict[str, _Row | None]
    statuses: dict[str, Status]


class Film:
    """A context manager that writes an H.264 MP4 of `rate` frames a second. The file appears with the first picture.

    Frames are laid out and encoded on a thread. With `live`, a tick renders one camera at most, rendering gets a
    bounded share of the caller's time, and a frame that the encoder has no time for is dropped.
    """

    def __init__(self, path: Path | str, rate: float, *, live: bool = False) -> None:
        self.path, self._rate, self._live = Path(path), rate, live
        self._rows: dict[str, _Row | None] = {}
        self._first_ns: int | None = None
        self._last_ns = 0
        self._clock = 0.25  # in film frames; ticks at the film's own rate then fall well inside their frames
        self._slot = -1
        self._rest_until = 0.0  # s, on the monotonic clock
        self._shots: queue.Queue[_Shot | None] = queue.Queue(2)
        self._thread = threading.Thread(target=self._encode, name="film", daemon=True)
        self._failure: Exception | None = None

    def __enter__(self) -> Film:
        self._thread.start()
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        self._shots.put(None)
        self._thread.join()
        if failure is None:
            self._check()

    def add(self, twin: Twin, observation: Observation, snapshot: Snapshot) -> None:
        """To be called right after each `twin.step`, on its thread."""
        self._check()
        if self._first_ns is None:
            if not observation.frames:
                return
            self._first_ns = self._last_ns = snapshot.time_ns
            self._rows = dict.fromkeys(camera.name for camera in twin.scene.cameras)
        elapsed, self._last_ns = (snapshot.time_ns - self._last_ns) / 1e9, snapshot.time_ns
        self._clock += elapsed * self._rate if 0 <= elapsed <= max(_MAX_PAUSE, 2 / self._rate) else 1
        slot = math.floor(self._clock)

        slots = {name: row.slot if row else -1 for name, row in self._rows.items()}
        due = sorted((f for f in observation.frames if slots[f.camera] < slot), key=lambda f: slots[f.camera])
        started = time.monotonic()
        if self._live:
            due = [] if self._shots.full() or started < self._rest_until else due[:1]
        for frame in due:
            self._rows[frame.camera] = _Row(slot, frame.rgb, np.array(twin.render(frame)))
            self._rest_until = started + (time.monotonic() - started) / _LIVE_SHARE
        if slot > self._slot:
            items = {**snapshot.objects, **snapshot.deformables}
            self._slot, statuses = slot, {name: item.status for name, item in items.items()}
            shot = _Shot(slot, (snapshot.time_ns - self._first_ns) / 1e9, dict(self._rows), statuses)
            with suppress(queue.Full):
                self._shots.put(shot, block=not self._live)

    def _check(self) -> None:
        if isinstance(error := self._failure, OSError):
            raise UserError(f"Cannot write {self.path}: {error.strerror}. Make room or choose another folder.")
        if error is not None:
            raise error

    def _encode(self) -> None:
        shots = iter(self._shots.get, None)
        try:
            if (first := next(shots, None)) is None:
                return
            sheet = _Sheet(first, self._rate)
            with Encoder(self.path, self._rate, sheet.size, "ultrafast" if self._live else "veryfast") as encoder:
                encoder.write(sheet.draw(first), first.slot)
                for shot in shots:
                    encoder.write(sheet.draw(shot), shot.slot)
        except Exception as error:
            self._failure = error
            for _ in shots:  # so that nobody waits on a full queue
                pass


class _Sheet:
    """Lays out a film frame. Cells take the shape of the first picture, and other shapes get black margins."""

    def __init__(self, first: _Shot, rate: float) -> None:
        height, width = next(row.seen.shape[:2] for row in first.rows.values() if row)
        scale = min(_CELL_WIDTH / max(width, height), (_MAX_HEIGHT - _BANNER_HEIGHT) / (len(first.rows) * height))
        self._width, self._height = (max(2 * int(side * scale / 2 + 1e-6), 2) for side in (width, height))
        self._rate = rate
        self.size = (3 * self._width, _BANNER_HEIGHT + len(first.rows) * self._height)  # even, as 4:2:0 needs

    def draw(self, shot: _Shot) -> np.ndarray:
        canvas = np.zeros((self.size[1], self.size[0], 3), np.uint8)
        label(canvas, f"{shot.seconds:.2f} s", 4, 3, _WHITE)
        left = 110
        worst_first = sorted(shot.statuses.items(), key=lambda item: item[1] is Status.TRACKED)  # not all may fit
        for name, status in worst_first:
            left = label(canvas, f"{name}: {status.value}", left, 3, _COLORS[status]) + 12
        for index, (name, row) in enumerate(shot.rows.items()):
            top = _BANNER_HEIGHT + index * self._height
            note = "no picture yet"
            if row is not None:
                seen, rendered = self._fitted(row.seen), self._fitted(row.rendered)
                y, x = top + (self._height - seen.shape[0]) // 2, (self._width - seen.shape[1]) // 2
                for column, cell in enumerate((seen, rendered, cv2.absdiff(seen, rendered))):
                    left = x + column * self._width
                    canvas[y : y + cell.shape[0], left : left + cell.shape[1]] = cell
                age = (shot.slot - row.slot) / self._rate
                note = f"{age:.1f} s old" if age > max(_OLD, 2 / self._rate) else ""
            right = label(canvas, name, 4, top + 4, _WHITE)
            if note:
                label(canvas, note, right, top + 4, _COLORS[Status.LOST])
            label(canvas, "twin", self._width + 4, top + 4, _WHITE)
            label(canvas, "difference", 2 * self._width + 4, top + 4, _WHITE)
        return canvas

    def _fitted(self, rgb: np.ndarray) -> np.ndarray:
        scale = min(self._width / rgb.shape[1], self._height / rgb.shape[0])
        size = (max(round(rgb.shape[1] * scale), 1), max(round(rgb.shape[0] * scale), 1))
        return cv2.resize(rgb, size, interpolation=cv2.INTER_AREA if scale <= 0.5 else cv2.INTER_LINEAR)


def label(canvas: np.ndarray, text: str, left: int, top: int, color: tuple[int, int, int]) -> int:
    """Draws the text on a dark box, and returns the box's right edge."""
    right = left + cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, 0.5, 1)[0][0] + 8
    canvas[top : top + 22, left:right] //= 4
    cv2.putText(canvas, text, (left + 4, top + 16), cv2.FONT_HERSHEY_SIMPLEX, 0.5, color, 1, cv2.LINE_AA)
    return right


class Encoder:
    """The MP4 is written in fragments of a second, each playable without an index at the end of the file."""

    def __init__(self, path: Path, rate: float, size: tuple[int, int], preset: str) -> None:
        import av

        self._new_frame = av.VideoFrame.from_ndarray
        frame_rate = Fraction(rate).limit_denominator(1000) or Fraction(1, 1000)
        muxing = {"movflags": "frag_keyframe+empty_moov+default_base_moof", "flush_packets": "1"}
        # An absolute path, because FFmpeg takes what precedes a colon for a protocol.
        self._container = av.open(str(path.absolute()), "w", format="mp4", options=muxing)
        coding = {"preset": preset, "tune": "zerolatency", "crf": "23", "g": str(math.ceil(rate)), "threads": "1"}
        # OpenCV converts by BT.601, and players assume BT.709 for large pictures unless they are told.
        coding["x264-params"] = "colormatrix=smpte170m"
        self._stream: Any = self._container.add_stream("libx264", rate=frame_rate, options=coding)
        self._stream.width, self._stream.height, self._stream.pix_fmt = *size, "yuv420p"
        self._time_base = 1 / frame_rate

    def __enter__(self) -> Encoder:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self._container.mux(self._stream.encode(None))
        finally:
            self._container.close()

    def write(self, rgb: np.ndarray, slot: int) -> None:
        planes: Any = cv2.cvtColor(rgb, cv2.COLOR_RGB2YUV_I420)
        frame = self._new_frame(planes, format="yuv420p")
        frame.pts, frame.time_base = slot, self._time_base
        self._container.mux(self._stream.encode(frame))
