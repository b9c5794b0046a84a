"""One camera: driver messages in, undistorted frames out."""

from __future__ import annotations

import threading
from typing import Any, NamedTuple

import numpy as np

from realissim.geometry import poses
from realissim.recording import health
from realissim.recording.clocks import Clocks
from realissim.recording.depth import decode_depth, register_depth
from realissim.recording.frame_queue import FindPartner, FrameQueue, Held, ImageStream, nearest_partner
from realissim.recording.freezing import Activity, FreezeDetector
from realissim.recording.health import Health
from realissim.recording.images import ColorDecoder, Picture, ReadPixels, decode_mask, raw_pixels
from realissim.recording.lens import Calibration, Lens
from realissim.recording.messages import SECOND, Unusable, frame_of
from realissim.recording.topics import camera_subscriptions
from realissim.recording.transforms import NoTransform, Transforms
from realissim.scene.description import Camera, Scene
from realissim.scene.observation import Frame

_SAME_PLACE = 2e-3  # m and rad: between the frames of colour and of depth that is aligned to it
_PATIENCE = 2 * SECOND  # before an optional topic is reported


class ImageTools(NamedTuple):
    """The two steps that a ROS installation has libraries for."""

    read_pixels: ReadPixels = raw_pixels
    find_partner: FindPartner = nearest_partner


class _Info:
    """The latest CameraInfo of one topic. It is parsed when a frame needs it; a bad one leaves the last good one."""

    def __init__(self, topic: str, key: str, rectified: bool) -> None:
        self.topic, self.key, self._rectified = topic, key, rectified
        self.message: Any = None
        self.problem = ""
        self.corrupt = 0
        self._parsed: Any = None
        self._calibration: Calibration | None = None
        self._lens: Lens | None = None

    def calibration(self) -> Calibration | None:
        if (message := self.message) is not self._parsed:
            self._parsed = message
            try:
                self._calibration, self.problem = Calibration.from_message(message, self._rectified), ""
            except Unusable as error:
                self.problem, self.corrupt = f"The CameraInfo on {self.topic} is unusable: {error}.", self.corrupt + 1
        return self._calibration

    def lens(self, calibration: Calibration, width: int, height: int, shrink: int = 1) -> Lens:
        if self._lens is None or self._lens.key != (calibration, width, height):
            self._lens = Lens(calibration, width, height, shrink)
        return self._lens

    @property
    def why_missing(self) -> str:
        return self.problem or f"No CameraInfo on {self.topic} yet. Check that {self.key} names the driver's topic."


