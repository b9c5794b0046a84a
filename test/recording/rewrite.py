"""Rewrites a clean recording into each form that drivers and recorders produce.

`FORMS[name](recording, scene_file, out_dir)` gives the paths (scene file, recording) of the same events in that form.
Results stay on the clean run's clock. The clean recording has undistorted pictures at most 1000 pixels wide, and its
scene gives each camera a pose.
"""

import copy
import re
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import yaml
from recording import containers, encoders, optics

from realissim.geometry import poses
from realissim.geometry.camera import Intrinsics
from realissim.recording import messages
from realissim.recording.depth import decode_depth, register_depth, resample_depth
from realissim.recording.images import ColorDecoder
from realissim.recording.messages import MS, SECOND, Message, stamp_of
from realissim.recording.source import open_recording
from realissim.recording.topics import raw_topic, scene_subscriptions
from realissim.scene.loader import load_scene

HOURS = 3 * 3600 * SECOND + 123_456_789
X_CD = poses.make([-0.02, 0.001, 0.002], [0.004, -0.01, 0.003, 1])  # an unaligned depth camera


class Clean:
    """The clean recording, and a copy of its scene file that an edit may change."""

    def __init__(self, recording, scene_file):
        self.path, self.folder, self.scene = recording, Path(scene_file).resolve().parent, load_scene(scene_file)
        self.document = yaml.safe_load(Path(scene_file).read_text())
        for entry in (*self.document.get("robots", {}).values(), *self.document.get("objects", {}).values()):
            entry |= {key: str(self.folder / entry[key]) for key in {"urdf", "mesh", "body", "joint_limits"} & {*entry}}
        self.subscriptions = {item.topic: item for item in scene_subscriptions(self.scene)}
        self.intrinsics, self.frames = {}, {}
        for item in self:
            self.start_ns = getattr(self, "start_ns", item.received_ns)
            if self.role(item) == "info":
                info = item.message
                self.intrinsics[self.owner(item)] = Intrinsics.from_matrix(
                    info.k.reshape(3, 3), info.width, info.height
                )
                self.frames[self.owner(item)] = info.header.frame_id
            if len(self.intrinsics) == len(self.scene.cameras):
                break

    def __iter__(self):
        with open_recording(self.path, self.scene) as recording:
            self.duration_ns = recording.end_ns - recording.start_ns
            yield from recording.messages()

    def role(self, item):
        return self.subscriptions[item.topic].role if item.topic in self.subscriptions else ""

    def owner(self, item):
        return self.subscriptions[item.topic].owner if item.topic in self.subscriptions else ""


def form(*edits, store=containers.WHOLE["mcap"]):
    """Each edit takes (clean, messages) and yields messages."""

    def write(recording, scene_file, out_dir):
        out_dir, clean = Path(out_dir), Clean(recording, scene_file)
        out_dir.mkdir(parents=True, exist_ok=True)
        stream = iter(clean)
        for edit in edits:
            stream = edit(clean, stream)
        path = store(stream, out_dir / "recording")
        (out_dir / "scene.yaml").write_text(yaml.safe_dump(clean.document, sort_keys=False))
        return out_dir / "scene.yaml", path

    return write


def each(role, change):
    """`change(clean, item)` alters a message of that role in place, or returns the messages to send for it."""

    def edit(clean, stream):
        for item in stream:
            changed = change(clean, item) if clean.role(item) == role else None
            yield from [item] if changed is None else changed

    return edit


def _encoded(item, encode, array):
    """On the raw or the compressed topic, whichever fits. The scene file is not told."""
    message = encode(stamp_of(item.message), item.message.header.frame_id, array)
    if not hasattr(message, "format"):
        return [Message(raw_topic(item.topic), messages.IMAGE, item.received_ns, message)]
    transport = "/compressedDepth" if "Depth" in message.format or array.ndim == 2 else "/compressed"
    return [Message(raw_topic(item.topic) + transport, messages.COMPRESSED_IMAGE, item.received_ns, message)]


