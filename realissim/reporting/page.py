"""Fills a report's template, and writes the report's two files."""

from __future__ import annotations

import base64
import functools
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2

from realissim.errors import UserError

HTML, JSON = "report.html", "report.json"


def render(template: Path, **values: Any) -> str:
    """The template extends "frame.html". Every value is escaped, so that names from users' files stay text."""
    return _environment(template.parent).get_template(template.name).render(**values)


@functools.cache
def _environment(folder: Path) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([folder, Path(__file__).with_name("templates")]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = number
    return environment


def number(value: float | None, spec: str = ".1f") -> str:
    """A dash stands for what is not known."""
    return "\u2013" if value is None else format(value, spec).replace("-", "\u2212")


def data_uri(data: bytes, media_type: str) -> str:
    """For a `src`."""
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"


def write_report(folder: Path, content: Mapping[str, Any], page: str) -> None:
    """Each file is replaced whole or not at all. `content` may hold no NaN, which JSON lacks."""
    write_whole(folder / JSON, (json.dumps(content, indent=2, allow_nan=False) + "\n").encode())
    write_whole(folder / HTML, page.encode(errors="replace"))


def write_whole(path: Path, data: bytes) -> None:
    draft = path.with_name(f".{path.name}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_bytes(data)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}. Make room or choose another folder.") from error
