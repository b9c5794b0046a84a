"""The tables of a PLY file. Mesh libraries read them too, but take longer to import than a whole start."""

from __future__ import annotations

import io
import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from realissim.errors import UserError

_LONGEST_HEADER = 2**16  # bytes
_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_TYPES = {
    **{"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4"},
    **{"int8": "i1", "uint8": "u1", "int16": "i2", "uint16": "u2", "int32": "i4", "uint32": "u4"},
    **{"half": "f2", "float": "f4", "double": "f8", "float16": "f2", "float32": "f4", "float64": "f8"},
}


@dataclass
class Element:
    count: int
    types: dict[str, str | None] = field(default_factory=dict)  # NumPy's, by property; None: a list


class Ply:
    def __init__(self, path: Path, data: bytes) -> None:
        self._path, self._data = path, data
        end = re.search(rb"\nend_header[ \t]*\r?\n", data[:_LONGEST_HEADER])
        if end is None:
            raise self.damaged("its header has no end")
        self._start, self._order = end.end(), ""
        self.elements: dict[str, Element] = {}
        for line in data[: end.start()].decode("latin-1").split("\n")[1:]:
            self._take_header_line(line.split())
        if not self._order:
            raise self.damaged("its header names no format")

    def _take_header_line(self, words: list[str]) -> None:
        last = next(reversed(self.elements.values()), None)
        match words:
            case [] | ["comment" | "obj_info", *_]:
                pass
            case ["format", encoding, _] if encoding in _BYTE_ORDERS:
                self._order = _BYTE_ORDERS[encoding]
            case ["element", name, count] if re.fullmatch("[0-9]{1,18}", count) and name not in self.elements:
                self.elements[name] = Element(int(count))
            case ["property", kind, name] if last and kind in _TYPES and name not in last.types:
                last.types[name] = _TYPES[kind]
            case ["property", "list", _, _, name] if last:
                last.types[name] = None
            case _:
                raise self.damaged(f"its header has the line {' '.join(words)[:60]!a}")

    def table(self, name: str) -> np.ndarray:
        """The rows of an element, as a structured array."""
        element = self.elements[name]
        before = list(self.elements.values())[: list(self.elements).index(name)]
        row = self._row(element)
        if self._order == _BYTE_ORDERS["ascii"]:
            return self._text_table(row, sum(other.count for other in before), element.count)
        start = self._start + sum(other.count * self._row(other).itemsize for other in before if other.count)
        self._require_rows((len(self._data) - start) // row.itemsize, element.count)
        return np.frombuffer(self._data, row, element.count, start)

    def _row(self, element: Element) -> np.dtype:
        if not element.types or None in element.types.values():
            raise self.damaged("it has an element that is no table of numbers")
        return np.dtype([(name, f"{self._order}{kind}") for name, kind in element.types.items()])

    def _text_table(self, row: np.dtype, skipped: int, count: int) -> np.ndarray:
        lines = [line for line in self._data[self._start :].splitlines() if line.strip()][skipped : skipped + count]
        self._require_rows(len(lines), count)
        try:
            return np.loadtxt(io.BytesIO(b"\n".join(lines)), row, comments=None, ndmin=1, encoding="ascii")
        except (ValueError, OverflowError) as error:
            raise self.damaged("a row does not hold the numbers that its header lists") from error

    def _require_rows(self, found: int, count: int) -> None:
        if found < count:
            raise UserError(f"{self._path} ends after {max(found, 0)} of its {count} rows. Copy or export it again.")

    def damaged(self, problem: str) -> UserError:
        return UserError(f"{self._path} is a damaged PLY file: {problem}. Export it again.")
