"""Puts a virtual camera's picture together: the moving things over a backdrop of the surroundings and the table."""

import warp as wp

from realissim.splatting.raster_kernels import Viewport, vec8

wp.set_module_options({"enable_backward": False, "fast_math": True})

VOID = 0.25  # the grey where there is nothing
FLOOR_SHADE = 0.55  # of the table's colour
HORIZON = 20.0  # m of depth at which the ground ends
SOLID = 0.96  # alpha that counts as opaque: between the Gaussians of a closed surface it dips almost so far
HIDING_DEPTH = 0.01  # m by which a thing must lie behind the backdrop to be hidden, as neither surface is exact
LEVELS = 6  # of the table top's texture
TABLE_ROUGHNESS = 0.015  # m from the ground plane within which a scan is table, and hides nothing that lies on it


@wp.struct
class Ground:
    plane: wp.vec4
    color: wp.vec3
    height: float  # m above the floor
    sides: int  # of the table; 0: the plane has no end
    X_TW: wp.transform  # T is the corner of the top's texture, with x along its rows and y down its columns
    texel: float  # m
    texels: int  # along each side of its finest level; 0: there is none


@wp.struct
class Backdrop:
    """A pixel, built from layers front to back."""

    color: wp.vec3
    clear: float  # the share that no layer has covered yet
    depth: float  # m, of the layer that half covered it; 0 where nothing is
    hides_from: float  # m of depth


@wp.func
def with_layer(pixel: Backdrop, color: wp.vec3, alpha: float, depth: float) -> Backdrop:
    """`color` is multiplied by alpha."""
    result = Backdrop()
    result.color = pixel.color + color * (pixel.clear / wp.max(alpha, SOLID))
    result.clear = pixel.clear * wp.max(1.0 - alpha / SOLID, 0.0)
    result.depth = wp.where(pixel.clear > 0.5 and result.clear <= 0.5, wp.max(depth, 0.0), pixel.depth)
    return result


@wp.func
def with_splats(pixel: Backdrop, splats: vec8) -> Backdrop:
    return with_layer(pixel, wp.vec3(splats[0], splats[1], splats[2]), splats[7], splats[6] / (splats[7] + 1.0e-9))


@wp.func
def is_on_table(point: wp.vec3, sides: wp.array[wp.vec3], count: int) -> bool:
    margin = float(1.0)
    for side in range(count):
        margin = wp.min(margin, wp.dot(sides[side], wp.vec3(point[0], point[1], 1.0)))
    return margin >= 0.0


@wp.func
def bilinear(texture: wp.array[wp.vec4], texels: int, level: int, place: wp.vec2) -> wp.vec4:
    """`place` is in texels of the finest level. The coarser levels follow that one, each half as wide."""
    side = texels >> level
    u = wp.clamp(place[0] / float(1 << level) - 0.5, 0.0, float(side) - 1.001)
    v = wp.clamp(place[1] / float(1 << level) - 0.5, 0.0, float(side) - 1.001)
    at = (texels * texels - side * side) // 3 * 4 + int(v) * side + int(u)
    upper = wp.lerp(texture[at], texture[at + 1], wp.frac(u))
    return wp.lerp(upper, wp.lerp(texture[at + side], texture[at + side + 1], wp.frac(u)), wp.frac(v))


@wp.func
def table_top(ground: Ground, texture: wp.array[wp.vec4], point: wp.vec3, footprint: float) -> wp.vec4:
    """Colour times alpha, and alpha, over a patch that is `footprint` metres wide."""
    place = wp.transform_point(ground.X_TW, point) / ground.texel
    if wp.min(place[0], place[1]) <= 0.0 or wp.max(place[0], place[1]) >= float(ground.texels):
        return wp.vec4()
    level = wp.clamp(wp.log2(footprint / ground.texel), 0.0, float(LEVELS) - 1.001)
    finer = bilinear(texture, ground.texels, int(level), wp.vec2(place[0], place[1]))
    if level == 0.0:
        return finer
    return wp.lerp(finer, bilinear(texture, ground.texels, int(level) + 1, wp.vec2(place[0], place[1])), wp.frac(level))


@wp.func
def sight(view: Viewport, ground: Ground, x: int, y: int) -> tuple[wp.vec3, float, float]:
    """A pixel's ray to a depth of one metre, the camera's height above the ground, and how far the ray descends."""
    slope = wp.cw_div(wp.vec2(float(x), float(y)) - view.center, view.focal)
    ray = wp.transform_vector(view.X_WC, wp.vec3(slope[0], slope[1], 1.0))
    up = wp.vec3(ground.plane[0], ground.plane[1], ground.plane[2])
    altitude = wp.dot(up, wp.transform_get_translation(view.X_WC)) + ground.plane[3]
    return ray, altitude, wp.max(-wp.dot(up, ray), 1.0e-9)


@wp.func
def hiding_depth(depth: float, altitude: float, descent: float) -> float:
    hides_from = wp.where(depth > 0.0, depth + HIDING_DEPTH, 1.0e9)
    if wp.abs(altitude - descent * depth) < TABLE_ROUGHNESS:
        return wp.max(hides_from, (altitude + TABLE_ROUGHNESS) / descent)
    return hides_from


