"""The speed of the PushT vector environment, with rods that keep pushing their blocks.

python benchmarks/worlds.py [--worlds 64] [--seconds 40] [--only state|both]
"""

from __future__ import annotations

import argparse
import time

import gymnasium
import numpy as np

import realissim.learning  # noqa: F401

TARGETS = {"state": 100, "both": 15}  # simulated seconds a second
LEAD = 0.02  # m by which the rod is sent ahead
ROOM = 0.07  # m from the middle of the table, beyond which a block is pushed back
AROUND = 0.12  # m from the block at which the rod goes around it


def pushes(observations: dict[str, np.ndarray], middle: np.ndarray) -> np.ndarray:
    """At the block, unless that would push it off the middle: then around it first."""
    rod, block = observations["robot"], observations["objects"][:, :2]
    apart, outwards = (rod - block) @ [1, 1j], (block - middle) @ [1, 1j]
    turn = np.angle(outwards / apart)
    around = AROUND * np.exp(1j * (np.angle(apart) + turn.clip(-0.5, 0.5))) - apart
    goes_around = (np.abs(outwards) > ROOM) & (np.abs(turn) > 0.9)
    step = np.where(goes_around, 3 * LEAD * around / np.abs(around), -LEAD * apart / np.abs(apart))
    return rod + np.c_[step.real, step.imag]


def measure(kind: str, worlds: int, seconds: float) -> None:
    envs = gymnasium.make_vec("realissim/PushT-v0", num_envs=worlds, observations=kind)
    rate, middle = envs.metadata["render_fps"], (envs.action_space.low + envs.action_space.high) / 2  # type: ignore[attr-defined]
    envs.step(pushes(envs.reset(seed=worlds)[0], middle))  # loads the kernels
    started, cpu_started, moved = time.perf_counter(), time.process_time(), []
    observations = envs.reset(seed=0)[0]
    for _ in range(steps := round(seconds * rate)):
        before, observations = observations, envs.step(pushes(observations, middle))[0]
        moved.append(np.linalg.norm((observations["objects"] - before["objects"])[:, :2], axis=1) > 5e-4)
    wall, cpu, simulated = time.perf_counter() - started, time.process_time() - cpu_started, worlds * steps / rate
    print(
        f"{kind:6} {simulated / wall:6.1f} simulated s/s (target {TARGETS[kind]}); "
        f"{simulated / cpu:.1f} per CPU second; the block moved in {np.mean(moved):.0%} of the steps"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--worlds", type=int, default=64)
    parser.add_argument("--seconds", type=float, default=40, help="simulated, in each world")
    parser.add_argument("--only", choices=list(TARGETS))
    options = parser.parse_args()
    for kind in [options.only] if options.only else TARGETS:
        measure(kind, options.worlds, options.seconds)


if __name__ == "__main__":
    main()
