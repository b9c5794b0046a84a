"""Pushes a block 10 cm with a tool that starts out pointing down. It runs the same in the modes lead and offline.

python3 examples/push.py --ros-args -p robot:=arm -p object:=block
"""

import sys

import numpy as np
from twin_client import UP, TwinClient, run

DISTANCE, CLEARANCE, SPEED = 0.1, 0.03, 0.08  # m, m and m/s


def push(twin: TwinClient) -> None:
    rotation, start = twin.tool_rotation, twin.center
    along = max(twin.level_axes(), key=lambda axis: axis @ twin.inwards())
    aside = np.cross(UP, along)
    aim = twin.low_center() + along * (((twin.points - start) @ along).min() - CLEARANCE)
    above = (twin.points @ UP).max() + CLEARANCE
    twin.rise_to(above)
    twin.move(np.array([*aim[:2], above]), rotation)
    twin.move(aim, rotation)

    before = twin.time
    for _ in twin.during(10.0):
        if (left := DISTANCE - np.linalg.norm(twin.center - start)) < 0.001:
            break
        # It slows down at the end, and keeps behind the centre, from which the block would otherwise turn away.
        step, before = min(SPEED, 0.01 + 4 * left) * min(twin.time - before, 0.1), twin.time
        aim = aim + step * (along + aside * np.clip((twin.center - aim) @ aside / 0.01, -0.5, 0.5))
        twin.aim(aim, rotation)
    else:
        sys.exit(f"The block has {100 * left:.1f} cm to go, and does not get there.")
    twin.move(aim - CLEARANCE * along + CLEARANCE * UP, rotation)


if __name__ == "__main__":
    run(push)
