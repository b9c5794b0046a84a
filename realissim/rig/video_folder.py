"""Writes the rig's output as an Embodied Gaussians folder: a video per camera, and JSON for the rest."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np

from realissim.errors import UserError
from realissim.geometry import poses
from realissim.rig import arm
from realissim.rig.layout import RigCamera
from realissim.rig.sensor import Picture

_OPTICAL_TO_BLENDER = np.diag([1.0, -1.0, -1.0, 1.0])
_ENCODING = {"crf": "17", "preset": "slow", "threads": "1"}


class VideoFolder:
    """Holds colour from fixed cameras only: the layout has no place for depth, masks or a moving camera."""

    def __init__(self, folder: Path, cameras: tuple[RigCamera, ...], epoch_ns: int) -> None:
        try:
            import av
        except ImportError as error:
            raise UserError("Writing videos needs PyAV. Install it with `pip install 'realissim[rig]'`.") from error
        self._av: Any = av
        self._folder, self._cameras, self._epoch_ns = folder, cameras, epoch_ns
        self._times: dict[str, list[float]] = {camera.name: [] for camera in cameras}
        self._joints: dict[str, list[Any]] = {"states": [], "states_timestamps": []}
        self._streams: dict[str, Any] = {}
        (folder / "videos").mkdir(parents=True)
        for camera in cameras:
            video = self._av.open(str(folder / "videos" / f"{camera.name}.mp4"), "w")
            stream = self._streams[camera.name] = video.add_stream("libx264", round(camera.rate), options=_ENCODING)
            stream.width, stream.height = camera.intrinsics.width, camera.intrinsics.height
            stream.pix_fmt = "yuv444p"  # subsampled colour would shift an object's edges

    def add_picture(self, picture: Picture) -> None:
        stream = self._streams[picture.camera.name]
        stream.container.mux(stream.encode(self._av.VideoFrame.from_ndarray(picture.rgb, format="rgb24")))
        self._times[picture.camera.name].append((self._epoch_ns + picture.time_ns) / 10**9)

    def add_joints(self, time_ns: int, names: tuple[str, ...], positions: np.ndarray) -> None:
        self._joints["states"].append({"q": positions.round(6).tolist()})
        self._joints["states_timestamps"].append((self._epoch_ns + time_ns) / 10**9)

    def close(self) -> None:
        index = {}
        for camera in self._cameras:
            name, lens, stream = camera.name, camera.intrinsics, self._streams[camera.name]
            stream.container.mux(stream.encode())
            stream.container.close()
            index[name] = {
                "X_WC": (poses.to_matrix(camera.pose) @ _OPTICAL_TO_BLENDER).round(9).tolist(),
                "video_path": f"videos/{name}.mp4",
                "metadata_path": f"videos/{name}.json",
            }
            metadata = {"serial": name, "K": lens.matrix.tolist(), "resolution": [lens.width, lens.height]}
            self._write(f"videos/{name}.json", {**metadata, "timestamps": self._times[name]})
        self._write("cameras.json", index)
        self._write("robots.json", {arm.NAME: self._joints})

    def _write(self, name: str, content: dict[str, Any]) -> None:
        (self._folder / name).write_text(json.dumps(content, separators=(",", ":")) + "\n")
