"""Picks a block up, carries it 10 cm and sets it down. It runs the same in the modes lead and offline.

    python3 examples/pick.py --ros-args -p robot:=arm -p object:=block -p finger:=finger -p open:=0.04

The gripper starts out pointing down, and its fingers part along the tool's y axis.
"""

import sys

import numpy as np
from scipy.spatial.transform import Rotation
from twin_client import UP, TwinClient, run

DISTANCE, LIFT = 0.1, 0.08  # m


def pick(twin: TwinClient) -> None:
    finger, wide = twin.declare_parameter("finger", "finger").value, twin.declare_parameter("open", 0.04).value
    fingers, axes = twin.tool_rotation.apply([0, 1, 0]), twin.level_axes()
    across = min(axes, key=lambda axis: np.ptp(twin.points @ axis))
    across = across * np.copysign(1, across @ fingers)
    turn = np.arctan2(np.cross(fingers, across) @ UP, fingers @ across)
    rotation = Rotation.from_rotvec(turn * UP) * twin.tool_rotation
    grasp, start = twin.low_center(), twin.center
    goal = grasp + DISTANCE * twin.inwards()

    twin.rise_to(grasp[2] + LIFT)
    twin.move(grasp + LIFT * UP, rotation)
    twin.grip(finger, wide)
    twin.move(grasp, rotation, speed=0.12)
    twin.grip(finger, 0.0)
    twin.move(grasp + LIFT * UP, rotation, speed=0.12)
    twin.move(goal + LIFT * UP, rotation)
    if (twin.center - start) @ UP < LIFT / 2:
        sys.exit("The block is not in the gripper.")
    twin.move(goal + 0.001 * UP, rotation, speed=0.12)
    twin.wait(0.3)  # a real arm trails the twin's a little
    twin.grip(finger, wide)
    twin.move(goal + LIFT * UP, rotation)


if __name__ == "__main__":
    run(pick)
