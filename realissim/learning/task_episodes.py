"""Recorded episodes as a task sees them."""

from __future__ import annotations

import numpy as np

from realissim.errors import UserError
from realissim.learning.task import Task
from realissim.recording.episodes import Episode
from realissim.scene.batches import States, Targets

_SAME_PLACE = 0.005  # m between a recorded tool and where the task's scene has it for the same joints
_MEND = "Give the scene in which it was recorded with --scene, or leave it out."


def check_fits(episode: Episode, task: Task, needed: States) -> None:
    """`needed` is one of the task's starts."""
    for key in ("poses", "joints", "particles"):
        for name, array in getattr(needed, key).items():
            if np.shape(getattr(episode.states, key).get(name))[1:] != array.shape[1:]:
                raise UserError(
                    f"{episode.path} has no '{name}' like that of the task's scene, {task.scene.path}. {_MEND}"
                )
    episode.check_fits(task.scene)


def known_rows(episode: Episode) -> np.ndarray:
    """[T] bool: where no object's pose is a guess, or contradicted by the cameras."""
    doubts = (np.isin(statuses, ("locating", "lost")) for statuses in episode.statuses.values())
    return ~np.any([np.zeros(len(episode), bool), *doubts], 0)


def recorded_actions(episode: Episode, task: Task) -> np.ndarray:
    """[T, A]. The task's scene may name a `tool_link` where the recorded one had none."""
    joints, tools = episode.targets.joints, dict(episode.targets.tools)
    for robot in (each for each in task.scene.robots if each.tool_link and each.name in joints):
        name, tool = robot.name, [link.name for link in robot.links].index(str(robot.tool_link))
        if name not in tools:
            tools[name] = robot.link_poses(joints[name])[:, tool]
            continue
        apart = robot.link_poses(episode.states.joints[name][0])[tool, :3] - episode.columns["tools", name][0, :3]
        if (distance := np.linalg.norm(apart)) > _SAME_PLACE:
            raise UserError(
                f"The tool of '{name}' in {episode.path} is {1000 * distance:.0f} mm from where {task.scene.path} has "
                f"it, so the robot has another pose, URDF or `tool_link` there. {_MEND}"
            )
    return task.actions(Targets(joints, tools))