def pictures(encode, warp=lambda camera, rgb: rgb):
    def change(clean, item):
        return _encoded(
            item, encode, warp(clean.intrinsics[clean.owner(item)], ColorDecoder().decode(item.message).rgb)
        )

    return each("image", change)


def depths(encode, warp=lambda camera, depth: depth):
    def change(clean, item):
        return _encoded(item, encode, warp(clean.intrinsics[clean.owner(item)], decode_depth(item.message)))

    return each("depth", change)


def infos(describe=lambda camera: camera, **fields):
    """CameraInfo of `describe(intrinsics)`, with some fields replaced by values or by functions of the intrinsics."""

    def change(clean, item):
        camera = clean.intrinsics[clean.owner(item)]
        info = messages.camera_info(stamp_of(item.message), item.message.header.frame_id, describe(camera))
        vars(info).update({key: value(camera) if callable(value) else value for key, value in fields.items()})
        return [item._replace(message=info)]

    return each("info", change)


def scaled(factor):
    return lambda camera: camera.resized(round(camera.width * factor), round(camera.height * factor))


def resized(factor):
    def warp(camera, array):
        method = cv2.INTER_NEAREST_EXACT if array.ndim == 2 else cv2.INTER_CUBIC
        return cv2.resize(array, None, fx=factor, fy=factor, interpolation=method)

    return warp


def distorted(model, d):
    source = cache(lambda camera: optics.ideal_pixels(camera, model, d))

    def warp(camera, rgb):
        return cv2.remap(rgb, source(camera), None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)

    return form(
        pictures(encoders.LOSSLESS["rgb8"], warp),
        depths(encoders.DEPTH["32FC1"], lambda camera, depth: resample_depth(depth, source(camera))),
        infos(distortion_model=model, d=np.array(d)),
    )


def region(binning):
    """The same pictures, as a binned region of a larger sensor."""

    def sensor(camera):
        view = scaled(binning)(camera)
        return view.cropped(-62, -34, view.width + 100, view.height + 80)

    def roi(camera):
        size = {"width": camera.width * binning, "height": camera.height * binning}
        return SimpleNamespace(x_offset=62, y_offset=34, do_rectify=True, **size)

    return infos(sensor, binning_x=binning, binning_y=binning, roi=roi)


def rectified_topics(clean, stream):
    for entry in clean.document["cameras"].values():
        entry["image_topic"] = entry["image_topic"].replace("image_raw", "image_rect_color")
    for item in stream:
        if clean.role(item) == "info":  # K and D describe the raw picture, which is not the one sent
            item.message.k, item.message.d = item.message.k * np.r_[[1.05] * 8, 1], np.array([-0.2, 0.1, 0, 0, 0])
        renamed = item.topic.replace("image_raw", "image_rect_color")
        yield item._replace(topic=renamed) if clean.role(item) == "image" else item


def info_once(after_ns):
    def edit(clean, stream):
        sent = set()
        for item in stream:
            if clean.role(item) != "info":
                yield item
            elif item.topic not in sent and item.received_ns >= clean.start_ns + after_ns:
                sent.add(item.topic)
                yield item

    return edit


def unaligned_depth(clean, stream):
    for item in stream:
        if clean.role(item) != "depth":
            yield item
            continue
        name, stamp_ns, at_ns = clean.owner(item), stamp_of(item.message), item.received_ns
        colour, frame = clean.intrinsics[name], f"{name}_depth_optical_frame"
        camera = scaled(0.8)(colour).cropped(-10, -12, round(colour.width * 0.8) + 20, round(colour.height * 0.8) + 24)
        depth = register_depth(decode_depth(item.message), colour, poses.invert(X_CD), camera)
        topics = {"depth_topic": f"/{name}/depth/image_rect_raw", "depth_info_topic": f"/{name}/depth/camera_info"}
        clean.document["cameras"][name] |= topics
        yield Message(
            "/tf_static", messages.TF_MESSAGE, at_ns, messages.transforms(0, [(clean.frames[name], frame, X_CD)])
        )
        yield Message(
            topics["depth_info_topic"], messages.CAMERA_INFO, at_ns, messages.camera_info(stamp_ns, frame, camera)
        )
        yield Message(topics["depth_topic"], messages.IMAGE, at_ns, encoders.DEPTH["32FC1"](stamp_ns, frame, depth))


