"""Changes values in a scene file's text, and leaves its comments, order, encoding and line ends as they are."""

from __future__ import annotations

import codecs
import copy
import functools
import itertools
import json
import operator
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from realissim.errors import UserError
from realissim.scene import files, limits
from realissim.scene.document import Document, Key

_Edit = tuple[int, int, str]  # the characters from one index to another, and what replaces them

_PATH_KEYS = {"robots": ("urdf", "joint_limits", "colors"), "objects": ("mesh", "body", "splat")}
_ENCODINGS = {codecs.BOM_UTF32_LE: "utf-32-le", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


class Significant(float):
    """Is written to four significant digits, where other numbers get six decimals."""


def write_edited(source: Path, target: Path, values: Mapping[Key, Any]) -> Path | None:
    """Writes `source` to `target` with other `values`. Returns where the file that it replaces was copied, if any.

    Values are text, lists of numbers, or dicts of those. Relative paths go on naming the same files.
    """
    document = Document(source)
    values = {**_rebased_paths(document, target.parent), **values}
    data = files.read_bytes(source, limits.MAX_SCENE_FILE_BYTES)
    encoding = next((name for mark, name in _ENCODINGS.items() if data.startswith(mark)), "utf-8")
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.resolve().parent) as folder:
        draft = Path(folder, target.name)
        try:
            text = _edited(data.decode(encoding, "surrogateescape"), values)
            draft.write_bytes(text.encode(encoding, "surrogateescape"))
            is_faithful = _without(Document(draft).content, values) == _without(document.content, values)
        except (UserError, UnicodeError, KeyError, yaml.YAMLError):
            is_faithful = False
        if not is_faithful:
            raise UserError(
                f"{source} cannot be changed without changing more than was asked, as happens when an alias shares a "
                "value. It is left as it was: enter the values by hand."
            )
        backup = _back_up(target) if target.exists() else None
        if backup is not None:
            shutil.copymode(backup, draft)
        draft.replace(target.resolve())
    return backup


def write_expanded(source: Path, target: Path, values: Mapping[Key, Any]) -> None:
    """For a file that `write_edited` refuses: with every alias written out, and without comments."""
    document = Document(source)
    content = json.loads(json.dumps(document.content))  # no two places share a value any more
    for (*parents, last), value in {**_rebased_paths(document, target.parent), **values}.items():
        functools.reduce(operator.getitem, parents, content)[last] = json.loads(json.dumps(value))
    target.write_text(yaml.safe_dump(content, sort_keys=False, default_flow_style=None, allow_unicode=True), "utf-8")


def _back_up(path: Path) -> Path:
    names = (f"{path.name}.bak{number if number > 1 else ''}" for number in itertools.count(1))
    backup = next(free for free in map(path.with_name, names) if not os.path.lexists(free))
    shutil.copy2(path, backup)
    return backup


def _rebased_paths(document: Document, folder: Path) -> dict[Key, str]:
    content, origin = document.content, document.path.parent.resolve()
    if origin == folder.resolve():
        return {}
    written: dict[Key, str | None] = {("surroundings", "splat"): (content.get("surroundings") or {}).get("splat")}
    for section, keys in _PATH_KEYS.items():
        for name, entry in (content.get(section) or {}).items():
            written |= {(section, name, key): entry.get(key) for key in keys}
            written |= {(section, name, "masks", camera): path for camera, path in (entry.get("masks") or {}).items()}
    return {
        key: os.path.relpath(files.resolve(path, origin), folder.resolve())
        for key, path in written.items()
        if path and "://" not in path and not path.startswith(("/", "~/"))
    }


def _without(content: Any, values: Mapping[Key, Any]) -> Any:
    content = copy.deepcopy(content)
    for *parents, last in values:
        parent = content
        for name in parents:
            parent = parent[name]
        parent.pop(last, None)
    return content


class _Loader(yaml.BaseLoader):
    """An alias stays where it is written, so that changing it leaves its anchor alone."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        if not self.check_event(yaml.AliasEvent):
            return super().compose_node(parent, index)
        event = self.get_event()
        return yaml.ScalarNode("", event.anchor, event.start_mark, event.end_mark)


def _edited(text: str, values: Mapping[Key, Any]) -> str:
    # What `Document` forgives is replaced here by as many characters, so that places in the two texts agree.
    legal = re.sub("[\udc80-\udcff\u200b]", "?", re.sub("[\t\u00a0\u202f]", " ", text))
    root = next(node for node in yaml.compose_all(legal, _Loader) if node.value)
    tree: dict[Any, Any] = {}
    for (*parents, last), value in values.items():
        branch = tree
        for name in parents:
            branch = branch.setdefault(name, {})
        branch[last] = value
    # From the end, so that earlier places stay right; what was added last at one place comes last.
    for start, end, new in sorted(_edits(text, root, tree), key=lambda edit: edit[0])[::-1]:
        text = text[:start] + new + text[end:]
    return text


def _edits(text: str, node: Any, value: Any) -> Iterator[_Edit]:
    if isinstance(node, yaml.SequenceNode) and isinstance(value, list) and len(node.value) == len(value):
        for item, number in zip(node.value, value, strict=True):
            yield from _edits(text, item, number)
    elif isinstance(node, yaml.MappingNode) and node.value and isinstance(value, dict | list):
        own = {name.value.strip("\u201c\u201d\u2018\u2019"): item for name, item in node.value}
        wanted = value if isinstance(value, dict) else dict(zip("xyzw", value, strict=False))
        for name in sorted(wanted, key=lambda name: name not in own):
            if name in own:
                yield from _edits(text, own[name], wanted[name])
            else:
                yield _addition(text, node, name, wanted[name])
    else:
        start = node.start_mark.index
        anchor = re.match(r"&\S+\s+", text[start : _end(node)])
        yield start + (anchor.end() if anchor else 0), _end(node), " " * (text[start - 1] == ":") + _flow(value)


def _addition(text: str, mapping: Any, name: str, value: Any) -> _Edit:
    """After the mapping's last entry, and in its style."""
    end, first = _end(mapping.value[-1][1]), mapping.value[0][0].start_mark
    if mapping.flow_style:
        return end, end, f", {name}: {_flow(value)}"
    end += len(re.split("[\r\n]", text[end:], maxsplit=1)[0])
    line = ("\r\n" if "\r\n" in text else "\n") + text[first.index - first.column : first.index]
    if not isinstance(value, dict):
        return end, end, f"{line}{name}: {_flow(value)}"
    deeper = line + ("\t" if line.endswith("\t") else "  ")
    return end, end, f"{line}{name}:" + "".join(f"{deeper}{key}: {_flow(item)}" for key, item in value.items())


def _end(node: Any) -> int:
    """That of a block's own mark is beyond the comments that follow it."""
    if isinstance(node, yaml.ScalarNode) or node.flow_style:
        return node.end_mark.index
    return _end(node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1])


def _flow(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{name}: {_flow(item)}" for name, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_flow, value))}]"
    if isinstance(value, Significant):
        return f"{value:.4g}"
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else f"{round(value, 6) + 0.0:.6f}"