@wp.kernel
def paint_near_side(
    views: wp.array[Viewport],
    splats: wp.array[vec8],
    ground: Ground,
    sides: wp.array[wp.vec3],
    texture: wp.array[wp.vec4],
    backdrop: wp.array[Backdrop],
    window: wp.array[int],
) -> None:
    """What is on the camera's side of the table, and the table. `window` grows around the pixels that stay clear."""
    y, x = wp.tid()
    view = views[0]
    ray, altitude, descent = sight(view, ground, x, y)
    pixel = Backdrop()
    pixel.clear = 1.0
    pixel = with_splats(pixel, splats[y * view.width + x])
    depth = altitude / descent
    if depth > 0.0 and depth < HORIZON:
        point = wp.transform_get_translation(view.X_WC) + ray * depth
        if ground.texels > 0:
            top = table_top(ground, texture, point, depth / (view.focal[0] * wp.sqrt(descent)))
            pixel = with_layer(pixel, wp.vec3(top[0], top[1], top[2]), top[3], depth)
        if pixel.clear > 0.0 and ground.sides > 0 and is_on_table(point, sides, ground.sides):
            pixel = with_layer(pixel, ground.color, 1.0, depth)
    pixel.hides_from = hiding_depth(pixel.depth, altitude, descent)
    backdrop[y * view.width + x] = pixel
    if pixel.clear > 0.0 and (x < window[0] or y < window[1] or x > window[2] or y > window[3]):
        wp.atomic_min(window, 0, x)
        wp.atomic_min(window, 1, y)
        wp.atomic_max(window, 2, x)
        wp.atomic_max(window, 3, y)


@wp.kernel
def paint_far_side(
    views: wp.array[Viewport],
    splats: wp.array[vec8],
    ground: Ground,
    corner: int,
    width: int,
    backdrop: wp.array[Backdrop],
) -> None:
    """What is beyond the table's plane, and the plain floor. The view is a window of the backdrop, from `corner`."""
    y, x = wp.tid()
    pixel = backdrop[corner + y * width + x]
    if pixel.clear == 0.0:
        return
    _ray, altitude, descent = sight(views[0], ground, x, y)
    pixel = with_splats(pixel, splats[y * views[0].width + x])
    depth = (altitude + ground.height) / descent
    if depth > 0.0 and depth < HORIZON:
        pixel = with_layer(pixel, ground.color * wp.where(ground.sides > 0, FLOOR_SHADE, 1.0), 1.0, depth)
    pixel = with_layer(pixel, wp.vec3(VOID), 1.0, 0.0)
    pixel.hides_from = hiding_depth(pixel.depth, altitude, descent)
    backdrop[corner + y * width + x] = pixel


@wp.kernel
def paint_plain(
    views: wp.array[Viewport], ground: Ground, sides: wp.array[wp.vec3], backdrop: wp.array[Backdrop]
) -> None:
    """Both sides at once and for many views, where nothing was scanned."""
    index, y = wp.tid()
    view = views[index]
    eye = wp.transform_get_translation(view.X_WC)
    up = wp.vec3(ground.plane[0], ground.plane[1], ground.plane[2])
    first_ray, altitude, _descent = sight(view, ground, 0, y)
    step = wp.transform_vector(view.X_WC, wp.vec3(1.0 / view.focal[0], 0.0, 0.0))
    floor = ground.color * wp.where(ground.sides > 0, FLOOR_SHADE, 1.0)
    for x in range(view.width):
        ray = first_ray + step * float(x)
        descent = wp.max(-wp.dot(up, ray), 1.0e-9)
        color = floor
        depth = (altitude + ground.height) / descent
        if ground.sides > 0 and altitude > 0.0 and altitude < HORIZON * descent:
            if is_on_table(eye + ray * (altitude / descent), sides, ground.sides):
                color = ground.color
                depth = altitude / descent
        if depth <= 0.0 or depth >= HORIZON:
            color = wp.vec3(VOID)
            depth = 0.0
        pixel = Backdrop(color, 0.0, depth, hiding_depth(depth, altitude, descent))  # type: ignore[call-arg]
        backdrop[view.first_pixel + y * view.width + x] = pixel


@wp.kernel
def compose(
    width: int,
    height: int,
    stride: int,
    pixels: wp.array[vec8],
    parts: wp.array[int],
    backdrops: wp.array[Backdrop],
    backdrop_tints: wp.array[wp.vec3],
    label_of_part: wp.array[wp.uint16],
    rgb: wp.array[wp.vec3ub],
    depth: wp.array[float],
    labels: wp.array[wp.uint16],
) -> None:
    """The views' backdrops lie `stride` pixels apart."""
    view, y = wp.tid()
    tint = backdrop_tints[view]
    for x in range(width):
        at = (view * height + y) * width + x
        backdrop = backdrops[view * stride + y * width + x]
        color = wp.cw_mul(backdrop.color, tint)
        distance = backdrop.depth
        part = int(0)
        alpha = pixels[at][7]
        if alpha > 0.0 and pixels[at][6] < backdrop.hides_from * alpha:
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