def stamps(whose, restamp):
    """`restamp(stamp_ns, ns since the start)` for "one_camera", "cameras", "joints" or "all"."""

    def edit(clean, stream):
        cameras, robots = [c.name for c in clean.scene.cameras], [r.name for r in clean.scene.robots]
        owners = {"one_camera": cameras[-1:], "cameras": cameras, "joints": robots, "all": cameras + robots}[whose]
        for item in stream:
            if clean.owner(item) in owners:
                stamp_ns = restamp(stamp_of(item.message), item.received_ns - clean.start_ns)
                item.message.header = messages.header(stamp_ns, item.message.header.frame_id)
            yield item

    return edit


def wall_clock(slowdown):
    """The stamps are simulated time, and the recorder ran on the wall clock."""
    return lambda clean, stream: (
        item._replace(received_ns=clean.start_ns + HOURS + round((item.received_ns - clean.start_ns) * slowdown))
        for item in stream
    )


def looped(clean, stream):
    yield from stream
    yield from (item._replace(received_ns=item.received_ns + clean.duration_ns + 10 * MS) for item in clean)


def joints(*parts, extra=(), topic=None):
    """Each message becomes one per slice in `parts`, with NaN velocities. The last goes to `topic`, if given."""

    def change(clean, item):
        names, positions = [*item.message.name, *extra], np.r_[item.message.position, np.ones(len(extra))]
        states = [
            messages.joint_state(stamp_of(item.message), names[part], positions[part], positions[part] * np.nan)
            for part in parts
        ]
        if topic:
            clean.document["robots"][clean.owner(item)]["joint_states_topic"] = [item.topic, topic]
        topics = [item.topic] * (len(parts) - 1) + [topic or item.topic]
        return [item._replace(topic=name, message=state) for name, state in zip(topics, states, strict=True)]

    return each("joint_states", change)


def recorded_description(clean, stream):
    for robot in clean.scene.robots:
        entry = clean.document["robots"][robot.name]
        folder, entry["description_topic"] = Path(entry.pop("urdf")).parent, f"/{robot.name}/robot_description"
        urdf = re.sub(r'filename="(?!\w+://|/)', f'filename="file://{folder}/', robot.description)
        yield Message(entry["description_topic"], messages.STRING, clean.start_ns, SimpleNamespace(data=urdf))
    yield from stream


def poses_from_tf(dynamic=False, from_robot=False):
    """Each camera hangs on a mount, which hangs on the world or on the first robot's root link."""

    def edit(clean, stream):
        robot = clean.scene.robots[0] if from_robot else None
        root, X_WR = (robot.links[0].name, robot.pose) if robot else (clean.scene.world_frame, poses.IDENTITY)
        X_RM = poses.make([0.3, -0.2, 0.5], [0.1, 0.2, -0.3, 0.9])
        X_MW = poses.invert(poses.compose(X_WR, X_RM))
        upper = [(f"/{root}", "/mount", X_RM)]
        lower = [("mount", clean.frames[c.name], poses.compose(X_MW, c.pose)) for c in clean.scene.cameras]
        for entry in clean.document["cameras"].values():
            del entry["pose"]
        fixed = messages.transforms(clean.start_ns, lower if dynamic else upper + lower)
        yield Message("/tf_static", messages.TF_MESSAGE, clean.start_ns, fixed)
        due_ns = clean.start_ns
        for item in stream:
            while dynamic and due_ns <= item.received_ns:
                yield Message("/tf", messages.TF_MESSAGE, due_ns, messages.transforms(due_ns, upper))
                due_ns += 20 * MS
            yield item

    return edit


