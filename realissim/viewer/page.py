"""The page: the scene, between a panel of status and switches and one of pictures."""

from __future__ import annotations

import time
from collections.abc import Callable

from realissim.scene.description import Scene
from realissim.viewer.cameras import PICTURE_SIDE, Cameras
from realissim.viewer.handles import Handle
from realissim.viewer.marks import Marks
from realissim.viewer.server import Server
from realissim.viewer.splats import Splats
from realissim.viewer.stage import set_stage
from realissim.viewer.status import notice, status_table
from realissim.viewer.style import BAD, WAITING
from realissim.viewer.tick import Controls, Tick

SCENE_LAYERS = ("objects", "robots", "surroundings", "particles", "forces", "names", "cameras")  # each a root node
STATUS_PERIOD = 0.25  # s
PANEL_WIDTH = 250  # px


class Page:
    """Every browser sees the same."""

    def __init__(
        self,
        server: Server,
        scene: Scene,
        on_reset: Callable[[], None] | None,
        steers: bool,
        controls: Callable[[Server], Controls | None] | None,
    ) -> None:
        self._server, self._scene, gui = server, scene, server.gui
        gui.configure_theme(dark_mode=True, show_logo=False, show_share_button=False)
        gui.main_panel.dock_left()
        gui.main_panel.set_width(PANEL_WIDTH)
        self._status = gui.add_html(notice("Loading.", WAITING))
        if on_reset is not None:
            gui.add_button("Reset", hint="Put the twin back to the scene's start").on_click(lambda _: on_reset())
        self._controls = controls(server) if controls else None
        robots = [robot for robot in scene.robots if steers and robot.tool_link]
        if robots and not server.is_private:  # there is no password
            robots = []
            gui.add_html(notice("Robots can be steered only while the viewer is on loopback.", WAITING))
        self.handles = {robot.name: Handle(server, scene, robot, number) for number, robot in enumerate(robots)}
        with gui.add_folder("Layers"):
            self._switches = {
                layer: gui.add_checkbox(layer.capitalize(), layer != "particles")
                for layer in (*SCENE_LAYERS, "pictures", "overlays")
            }
        self._roots = {layer: server.scene.add_frame(f"/{layer}", show_axes=False) for layer in SCENE_LAYERS}
        set_stage(server, scene)
        self._pictures = gui.add_panel(visible=False)
        with self._pictures.add_tab("Pictures"):
            self._cameras = Cameras(server, scene)
        self._pictures.dock_right()
        self._pictures.set_width(PICTURE_SIDE)
        self._splats = Splats(server.scene, scene)
        moving = (*scene.bodies, *scene.deformables)
        self._marks = {item.name: Marks(server.scene, number, item) for number, item in enumerate(moving)}
        self._drawn: object = None
        self._status_at = 0.0  # s, on the monotonic clock

    def update(self, tick: Tick | None) -> None:
        tick = self._controls.update(tick) if self._controls else tick
        on = {layer for layer, switch in self._switches.items() if switch.value}
        on |= {"targets" for handle in self.handles.values() if handle.is_shown}
        with self._server.atomic():
            for layer, root in self._roots.items():
                root.visible = layer in on
            for handle in self.handles.values():
                handle.draw()
            if tick is not None and self._drawn != (tick, on):
                self._drawn, snapshot = (tick, on), tick.snapshot
                self._splats.update(snapshot, faint="particles" in on, faint_robots="targets" in on)
                for name, state in (*snapshot.objects.items(), *snapshot.deformables.items()):
                    self._marks[name].update(state, "particles" in on)
                self._cameras.aim(tick)
        self._pictures.visible = "pictures" in on and bool(self._scene.cameras or self._scene.virtual_cameras)
        if self._pictures.visible and tick is not None:
            self._cameras.renew_a_picture(tick, "overlays" in on)
        if time.monotonic() - self._status_at > STATUS_PERIOD:
            self._status.content, self._status_at = status_table(self._scene, tick), time.monotonic()

    def give_up(self) -> None:
        self._status.content = notice("The viewer has failed, and this page is out of date. See the terminal.", BAD)
