"""How a rendering changes when what it shows moves: the image's gradient times the motion of each pixel."""

from typing import Any

import warp as wp

from realissim.splatting.raster_kernels import Viewport, vec8

wp.set_module_options({"enable_backward": False})

vec6: Any = wp.types.vector(6, wp.float32)
mat56: Any = wp.types.matrix((5, 6), wp.float32)


@wp.func
def surface_point(view: Viewport, pixel: wp.vec2, depth: float) -> wp.vec3:
    """In the camera's frame."""
    ray = wp.cw_div(pixel - view.center, view.focal)
    return wp.vec3(ray[0], ray[1], 1.0) * depth


@wp.func
def motion_along(view: Viewport, point_C: wp.vec3, pivot_W: wp.vec3, direction_C: wp.vec3) -> vec6:
    """d (direction . point) / d (a world displacement about the pivot)."""
    direction_W = wp.transform_vector(view.X_WC, direction_C)
    turn = wp.cross(wp.transform_point(view.X_WC, point_C) - pivot_W, direction_W)
    return vec6(direction_W[0], direction_W[1], direction_W[2], turn[0], turn[1], turn[2])


@wp.func
def pixel_motion(view: Viewport, point_C: wp.vec3, pivot_W: wp.vec3, direction: wp.vec2) -> vec6:
    """d (direction . the point's pixel) / d (a world displacement about the pivot)."""
    scaled = wp.cw_mul(direction, view.focal) / point_C[2]
    along_ray = -(scaled[0] * point_C[0] + scaled[1] * point_C[1]) / point_C[2]
    return motion_along(view, point_C, pivot_W, wp.vec3(scaled[0], scaled[1], along_ray))


@wp.kernel
def differentiate(
    view_index: int,
    pivot_W: wp.vec3,
    views: wp.array[Viewport],
    pixels: wp.array[vec8],
    derivatives: wp.array2d[mat56],
) -> None:
    y, x = wp.tid()
    view = views[view_index]
    at = view.first_pixel + y * view.width + x
    if x == 0 or y == 0 or x == view.width - 1 or y == view.height - 1 or pixels[at][7] == 0.0:
        return
    point = surface_point(view, wp.vec2(float(x), float(y)), pixels[at][6] / pixels[at][7])
    dx = 0.5 * (pixels[at + 1] - pixels[at - 1])
    dy = 0.5 * (pixels[at + view.width] - pixels[at - view.width])
    result = mat56(0.0)
    for channel in range(3):
        result[channel] = -pixel_motion(view, point, pivot_W, wp.vec2(dx[channel], dy[channel]))
    approach = motion_along(view, point, pivot_W, wp.vec3(0.0, 0.0, pixels[at][7]))
    result[3] = approach - pixel_motion(view, point, pivot_W, wp.vec2(dx[6], dy[6]))
    result[4] = -pixel_motion(view, point, pivot_W, wp.vec2(dx[7], dy[7]))
    derivatives[y, x] = result
