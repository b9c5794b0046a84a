"""Mesh files and trimesh's types, turned into `Mesh`. Importing this module is slow."""

from __future__ import annotations

import io
import logging
import re
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import trimesh

from realissim.errors import UserError
from realissim.geometry.conventions import srgb_from_linear
from realissim.scene import files, limits
from realissim.scene.mesh import Mesh

SUFFIXES = (".obj", ".stl", ".ply", ".glb", ".gltf", ".dae")

_log = logging.getLogger(__name__)


class _Resolver(trimesh.resolvers.FilePathResolver):
    """Fetches the materials and textures that a mesh names, and notes which they were."""

    def __init__(self, mesh_path: Path, sources: set[Path]) -> None:
        super().__init__(str(mesh_path))
        self._mesh_path, self._sources = mesh_path, sources

    def get(self, name: str) -> bytes:
        folder = self._mesh_path.parent
        named = files.resolve(name.strip(), folder)
        # Exporters often leave in a path of the machine that they ran on.
        for path in (named, files.resolve(unquote(name.strip()), folder), folder / named.name):
            self._sources.add(path)
            if path.is_file():
                return files.read_bytes(path, limits.MAX_GEOMETRY_FILE_BYTES)
        _log.warning("%s names %s, which is missing; any colours in it are lost.", self._mesh_path, named)
        raise FileNotFoundError(named)


def read_mesh(path: Path, sources: set[Path]) -> Mesh:
    """All that the file shows, in its own axes. The files that it depends on are added to `sources`."""
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise UserError(f"{path} is no kind of mesh that can be read. Export it as one of {', '.join(SUFFIXES)}.")
    sources.add(path)
    if suffix == ".obj":
        data = files.read_text(path, limits.MAX_GEOMETRY_FILE_BYTES).encode()
    else:
        data = files.read_bytes(path, limits.MAX_GEOMETRY_FILE_BYTES)
    try:
        scene = trimesh.load_scene(io.BytesIO(data), suffix[1:], resolver=_Resolver(path, sources), process=False)
        placed = [(scene.geometry[scene.graph[node][1]], scene.graph[node][0]) for node in scene.graph.nodes_geometry]
        placed = [(part, matrix) for part, matrix in placed if len(getattr(part, "faces", ()))]
        if (faces := sum(len(part.faces) for part, _ in placed)) > limits.MAX_FACES:
            raise UserError(f"{path} has {faces} triangles, and the limit is {limits.MAX_FACES}. Decimate it.")
        parts = [from_trimesh(part, linear=suffix in (".glb", ".gltf")).transformed(m) for part, m in placed]
    except UserError:
        raise
    except Exception as error:  # trimesh's parsers fail with whatever the damage happens to cause
        raise UserError(f"{path} is not a readable {suffix[1:].upper()} file ({error!r}). Export it again.") from error
    if not parts:
        raise UserError(f"{path} holds no triangles. Export a surface mesh, not a point cloud or an empty scene.")
    # Collada states its unit. Its up axis is ignored, as in RViz, whose view URDFs are written against.
    unit = (
        re.search(rb"<unit\b[^>]*\bmeter\s*=\s*[\"']\s*(\d*\.?\d+(?:[eE][-+]?\d+)?)", data)
        if suffix == ".dae"
        else None
    )
    return Mesh.joined(parts).placed(float(unit[1])) if unit else Mesh.joined(parts)


def from_trimesh(source: trimesh.Trimesh, *, linear: bool = False) -> Mesh:
    """`linear` says that colours other than textures are in linear light, as in glTF."""
    faces = np.asarray(source.faces)
    mesh = Mesh.plain(np.asarray(source.vertices)[faces])
    visual: Any = source.visual
    if visual.kind == "vertex":
        mesh.colors[:] = visual.vertex_colors[faces, :3] / 255
    elif visual.kind == "face":
        mesh.colors[:] = visual.face_colors[:, None, :3] / 255
    elif visual.kind == "texture":
        mesh = _with_material(mesh, visual, faces)
    if linear:
        mesh.colors[:] = srgb_from_linear(mesh.colors)
    return mesh


def _with_material(mesh: Mesh, visual: Any, faces: np.ndarray) -> Mesh:
    material = visual.material
    if isinstance(material, trimesh.visual.material.PBRMaterial):
        image, factor = material.baseColorTexture, material.baseColorFactor
    else:
        image, factor = material.image, material.diffuse
        # trimesh makes up a material for a mesh with texture coordinates and no material of its own.
        if image is not None and image.tobytes() == trimesh.visual.material.empty_material().image.tobytes():
            return mesh
        if image is not None and visual.uv is not None:
            factor = None  # exporters leave any grey in OBJ's Kd beside a texture
    tints = [] if factor is None else [np.asarray(factor[:3]) / 255]
    if (vertex_colors := visual.vertex_attributes.get("color")) is not None:
        full = np.iinfo(vertex_colors.dtype).max if vertex_colors.dtype.kind == "u" else 1
        tints.append(np.asarray(vertex_colors)[faces, :3] / full)
    if image is not None and visual.uv is not None:
        tints.append(np.ones(3))
        uvs = np.nan_to_num(np.asarray(visual.uv, np.float32)[faces, :2], posinf=0, neginf=0)
        textures = (np.asarray(image.convert("RGB")),)
        mesh = replace(mesh, uvs=uvs, texture_ids=np.zeros(len(faces), int), textures=textures)
    if tints:
        mesh.colors[:] = np.prod(np.broadcast_arrays(*tints), axis=0)
    return mesh
