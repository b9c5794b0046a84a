"""`Viewer`: the twin in a browser. The loop only hands over snapshots; all else happens on the viewer's thread."""

from __future__ import annotations

import importlib.util
import threading
import time
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from realissim.control.teleop import Steering
from realissim.errors import UserError
from realissim.scene.description import Scene
from realissim.scene.observation import Frame
from realissim.twin.snapshot import Snapshot
from realissim.viewer.tick import Controls, Shot, Tick

if TYPE_CHECKING:
    from realissim.viewer.server import Server

RATE = 15.0  # Hz, at most
CORE_SHARE = 0.2  # of one core, at most: a large scene lowers the rate


def require_viser() -> None:
    if importlib.util.find_spec("viser") is None:
        raise UserError("The browser viewer needs viser. Install it with `pip install 'realissim[viewer]'`.")


class Viewer:
    """Serves from the moment it is made until `close`. `on_reset` is called on one of the viewer's threads.

    If it `steers`, the page offers a target for each robot's tool, and `steering` is to be called in each tick.
    `controls` adds a part to the panel.
    """

    def __init__(
        self,
        scene: Scene,
        *,
        host: str = "127.0.0.1",
        port: int = 8080,
        on_reset: Callable[[], None] | None = None,
        steers: bool = False,
        controls: Callable[[Server], Controls | None] | None = None,
    ) -> None:
        require_viser()
        from realissim.viewer.page import Page
        from realissim.viewer.server import Server

        self._tick: Tick | None = None
        self._closing, self._wanted = threading.Event(), threading.Event()
        self._server = Server(host, port)
        self.url = self._server.url
        self._page = Page(self._server, scene, on_reset, steers, controls)
        self._server.on_client_connect(lambda _: self._wanted.set())
        self._thread = threading.Thread(target=self._serve, name="viewer", daemon=True)
        self._thread.start()

    def __enter__(self) -> Viewer:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def show(self, snapshot: Snapshot, frames: Iterable[Frame] = (), armed: tuple[bool, str] | None = None) -> None:
        """Takes a tick's result and the frames that went into it, and returns at once. Neither is copied."""
        shots = {frame.camera: Shot(frame, snapshot) for frame in frames}
        self._tick = Tick(snapshot, (self._tick.shots if self._tick else {}) | shots, time.monotonic(), armed)

    def steering(self, snapshot: Snapshot) -> dict[str, Steering]:
        """What a browser asks of each robot now."""
        return {name: handle.steer(snapshot) for name, handle in self._page.handles.items()}

    def close(self) -> None:
        if not self._closing.is_set():
            self._closing.set()
            self._wanted.set()
            self._thread.join()
            self._server.stop()

    def _serve(self) -> None:
        try:
            while self._wanted.wait():
                self._wanted.clear()
                while not self._closing.is_set() and self._server.get_clients():
                    started, cpu = time.monotonic(), time.thread_time()
                    self._page.update(self._tick)
                    period = min(max(1 / RATE, (time.thread_time() - cpu) / CORE_SHARE), 1.0)
                    self._closing.wait(started + period - time.monotonic())
                if self._closing.is_set():
                    return
        except Exception:  # the twin runs on, but the page must not pass for live
            self._page.give_up()
            raise
