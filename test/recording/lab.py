"""A small made-up lab: two cameras watch a drifting pattern, and an arm swings."""

import numpy as np
import yaml

from realissim.geometry import poses
from realissim.geometry.camera import Intrinsics
from realissim.recording import messages
from realissim.recording.bag_writer import BagWriter
from realissim.recording.inputs import Inputs
from realissim.recording.messages import MS, SECOND
from realissim.recording.replay import replay
from realissim.recording.source import open_recording, read_robot_descriptions
from realissim.scene.description import Camera, Scene
from realissim.scene.loader import description_topics, load_scene
from realissim.scene.robot import Link, Robot

START = 1_700_000_000 * SECOND
CAMERA = Intrinsics(128, 96, 110.0, 112.0, 62.3, 48.9)
POSES = {"left": poses.look_at([0.5, 0.4, 0.6], [0.3, 0, 0]), "right": poses.look_at([0.5, -0.4, 0.6], [0.3, 0, 0])}
JOINTS = ("shoulder", "elbow", "finger")
PERIOD, IMAGE_DELAY, JOINT_DELAY = 33 * MS, 8 * MS, MS // 2


def picture(time_ns, camera=CAMERA):
    """Smooth, so that lossy encodings keep it; and different in each channel and direction."""
    rays = camera.unproject(np.dstack(np.meshgrid(np.arange(camera.width), np.arange(camera.height))), 1.0)
    phase = rays[..., :2] @ [[17, -9, 6], [7, 13, -15]] + (time_ns - START) / 1e9 * 3
    return (128 + 90 * np.sin(phase)).round().astype(np.uint8)


def slope(camera=CAMERA, X_CD=poses.IDENTITY):
    """The depth of a tilted plane that is fixed in frame C, as a camera D sees it."""
    rays = camera.unproject(np.dstack(np.meshgrid(np.arange(camera.width), np.arange(camera.height))), 1.0)
    normal = np.array([0.2, 0.5, 1.0])
    return ((0.8 - normal @ X_CD[:3]) / (poses.rotate(X_CD[3:], rays) @ normal)).astype(np.float32)


def joint_positions(time_ns):
    return np.array([0.2, -0.3, 0.01]) + np.array([0.5, 0.25, 0.01]) * ((time_ns - START) / 1e9)


def write_lab(folder, seconds=0.8):
    """Gives the paths of the scene file and the bag."""
    box = '<visual><geometry><box size="0.02 0.02 0.02"/></geometry></visual>'
    urdf = f'<link name="base">{box}</link>' + "".join(
        f'<link name="{name}_link"/><joint name="{name}" type="revolute"><parent link="{parent}"/>'
        f'<child link="{name}_link"/><limit lower="{lower}" upper="3" effort="1" velocity="1"/></joint>'
        for name, parent, lower in zip(JOINTS, ("base", "shoulder_link", "elbow_link"), (-3, -3, 0.005), strict=True)
    )
    (folder / "arm.urdf").write_text(f'<robot name="arm">{urdf}</robot>')
    cameras = {
        name: {
            "image_topic": f"/{name}/image_raw",
            "info_topic": f"/{name}/camera_info",
            "depth_topic": f"/{name}/aligned_depth/image_raw",
            "pose": {"position": pose[:3].tolist(), "orientation": pose[3:].tolist()},
        }
        for name, pose in POSES.items()
    }
    base = {"position": [0.1, 0, 0.02], "orientation": [0, 0, 0.6, 0.8]}
    robots = {"arm": {"urdf": "arm.urdf", "joint_states_topic": "/joint_states", "pose": base}}
    (folder / "scene.yaml").write_text(yaml.safe_dump({"format": 1, "cameras": cameras, "robots": robots}))
    with BagWriter(folder / "bag") as bag:
        for time_ns in range(START, START + round(seconds * 1e9), MS):
            if (time_ns - START) % (10 * MS) == 0:
                bag.joint_states("/joint_states", time_ns, JOINTS, joint_positions(time_ns), time_ns + JOINT_DELAY)
            for index, (name, topics) in enumerate(cameras.items()):
                if (time_ns - START - IMAGE_DELAY - 11 * MS * index) % PERIOD == 0:
                    stamp_ns, frame = time_ns - IMAGE_DELAY, f"{name}_optical"
                    bag.camera_info(topics["info_topic"], stamp_ns, CAMERA, frame, time_ns)
                    bag.depth(topics["depth_topic"], stamp_ns, slope(), frame, time_ns)
                    bag.image(topics["image_topic"], stamp_ns, picture(stamp_ns), frame, time_ns)
    return folder / "scene.yaml", folder / "bag"


def observe_all(scene_file, path, rate_hz=50):
    """Gives the observations, the final health by name, and the recording's warnings."""
    scene = load_scene(scene_file, read_robot_descriptions(path, description_topics(scene_file)))
    with open_recording(path, scene) as recording, replay(recording, scene, rate_hz) as ticks:
        return list(ticks), {item.name: item for item in ticks.health()}, recording.warnings


class Live:
    """Inputs that a test feeds by hand. Each camera has the topics /NAME/image and /NAME/info."""

    def __init__(self, cameras=("left",), robot=False, **options):
        options = {"pose": poses.IDENTITY} | options
        arm = Robot("arm", (Link("base", None, None),), JOINTS, poses.IDENTITY, ("/joints",), 0.4)
        entries = tuple(Camera(name, f"/{name}/image", f"/{name}/info", **options) for name in cameras)
        self.inputs = Inputs(Scene(cameras=entries, robots=(arm,) if robot else ()))
        self.receive, self.observe = self.inputs.receive, self.inputs.observe

    def show(self, stamp_ns, received_ns=None, rgb=None, name="left", info=True):
        received_ns = stamp_ns + IMAGE_DELAY if received_ns is None else received_ns
        if info:
            self.receive(f"/{name}/info", messages.camera_info(stamp_ns, "optical", CAMERA), received_ns)
        rgb = picture(received_ns) if rgb is None else rgb
        self.receive(f"/{name}/image", messages.image(stamp_ns, "optical", rgb, "rgb8"), received_ns)

    def move(self, stamp_ns, received_ns=None, positions=None, names=JOINTS):
        state = messages.joint_state(stamp_ns, names, joint_positions(stamp_ns) if positions is None else positions)
        self.receive("/joints", state, stamp_ns + JOINT_DELAY if received_ns is None else received_ns)

    def health(self, now_ns, name="left"):
        return next(item for item in self.inputs.health(now_ns) if item.name == name)
