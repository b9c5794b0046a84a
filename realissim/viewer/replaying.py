"""The panel's controls for going through an episode."""

from __future__ import annotations

import time
from typing import Any

from realissim.viewer.reel import Reel
from realissim.viewer.server import Server
from realissim.viewer.status import notice
from realissim.viewer.style import BAD, GOOD, WAITING
from realissim.viewer.tick import Tick


class ReplayControls:
    def __init__(self, server: Server, reel: Reel) -> None:
        self._reel, gui, episode = reel, server.gui, reel.episode
        color = {"success": GOOD, "failure": BAD}.get(episode.outcome, WAITING)
        with gui.add_folder("Replay"):
            gui.add_html(notice(f"{episode.text or episode.path.name} ({episode.mode}, {episode.outcome})", color))
            self._slider: Any = gui.add_slider("Tick", 0, max(len(episode) - 1, 1), 1, 0)
            self._play = gui.add_checkbox("Play", False)
            self._where = gui.add_html("")
        self._shown: tuple[int, Tick] | None = None
        self._seconds, self._updated = 0.0, time.monotonic()  # in the episode, and on the monotonic clock

    def update(self, _: Tick | None) -> Tick:
        reel, now = self._reel, time.monotonic()
        index = min(max(int(self._slider.value), 0), len(reel.episode) - 1)
        if self._shown is None or index != self._shown[0] or not self._play.value:
            self._seconds = reel.seconds[index]
        else:
            self._seconds = 0.0 if index == len(reel.episode) - 1 else self._seconds + now - self._updated
            self._slider.value = index = reel.index_at(self._seconds)
        self._updated = now
        if self._shown is None or index != self._shown[0]:
            self._shown = index, reel.tick(index)
            words = f"{reel.seconds[index]:.2f} of {reel.seconds[-1]:.2f} s", reel.control(index)
            self._where.content = notice(", ".join(filter(None, words)), WAITING)
        return self._shown[1]
