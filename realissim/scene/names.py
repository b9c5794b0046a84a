"""Names that users choose, as parts of topics and of messages."""

from __future__ import annotations

import difflib
import re
import unicodedata
import zlib
from collections.abc import Iterable


def topic_token(name: str) -> str:
    """A valid ROS 2 topic token for any name. A name that already is one stays as it is."""
    if re.fullmatch(r"[A-Za-z](_?[A-Za-z0-9])*", name):
        return name
    unaccented = "".join(c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    words = re.findall(r"[A-Za-z0-9]+", unaccented)
    if not words or any(c.isalnum() and not c.isascii() for c in unaccented):
        # Letters of other scripts cannot be spelt, but must still tell two names apart.
        words.append(f"{zlib.crc32(name.encode(errors='replace')):08x}")
    token = "_".join(words)
    # A leading underscore would hide the topic from `ros2 topic list`.
    return token if token[0].isalpha() else f"n{token}"


def is_legible(text: str) -> bool:
    return bool(text.strip()) and not any(unicodedata.category(c) in ("Cc", "Cs", "Zl", "Zp") for c in text)


def suggestion(name: str, valid: Iterable[str]) -> str:
    """A sentence that offers the nearest valid name, or lists them."""
    names = list(valid)
    if nearest := difflib.get_close_matches(name.lower(), names, n=1, cutoff=0.7):
        return f"Did you mean '{nearest[0]}'?"
    if not names:
        return "There are none to choose from."
    return f"Choose from: {', '.join(names[:30])}{', ...' if len(names) > 30 else '.'}"
