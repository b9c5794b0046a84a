"""The chain with the real LeRobot: demonstrate, export, `lerobot-train`, evaluate and deploy.

    python benchmarks/lerobot_chain.py LEROBOT_PYTHON --out DIR [--episodes DIR] [--policies poses wrist] [--until STEP]

It trains two small ACTs for minutes, which shows that the parts fit and not what ACT can do. A step whose result is in
DIR is not run again. Everything stays on this machine, in a ROS domain of its own.
"""

from __future__ import annotations

import argparse
import json
import os
import resource
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from realissim.cli.isolation import isolate
from realissim.learning.lerobot_folder import PYTHON_VARIABLE
from realissim.learning.lerobot_policy import load_lerobot_policy
from realissim.learning.lerobot_process import lerobot_python
from realissim.learning.policy import act
from realissim.learning.registry import TaskSpec
from realissim.learning.task import Observations, Task
from realissim.recording.episodes import find_episodes, open_episode
from realissim.recording.messages import stamp_of
from realissim.scene.batches import States
from realissim.twin.batch_cameras import BatchCameras
from realissim.twin.worlds import Worlds

REALISSIM = [sys.executable, "-m", "realissim"]
STEPS = ("train", "imitate", "evaluate", "deploy")
HELD_OUT, DEPLOYED = 16, 8.0  # episodes; s
COMMANDS, TOOL, STATUS = "/twin/robots/arm/tool_command", "/twin/robots/arm/tool_pose", "/twin/policy/status"
POSE = "geometry_msgs/msg/PoseStamped"
# The flags of `export`, the episodes that it gets at most, and the steps and batch of the training.
POLICIES = {"poses": ([], None, 1500, 64), "wrist": (["--camera", "wrist", "--objects", "none"], 24, 120, 8)}
SMALL_ACT = {
    "type": "act",
    "chunk_size": 8,
    "n_action_steps": 4,
    "dim_model": 64,
    "dim_feedforward": 128,
    "n_heads": 4,
    "n_encoder_layers": 2,
    "use_vae": "false",
    "dropout": 0,
    "optimizer_lr": 1e-3,
    "pretrained_backbone_weights": "null",
    "push_to_hub": "false",
}


def run(command: list[Any], log: Path, **options: Any) -> float:
    """Returns the CPU seconds that it took."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    with log.open("w") as file:
        if subprocess.run(list(map(str, command)), stdout=file, stderr=subprocess.STDOUT, **options).returncode:
            sys.exit(f"A step failed. {log} ends:\n{log.read_text()[-2000:]}")
    return round(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, 1)


def train(folder: Path, episodes: list[Path], longer: float) -> dict[str, Any]:
    flags, most, steps, batch = POLICIES[folder.name]
    export = [*REALISSIM, "export", *episodes[:most], "--out", folder / "dataset", "--overwrite", *flags]
    export_seconds, steps = run(export, folder / "export.log"), max(round(steps * longer), 1)
    shutil.rmtree(folder / "run", ignore_errors=True)  # of a training that was stopped
    settings = {f"policy.{key}": value for key, value in SMALL_ACT.items()}
    settings |= {"dataset.repo_id": "local/pusht", "dataset.root": folder / "dataset", "output_dir": folder / "run"}
    settings |= {"steps": steps, "batch_size": batch, "num_workers": 0, "trackio.enable": "false"}
    command = [lerobot_python(), "-Em", "lerobot.scripts.lerobot_train", *(f"--{k}={v}" for k, v in settings.items())]
    offline = {**os.environ, "HF_HUB_OFFLINE": "1", "HF_DATASETS_CACHE": str(folder / "cache")}
    seconds = run(command, folder / "train.log", env=offline)
    info = json.loads((folder / "dataset/meta/info.json").read_text())
    sizes = {"episodes": info["total_episodes"], "rows": info["total_frames"], "steps": steps, "batch": batch}
    return sizes | {"export_cpu_s": export_seconds, "train_cpu_s": seconds}


def imitate(folder: Path, task: Task, paths: list[Path]) -> dict[str, Any]:
    """The adapter sees the states of episodes that it did not learn from. Its actions are set against the expert's."""
    episodes, cameras = [open_episode(path) for path in paths], BatchCameras(task.scene)
    rods, wanted, given = [], [], []

    def observed(states: States) -> Observations:
        pictures = cameras.render(states, policy.cameras)
        return task.observe(states) | {f"images/{name}": each.rgb for name, each in pictures.items()}

    with closing(load_lerobot_policy(folder / "run", task)) as policy:
        home = Worlds(task.scene, 1).states()
        first = act(policy, task, observed(home), home)[0]  # for `deploy` to be set against
        policy.reset(range(len(episodes)))
        for row in range(max(map(len, episodes)) - 1):
            states = States.concatenate([each.states[min(row, len(each) - 1)] for each in episodes])
            actions = act(policy, task, seen := observed(states), states)
            for world, episode in enumerate(episodes):
                if row < len(episode) - 1:
                    rods.append(seen["robot"][world])
                    wanted.append(task.actions(episode.targets[row])[0])
                    given.append(actions[world])
    rod, expert, own = np.array(rods), np.array(wanted), np.array(given)
    guesses = {"policy": own, "standing_still": rod, "mean_action": expert.mean(0)}
    errors = {name: round(1000 * np.linalg.norm(x - expert, axis=1).mean(), 1) for name, x in guesses.items()}
    is_moving = np.linalg.norm(expert - rod, axis=1) > 0.005
    agrees = ((own - rod) * (expert - rod)).sum(1)[is_moving] > 0
    return {"rows": len(rod), "mean_error_mm": errors, "within_90_deg": round(agrees.mean(), 3), "first": list(first)}


