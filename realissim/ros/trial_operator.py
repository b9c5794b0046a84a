"""The person who runs trials: what they are asked, and what they say in the terminal, on the page or by a service."""

from __future__ import annotations

import os
import select
import sys
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from rclpy.node import Node
from std_srvs.srv import Trigger

GO, STOP, SUCCESS, FAILURE, REDO = WORDS = ("go", "stop", "success", "failure", "redo")
_KEYS = {"s": SUCCESS, "f": FAILURE, "r": REDO}  # Enter alone is go; while a robot moves, any line is stop
_LATE_STOP = 1.0  # s after a motion in which Enter was still meant to stop it


class Prompt(NamedTuple):
    number: int = 0  # it changes with the text and the words
    text: str = "Starting."
    words: tuple[str, ...] = ()  # those that are taken now
    detail: str = ""  # changes all the time


class Operator:
    """A word counts only while it is on offer, so an early or a second `go` moves nothing later."""

    def __init__(self, node: Node, say: Callable[[str], None], terminal: int | None = None) -> None:
        self.prompt = Prompt()
        self._say, self._terminal, self._lock = say, terminal, threading.Lock()
        self._word: str | None = None
        self._deaf_until = 0.0
        for word in WORDS:
            node.create_service(Trigger, f"trials/{word}", partial(self._serve, word))

    def ask(self, text: str, *words: str, detail: str = "") -> None:
        with self._lock:
            before = self.prompt
            is_same = (text, words) == (before.text, before.words)
            self.prompt = Prompt(before.number + (not is_same), text, words, detail)
            if not is_same and self._word != STOP:
                self._word = None
        if not is_same:
            self._typed()
            self._deaf_until = time.monotonic() + _LATE_STOP if STOP in before.words else self._deaf_until
            keys = {word: key for key, word in _KEYS.items()}
            hints = ", ".join(f"{keys.get(word, 'Enter')}: {word}" for word in words)
            self._say(f"{text} [{hints}]" if hints and self._terminal is not None else text)

    def tell(self, word: str, number: int | None = None) -> str:
        """Safe from any thread. `number` is that of the prompt that was seen. Returns why not, if it is refused."""
        with self._lock:
            if word not in self.prompt.words or (word != STOP and number not in (None, self.prompt.number)):
                return f"`{word}` is not asked for now. {self.prompt.text} {self.prompt.detail}".strip()
            self._word = word
            return ""

    def heard(self) -> str | None:
        for line in self._typed()[:1]:
            if STOP in self.prompt.words:
                self.tell(STOP)
            elif line or time.monotonic() >= self._deaf_until:
                self.tell(_KEYS.get(line, line or GO))
        with self._lock:
            word, self._word = self._word, None
            return word if word in self.prompt.words else None

    def _typed(self) -> list[str]:
        if self._terminal is None or not select.select([self._terminal], [], [], 0)[0]:
            return []
        text = b""
        while select.select([self._terminal], [], [], 0)[0] and (more := os.read(self._terminal, 4096)):
            text += more
        return [line.strip().lower() for line in text.decode(errors="replace").splitlines()]

    def _serve(self, word: str, _: Any, response: Any) -> Any:
        response.message = self.tell(word)
        response.success = not response.message
        return response


def own_terminal() -> int | None:
    """Standard input, if a person types there. Reading it from the background would suspend the process."""
    try:
        return sys.stdin.fileno() if os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp() else None
    except (OSError, ValueError, AttributeError):
        return None
