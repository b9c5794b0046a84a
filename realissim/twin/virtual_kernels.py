"""Puts a virtual camera's picture together: the moving things over a backdrop of the surroundings and the table."""

import warp as wp

from realissim.splatting.raster_kernels import Viewport, vec8

wp.set_module_options({"enable_backward": False})

VOID = 0.25  # the grey where there is nothing
FLOOR_SHADE = 0.55  # of the table's colour
HORIZON = 20.0  # m of depth at which the ground ends
SOLID = 0.96  # alpha that counts as opaque: between the Gaussians of a closed surface it dips almost so far
HIDING_DEPTH = 0.01  # m by which a thing must lie behind the backdrop to be hidden, as neither surface is exact
TABLE_ROUGHNESS = 0.015  # m from the ground plane within which a scan is table, and hides nothing that lies on it


@wp.struct
class Ground:
    plane: wp.vec4
    color: wp.vec3
    height: float  # m above the floor
    sides: int  # of the table; 0: the plane has no end


@wp.struct
class Backdrop:
    color: wp.vec3
    depth: float  # m; 0 where nothing is
    hides_from: float  # m of depth


@wp.func
def is_on_table(point: wp.vec3, sides: wp.array[wp.vec3], count: int) -> bool:
    margin = float(1.0)
    for side in range(count):
        margin = wp.min(margin, wp.dot(sides[side], wp.vec3(point[0], point[1], 1.0)))
    return margin >= 0.0


@wp.kernel
def paint_backdrop(
    views: wp.array[Viewport],
    scanned: wp.array[vec8],
    ground: Ground,
    sides: wp.array[wp.vec3],
    backdrop: wp.array[Backdrop],
) -> None:
    """The plain ground shows wherever the scanned surroundings leave a hole."""
    y, x = wp.tid()
    view = views[0]
    at = y * view.width + x
    eye = wp.transform_get_translation(view.X_WC)
    slope = wp.cw_div(wp.vec2(float(x), float(y)) - view.center, view.focal)
    ray = wp.transform_vector(view.X_WC, wp.vec3(slope[0], slope[1], 1.0))
    up = wp.vec3(ground.plane[0], ground.plane[1], ground.plane[2])
    altitude = wp.dot(up, eye) + ground.plane[3]
    descent = wp.max(-wp.dot(up, ray), 1.0e-9)  # per metre of depth

    color = ground.color
    depth = altitude / descent
    if ground.sides > 0 and (altitude <= 0.0 or not is_on_table(eye + ray * depth, sides, ground.sides)):
        color = ground.color * FLOOR_SHADE
        depth = (altitude + ground.height) / descent
    if depth <= 0.0 or depth > HORIZON:
        color = wp.vec3(VOID)
        depth = 0.0

    pixel = scanned[at]
    cover = 1.0 / wp.max(pixel[7], SOLID)
    color = wp.vec3(pixel[0], pixel[1], pixel[2]) * cover + color * (1.0 - pixel[7] * cover)
    if pixel[7] >= 0.5:
        depth = wp.max(pixel[6] / pixel[7], 0.0)

    result = Backdrop()
    result.color = color
    result.depth = depth
    result.hides_from = wp.where(depth > 0.0, depth + HIDING_DEPTH, 1.0e9)
    if wp.abs(altitude - descent * depth) < TABLE_ROUGHNESS:
        result.hides_from = wp.max(result.hides_from, (altitude + TABLE_ROUGHNESS) / descent)
    backdrop[at] = result


@wp.kernel
def compose(
    pixels: wp.array[vec8],
    parts: wp.array[int],
    backdrop: wp.array[Backdrop],
    label_of_part: wp.array[wp.uint16],
    rgb: wp.array[wp.vec3ub],
    depth: wp.array[float],
    labels: wp.array[wp.uint16],
) -> None:
    at = wp.tid()
    color = backdrop[at].color
    distance = backdrop[at].depth
    part = int(0)
    alpha = pixels[at][7]
    if alpha > 0.0 and pixels[at][6] < backdrop[at].hides_from * alpha:
        pixel = pixels[at]
        cover = 1.0 / wp.max(alpha, SOLID)
        color = wp.vec3(pixel[0], pixel[1], pixel[2]) * cover + color * (1.0 - alpha * cover)
        part = parts[at]
        if part > 0:
            distance = wp.max(pixel[6] / alpha, 0.0)
    rgb[at] = wp.vec3ub(byte(color[0]), byte(color[1]), byte(color[2]))
    depth[at] = distance
    labels[at] = label_of_part[part]


@wp.func
def byte(value: float) -> wp.uint8:
    return wp.uint8(wp.clamp(value * 255.0 + 0.5, 0.0, 255.0))
