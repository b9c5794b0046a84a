import re

import numpy as np
import pytest
from scene.samples import ARM, box

from realissim.errors import UserError
from realissim.geometry import poses
from realissim.scene.links import robot_from_urdf

X_WR = poses.make([1, 2, 3], [0.1, 0.2, 0.3, 0.9])


def one_mesh(filename, scale="1 1 1"):
    mesh = f'<mesh filename="{filename}" scale="{scale}"/>'
    return f'<robot name="r"><link name="a"><visual><geometry>{mesh}</geometry></visual></link></robot>'


def test_forward_kinematics_agree_with_mujoco(mujoco):
    inertial = '<inertial><mass value="1"/><inertia ixx="1" iyy="1" izz="1" ixy="0" ixz="0" iyz="0"/></inertial>'
    text = re.sub(r'<link name="(\w+)"/>', rf'<link name="\1">{inertial}</link>', re.sub("<mimic.*?>", "", ARM))
    model = mujoco.MjModel.from_xml_string(
        text.replace("</robot>", '<mujoco><compiler fusestatic="false"/></mujoco></robot>')
    )
    data, robot = mujoco.MjData(model), robot_from_urdf("arm", ARM, pose=X_WR)
    batch = np.random.default_rng(0).uniform(-7, 7, (2, 3, 3))
    found = robot.link_poses(batch)
    assert found.shape == (2, 3, 7, 7)
    for q, X_WL in zip(batch.reshape(-1, 3), found.reshape(-1, 7, 7), strict=True):
        right = 0.01 - q[2]
        for name, value in zip((*robot.joint_names, "right", "tip"), (*q, right, 3 * right + 0.2), strict=True):
            data.joint(name).qpos = value
        mujoco.mj_kinematics(model, data)
        bodies = [data.body(link.name) for link in robot.links]
        X_RL = poses.make([body.xpos for body in bodies], [body.xquat[[1, 2, 3, 0]] for body in bodies])
        assert poses.to_matrix(X_WL) == pytest.approx(poses.to_matrix(poses.compose(X_WR, X_RL)), abs=1e-9)
        assert robot.link_poses(q) == pytest.approx(X_WL)


def test_joints_keep_their_order_and_limits():
    robot = robot_from_urdf("arm", ARM)
    assert [link.name for link in robot.links] == ["base", *(joint.child for joint in robot.joints)]
    shoulder, elbow = robot.joints[:2]
    assert (shoulder.lower, shoulder.upper, shoulder.max_velocity, shoulder.max_effort) == (-2, 2.5, 1.5, 40)
    assert (elbow.lower, elbow.upper) == (-np.inf, np.inf)
    assert robot.chain("tip") == ("shoulder", "elbow", "left")


@pytest.mark.parametrize(("soft", "limits"), [((-1.5, 3), (-1.5, 2.5)), ((0, 0), (-2, 2.5))])
def test_soft_limits_narrow_a_joints_range(soft, limits):
    safety = f'<safety_controller soft_lower_limit="{soft[0]}" soft_upper_limit="{soft[1]}" k_velocity="1"/>'
    shoulder = robot_from_urdf("arm", ARM.replace("<limit ", f"{safety}<limit ")).joints[0]
    assert (shoulder.lower, shoulder.upper) == limits


def test_visuals_are_seen_and_collisions_touch_and_each_stands_in_for_the_other():
    base, upper, _, hand = robot_from_urdf("arm", ARM).links[:4]
    assert base.surface.vertices.max(0) == pytest.approx([0.05, 0.05, 0.1])
    assert base.gaussians.means.max(0) == pytest.approx([0.04, 0.04, 0.1], abs=1e-3)
    assert np.allclose(base.gaussians.colors, [0, 0, 1])
    assert np.linalg.norm(hand.gaussians.means, axis=1) == pytest.approx(0.02, abs=5e-4)
    assert upper.surface is None and upper.gaussians is None


