"""The pictures of an export: a stream for each camera, with a picture for each row of an episode."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Generator, Sequence

import numpy as np

from realissim.errors import UserError
from realissim.geometry import poses
from realissim.learning.export_features import image_key
from realissim.recording.episodes import Episode
from realissim.recording.replay import Replay
from realissim.recording.source import open_recording
from realissim.scene.batches import Arrays
from realissim.scene.description import Camera, Scene, VirtualCamera
from realissim.scene.names import suggestion
from realissim.twin.batch_cameras import BatchCameras, chosen_cameras

Stream = Generator[np.ndarray, None, None]  # of [H, W, 3] uint8 RGB

_PIXELS_AT_ONCE = 2**22
_REPLAY_RATE = 120.0  # Hz: over any camera's, so that no frame is passed over
_STALE_NS = 500_000_000


class PictureSource:
    def __init__(self, virtual: Sequence[str], real: Sequence[str], warn: Callable[[str], None]) -> None:
        self._virtual, self._real, self._warn = list(dict.fromkeys(virtual)), list(dict.fromkeys(real)), warn
        self._renderer: tuple[Scene, BatchCameras] | None = None
        keys = [image_key(name) for name in self._virtual + self._real]
        if twice := next((key for key in keys if keys.count(key) > 1), None):
            raise UserError(f"Two cameras would both be exported as {twice}. Rename the virtual one, with --scene.")

    def streams(self, episode: Episode, scene: Scene) -> dict[str, Stream]:
        """Nothing is drawn or decoded until it is asked for."""
        streams = {}
        for name in self._virtual:
            if name not in (known := [camera.name for camera in scene.virtual_cameras]):
                is_real = any(camera.name == name for camera in scene.cameras)
                hint = "For its frames, use --real-camera." if is_real else suggestion(name, known)
                raise UserError(f"{scene.path} has no virtual camera '{name}'. {hint} Add cameras with --scene.")
            streams[image_key(name)] = self._renders(episode, scene, chosen_cameras(scene, name)[0])
        for name in self._real:
            if not episode.has_frames:
                raise UserError(f"{episode.path} kept no camera frames. Leave it out, or render with --camera.")
            cameras = {camera.name: camera for camera in episode.load_scene().cameras}
            if name not in cameras:
                raise UserError(f"{episode.path} has no real camera '{name}'. {suggestion(name, cameras)}")
            streams[image_key(name)] = self._frames(episode, cameras[name])
        return streams

    def _renders(self, episode: Episode, scene: Scene, camera: VirtualCamera) -> Stream:
        if self._renderer is None or self._renderer[0] is not scene:
            self._renderer = scene, BatchCameras(scene)
        renderer, colors, lens = self._renderer[1], _learnt_colors(episode, scene), camera.intrinsics
        most = max(_PIXELS_AT_ONCE // (lens.width * lens.height), 1)

        def hidden_at(row: int) -> list[str]:
            return [name for name, statuses in episode.statuses.items() if statuses[row] == "locating"]

        for first in range(0, len(episode), most):
            for hidden, rows in itertools.groupby(range(len(episode))[first : first + most], hidden_at):
                states = episode.states[list(rows)]
                for arrays, name in itertools.product((states.poses, states.particles), hidden):
                    arrays.pop(name, None)
                yield from renderer.render(states, camera, colors=colors)[camera.name].rgb

    def _frames(self, episode: Episode, camera: Camera) -> Stream:
        """For each row, the last frame that was exposed by then; before the first one, that."""
        alone = Camera(camera.name, camera.image_topic, camera.info_topic, poses.IDENTITY, latency=camera.latency)
        scene, stale = Scene((alone,)), 0
        with open_recording(episode.path, scene) as recording, Replay(recording, scene, _REPLAY_RATE) as replay:
            frames = (frame for observation in replay for frame in observation.frames)
            shown, coming = next(frames, None), next(frames, None)
            if shown is None:
                raise UserError(f"{episode.path} holds no frame of the camera '{camera.name}'. Leave it out.")
            for time_ns in episode.times_ns.tolist():
                while coming is not None and coming.time_ns <= time_ns:
                    shown, coming = coming, next(frames, None)
                stale += abs(time_ns - shown.time_ns) > _STALE_NS
                yield shown.rgb
        if stale:
            self._warn(f"{episode.path}: in {stale} rows, the frame of '{camera.name}' is over half a second off.")


def _learnt_colors(episode: Episode, scene: Scene) -> Arrays:
    """Those by the episode's end. They do not hold for an object to which `scene` gives another look."""
    if not (colors := episode.colors()):
        return {}
    recorded, given = ({item.name: item.gaussians.colors for item in s.objects} for s in (episode.load_scene(), scene))
    return {name: rgb for name, rgb in colors.items() if np.array_equal(recorded[name], given.get(name, ()))}
