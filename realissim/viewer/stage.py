"""What never moves: the ground, the light, and where a browser first looks from."""

from __future__ import annotations

import numpy as np
import viser

from realissim.control.teleop import level_orientation
from realissim.scene.description import Scene

SKY = ((44, 50, 62), (104, 112, 126))  # top and bottom; both black and white things stand out against it


def set_stage(server: viser.ViserServer, scene: Scene) -> None:
    up, offset = scene.ground[:3], scene.ground[3]
    starts = [item.pose[:3] for item in (*scene.bodies, *scene.deformables) if item.pose is not None]
    bases = [robot.pose[:3] for robot in scene.robots]
    points = np.array([*starts, *bases] or [np.zeros(3)])
    center = np.mean(starts or points, axis=0)
    center -= (center @ up + offset) * up
    reach = max(float(np.linalg.norm(points - center, axis=1).max()), 0.3)

    # With the robot behind the objects, and through the widest gap between the cameras.
    facing = center - bases[0] if bases else np.zeros(3)
    bearings = np.arctan2(facing[1], facing[0]) + np.array([-0.8, 0.8, -0.6, 0.6, -1.0, 1.0, -1.2, 1.2])
    eyes = [camera.pose[:3] - center for camera in scene.cameras if camera.pose is not None and not camera.parent_link]
    bearing = min(bearings, key=lambda angle: max((np.cos(np.arctan2(y, x) - angle) for x, y, _ in eyes), default=0))
    view = server.initial_camera
    view.look_at = center + np.array([0, 0, 0.3 * reach])
    view.position = center + 2.9 * reach * np.array([0.8 * np.cos(bearing), 0.8 * np.sin(bearing), 0.65])
    view.fov = 0.8

    server.scene.configure_environment_map(None)  # only the arrows are lit
    server.scene.configure_default_lights(enabled=False)
    server.scene.add_light_hemisphere("/light", ground_color=(110, 110, 110), intensity=2.5, position=(0, 0, 1))
    server.scene.set_background_image(np.linspace(*SKY, 64)[:, None].astype(np.uint8), "png")
    if scene.surroundings:
        return
    server.scene.add_grid(
        "/surroundings/grid",
        cell_size=0.1,
        section_size=0.5,
        cell_color=(135, 142, 155),
        section_color=(165, 172, 185),
        infinite_grid=True,
        fade_distance=10 * reach,
        shadow_opacity=0,
        position=-offset * up,
        wxyz=level_orientation(scene.ground)[[3, 0, 1, 2]],
    )
    if scene.table is not None and up[2] > 0:
        corners = np.c_[scene.table.outline, -(scene.table.outline @ up[:2] + offset) / up[2]]
        edges = np.stack([corners, np.roll(corners, 1, 0)], 1)
        server.scene.add_line_segments("/surroundings/table", edges, (200, 195, 185), thickness=0.004)
