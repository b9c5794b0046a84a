"""Chooses the places in a body's rendering at which it is compared with the camera's frame."""

from typing import Any

import warp as wp

from realissim.correction.appearance import SHADING_FLOOR
from realissim.splatting.raster_kernels import Viewport, vec8

wp.set_module_options({"enable_backward": False, "fast_math": True, "max_unroll": 3})

# Each sighting has this many probes of each kind, in this order.
OUTLINE, TEXTURE, INTERIOR = 128, 48, 80
PROBES = OUTLINE + TEXTURE + INTERIOR
MIN_TEXTURE = 0.1  # the colour difference across four pixels that makes an inner edge worth following

mat35: Any = wp.types.matrix((3, 5), wp.float32)


@wp.struct
class Sighting:
    """One body in one frame. Sighting i has the views 2 i (the body) and 2 i + 1 (all else, at half the size)."""

    picture: int
    origin: wp.vec2  # the frame's pixel at the view's pixel (0, 0)
    step: float  # frame pixels per view pixel
    pivot: wp.vec3  # the centre of mass in the world
    response: mat35
    tolerance: wp.vec2
    use_plate: int
    camouflaged: int  # much of the background has the hue of the body
    reach: int  # view pixels to search on either side


@wp.struct
class Probe:
    used: int
    at: wp.vec2  # in the view
    direction: wp.vec2  # unit: out of the outline, or up the colour gradient
    inset: float  # px that the body reaches behind the outline, up to three


@wp.func
def rendered(view: Viewport, pixels: wp.array[vec8], at: wp.vec2) -> vec8:
    x = wp.clamp(at[0], 0.0, float(view.width) - 1.01)
    y = wp.clamp(at[1], 0.0, float(view.height) - 1.01)
    index = view.first_pixel + int(y) * view.width + int(x)
    upper = pixels[index] + (pixels[index + 1] - pixels[index]) * wp.frac(x)
    lower = pixels[index + view.width] + (pixels[index + view.width + 1] - pixels[index + view.width]) * wp.frac(x)
    return upper + (lower - upper) * wp.frac(y)


@wp.func
def expected_color(pixel: vec8, response: mat35) -> wp.vec3:
    """The kernel's form of `appearance.features` times the response."""
    values = pixel / wp.max(pixel[7], 1.0e-6)
    color = wp.vec3()
    for c in range(3):
        shading = response[c, 2] * values[3] + response[c, 3] * values[4] + response[c, 4] * values[5]
        color[c] = wp.max(response[c, 0] * values[c] + response[c, 1] + (values[c] + SHADING_FLOOR) * shading, 0.01)
    return color


@wp.func
def on_outline(pixels: wp.array[vec8], index: int, width: int) -> bool:
    if pixels[index][7] < 0.5:
        return False
    across = wp.min(pixels[index - 1][7], pixels[index + 1][7])
    return wp.min(across, wp.min(pixels[index - width][7], pixels[index + width][7])) < 0.5


@wp.func
def is_interior(pixels: wp.array[vec8], index: int, width: int) -> bool:
    if pixels[index][7] < 0.7:
        return False
    across = wp.min(pixels[index - 2][7], pixels[index + 2][7])
    return wp.min(across, wp.min(pixels[index - 2 * width][7], pixels[index + 2 * width][7])) > 0.5


@wp.func
def is_chosen(ordinal: int, wanted: int, total: int) -> bool:
    """Thins a sequence evenly, without the stripes that every n-th pixel of an image would make."""
    return wp.frac(float(ordinal) * 0.618034) * float(total) < float(wanted) - 2.0


