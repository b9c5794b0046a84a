"""Makes harder cases from a recording with ground truth and no robot: retimed, dimmed, or with fewer cameras."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from pathlib import Path

import cv2
import numpy as np
import yaml

from realissim import Frame, load_scene, open_recording, replay
from realissim.recording.bag_writer import BagWriter
from realissim.rig.scoring import load_truth

EPOCH = 1000.0  # s, the new recording's start


def write_scene(case: Path, out: Path, cameras: Sequence[int] | None = None) -> None:
    document = yaml.safe_load((case / "scene.yaml").read_text())
    for entry in (*document.get("robots", {}).values(), *document["objects"].values()):
        entry |= {key: str((case / entry[key]).resolve()) for key in {"urdf", "mesh", "body"} & {*entry}}
    if cameras is not None:
        document["cameras"] = dict(list(document["cameras"].items())[index] for index in cameras)
    out.mkdir(parents=True, exist_ok=True)
    (out / "scene.yaml").write_text(yaml.safe_dump(document, sort_keys=False))


def write_variation(
    case: Path,
    out: Path,
    seconds: float | None = None,
    speed: float = 1.0,
    light: Callable[[float], float] = lambda _: 1.0,
) -> None:
    """Plays `case/recording` back and forth for `seconds` (default: once through); a negative speed starts at its end.

    `light` maps the share of the new recording that has passed to a brightness.
    """
    scene, truth = load_scene(case / "scene.yaml"), load_truth(case)
    with open_recording(case / "recording", scene) as recording:
        frames = [frame for observation in replay(recording, scene, 500) for frame in observation.frames]
    start, span = truth.times[0], float(np.ptp(truth.times))
    seconds = seconds or span / abs(speed)
    shown: list[tuple[float, Frame]] = []
    for lap in range(int(np.ceil(seconds * abs(speed) / span))):
        for frame in frames:
            into = frame.time_ns / 1e9 - start
            time = (lap * span + (span - into if (lap % 2 == 0) == (speed < 0) else into)) / abs(speed)
            if 0 < into < span and time <= seconds:
                shown.append((time, frame))
    write_scene(case, out)
    cameras = {camera.name: camera for camera in scene.cameras}
    with BagWriter(out / "recording") as bag:
        for time, frame in sorted(shown, key=lambda item: item[0]):
            stamp_ns, camera = round(1e9 * (EPOCH + time)), cameras[frame.camera]
            bag.camera_info(camera.info_topic, stamp_ns, frame.intrinsics)
            bag.image(camera.image_topic, stamp_ns, cv2.convertScaleAbs(frame.rgb, alpha=light(time / seconds)))

    times = np.arange(0, seconds, 1 / 120)
    source = start + span - np.abs((times * abs(speed) + span * (speed < 0)) % (2 * span) - span)
    arrays = {"time": EPOCH + times}
    with np.load(case / "truth.npz") as original:
        for name in truth.poses:
            arrays[f"{name}.pose"] = truth.poses_at(name, source)
            tracks = original[name].reshape(len(truth.times), -1).T
            arrays[name] = np.array([np.interp(source, truth.times, x) for x in tracks]).T.reshape(len(times), -1, 3)
    np.savez(out / "truth.npz", **arrays)
    (out / "truth.json").write_text(json.dumps({"offset_free": truth.offset_free}))