class CameraInput:
    """`receive` only stores, and may run on another thread than `frame`, which decodes.

    The cameras of a scene share `clocks`, `transforms` and `activity`. A camera on its own makes its own.
    """

    def __init__(
        self,
        camera: Camera,
        clocks: Clocks | None = None,
        transforms: Transforms | None = None,
        activity: Activity | None = None,
        tools: ImageTools | None = None,
    ) -> None:
        self.camera, self._tools = camera, tools or ImageTools()
        self.subscriptions = tuple(camera_subscriptions(camera))
        clocks = clocks or Clocks()
        self.transforms = transforms or Transforms(Scene(), clocks)
        given = {item.role: item for item in self.subscriptions if not item.alternate}
        self._streams = {role: ImageStream(item, clocks) for role, item in given.items() if not role.endswith("info")}
        self._infos = {
            role: _Info(given[role].topic, given[role].key, images in given and "image_rect" in given[images].topic)
            for role, images in (("info", "image"), ("depth_info", "depth"))
            if role in given
        }
        self._queue, self._lock = FrameQueue(self._streams, self._tools.find_partner), threading.Lock()
        self._decoder = ColorDecoder(self._tools.read_pixels)
        may_move = camera.pose is None or camera.parent_link is not None
        self._freezing = FreezeDetector(camera.name, activity or Activity(), may_move)
        self._problem: tuple[str, str] | None = None  # state and message, if the last picture gave no frame
        self._notes: dict[str, str] = {}  # warnings by subject
        self._paired_ns: dict[str, int] = {}
        self._first_ns: int | None = None
        self._used = self._corrupt = 0

    def receive(self, topic: str, message: Any, received_ns: int) -> None:
        with self._lock:
            for item in self.subscriptions:
                if item.topic == topic and item.role in self._infos:
                    self._infos[item.role].message = message
                elif item.topic == topic:
                    self._streams[item.role].receive(item, message, received_ns)

    def frame(self, now_ns: int) -> Frame | None:
        """The newest usable picture that has not been given yet."""
        if not self._streams["image"].held or (calibration := self._infos["info"].calibration()) is None:
            return None
        with self._lock:
            taken = self._queue.take(now_ns)
        if taken is None:
            return None
        try:
            frame = self._build(*taken, calibration, now_ns)
        except Unusable as error:
            self._corrupt += 1
            self._problem = health.UNUSABLE, f"The image on {self._streams['image'].topic} is unusable: {error}."
            self._notes["corrupt"] = f"{self._corrupt} images were skipped as corrupt, the last because {error}."
        except NoTransform as error:
            mend = f"Publish the transform, or give cameras.{self.camera.name}.pose."
            self._problem = health.WAITING, f"The camera has no pose: {error}. {mend}"
        else:
            self._used, self._problem = self._used + (frame is not None), None
            return frame
        return None

    def health(self, now_ns: int) -> Health:
        with self._lock:
            stream = self._streams["image"]
            clock, (state, message) = stream.clock, self._state(now_ns)
            warnings = [*health.timing_warnings(stream.topic, clock), *self._notes.copy().values()]
            warnings += [text for role in ("depth", "mask") if (text := self._why_unpaired(role, now_ns))]
            if self._infos["info"].problem not in ("", message):
                warnings.append(f"{self._infos['info'].problem} The last good one is used.")
            return Health(
                self.camera.name,
                "camera",
                stream.topic,
                state,
                message,
                tuple(warnings),
                rate_hz=clock.rate_hz,
                received=clock.count,
                used=self._used,
                dropped=clock.count - self._used - self._corrupt - len(stream.held),
                corrupt=self._corrupt + self._infos["info"].corrupt,
                lost=clock.lost,
                skew_s=clock.skew_ns / 1e9,
                delay_s=clock.delay_ns / 1e9,
                age_s=health.age_s(clock, now_ns),
            )

    def _build(self, held: Held, partners: dict[str, Held], calibration: Calibration, now_ns: int) -> Frame | None:
        picture = self._decoder.decode(held.message)
        if not self._freezing.is_fresh(picture.rgb, held.same_stamp, now_ns):
            return None
        lens = self._lens_for(picture, calibration)
        time_ns = held.time_ns - round(self.camera.latency * 1e9)
        frame_id = frame_of(held.message) or frame_of(self._infos["info"].message)
        X_WC = None if self.camera.pose is not None else self._world_pose(frame_id, time_ns)
        if self._first_ns is None or now_ns < self._first_ns:
            self._first_ns = now_ns
        extras: dict[str, Any] = {}
        for role, partner in partners.items():
            self._paired_ns[role] = now_ns
            try:
                if role == "depth":
                    extras[role] = self._depth(partner.message, lens, frame_id, time_ns)
                else:
                    extras[role] = lens.mask(decode_mask(partner.message))
                self._notes.pop(role, None)
            except (Unusable, NoTransform) as error:
                self._notes[role] = f"The {role} on {self._streams[role].topic} is not used: {error}."
        rgb = lens.picture(picture.rgb)
        return Frame(
            self.camera.name,
            time_ns,
            rgb,
            lens.intrinsics,
            X_WC,
            valid=getattr(held.message, "valid", lens.valid),  # an episode's pictures are undistorted already
            monochrome=picture.monochrome,
            **extras,
        )

    def _lens_for(self, picture: Picture, calibration: Calibration) -> Lens:
        lens = self._infos["info"].lens(calibration, picture.width, picture.height, picture.shrink)
        if lens.is_scaled:
            self._notes["size"] = (
                f"The CameraInfo on {self._infos['info'].topic} is for another size than the {picture.width}x"
                f"{picture.height} images, which are taken for scaled copies. If they are cropped, calibrate again."
            )
        else:
            self._notes.pop("size", None)
        return lens

    def _world_pose(self, frame_id: str, time_ns: int) -> np.ndarray:
        if not frame_id:
            raise NoTransform("its images have no frame_id to look up in TF")
        return self.transforms.world_pose(frame_id, time_ns)

    def _depth(self, message: Any, lens: Lens, colour_frame: str, time_ns: int) -> np.ndarray:
        depth, depth_frame = decode_depth(message, self._tools.read_pixels), frame_of(message)
        same_frame = depth_frame == colour_frame or not depth_frame or not colour_frame
        if (info := self._infos.get("depth_info")) is None:
            if not lens.has_aspect_of(depth.shape) or not (
                same_frame or self._is_aligned(depth_frame, colour_frame, time_ns)
            ):
                raise Unusable(
                    f"it is not aligned to colour ({depth.shape[1]}x{depth.shape[0]}, frame {depth_frame!r}); "
                    f"use the driver's aligned depth, or add cameras.{self.camera.name}.depth_info_topic"
                )
            return lens.depth(depth)
        if (calibration := info.calibration()) is None:
            raise Unusable(info.why_missing.rstrip("."))
        depth_lens = info.lens(calibration, depth.shape[1], depth.shape[0])
        X_CD = poses.IDENTITY if same_frame else self.transforms.pose(colour_frame, depth_frame, time_ns)
        return register_depth(depth_lens.depth(depth), depth_lens.intrinsics, X_CD, lens.intrinsics)

    def _is_aligned(self, depth_frame: str, colour_frame: str, time_ns: int) -> bool:
        if any(word in self._streams["depth"].topic for word in ("aligned", "registered", "to_rgb", "to_color")):
            return True
        try:
            X_CD = self.transforms.pose(colour_frame, depth_frame, time_ns)
        except NoTransform:
            return False
        return bool(np.abs(poses.displacement(poses.IDENTITY, X_CD)).max() < _SAME_PLACE)

    def _state(self, now_ns: int) -> tuple[str, str]:
        stream, info = self._streams["image"], self._infos["info"]
        if not stream.clock.count:
            return health.WAITING, health.never_heard(stream.topic, stream.key)
        if health.is_silent(stream.clock, now_ns):
            cause = info.why_missing if info.calibration() is None else self._problem and self._problem[1]
            silence = health.gone_silent(stream.topic, stream.clock, now_ns)
            return health.STALE, f"{silence} Before that: {cause}" if cause else silence
        if info.calibration() is None:
            return health.UNUSABLE if info.problem else health.WAITING, info.why_missing
        if self._freezing.is_frozen:
            return health.FROZEN, f"{stream.topic} keeps sending the same picture. Restart the camera's driver."
        return self._problem or (health.OK, f"{stream.clock.rate_hz:.0f} Hz on {stream.topic}.")

    def _why_unpaired(self, role: str, now_ns: int) -> str:
        if (stream := self._streams.get(role)) is None or self._first_ns is None or now_ns - self._first_ns < _PATIENCE:
            return ""
        if not stream.clock.count:
            return health.never_heard(stream.topic, stream.key)
        if health.is_silent(stream.clock, now_ns):  # one depth image, sent for scanning, is no fault
            return health.gone_silent(stream.topic, stream.clock, now_ns) if stream.clock.count > 1 else ""
        unpaired_ns = now_ns - self._paired_ns.get(role, self._first_ns)
        if unpaired_ns > _PATIENCE + 2 * stream.clock.period_ns and self._state(now_ns)[0] == health.OK:
            return f"The {role} on {stream.topic} is not used: it needs its colour image's stamp, within 0.1 s of it."
        return ""
