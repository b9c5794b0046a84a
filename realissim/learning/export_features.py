"""The numbers of an export, derived from recorded states, under LeRobot's names."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from realissim.errors import UserError
from realissim.geometry import poses
from realissim.learning.task import Task
from realissim.learning.task_episodes import known_rows, recorded_actions
from realissim.recording.episodes import Episode
from realissim.scene.batches import Arrays, States
from realissim.scene.description import Scene, SceneObject
from realissim.scene.names import topic_token

STATE, OBJECTS, ACTION = "observation.state", "observation.environment_state", "action"
CONTACTS, IMAGES, LOCATED = "observation.contacts", "observation.images.", "located"
_POSE, _WRENCH = ("x", "y", "z", "qx", "qy", "qz", "qw"), ("fx", "fy", "fz", "tx", "ty", "tz")


@dataclass(frozen=True, eq=False)
class Feature:
    values: np.ndarray  # [T, len(names)] float32, or [T] of any type
    names: tuple[str, ...] | None = None

    @classmethod
    def of(cls, owner: str, values: np.ndarray, parts: Sequence[object] | None = None) -> Feature:
        rows = np.asarray(values, np.float32).reshape(len(values), -1)
        return cls(rows, tuple(f"{owner}.{part}" for part in parts or range(rows.shape[1])))

    @classmethod
    def joined(cls, parts: Sequence[Feature]) -> Feature | None:
        names = tuple(name for part in parts for name in part.names or ())
        return cls(np.concatenate([part.values for part in parts], 1), names) if names else None


def image_key(camera: str) -> str:
    """It is also the name of a folder."""
    return IMAGES + topic_token(camera)


def particles(items: Sequence[SceneObject], states: States) -> Feature | None:
    """Their places in the world, in m."""
    parts = []
    for item in items:
        if item.kind == "rigid":
            places = poses.transform_points(states.poses[item.name][:, None], item.particles.positions)
        else:
            places = states.particles[item.name][..., :3]
        parts.append(Feature.of(item.name, places, [f"{i}.{axis}" for i in range(places.shape[1]) for axis in "xyz"]))
    return Feature.joined(parts)


def contacts(scene: Scene, states: States) -> Feature | None:
    """On each link that can touch. States leave out those that nothing touches."""
    names, nothing = (
        [name for name, i in scene.link_index.items() if scene.links[i].surface],
        np.zeros((len(states), 6)),
    )
    return Feature.joined([Feature.of(name, states.contacts.get(name, nothing), _WRENCH) for name in names])


class Representation:
    """One serves all episodes of an export, so that their quaternions agree in sign."""

    def __init__(self, objects: str, action: str | None, with_contacts: bool) -> None:
        self._objects, self._action, self._with_contacts = objects, action, with_contacts
        self._references: Arrays = {}

    def features(self, episode: Episode, scene: Scene, task: Task | None) -> dict[str, Feature]:
        states, is_last = episode.states, np.arange(len(episode)) == len(episode) - 1
        try:
            features = self._of_scene(episode, scene) if task is None else self._of_task(episode, task)
            if self._objects == "particles":
                features[OBJECTS] = particles((*scene.bodies, *scene.deformables), states)
            reached = is_last & (episode.outcome == "success") if task is None else task.success(states)
        except KeyError as error:
            if error.args[0] not in (each.name for each in scene.objects + scene.robots):
                raise
            raise UserError(f"{episode.path} holds no state of {error}. Leave the episode out.") from None
        if self._with_contacts:
            features[CONTACTS] = contacts(scene, states)
        # LeRobot's "next." is what follows a row's action.
        succeeds = np.asarray(reached if task is None else np.r_[reached[1:], reached[-1:]], bool)
        features |= {
            "next.success": Feature(succeeds),
            "next.reward": Feature(succeeds.astype(np.float32)),
            "next.done": Feature(is_last),
            LOCATED: Feature(known_rows(episode)),
        }
        kept = {key: feature for key, feature in features.items() if feature is not None and feature.values.size}
        for key, feature in kept.items():
            if len(feature.values) != len(episode) or not np.isfinite(feature.values).all():
                raise UserError(f"{episode.path}: {key} is not finite in each of its rows. Check the task's methods.")
        return kept

    def _of_task(self, episode: Episode, task: Task) -> dict[str, Feature | None]:
        seen = task.observe(episode.states)
        has_objects = self._objects == "poses" and "objects" in seen
        return {
            STATE: Feature.of("robot", seen["robot"]),
            OBJECTS: Feature.of("objects", seen["objects"]) if has_objects else None,
            ACTION: Feature.of("action", recorded_actions(episode, task)),
        }

    def _of_scene(self, episode: Episode, scene: Scene) -> dict[str, Feature | None]:
        states, targets, state, action, objects = episode.states, episode.targets, [], [], []
        for robot in scene.robots:
            name, told = robot.name, targets.joints[robot.name]
            state.append(Feature.of(name, states.joints[name], robot.joint_names))
            if self._action != "tool":
                action.append(Feature.of(name, told, robot.joint_names))
                continue
            if robot.tool_link is None or name not in targets.tools:
                raise UserError(f"{episode.path}: robots.{name} was recorded with no `tool_link`. Use --action joints.")
            tool = [link.name for link in robot.links].index(robot.tool_link)
            state.append(self._pose(f"{name}.tool", robot.link_poses(states.joints[name])[:, tool]))
            action.append(self._pose(f"{name}.tool", targets.tools[name]))
            if (gripper := robot.gripper) is not None:
                action.append(Feature.of(name, told[:, robot.joint_names.index(gripper.joint)], [gripper.joint]))
        if self._objects == "poses":
            objects = [self._pose(body.name, states.poses[body.name]) for body in scene.bodies]
            objects += filter(None, [particles(scene.deformables, states)])  # which have no pose
        return {STATE: Feature.joined(state), OBJECTS: Feature.joined(objects), ACTION: Feature.joined(action)}

    def _pose(self, owner: str, X_WO: np.ndarray) -> Feature:
        """q and -q are one rotation, and a network would see a jump between them."""
        quaternions = X_WO[:, 3:]
        before = np.r_[[self._references.setdefault(owner, quaternions[0])], quaternions[:-1]]
        signs = np.where((before * quaternions).sum(1) < 0, -1, 1).cumprod()
        return Feature.of(owner, np.c_[X_WO[:, :3], signs[:, None] * quaternions], _POSE)