@pytest.mark.parametrize("way", ["relative", "file", "ament", "ros_package_path", "parent", "copied out"])
def test_meshes_are_found(tmp_path, monkeypatch, way):
    package = tmp_path / "my ws" / ("share/parts" if way == "ament" else "src/checkout")
    (package / "meshes").mkdir(parents=True)
    box((100, 60, 40)).export(package / "meshes/a.stl")
    if way != "copied out":
        (package / "package.xml").write_text("<package><name>parts</name></package>")
    if way in ("ament", "ros_package_path"):
        monkeypatch.setenv("AMENT_PREFIX_PATH" if way == "ament" else "ROS_PACKAGE_PATH", str(tmp_path / "my ws"))
    folder = package / "urdf" if way in ("parent", "copied out", "relative") else tmp_path
    folder.mkdir(exist_ok=True)
    uris = {"relative": "../meshes/a.stl", "file": (package / "meshes/a.stl").as_uri()}
    (folder / "r.urdf").write_text(one_mesh(uris.get(way, "package://parts/meshes/a.stl"), "1e-3 -1e-3 2e-3"))
    robot = robot_from_urdf("r", folder / "r.urdf", pose=X_WR)
    assert robot.links[0].surface.vertices.max(0) == pytest.approx([0.05, 0.03, 0.04])
    assert robot.link_poses(np.zeros(0)) == pytest.approx(X_WR[None])


def test_xacro_finds_packages_without_ros(tmp_path):
    (tmp_path / "parts").mkdir()
    head = '<robot name="r" xmlns:xacro="http://www.ros.org/wiki/xacro">'
    (tmp_path / "parts/ball.xacro").write_text(
        f'{head}<xacro:macro name="ball" params="d"><link name="a">'
        '<visual><geometry><sphere radius="${d / 2}"/></geometry></visual></link></xacro:macro></robot>'
    )
    text = f'{head}<xacro:include filename="$(find parts)/ball.xacro"/><xacro:ball d="0.02"/></robot>'
    (tmp_path / "r.urdf.xacro").write_text(text)
    robot = robot_from_urdf("r", tmp_path / "r.urdf.xacro")
    assert robot.links[0].surface.vertices.max() == pytest.approx(0.01)
    assert 'radius="0.01"' in robot.description
    (tmp_path / "r.urdf.xacro").write_text(text.replace("parts", "gone"))
    with pytest.raises(UserError, match=r"'gone' was not found.*ROS_PACKAGE_PATH"):
        robot_from_urdf("r", tmp_path / "r.urdf.xacro")


def test_a_link_in_millimetres_is_refused(lab):
    with pytest.raises(UserError, match=r"link 'a'.*millimetres\.stl.*scale="):
        robot_from_urdf("r", one_mesh("millimetres.stl"), folder=lab)


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("</robot>", "", "not valid XML"),
        ('"continuous"', '"floating"', "elbow.*unsupported type"),
        ('<parent link="upper"/>', '<parent link="uper"/>', "Did you mean 'upper'"),
        ('<parent link="upper"/>', '<parent link="hand"/>', "loop"),
        ('<child link="tip"/>', '<child link="left"/>', "two joints"),
        ('<link name="tip"/>', '<link name="tip"/><link name="stray"/>', "no joint connects"),
        ('<link name="tip"/>', '<link name="tip"/><link name="tip"/>', "repeated name"),
        ('mimic joint="left"', 'mimic joint="tip"', "mimic each other"),
        ('mimic joint="left"', 'mimic joint="wrist"', "no moving joint"),
        ('"0.3 0 0"', '"0.3 nan 0"', "elbow.*3 finite numbers"),
        ('"0 0.6 0.8"', '"0 0 0"', "zero axis"),
        ('<sphere radius="0.02"/>', '<mesh filename="gone.stl"/>', r"link 'hand'.*gone\.stl does not exist"),
    ],
)
def test_a_flawed_urdf_is_refused_by_name(tmp_path, old, new, problem):
    (tmp_path / "arm.urdf").write_text(ARM.replace(old, new))
    with pytest.raises(UserError, match=rf"arm\.urdf: .*{problem}"):
        robot_from_urdf("arm", tmp_path / "arm.urdf")
