"""A page on loopback with the cameras' overlays and the operator's buttons."""

from __future__ import annotations

import json
import secrets
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from realissim.errors import UserError
from realissim.ros.trial_operator import Operator

_PAGE = Path(__file__).with_name("trial_page.html")
_WATCHED_FOR = 2.0  # s after a request


class Page:
    """Its buttons move a robot, so its address holds a secret that other sites in the same browser cannot guess."""

    def __init__(self, operator: Operator, cameras: Sequence[str], port: int) -> None:
        self._operator, self._cameras = operator, list(cameras)
        self.pictures: dict[str, np.ndarray] = {}  # RGB; replace them, and do not draw on them
        self._asked, self._secret = -_WATCHED_FOR, secrets.token_urlsafe(12)
        answer = self._answer

        class Handler(BaseHTTPRequestHandler):
            timeout = 10

            def do_GET(self) -> None:
                code, type, body = answer(self.command, self.path)
                with suppress(OSError):  # the browser has left
                    self.send_response(code)
                    for key, value in (("Content-Type", type), ("Cache-Control", "no-store")):
                        self.send_header(key, value)
                    self.end_headers()
                    self.wfile.write(body)

            do_POST = do_GET

            def log_message(self, *_: Any) -> None:
                pass

        try:
            self._server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
        except OSError as error:
            raise UserError(f"The page cannot use port {port}: {error.strerror}. Choose another --port.") from None
        self.url = f"http://127.0.0.1:{self._server.server_port}/{self._secret}/"
        threading.Thread(target=self._server.serve_forever, name="trial page", daemon=True).start()

    @property
    def is_watched(self) -> bool:
        return time.monotonic() - self._asked < _WATCHED_FOR

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def _answer(self, method: str, path: str) -> tuple[int, str, bytes]:
        secret, *parts = path.partition("?")[0].lstrip("/").split("/")
        match [method, *parts] if secrets.compare_digest(secret.encode(), self._secret.encode()) else None:
            case ["GET", ""]:
                return 200, "text/html; charset=utf-8", _PAGE.read_bytes()
            case ["GET", "prompt"]:
                self._asked = time.monotonic()
                shown = [index for index, name in enumerate(self._cameras) if name in self.pictures]
                return 200, "application/json", json.dumps(self._operator.prompt._asdict() | {"shown": shown}).encode()
            case ["GET", "picture", index]:
                rgb = self.pictures.get({str(i): name for i, name in enumerate(self._cameras)}.get(index, ""))
                if rgb is not None:
                    return 200, "image/jpeg", cv2.imencode(".jpg", rgb[..., ::-1])[1].tobytes()
            case ["POST", word, number] if number.isdecimal() and len(number) < 10:
                refusal = self._operator.tell(word, int(number))
                return 409 if refusal else 200, "text/plain; charset=utf-8", refusal.encode()
        return 404, "text/plain", b"Open the address that `realissim trials` printed."