@wp.func
def outline_probe(view: Viewport, pixels: wp.array[vec8], x: int, y: int) -> Probe:
    probe = Probe()
    inward = wp.vec2()
    for tap in range(25):
        offset = wp.vec2(float(tap % 5 - 2), float(tap // 5 - 2))
        alpha = pixels[view.first_pixel + (y + tap // 5 - 2) * view.width + x + tap % 5 - 2][7]
        inward += offset * (alpha / (2.0 + wp.length_sq(offset)))
    if wp.length(inward) < 0.3:
        return probe
    probe.direction = -wp.normalize(inward)
    start = wp.vec2(float(x), float(y))
    inside = rendered(view, pixels, start)[7]
    for half_steps in range(1, 5):
        outside = rendered(view, pixels, start + probe.direction * (0.5 * float(half_steps)))[7]
        if outside < 0.5:
            probe.at = start + probe.direction * (0.5 * (float(half_steps) - (0.5 - outside) / (inside - outside)))
            probe.used = 1
            break
        inside = outside
    # A slit or a pinhole between Gaussians is no outline.
    if rendered(view, pixels, probe.at + probe.direction * 3.0)[7] > 0.4:
        probe.used = 0
    probe.inset = 1.0
    while probe.inset < 3.0 and rendered(view, pixels, probe.at - probe.direction * (probe.inset + 1.5))[7] > 0.5:
        probe.inset += 1.0
    return probe


@wp.func
def texture_probe(view: Viewport, pixels: wp.array[vec8], response: mat35, left: int, top: int, size: int) -> Probe:
    """The strongest inner edge of a square cell, if it has one."""
    probe = Probe()
    best = float(MIN_TEXTURE * MIN_TEXTURE)
    for y in range(top, wp.min(top + size, view.height - 2), 2):
        for x in range(left + (y // 2) % 2, wp.min(left + size, view.width - 2), 2):
            index = view.first_pixel + y * view.width + x
            if not is_interior(pixels, index, view.width):
                continue
            dx = expected_color(pixels[index + 2], response) - expected_color(pixels[index - 2], response)
            down = 2 * view.width
            dy = expected_color(pixels[index + down], response) - expected_color(pixels[index - down], response)
            if wp.length_sq(dx) + wp.length_sq(dy) > best:
                strongest = wp.where(wp.length_sq(dx) > wp.length_sq(dy), dx, dy)
                direction = wp.normalize(wp.vec2(wp.dot(dx, strongest), wp.dot(dy, strongest)))
                at = wp.vec2(float(x), float(y))
                ahead = rendered(view, pixels, at + direction * 4.0)[7]
                if wp.min(ahead, rendered(view, pixels, at - direction * 4.0)[7]) > 0.6:
                    best = wp.length_sq(dx) + wp.length_sq(dy)
                    probe.used = 1
                    probe.at = at
                    probe.direction = direction
    return probe


@wp.kernel
def place_probes(
    sightings: wp.array[Sighting], views: wp.array[Viewport], pixels: wp.array[vec8], probes: wp.array[Probe]
) -> None:
    index = wp.tid()
    view = views[2 * index]
    first = index * PROBES
    for slot in range(first, first + PROBES):
        probes[slot] = Probe()
    outline_total = int(0)
    interior_total = int(0)
    for y in range(2, view.height - 2):
        for pixel in range(view.first_pixel + y * view.width + 2, view.first_pixel + (y + 1) * view.width - 2):
            if on_outline(pixels, pixel, view.width):
                outline_total += 1
            elif is_interior(pixels, pixel, view.width):
                interior_total += 1
    met = wp.vec2i()
    placed = wp.vec3i()
    for y in range(2, view.height - 2):
        for x in range(2, view.width - 2):
            at = view.first_pixel + y * view.width + x
            if on_outline(pixels, at, view.width):
                met[0] += 1
                if placed[0] < OUTLINE and is_chosen(met[0], OUTLINE, outline_total):
                    probes[first + placed[0]] = outline_probe(view, pixels, x, y)
                    placed[0] += 1
            elif is_interior(pixels, at, view.width):
                met[1] += 1
                if placed[2] < INTERIOR and is_chosen(met[1], INTERIOR, interior_total):
                    inner = Probe()
                    inner.used = 1
                    inner.at = wp.vec2(float(x), float(y))
                    probes[first + OUTLINE + TEXTURE + placed[2]] = inner
                    placed[2] += 1
    size = wp.max(int(wp.sqrt(float(interior_total) / float(TEXTURE))) + 2, 5)
    response = sightings[index].response
    for top in range(2, view.height - 2, size):
        for left in range(2, view.width - 2, size):
            edge = texture_probe(view, pixels, response, left, top, size)
            if edge.used != 0 and placed[1] < TEXTURE:
                probes[first + OUTLINE + placed[1]] = edge
                placed[1] += 1