def evaluate(folder: Path, starts: int) -> dict[str, Any]:
    flags = ["--starts", starts, "--workers", 1, "--films", 1, "--out", folder / "report", "--overwrite"]
    seconds = run([*REALISSIM, "evaluate", folder / "run", *flags], folder / "evaluate.log")
    (policy,) = json.loads((folder / "report/report.json").read_text())["policies"]
    errors = {name: round(spread["median"], 1) for name, spread in policy["errors"].items()}
    return {key: policy[key] for key in ("successes", "trials", "faults")} | {"median": errors, "cpu_s": seconds}


def deploy(folder: Path, task: Task) -> dict[str, Any]:
    """Against the twin in mode offline, seen from a third process."""
    import lead

    lead.TOPICS |= {COMMANDS: POSE, TOOL: POSE, STATUS: "diagnostic_msgs/msg/DiagnosticArray"}
    with lead.Run(folder) as live:
        live.start("twin", "-m", "realissim", "run", task.scene.path, "--mode", "offline")
        live.wait(0.5)
        live.start("policy", "-m", "realissim", "deploy", task.scene.path, folder / "run")
        live.until(lambda: live.heard[COMMANDS])
        live.wait(DEPLOYED)
    commands, tools = (
        np.array([[stamp_of(each) / 1e9, each.pose.position.x, each.pose.position.y] for each in live.heard[topic]])
        for topic in (COMMANDS, TOOL)
    )
    reports = [{item.key: item.value for item in each.status[0].values} for each in live.heard[STATUS]]
    first = json.loads((folder / "imitate.json").read_text())["first"]
    return {
        "commands_hz": round((len(commands) - 1) / np.ptp(commands[:, 0]), 1),
        "first_command_off_mm": round(1000 * np.linalg.norm(commands[0, 1:] - first), 3),
        "tool_path_mm": round(1000 * np.linalg.norm(np.diff(tools[:, 1:], axis=0), axis=1).sum()),
        "longest_step_ms": round(max(float(each.get("step_ms", 0)) for each in reports)),
        "holds": sorted({each["reason"] for each in reports if each.get("state") == "holding"} - {"waiting"}),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("python", help="the Python that has lerobot")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--episodes", type=Path, help="demonstrations of PushT; by default, 128 are planned")
    parser.add_argument("--policies", nargs="+", choices=POLICIES, default=list(POLICIES))
    parser.add_argument("--longer", type=float, default=1.0, help="a factor on the steps of training")
    parser.add_argument("--starts", type=int, default=8, help="of the evaluation")
    parser.add_argument("--until", choices=STEPS, default=STEPS[-1])
    arguments = parser.parse_args()
    os.environ[PYTHON_VARIABLE], out = arguments.python, arguments.out.absolute()
    out.mkdir(parents=True, exist_ok=True)
    isolate()
    if arguments.episodes is None:
        run([*REALISSIM, "plan", "--starts", 128, "--out", out / "episodes"], out / "plan.log")
    episodes, task = find_episodes(arguments.episodes or out / "episodes"), TaskSpec().load()
    steps = {
        "train": lambda folder: train(folder, episodes[HELD_OUT:], arguments.longer),
        "imitate": lambda folder: imitate(folder, task, episodes[:HELD_OUT]),
        "evaluate": lambda folder: evaluate(folder, arguments.starts),
        "deploy": lambda folder: deploy(folder, task),
    }
    for name in arguments.policies:
        (out / name).mkdir(exist_ok=True)
        for step in STEPS[: STEPS.index(arguments.until) + 1]:
            if not (result := out / name / f"{step}.json").exists():
                result.write_text(json.dumps(steps[step](out / name)))
            print(f"{name:6} {step:9}", result.read_text(), flush=True)


if __name__ == "__main__":
    main()
