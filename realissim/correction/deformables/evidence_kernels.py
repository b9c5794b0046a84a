"""Reads the part of a frame around a deformable: what each pixel shows, and its colour without the light."""

from typing import Any

import warp as wp

from realissim.correction.picture_kernels import (
    BINS,
    Picture,
    bin_of,
    color_at,
    color_density,
    pixel_index,
    surroundings_density,
)
from realissim.correction.probe_kernels import rendered
from realissim.splatting.raster_kernels import Viewport, vec8

wp.set_module_options({"enable_backward": False, "fast_math": True, "max_unroll": 3})

TILE = 4  # px; only the tiles that some patch reaches are read
BRIGHTNESS = 0.08  # weighs its logarithm against hue, so that a shadow's edge is a faint pattern and print a strong one
OFF_PLATE = 0.3  # how far a common colour counts as background where the plate has another: it may be a hand's
LOOKALIKE = 20.0  # the density in the palette from which another thing has the object's colours
IN_FRONT = 0.003  # m by which a modelled thing must be nearer to hide the object
DEPTH_GAP = 0.04  # m, likewise for measured depth

# A pixel's evidence holds each value once for every term that it is multiplied by. 0-5: its `tone` times SHOWS, twice.
vec16: Any = wp.types.vector(16, wp.float32)
SHOWS = 6  # five times; 0..1: its tone counts as the object's
TONE_SQUARED = 11  # times SHOWS
KNOWN = 12  # twice; 0..1: it is the object or the background, and no third thing
OWN = 14  # 0..1: it is the object; and then the square of that over KNOWN


@wp.struct
class Look:
    """A deformable in one frame. Look i has the views 2 i (the deformable) and 2 i + 1 (all else, at half the size)."""

    picture: int
    origin: wp.vec2i  # the frame's first pixel in the view's pixel (0, 0)
    step: int  # frame pixels per view pixel
    first_pixel: int  # in the evidence
    first_tile: int
    gain: wp.vec3  # from the Gaussians' colours to this camera's
    use_plate: int
    depth: float  # m, of the object's middle
    thickness: float  # m by which it is nearer than what it lies on


@wp.func
def tone(color: wp.vec3, monochrome: int) -> wp.vec3:
    """Hue, which light and shade leave alone, and a little of the brightness."""
    total = color[0] + color[1] + color[2] + 0.1
    if monochrome != 0:
        return wp.vec3(0.0, 0.0, 2.0 * BRIGHTNESS * wp.log(wp.dot(color, wp.vec3(0.9, 1.77, 0.33)) + 0.1))
    hue = wp.vec2(0.707 * (color[0] - color[2]), 0.408 * (color[0] + color[2] - 2.0 * color[1])) / total
    return wp.vec3(hue[0], hue[1], BRIGHTNESS * wp.log(total))


@wp.func
def own_density(look: Look, palettes: wp.array[float], color: wp.vec3) -> float:
    return palettes[look.picture * BINS * BINS * BINS + bin_of(color)]


@wp.func
def chances(picture: Picture, look: Look, palettes: wp.array[float], index: int, backed: bool) -> wp.vec2:
    """That a pixel shows the object, and the background. `backed`: a modelled thing lies behind it."""
    color = color_at(picture, index)
    thing = own_density(look, palettes, color)
    other = wp.where(picture.monochrome != 0, 0.1, 0.5)
    background = surroundings_density(picture, color)
    stranger = 0.0
    if backed:
        background += 4.0 * other
    elif look.use_plate != 0:
        plate = picture.plate[index]
        bare = wp.vec3(plate[0], plate[1], plate[2])
        # The plate may hold a shadow that has gone, though more often one has come.
        lighter = 0.8 * wp.length(color) / (wp.length(bare) + 1.0e-3)
        bare *= wp.clamp(lighter, 1.0, 1.7)
        known = color_density(picture, color, bare, wp.vec2(0.025, 0.05))
        stranger = background * (1.0 - 0.95 * plate[3])
        background = (0.7 * known[0] + wp.lerp(0.3, 0.05, wp.smoothstep(0.9, 1.1, lighter)) * known[1]) * wp.max(
            plate[3], 0.5
        )
        stranger *= other / (other + background)
    if picture.has_mask != 0:
        if picture.mask[index] != wp.uint8(0):
            thing += 2.0 * other
            background *= 0.02
            stranger *= 0.02
        else:
            thing *= 0.1
    return wp.vec2(thing, background + OFF_PLATE * stranger) / (thing + background + stranger + other)


