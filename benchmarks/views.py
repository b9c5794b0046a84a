"""The CPU time of virtual cameras and of the browser viewer, over the first seconds of a recording.

python benchmarks/views.py [SCENE RECORDING]
"""

from __future__ import annotations

import itertools
import sys
import time
from dataclasses import replace

import numpy as np

from realissim import Observation, Snapshot, Twin, load_scene, open_recording, replay, sample
from realissim.geometry import poses
from realissim.geometry.camera import Intrinsics
from realissim.scene.description import Scene, VirtualCamera
from realissim.twin.virtual import VirtualCameras
from realissim.viewer.page import Page
from realissim.viewer.server import Server
from realissim.viewer.tick import Shot, Tick

TICKS = 90
# Size, field of view, where it stands from the first object, and whether it moves.
CAMERAS = {
    "128 x 128, moving, 8 cm from an object": ((128, 128), 1.6, (0.03, 0, 0.08), True),
    "128 x 128, moving, 30 cm above": ((128, 128), 1.6, (0.03, 0, 0.3), True),
    "640 x 480, fixed": ((640, 480), 1.2, (0.5, -0.4, 0.45), False),
    "640 x 480, moving": ((640, 480), 1.2, (0.5, -0.4, 0.45), True),
}


def report(what: str, seconds: list[float]) -> None:
    typical, worst = 1000 * np.percentile(seconds[1:], (50, 99))
    print(f"{what:45} {typical:6.1f} ms (p99 {worst:.1f})")


def time_cameras(scene: Scene, snapshots: list[Snapshot]) -> None:
    views, target = VirtualCameras(scene), next(iter((snapshots[-1].objects | snapshots[-1].deformables).values()))
    for what, (size, fov, offset, moves) in CAMERAS.items():
        X_WC, seconds = poses.look_at(target.pose[:3] + offset, target.pose[:3]), []
        camera = VirtualCamera(what, Intrinsics.from_fov(fov, *size), X_WC)
        for tick, snapshot in enumerate(snapshots):
            camera = replace(camera, pose=poses.displace(X_WC, np.eye(6)[0] * 1e-4 * tick * moves))
            started = time.thread_time()
            views.render(snapshot, [camera])
            seconds.append(time.thread_time() - started)
        report(what, seconds)


def time_viewer(scene: Scene, ticks: list[tuple[Observation, Snapshot]]) -> None:
    server, shots, seconds = Server("127.0.0.1", 0), {}, []
    page = Page(server, scene, None, False)
    for observation, snapshot in ticks:
        shots = shots | {frame.camera: Shot(frame, snapshot) for frame in observation.frames}
        started = time.thread_time()
        page.update(Tick(snapshot, shots, time.monotonic()))
        seconds.append(time.thread_time() - started)
    server.stop()
    report("An update of the viewer", seconds)


def main() -> None:
    scene_path, recording_path = sys.argv[1:] or (sample.SCENE, sample.RECORDING)
    scene = load_scene(scene_path)
    twin = Twin(scene)
    with open_recording(recording_path, scene) as recording, replay(recording, scene, 30) as observations:
        ticks = [(observation, twin.step(observation)) for observation in itertools.islice(observations, TICKS)]
    print(f"{sum(len(part or ()) for part in scene.gaussians)} Gaussians, and {len(scene.surroundings or ())} around")
    time_cameras(scene, [snapshot for _, snapshot in ticks])
    time_viewer(scene, ticks)


if __name__ == "__main__":
    main()
