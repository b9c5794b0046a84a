"""The scenes of a folder of episodes. Each is stored once, with all its files, under the digest of their contents."""

from __future__ import annotations

import copy
import functools
import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import yaml

from realissim.errors import UserError
from realissim.recording.episode_folders import SCENES, drafted
from realissim.scene import files, limits
from realissim.scene.description import Scene
from realissim.scene.loader import load_scene
from realissim.scene.origin import Origin, normal, stamp
from realissim.scene.packages import resolve_uri
from realissim.scene.schema import read_scene_file

SCENE_FILE = "scene.yaml"
_PATH_KEYS = ("joint_limits", "colors", "mesh", "body", "splat")

Contents = dict[str, bytes | Path]  # by the path inside the stored scene's folder


def store_scene(folder: Path, scene: Scene) -> str:
    """Stores the scene as its files had it when it was loaded, unless it is there already. Returns its digest."""
    origin = check_storable(scene)
    digest, contents = _bundle(origin, _descriptions(scene))
    if not (target := folder / SCENES / digest).is_dir():
        try:
            with drafted(target) as draft:
                for name, content in contents.items():
                    (draft / name).parent.mkdir(parents=True, exist_ok=True)
                    (draft / name).write_bytes(_read(content, origin))
        except FileExistsError:  # another process was faster
            if not target.is_dir():
                raise
    return digest


def scene_digest(scene: Scene) -> str:
    """That under which it would be stored."""
    return _bundle(check_storable(scene), _descriptions(scene))[0]


def _descriptions(scene: Scene) -> tuple[tuple[str, str], ...]:
    return tuple((robot.name, robot.description) for robot in scene.robots)


def check_storable(scene: Scene) -> Origin:
    if (origin := scene.origin) is None:
        raise UserError("An episode keeps its scene's files, and this scene has none. Make it with `load_scene`.")
    for key in ("objects", "robots"):
        if [item.name for item in getattr(scene, key)] != list(origin.content.get(key, ())):
            raise UserError(f"The scene has other {key} than {scene.path}. Change that file, and load it again.")
    return origin


@functools.lru_cache(maxsize=4)
def load_stored_scene(path: Path) -> Scene:
    """Thousands of episodes may share it, and it never changes."""
    return load_scene(path)


def stored_description(path: Path, robot: str) -> str:
    """The robot's URDF in a stored scene, with absolute addresses for its meshes."""
    if robot not in (robots := read_scene_file(path).robots):
        raise UserError(
            f"robots.{robot}.urdf: the episode's scene has no such robot, but {', '.join(robots) or 'none'}. Name a "
            "URDF file."
        )
    text = files.read_text(path.parent / str(robots[robot].urdf), limits.MAX_URDF_BYTES)
    return _relinked(text, lambda name: name if "://" in name else (path.parent / name).as_uri()).decode()


@functools.lru_cache(maxsize=4)
def _bundle(origin: Origin, descriptions: tuple[tuple[str, str], ...]) -> tuple[str, Contents]:
    content: dict[str, Any] = {"format": 1, **copy.deepcopy(origin.content)}
    robots = content.get("robots", {})
    urdfs = {name: resolve_uri(entry["urdf"], origin.folder) for name, entry in robots.items() if "urdf" in entry}
    needed = origin.files.keys() - set(map(normal, urdfs.values()))
    # The files keep their places among each other, so that meshes still find their materials and textures.
    root = os.path.commonpath([path.parent for path in needed]) if needed else ""
    places = {path: f"files/{path.relative_to(root).as_posix()}" for path in needed}
    contents: Contents = {place: path for path, place in places.items()}

    def place_of(uri: str, start: Path) -> str:
        return places.get(normal(resolve_uri(uri, start)), uri)

    for entry in (*robots.values(), *content.get("objects", {}).values(), content.get("surroundings", {})):
        entry.update({key: place_of(entry[key], origin.folder) for key in _PATH_KEYS if key in entry})
    for index, (name, description) in enumerate(descriptions):
        start = urdfs[name].parent if name in urdfs else origin.folder
        robots[name].pop("description_topic", None)
        robots[name]["urdf"] = file = f"robot{index}.urdf"
        contents[file] = _relinked(description, functools.partial(place_of, start=start))
    contents[SCENE_FILE] = yaml.safe_dump(content, sort_keys=False, default_flow_style=None, width=120).encode()
    digest = hashlib.sha256()
    for name in sorted(contents):
        digest.update(os.fsencode(name) + b"\0" + hashlib.sha256(_read(contents[name], origin)).digest())
    return digest.hexdigest()[:16], contents


def _relinked(description: str, place_of: Callable[[str], str]) -> bytes:
    urdf = ElementTree.fromstring(description)
    for element in urdf.iter():
        element.tag = element.tag.rpartition("}")[2]
    for mesh in (*urdf.iterfind("link/visual/geometry/mesh"), *urdf.iterfind("link/collision/geometry/mesh")):
        mesh.set("filename", place_of(mesh.get("filename", "")))
    return bytes(ElementTree.tostring(urdf, encoding="utf-8", xml_declaration=True))


def _read(content: bytes | Path, origin: Origin) -> bytes:
    if isinstance(content, bytes):
        return content
    if not content.is_file() or stamp(content) != origin.files[content]:
        raise UserError(f"{content} has changed since the scene was loaded, so it cannot be stored. Start again.")
    return content.read_bytes()
