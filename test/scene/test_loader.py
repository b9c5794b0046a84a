import subprocess
import sys

import numpy as np
import pytest
from scene.samples import ARM, SCENE

from realissim.errors import UserError
from realissim.geometry import conventions, poses
from realissim.scene import limits
from realissim.scene.loader import description_topics, load_scene
from realissim.scene.robot import Gripper, JointLimits

FACING = "[-0.92388, 0, 0, 0.382683]"


def write(lab, *edits):
    text = SCENE
    for old, new in edits:
        assert old in text
        text = text.replace(old, new, 1)
    (lab / "scene.yaml").write_text(text)
    return lab / "scene.yaml"


def test_every_key_reaches_the_scene(lab):
    scene = load_scene(write(lab))
    (camera,), (wrist,), (arm,), (block,) = scene.cameras, scene.virtual_cameras, scene.robots, scene.objects
    assert (camera.name, camera.image_topic, camera.latency) == ("front", "/front/image_raw", 0.02)
    assert camera.pose == pytest.approx([0.4, -0.6, 0.6, -0.92388, 0, 0, 0.382683], abs=1e-6)
    assert (wrist.parent_link, wrist.intrinsics.width, wrist.intrinsics.height, wrist.rate) == ("arm/hand", 128, 96, 15)
    assert (arm.tool_link, arm.controlled_joints) == ("hand", ("shoulder", "elbow"))
    assert (arm.joint_states_topics, arm.command_topic) == (("/joint_states",), "/arm_controller/joint_trajectory")
    assert arm.gripper == Gripper("left", "/gripper/gripper_cmd", 15)
    assert arm.joint_limits == {"shoulder": JointLimits(max_velocity=0.5)}
    assert (block.mass, block.friction, block.pose[0]) == (0.2, 0.3, 0.4)
    assert np.allclose(block.gaussians.colors, [0.8, 0.2, 0.2])


@pytest.mark.parametrize(
    ("old", "new", "key", "mend"),
    [
        ("friction:", "fricton:", ":27: objects.block.fricton", "Did you mean 'friction'"),
        ("format: 1", "format: 2\nlights: 3", ":1: format", "Upgrade"),
        ("    info_topic: /front/camera_info\n", "", "cameras.front.info_topic", "missing"),
        ("mass: 0.2", "mass: -1", "objects.block.mass", "kilograms"),
        ("mass: 0.2", "mass: nan", "objects.block.mass", "finite"),
        ("mass: 0.2", "mass: 0,2", "objects.block.mass", "point for decimals"),
        ("mass: 0.2", "mass: 0.2\n    mass: 0.3", "objects.block.mass", "twice"),
        ("mass: 0.2", "mass: [0.2", "not valid YAML", "close brackets"),
        ("mass: 0.2", "center_of_mass: [0.4, 0, 0]", "objects.block.center_of_mass", "own frame"),
        ("mass: 0.2", "restitution: 30", "objects.block.restitution", "0 to 1"),
        ("kind: rigid", "kind: rigd", "objects.block.kind", "Did you mean 'rigid'"),
        ("kind: rigid", "kind: rope", "objects.block.mesh", "not rope"),
        ("mesh: red block.obj", "near: [0.4, 0, 0]", "objects.block.near", "realissim scan"),
        ("mesh: red block.obj", "mesh: a.obj\n    body: b.json", "objects.block", "exactly one"),
        ("red block.obj", "red_block.obj", "objects.block.mesh", "Did you mean 'red block.obj'"),
        ("red block.obj", "millimetres.stl", "objects.block.mesh", "scale: 0.001"),
        ("mass: 0.2", "scale: 0.001", "objects.block.mesh", "remove `scale`"),
        ("[0.8, 0.2, 0.2]", "[1.5, 0, 0]", "objects.block.color", "0 to 255"),
        ("[0.4, 0, 0.02]", "[400, 0, 20]", "objects.block.pose.position[0]", "millimetres"),
        ("[0.4, 0, 0.02]", "[0.4, 0, 0]", "objects.block.pose", "raise it by 0.020 m"),
        ("[0, 0, 1, 0]", "[0, 1, 0, 0]", "ground", "z is up"),
        (FACING, "[0, 0, 0, 0]", "cameras.front.pose.orientation", "unit quaternion"),
        (FACING, "[0, 0, 1.57]", "cameras.front.pose.orientation", "4 numbers"),
        ("[0.4, -0.6, 0.6]", "[0.4, -0.6, -0.6]", "cameras.front.pose", "under the ground"),
        ("[0.4, -0.6, 0.6]", "[0.4, 1.6, 0.6]", "cameras.front.pose", "faces away"),
        ("latency: 0.02", "latency: 60", "cameras.front.latency", "not milliseconds"),
        ("fov: 1.6", "fov: 90", "virtual_cameras.wrist.fov", "radians"),
        ("[128, 96]", "[128, 99999]", "virtual_cameras.wrist.size[1]", str(limits.MAX_IMAGE_SIDE)),
        ("arm/hand", "arm/hnad", "virtual_cameras.wrist.parent_link", "Did you mean 'arm/hand'"),
        ("tool_link: hand", "tool_link: flange", "robots.arm.tool_link", "Choose from: base"),
        ("joint: left", "joint: right", "robots.arm.gripper.joint", "moves on its own"),
        ("tool_link: hand", "controlled_joints: [elbo]", "robots.arm.controlled_joints[0]", "'elbow'"),
        ("tool_link: hand", "start_joints: {elbo: 0}", "robots.arm.start_joints.elbo", "'elbow'"),
        ("tool_link: hand", "start_joints: {shoulder: 90}", "robots.arm.start_joints.shoulder", "radians"),
        ("tool_link: hand", "workspace: {min: [0, 0, 0], max: [1, 1, 1]}", "robots.arm.workspace", "tool_link"),
        ("tool_link: hand", "workspace: {min: [0, 0, 0], max: [1, 0, 1]}", "robots.arm.workspace.max", "exceed"),
        ("limits.yaml", "arm.urdf", "robots.arm.joint_limits", "MoveIt"),
        ("    urdf: arm.urdf\n", "", "robots.arm.description_topic", "add `urdf`"),
        ("objects:", "objects:\n  block!: {mesh: a.obj}", "objects.block", "Rename"),
    ],
)
def test_a_mistake_names_the_file_the_key_and_the_mend(lab, old, new, key, mend):
    with pytest.raises(UserError) as error:
        load_scene(write(lab, (old, new)))
    message = str(error.value)
    assert message.startswith(str(lab / "scene.yaml")) and "\n" not in message
    assert key in message and mend in message


