import importlib.util
import socket
import threading
import time
from dataclasses import replace
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pytest
from staging import box, posed, ribbon
from tabletop import LENS, at, camera, gantry

from realissim import Frame, UserError
from realissim.geometry import poses
from realissim.scene.description import Scene, VirtualCamera
from realissim.scene.state import CameraSnapshot, Status
from realissim.twin.virtual import VirtualCameras
from realissim.viewer.overlay import overlaid
from realissim.viewer.status import status_table
from realissim.viewer.style import STATUS_COLORS
from realissim.viewer.tick import Shot, Tick
from realissim.viewer.viewer import Viewer

SCENE = Scene(cameras=(camera("front"), camera("left"), camera("right")), objects=(box(),))


@pytest.fixture
def viser():
    return pytest.importorskip("viser", reason="needs the `viewer` extra")


def test_without_viser_the_extra_is_named(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda _: None)
    with pytest.raises(UserError, match=r"realissim\[viewer\]"):
        Viewer(SCENE)


def test_a_busy_port_moves_on_and_closing_leaves_nothing_behind(viser, capfd):
    threads = set(threading.enumerate())
    with socket.create_server(("127.0.0.1", 0)) as taken, Viewer(SCENE, port=taken.getsockname()[1]) as viewer:
        address = urlsplit(viewer.url)
        assert (address.hostname, address.port > taken.getsockname()[1]) == ("127.0.0.1", True)
        with build_opener(ProxyHandler({})).open(viewer.url) as page:
            assert b"<html" in page.read(1000).lower()
    viewer.close()
    socket.create_server(("127.0.0.1", address.port)).close()
    assert set(threading.enumerate()) <= threads
    assert capfd.readouterr() == ("", "")


def test_an_impossible_port_gets_a_message(viser):
    with pytest.raises(UserError, match="0 to 65535"):
        Viewer(SCENE, port=70000)
    with socket.create_server(("127.0.0.1", 65535)), pytest.raises(UserError, match="cannot listen"):
        Viewer(SCENE, port=65535)


def test_nothing_is_drawn_while_no_browser_is_connected(viser, monkeypatch):
    updates = []
    monkeypatch.setattr("realissim.viewer.page.Page.update", updates.append)
    with Viewer(SCENE, port=0) as viewer:
        for _ in range(10):
            viewer.show(posed(SCENE, {"box": at()}), ())
            time.sleep(0.02)
    assert not updates


def test_only_the_viewers_own_page_may_connect(viser):
    from websockets.exceptions import WebSocketException
    from websockets.sync.client import connect

    def is_served(name, origin):
        port = urlsplit(viewer.url).port
        options = {"origin": origin.format(port), "subprotocols": [f"viser-v{viser.__version__}"], "max_size": None}
        with socket.create_connection(("127.0.0.1", port)) as line:
            try:
                with connect(f"ws://{name}:{port}", sock=line, **options) as page:
                    return bool(page.recv(timeout=30))
            except (WebSocketException, ConnectionError):
                return False

    with Viewer(SCENE, port=0) as viewer:
        assert is_served("127.0.0.1", "http://127.0.0.1:{}")
        assert is_served("localhost", "http://localhost:{}")
        assert not is_served("127.0.0.1", "https://site.invalid")
        assert not is_served("site.invalid", "http://site.invalid:{}")


def test_the_table_says_what_is_wrong():
    report = CameraSnapshot(poses.IDENTITY, np.radians(2), bumped=True, residual=0.2, brightness=1.0)
    early = posed(SCENE, {"box": at()})
    late = posed(SCENE, {"box": at()}, statuses={"box": "lost"}, time_ns=3 * 10**9, cameras={"front": report})
    frame = Frame("any", 0, np.zeros((1, 1, 3), np.uint8), LENS)
    tick = Tick(late, {"front": Shot(frame, late), "left": Shot(frame, early)}, time.monotonic() + 60)
    rows = status_table(SCENE, tick).split("<tr>")[1:]
    for row, state in zip(rows, ("lost", "bumped by 2.0", "no picture for 3 s", "no picture yet"), strict=True):
        assert state in row
    assert "No tick" not in status_table(SCENE, tick)
    assert "No tick for" in status_table(SCENE, replace(tick, arrived=time.monotonic() - 5))


def test_an_overlay_outlines_the_twin_in_the_colour_of_its_status():
    snapshot, rgb = posed(SCENE, {"box": at()}, statuses={"box": "lost"}), np.full((180, 320, 3), 40, np.uint8)
    twin = VirtualCameras(SCENE).render(snapshot, [VirtualCamera("c", LENS, SCENE.cameras[0].pose)])["c"]
    result, columns = overlaid(rgb, twin, SCENE, snapshot), np.flatnonzero(twin.labels[90])
    assert (result[twin.labels == 0] == 40).all() and (rgb == 40).all()
    assert (result[90, columns[[0, -1]]] == STATUS_COLORS[Status.LOST]).all()
    assert 40 < result[90, 160, 0] < twin.rgb[90, 160, 0]


def test_arrows_point_along_the_forces_and_stay_short(viser):
    from realissim.viewer.marks import ARROW_SCALE, LONGEST, PARTICLE_SHARE, force_arrows

    scene = Scene(objects=(box(mass=2.0), ribbon()))
    snapshot = posed(scene, {"box": at(0.3), "ribbon": ribbon().particles.positions})
    assert not len(force_arrows(scene.objects[0], snapshot.objects["box"]))
    pushed = replace(snapshot.objects["box"], visual_force=np.array([0, 2.0, 0, 0, 0, 0]))
    ((tail, tip),) = force_arrows(scene.objects[0], pushed)
    assert (tail[0], tail[2] > 0.04) == (pytest.approx(0.3), True)
    assert tip - tail == pytest.approx((0, ARROW_SCALE, 0))
    snapshot.deformables["ribbon"].particle_forces[10] = (-100, 0, 0)
    ((tail, tip),) = force_arrows(scene.objects[1], snapshot.deformables["ribbon"])
    assert (tail[0], tip[0]) == pytest.approx((0.1, 0.1 - PARTICLE_SHARE * LONGEST))


def test_the_armed_state_is_shown_and_fades_with_the_rest():
    tick = Tick(posed(SCENE, {"box": at()}), {}, time.monotonic() + 60, (False, "disarmed: <box> is lost."))
    assert "Disarmed: &lt;box&gt; is lost." in status_table(SCENE, tick)
    stalled = status_table(SCENE, replace(tick, armed=(True, ""), arrived=time.monotonic() - 5))
    assert stalled.index("opacity:0.4") < stalled.index("ARMED")


def test_robots_are_steered_only_if_asked_and_on_loopback(viser, monkeypatch):
    scene = Scene(robots=(replace(gantry((0, 0, 0)), tool_link="paddle"),))
    for steers, is_private in ((True, True), (False, True), (True, False)):
        monkeypatch.setattr("realissim.viewer.server.Server.is_private", is_private)
        with Viewer(scene, port=0, steers=steers) as viewer:
            assert bool(viewer.steering(posed(scene, {}, {"gantry": [0]}))) == (steers and is_private)
