"""A gamepad's or space mouse's axes and buttons, as twists for the tool and targets for the gripper."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, TypeVar

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from realissim.control.teleop import GripperSwitch, Steering, height_over, level_orientation, shortened
from realissim.geometry import poses

PLANE_GAIN = 3.0  # 1/s, at which the tool returns to its plane
_T = TypeVar("_T")
_AS_LIST = BeforeValidator(lambda value: value.tolist() if hasattr(value, "tolist") else value)  # ROS gives arrays
_Six = Annotated[list[_T], Field(min_length=6, max_length=6), _AS_LIST]


class JoystickSettings(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    axes: _Six[int] = Field(description="Those for forward, left, up, roll, pitch and yaw; -1 for none.")
    scales: _Six[float] = Field(default=[1.0] * 6, description="Of those six; -1.0 reverses one.")
    dead_man_button: int = Field(ge=0, description="Nothing moves unless it is held.")
    gripper_button: int = Field(ge=-1, description="Opens or closes the gripper; -1 for none.")
    dead_band: float = Field(
        default=0.1, ge=0.01, le=0.9, description="The share of an axis's travel that counts as none."
    )
    linear_speed: float = Field(default=0.1, ge=0, le=1, description="m/s, at most.")
    angular_speed: float = Field(default=0.5, ge=0, le=3, description="rad/s, at most.")
    heading: float = Field(
        default=0.0, ge=-7, le=7, description="Where the operator faces, in rad from the world's x axis."
    )
    timeout: float = Field(default=0.25, ge=0.01, le=2, description="Seconds of silence that count as letting go.")
    planar: bool = Field(default=False, description="Keep the tool at plane_height, and do not turn it.")
    plane_height: float = Field(default=0.02, ge=0, le=5, description="m above the ground.")


# By the layouts of joy's game_controller_node and of spacenav_node, with the topic of each.
DEVICES = {
    "gamepad": ("/joy", JoystickSettings(axes=[1, 0, 3, -1, -1, 2], dead_man_button=9, gripper_button=0)),
    "spacemouse": ("/spacenav/joy", JoystickSettings(axes=[0, 1, 2, 3, 4, 5], dead_man_button=0, gripper_button=1)),
}


class Joystick:
    """Give it each message with `hear`, and call `steer` at a steady rate. Times are in seconds.

    It steers only after a fresh press of the dead-man button, and once the axes have been at rest since. So neither a
    jammed button, a link that comes back, nor a trigger mapped by mistake starts a motion.
    """

    def __init__(self, settings: JoystickSettings, ground: np.ndarray, gripper: GripperSwitch | None) -> None:
        self.settings, self._ground, self._gripper = settings, ground, gripper
        self.state = "nothing has been heard"  # for the operator
        self._heard_at = -np.inf
        self._was_released = self._was_centred = self._is_held = self._was_steering = self._was_gripping = False
        self._deflections = np.zeros(6)
        self._grip: float | None = None

    def hear(self, axes: Sequence[float], buttons: Sequence[int], now: float) -> None:
        settings = self.settings
        self._notice_silence(now)
        self._heard_at = now
        # A space mouse's driver lists a button only once it has been pressed.
        is_held, is_gripping = (
            0 <= index < len(buttons) and bool(buttons[index])
            for index in (settings.dead_man_button, settings.gripper_button)
        )
        is_new_grip, self._was_gripping = is_gripping and not self._was_gripping, is_gripping
        if max(settings.axes) >= len(axes):
            return self._let_go(f"the device has {len(axes)} axes, and `axes` names number {max(settings.axes)}")
        values = np.array([axes[index] if index >= 0 else 0.0 for index in settings.axes])
        if not np.isfinite(values).all():
            return self._let_go("an axis is not finite")
        if not is_held:
            self._let_go(f"hold button {settings.dead_man_button} to steer")
            self._was_released = True
        elif not self._was_released:
            self._let_go(f"release button {settings.dead_man_button} and press it again")
        else:
            beyond = np.sign(values) * np.clip((np.abs(values) - settings.dead_band) / (1 - settings.dead_band), 0, 1)
            self._is_held, self._was_centred = True, self._was_centred or not beyond.any()
            self._deflections = beyond * self._was_centred
            self.state = "steering" if self._was_centred else "centre the axes first"
            if is_new_grip and self._gripper is not None:
                self._grip = self._gripper.press()

    def steer(self, X_WT: np.ndarray | None, now: float) -> Steering:
        """A twist while the button is held, and one of zero when it is let go. `X_WT` is the tool's pose, if known."""
        self._notice_silence(now)
        was_steering, self._was_steering = self._was_steering, self._is_held
        grip, self._grip = self._grip, None
        if self._is_held:
            return Steering(twist=self._twist(X_WT), gripper=grip)
        return Steering(twist=np.zeros(6) if was_steering else None, gripper=grip)

    def _twist(self, X_WT: np.ndarray | None) -> np.ndarray:
        settings = self.settings
        twist = self._deflections * settings.scales * np.repeat([settings.linear_speed, settings.angular_speed], 3)
        if settings.planar:
            twist[2:] = 0
            if X_WT is not None:
                twist[2] = PLANE_GAIN * (settings.plane_height - height_over(self._ground, X_WT[:3]))
        turn = poses.quaternion_from_rotvec(np.array([0, 0, settings.heading]))
        twist = poses.rotate(poses.multiply_quaternions(level_orientation(self._ground), turn), twist.reshape(2, 3))
        return shortened(twist.ravel(), settings.linear_speed, settings.angular_speed)

    def _notice_silence(self, now: float) -> None:
        if self.settings.timeout < now - self._heard_at < np.inf:
            self._let_go("the device has fallen silent")

    def _let_go(self, state: str) -> None:
        self.state = state
        self._was_released = self._was_centred = self._is_held = False
