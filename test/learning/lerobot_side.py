"""Runs in LeRobot's Python: reads the exports in a folder, saves untrained policies, and notes what those do."""

import sys
from pathlib import Path

import numpy as np
import torch
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from lerobot.policies.factory import make_policy, make_policy_config, make_pre_post_processors
from lerobot.utils.feature_utils import dataset_to_policy_features

SMALL = {
    "act": {"chunk_size": 4, "dim_model": 32, "dim_feedforward": 32, "n_encoder_layers": 1, "use_vae": False},
    "diffusion": {"horizon": 8, "down_dims": (16, 32), "num_train_timesteps": 5},
}
folder, results = Path(sys.argv[1]), {}
for name in ("video", "png"):
    dataset = LeRobotDataset("local/test", root=folder / name)
    rows = [dataset[index] for index in range(len(dataset))]
    for key in rows[0]:
        values = np.array([np.asarray(row[key]) for row in rows])
        results[f"{name}/{key}"] = np.rint(255 * values.transpose(0, 2, 3, 1)) if "images" in key else values

for kind, sizes in SMALL.items():
    torch.manual_seed(0)
    config = make_policy_config(kind, device="cpu", n_action_steps=3, pretrained_backbone_weights=None, **sizes)
    inputs = [key for key in dataset.features if key.startswith("observation") and (kind == "act" or "state" in key)]
    config.input_features = dataset_to_policy_features({key: dataset.features[key] for key in inputs})
    policy = make_policy(config, dataset.meta).eval()
    before, after = make_pre_post_processors(config, dataset_stats=dataset.meta.stats)
    config.pretrained_backbone_weights = "ResNet18_Weights.IMAGENET1K_V1"  # as most are saved; it must not be fetched
    for part in (policy, before, after):
        part.save_pretrained(folder / kind)
    actions = []
    for row in rows:
        if row["frame_index"] == 0:
            policy.reset()
            torch.manual_seed(int(row["episode_index"]))
        actions.append(after(policy.select_action(before({key: row[key] for key in inputs})))[0].numpy())
    results[kind] = np.reshape(actions, (dataset.num_episodes, -1, 2))
np.savez(folder / "theirs.npz", **results)