def corrupt_extras(clean, stream):
    """A truncated picture, and a CameraInfo with NaN, come before every tenth good one."""
    counts = dict.fromkeys(clean.subscriptions, 0)
    for item in stream:
        if clean.role(item) in ("image", "info"):
            counts[item.topic] += 1
            if counts[item.topic] % 10 == 0:
                bad = copy.copy(item.message)
                vars(bad).update(
                    {"k": bad.k * np.nan} if hasattr(bad, "k") else {"data": bad.data[: len(bad.data) // 2]}
                )
                yield item._replace(message=bad)
        yield item


FORMS = {
    **{name: form(pictures(encode)) for name, encode in (encoders.LOSSLESS | encoders.LOSSY | encoders.GREY).items()},
    "large_jpeg": form(pictures(encoders.LOSSY["jpeg"], resized(4)), infos(scaled(4))),
    "corrupt_frames": form(corrupt_extras),
    **{f"depth_{name}": form(depths(encode)) for name, encode in encoders.DEPTH.items()},
    "depth_other_size": form(depths(encoders.DEPTH["16UC1"], resized(2))),
    "depth_unaligned": form(unaligned_depth),
    **{f"lens_{name}": distorted(*lens) for name, lens in optics.LENSES.items()},
    "info_k_zero": form(infos(k=np.zeros(9))),
    "info_p_zero": form(infos(p=np.zeros(12), r=np.zeros(9), d=np.zeros(0), distortion_model="")),
    "info_rectified": form(rectified_topics),
    "info_binning": form(infos(scaled(2), binning_x=2, binning_y=2)),
    "info_roi": form(region(1)),
    "info_binning_and_roi": form(region(2)),
    "info_other_size": form(infos(scaled(3))),
    "info_once": form(info_once(0)),
    "info_late": form(info_once(200 * MS)),
    **{
        f"stamps_zero_{whose}": form(stamps(whose, lambda *_: 0))
        for whose in ("one_camera", "joints", "cameras", "all")
    },
    **{
        f"stamps_hours_off_{whose}": form(stamps(whose, lambda stamp, _: stamp + HOURS))
        for whose in ("one_camera", "joints", "cameras")
    },
    "stamps_drifting": form(stamps("one_camera", lambda stamp, since: stamp - HOURS + since // 1000)),
    "stamps_driver_restart": form(stamps("one_camera", lambda stamp, since: stamp - HOURS * (since > 400 * MS))),
    "stamps_simulated": form(wall_clock(1)),
    "stamps_simulated_slow": form(wall_clock(2.5)),
    "stamps_looping": form(looped),
    "joints_reversed_with_extras": form(joints(slice(None, None, -1), extra=["wheel", "head_pan"])),
    "joints_split": form(joints(slice(1, None), slice(1))),
    "joints_two_topics": form(joints(slice(-1), slice(-1, None), topic="/gripper/joint_states")),
    "robot_description": form(recorded_description),
    "tf_static": form(poses_from_tf()),
    "tf_dynamic": form(poses_from_tf(dynamic=True)),
    "tf_from_robot": form(poses_from_tf(from_robot=True)),
    "tf_in_ros1": form(poses_from_tf(dynamic=True), store=containers.WHOLE["ros1"]),
    **{name: form(store=store) for name, store in (containers.WHOLE | containers.CUT_SHORT).items()},
}

# Forms that hold less than the clean recording, or more, and how.
DIFFERENCES = {
    **dict.fromkeys(encoders.GREY, "no colour"),
    **dict.fromkeys(containers.CUT_SHORT, "ends early"),
    **dict.fromkeys(
        ("stamps_zero_cameras", "stamps_zero_all", "stamps_hours_off_cameras"),
        "nothing tells the images' transport delay, so their times are late by it",
    ),
    "info_late": "no frames in the first 0.2 s",
    "stamps_looping": "plays twice",
}