@wp.func
def depth_nearby(view: Viewport, pixels: wp.array[vec8], x: int, y: int, otherwise: float) -> float:
    """Of the object at this pixel or, as it may have moved, a few pixels away."""
    for tap in range(18):
        around = (tap + 4) % 9
        distance = 3 + 3 * (tap // 9)
        row = wp.clamp(y + (around // 3 - 1) * distance, 0, view.height - 1)
        pixel = pixels[
            view.first_pixel + row * view.width + wp.clamp(x + (around % 3 - 1) * distance, 0, view.width - 1)
        ]
        if pixel[7] > 0.2:
            return pixel[6] / pixel[7]
    return otherwise


@wp.func
def read_pixel(picture: Picture, look: Look, palettes: wp.array[float], x: int, y: int, backed: bool) -> vec16:
    taps = wp.min(look.step, 3)
    color = wp.vec3()
    shares = wp.vec2()
    for row in range(taps):
        for column in range(taps):
            across = look.origin[0] + x * look.step + (2 * column + 1) * look.step // (2 * taps)
            down = look.origin[1] + y * look.step + (2 * row + 1) * look.step // (2 * taps)
            index = pixel_index(picture, wp.vec2(float(across), float(down)))
            if index < 0:
                return vec16()
            color += color_at(picture, index)
            shares += chances(picture, look, palettes, index, backed)
    shares /= float(taps * taps)
    seen = tone(color / float(taps * taps), picture.monochrome)
    shows = wp.min(2.0 * shares[0], 1.0)
    known = shares[0] + shares[1]
    result = vec16(shows)
    for c in range(3):
        result[c] = seen[c] * shows
        result[3 + c] = seen[c] * shows
    result[TONE_SQUARED] = wp.length_sq(seen) * shows
    result[KNOWN] = known
    result[KNOWN + 1] = known
    result[OWN] = shares[0]
    result[OWN + 1] = shares[0] * shares[0] / (known + 1.0e-6)
    return result


@wp.func
def frame_index(picture: Picture, look: Look, x: int, y: int) -> int:
    middle = look.origin + wp.vec2i(x, y) * look.step + wp.vec2i(look.step // 2)
    return pixel_index(picture, wp.vec2(middle))


@wp.kernel
def read_frames(
    pictures: wp.array[Picture],
    looks: wp.array[Look],
    views: wp.array[Viewport],
    pixels: wp.array[vec8],
    palettes: wp.array[float],
    needed: wp.array[wp.uint8],
    evidence: wp.array[vec16],
) -> None:
    index, y = wp.tid()
    look = looks[index]
    view = views[2 * index]
    others = views[2 * index + 1]
    if y >= view.height:
        return
    picture = pictures[look.picture]
    for x in range(view.width):
        if needed[look.first_tile + (y // TILE) * (view.width // TILE) + x // TILE] == wp.uint8(0):
            continue
        hidden = bool(False)
        backed = bool(False)
        if pixels[others.first_pixel + (y // 2) * others.width + x // 2][7] > 0.05:
            other = rendered(others, pixels, 0.5 * wp.vec2(float(x), float(y)) - wp.vec2(0.25))
            if other[7] > 0.15:
                behind = other[6] / other[7] - depth_nearby(view, pixels, x, y, look.depth)
                hidden = behind < -IN_FRONT
                # What has the object's colours is taken for it only where the object lies on top.
                albedo = wp.cw_mul(wp.vec3(other[0], other[1], other[2]), look.gain) / other[7]
                if own_density(look, palettes, albedo) > LOOKALIKE and not hidden:
                    hidden = pixels[view.first_pixel + y * view.width + x][7] < 0.5 or behind < look.thickness
                backed = other[7] > 0.5
        if picture.has_depth != 0:
            at = frame_index(picture, look, x, y)
            if at >= 0:
                if picture.depth[at] > 0.0:
                    hidden = hidden or picture.depth[at] < depth_nearby(view, pixels, x, y, 0.0) - 2.0 * DEPTH_GAP
        result = vec16()
        if not hidden:
            result = read_pixel(picture, look, palettes, x, y, backed)
        evidence[look.first_pixel + y * view.width + x] = result