def test_a_camera_in_other_axes_is_told_its_orientation(lab):
    optical = poses.look_at([0.4, -0.6, 0.6], [0.4, 0, 0])
    to_link = poses.invert(conventions.optical_from_camera_link(poses.IDENTITY))
    for wrong, cause in (
        (conventions.optical_from_blender(optical), "Blender"),
        (poses.compose(optical, to_link), "link"),
    ):
        with pytest.raises(UserError, match=f"faces away.*{cause}.*0.92388"):
            load_scene(write(lab, (FACING, str(wrong[3:].tolist()))))


def test_a_body_may_say_where_its_mass_is_and_how_it_rebounds(lab):
    (block,) = load_scene(write(lab, ("mass: 0.2", "center_of_mass: [0.01, 0, 0]\n    restitution: 0.3"))).objects
    assert (block.center_of_mass.tolist(), block.restitution) == ([0.01, 0, 0], 0.3)
    assert load_scene(write(lab)).objects[0].restitution == 0


def test_scale_mends_a_mesh_in_millimetres(lab):
    (block,) = load_scene(write(lab, ("red block.obj", "millimetres.stl\n    scale: 1e-3"))).objects
    assert np.ptp(block.surface.vertices, axis=0) == pytest.approx([0.1, 0.06, 0.04])


def test_a_bare_link_name_must_be_unambiguous(lab):
    bare = ("latency: 0.02", "parent_link: hand")
    assert load_scene(write(lab, bare)).cameras[0].parent_link == "arm/hand"
    with pytest.raises(UserError, match="twin/hand or arm/hand"):
        load_scene(write(lab, bare, ("robots:", "robots:\n  twin: {urdf: arm.urdf}")))


def test_a_robot_without_urdf_takes_its_description_from_the_caller(lab):
    assert description_topics(write(lab)) == {}
    path = write(lab, ("urdf: arm.urdf", "description_topic: /arm/robot_description"))
    assert description_topics(path) == {"arm": "/arm/robot_description"}
    assert load_scene(path, {"arm": ARM}).robots[0].joint_names == ("shoulder", "elbow", "left")


@pytest.mark.parametrize("limit", ["MAX_PARTICLES", "MAX_GAUSSIANS", "MAX_LINKS", "MAX_URDF_BYTES"])
def test_limits_are_enforced(lab, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 5)
    with pytest.raises(UserError, match="limit"):
        load_scene(write(lab))


def test_a_second_start_imports_no_mesh_library(lab):
    load_scene(write(lab))
    script = "import sys, realissim.scene.loader as s; s.load_scene(sys.argv[1]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script, lab / "scene.yaml"], text=True).split()
    assert "pydantic" in modules and not {"trimesh", "scipy"} & set(modules)


def test_the_acceptance_scenes_load(shared):
    push, real = (load_scene(shared / "cases" / case / "scene.yaml") for case in ("push", "real-pusht"))
    assert len(push.robots[0].joint_names) == 8
    assert 6000 < sum(len(link.gaussians) for link in push.links if link.gaussians) < 10_000
    assert 2500 < len(push.objects[0].gaussians) < 3500
    (block,) = real.objects
    assert block.pose is None and block.up[2] < -0.99
    assert block.gaussians.colors[:, 0].mean() > 2 * block.gaussians.colors[:, 2].mean()  # it is orange
