"""Finds ROS packages and the files that URDFs name, with or without a ROS installation."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from realissim.errors import UserError
from realissim.scene import files


def find_package(name: str, near: Path) -> Path:
    """The package's share or source folder. Sourced workspaces come first, then the folders around `near`."""
    for folder in _candidates(name, near.absolute()):
        if folder.is_dir():
            return folder
    raise UserError(
        f"the ROS package '{name}' was not found. Source its workspace, add the folder that holds it to "
        f"ROS_PACKAGE_PATH, or put it in {near}."
    )


def resolve_uri(uri: str, folder: Path) -> Path:
    """The file for a `package://` or `file://` address, or for a path relative to `folder`."""
    scheme, separator, rest = uri.partition("://")
    if not separator:
        return files.resolve(uri, folder)
    if scheme == "file":
        literal = files.resolve(rest, folder)
        return literal if literal.exists() else files.resolve(unquote(rest), folder)
    if scheme not in ("package", "model"):
        raise UserError(f"{uri} is not a local file. Use a path, package:// or file://.")
    name, _, inside = rest.partition("/")
    try:
        return find_package(name, folder) / inside
    except UserError:
        # Descriptions are often copied out of their package with the meshes beside them.
        for parent in (folder, folder.absolute().parent):
            if (parent / inside).is_file():
                return parent / inside
        raise


def _candidates(name: str, near: Path) -> Iterator[Path]:
    for prefix in _search_path("AMENT_PREFIX_PATH"):
        yield prefix / "share" / name
    for root in _search_path("ROS_PACKAGE_PATH"):
        yield root / name
        manifests = (manifest for depth in range(4) for manifest in root.glob("*/" * depth + "package.xml"))
        yield from (manifest.parent for manifest in manifests if _declares(manifest, name))
    for parent in (near.resolve(), *near.resolve().parents):
        if _declares(parent / "package.xml", name):
            yield parent
        yield parent / name


def _search_path(variable: str) -> list[Path]:
    return [Path(entry) for entry in os.environ.get(variable, "").split(os.pathsep) if entry]


def _declares(manifest: Path, name: str) -> bool:
    try:
        return bool(re.search(rf"<name>\s*{re.escape(name)}\s*</name>", manifest.read_text(errors="replace")))
    except OSError:
        return False
