import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from realissim.geometry import conventions, poses

X_WC = poses.make([1, 2, 3], [0.1, -0.5, 0.3, 0.8])


def test_component_orders():
    assert conventions.xyzw_from_wxyz([[4, 1, 2, 3]]).tolist() == [[1, 2, 3, 4]]
    assert conventions.wxyz_from_xyzw([[1, 2, 3, 4]]).tolist() == [[4, 1, 2, 3]]
    assert conventions.rgb_from_bgr([[3, 2, 1]]).tolist() == [[1, 2, 3]]


def test_blender_axes_flip_y_and_z():
    expected = poses.to_matrix(X_WC) @ np.diag([1, -1, -1, 1])
    assert poses.to_matrix(conventions.optical_from_blender(X_WC)) == pytest.approx(expected)


def test_a_camera_link_looks_along_its_x_with_z_up():
    optical = conventions.optical_from_camera_link(poses.IDENTITY)
    assert poses.to_matrix(optical) == pytest.approx(poses.to_matrix(poses.look_at([0, 0, 0], [1, 0, 0])))


def test_roll_pitch_yaw_turn_about_fixed_axes():
    rotation = poses.rotation_matrix(conventions.quaternion_from_rpy([0.3, -1.1, 2]))
    assert rotation == pytest.approx(Rotation.from_euler("xyz", [0.3, -1.1, 2]).as_matrix())
