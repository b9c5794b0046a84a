"""Copies the files that a scene names into a scan's folder, so that it needs nothing outside."""

from __future__ import annotations

import os
import shutil
from pathlib import Path
from xml.etree import ElementTree

from realissim.scene.packages import resolve_uri
from realissim.scene.robot import Robot


def copy_file(path: Path, folder: Path, *, is_mesh: bool = False) -> Path:
    """A mesh's materials and textures keep their places beside it. Returns the copy."""
    sources = {path}
    if is_mesh:
        from realissim.scene.mesh_files import read_mesh

        read_mesh(path, sources)
    present = [Path(os.path.normpath(source.absolute())) for source in sources if source.is_file()]
    root = os.path.commonpath([source.parent for source in present])
    for source in present:
        target = folder / source.relative_to(root)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, target)
    return folder / Path(os.path.normpath(path.absolute())).relative_to(root)


def copy_robot(robot: Robot, source: Path, folder: Path) -> Path:
    """Writes the plain URDF, whose relative file names started at `source`, with its meshes."""
    urdf, copies = ElementTree.fromstring(robot.description), dict[Path, Path]()
    for element in urdf.iter():
        element.tag = element.tag.rpartition("}")[2]
    for mesh in (*urdf.iterfind("link/visual/geometry/mesh"), *urdf.iterfind("link/collision/geometry/mesh")):
        path = resolve_uri(mesh.get("filename", ""), source)
        if path not in copies and path.is_file():
            # Visual and collision meshes often share a name.
            copies[path] = copy_file(path, folder / "meshes" / str(len(copies)), is_mesh=True)
        if path in copies:
            mesh.set("filename", copies[path].relative_to(folder).as_posix())
    folder.mkdir(parents=True, exist_ok=True)
    ElementTree.ElementTree(urdf).write(folder / "robot.urdf", encoding="utf-8", xml_declaration=True)
    return folder / "robot.urdf"
