"""Finds camera poses from a board, reports them and writes them into the scene file."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import click
import numpy as np

from realissim.cli import console, signals
from realissim.errors import UserError
from realissim.geometry import poses
from realissim.recording.replay import replay
from realissim.recording.source import open_recording, read_robot_descriptions
from realissim.scanning.charuco_board import Board
from realissim.scanning.charuco_fit import CameraFit, Fit, fit
from realissim.scanning.charuco_views import Collector
from realissim.scene import placement, schema
from realissim.scene.description import Scene
from realissim.scene.document import Document, Key
from realissim.scene.editing import write_edited
from realissim.scene.fields import QUATERNION_TOLERANCE
from realissim.scene.limits import MAX_COORDINATE
from realissim.scene.loader import build_scene, full_link_name
from realissim.scene.names import suggestion

_RATE = 30.0  # Hz
_STILL_SECONDS, _MOVING_SECONDS = 5.0, 300.0
_NEWS_PERIOD = 5 * 10**9  # ns
_GOOD_SIGMA = (0.002, math.radians(0.2))  # m and rad
_DEPTH_TOLERANCE = 0.03  # depth cameras are good to about 2% of the distance


@dataclass(frozen=True)
class Request:
    scene_path: Path
    board: Board
    board_link: str | None
    board_pose: tuple[float, ...] | None
    cameras: tuple[str, ...]  # none: all
    out: Path | None


def find_extrinsics(request: Request, recording: Path | None, seconds: float | None, ros_args: Sequence[str]) -> None:
    X_HB, target = _checked_pose(request.board_pose), request.out or request.scene_path
    if target.is_dir():
        raise UserError(f"{target} is a folder. Name a scene file, such as {target / 'scene.yaml'}.")
    document = Document(request.scene_path)
    entries = _entries(document)
    scene = _scene(document, entries, request, recording, ros_args)
    try:
        board_link = full_link_name(request.board_link, scene)
    except UserError as error:
        raise UserError(f"--board-link: {error}") from None
    moves = board_link is not None or any(camera.parent_link for camera in scene.cameras)
    collector = Collector(scene, request.board, board_link)
    if recording is None:
        _listen(collector, scene, seconds or (_MOVING_SECONDS if moves else _STILL_SECONDS), ros_args)
    else:
        _read(collector, scene, recording)
    defines_world = X_HB is None and not moves
    result = fit(request.board, collector.views(), poses.IDENTITY if defines_world else X_HB)
    for camera in scene.cameras:
        _report(camera.name, camera.parent_link or scene.world_frame, result.cameras[camera.name], request.board)
    if defines_world:
        _warn_of_new_world(entries, scene)
    elif X_HB is None:
        click.echo(f"The board is at `{_numbers(result.X_HB, ' ')}` in {board_link or scene.world_frame}.")
        click.echo(f"By the robot's motion a square is {1000 * result.square:.2f} mm.")
    _check_placement(scene, result)
    found: dict[Key, object] = {("cameras", name, "pose"): _as_written(c.pose) for name, c in result.cameras.items()}
    backup = write_edited(request.scene_path, target, found)
    click.echo(f"The poses are in {target}" + (f", and the file as it was is {backup}." if backup else "."))


def _checked_pose(numbers: tuple[float, ...] | None) -> np.ndarray | None:
    if numbers is None:
        return None
    if not (math.hypot(*numbers[:3]) < MAX_COORDINATE and abs(math.hypot(*numbers[3:]) - 1) < QUATERNION_TOLERANCE):
        raise UserError("--board-pose takes a position in metres and a unit quaternion; no turn is 0 0 0 1.")
    return poses.make(numbers[:3], numbers[3:])


def _entries(document: Document) -> schema.SceneFile:
    """Whatever poses the cameras have may be missing or wrong, so each gets one that means nothing."""
    cameras = document.content.get("cameras") if isinstance(document.content, dict) else None
    for camera in cameras.values() if isinstance(cameras, dict) else ():
        if isinstance(camera, dict):
            camera["pose"] = {"position": [0, 0, 0]}
    return schema.validate(document)


def _scene(
    document: Document, entries: schema.SceneFile, request: Request, recording: Path | None, ros_args: Sequence[str]
) -> Scene:
    """The chosen cameras, and the robots if they carry anything. Objects need not have a shape yet."""
    if not entries.cameras:
        raise document.error(("cameras",), "there are none. Add each with its `image_topic` and `info_topic`.")
    for name in request.cameras:
        if name not in entries.cameras:
            raise UserError(f"--camera: '{name}' is not in {document.path}. {suggestion(name, entries.cameras)}")
    cameras = {
        name: entry.model_copy(update={"mask_topic": None, "pose": entry.pose if entry.parent_link else None})
        for name, entry in entries.cameras.items()
        if name in (request.cameras or entries.cameras)
    }
    robots = entries.robots if request.board_link or any(entry.parent_link for entry in cameras.values()) else {}
    topics = {name: robot.description_topic for name, robot in robots.items() if robot.urdf is None}
    if recording is None:
        from realissim.ros.watching import robot_descriptions

        texts = robot_descriptions(document.path, topics, ros_args)
    else:
        texts = read_robot_descriptions(recording, topics)
    needed = {"cameras": cameras, "robots": robots, "objects": {}, "virtual_cameras": {}, "surroundings": None}
    scene = build_scene(document, entries.model_copy(update=needed), texts)
    return replace(scene, cameras=tuple(replace(camera, pose=poses.IDENTITY) for camera in scene.cameras))


def _read(collector: Collector, scene: Scene, path: Path) -> None:
    with (
        open_recording(path, scene) as recording,
        replay(recording, scene, _RATE) as ticks,
        console.progress("Looking for the board", ticks.expected_ticks) as advance,
    ):
        for count, observation in enumerate(ticks, 1):
            collector.add(observation)
            advance(count)
        for text in recording.warnings:
            console.warn(text)


def _listen(collector: Collector, scene: Scene, seconds: float, ros_args: Sequence[str]) -> None:
    from realissim.ros.watching import observations

    told_ns = None
    with signals.deferred() as stops, closing(observations(scene, seconds, ros_args)) as stream:
        console.say(f"Listening for {seconds:g} s. Press Ctrl-C to finish sooner.")
        for observation in stream:
            collector.add(observation)
            if stops:
                break
            told_ns = told_ns or observation.time_ns
            if abs(observation.time_ns - told_ns) > _NEWS_PERIOD:
                told_ns = observation.time_ns
                console.say("Pictures of the board: " + ", ".join(f"{k} {n}" for k, n in collector.counts.items()))


def _report(name: str, parent: str, camera: CameraFit, board: Board) -> None:
    sigma = f"{1000 * camera.sigma[0]:.2f} mm and {math.degrees(camera.sigma[1]):.3f} degrees"
    left_out = f", {camera.outliers} more left out" if camera.outliers else ""
    click.echo(
        f"{name}: {camera.views} view{'s' * (camera.views > 1)} in {camera.frames} pictures{left_out}; reprojection "
        f"error {camera.error:.2f} px; uncertainty {sigma}\n"
        f"  in {parent}: {{position: [{_numbers(camera.pose[:3])}], orientation: [{_numbers(camera.pose[3:])}]}}"
    )
    if np.greater(camera.sigma, _GOOD_SIGMA).any():
        console.warn(f"{name} is uncertain by {sigma}. A larger or nearer board and more varied poses would help.")
    if camera.depth_ratio is not None and abs(camera.depth_ratio - 1) > _DEPTH_TOLERANCE:
        measured = f"{camera.depth_ratio * board.square:.4f} m, not {board.square:g} m"
        console.warn(f"By the depth of {name} a square is {measured}. Measure the print and check --square.")


def _warn_of_new_world(entries: schema.SceneFile, scene: Scene) -> None:
    click.echo("The world is the board's frame.")
    others = [name for name in entries.cameras if all(camera.name != name for camera in scene.cameras)]
    placed = [name for name, item in entries.objects.items() if item.pose or item.near]
    if names := [*entries.robots, *others, *placed]:
        console.warn(
            f"The places of {', '.join(names)} are kept, and must now be given in the board's frame. To keep the "
            "world as it was, give --board-pose or --board-link."
        )


def _check_placement(scene: Scene, result: Fit) -> None:
    """A scene file with such a camera would no longer load."""
    for camera in (camera for camera in scene.cameras if camera.parent_link is None):
        try:
            placement.check_camera(result.cameras[camera.name].pose, scene)
        except UserError:
            raise UserError(
                f"{camera.name} comes out under the ground or facing away from it, so nothing is written. Check "
                "`ground` and --board-pose, whose z axis points out of the print."
            ) from None


def _as_written(pose: np.ndarray) -> dict[str, list[float]]:
    return {"position": pose[:3].tolist(), "orientation": pose[3:].tolist()}


def _numbers(values: np.ndarray, separator: str = ", ") -> str:
    return separator.join(f"{value:.6f}" for value in values)
