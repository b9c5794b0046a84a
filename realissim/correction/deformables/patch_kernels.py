"""Cuts a deformable's rendering into small patches on its outline and within it, and compares each with the frame."""

from typing import Any

import warp as wp

from realissim.correction.deformables.evidence_kernels import (
    DEPTH_GAP,
    KNOWN,
    OWN,
    SHOWS,
    TILE,
    Look,
    frame_index,
    tone,
    vec16,
)
from realissim.correction.deformables.score_kernels import (
    HALF,
    REACH,
    SHIFTS,
    SIDE,
    Template,
    score_outline,
    score_pattern,
)
from realissim.correction.picture_kernels import Picture, color_at
from realissim.splatting.derivative_kernels import surface_point
from realissim.splatting.raster_kernels import Viewport, vec8

wp.set_module_options({"enable_backward": False, "fast_math": True, "max_unroll": 3})

MARGIN = HALF + REACH  # px in which a view has no patch
OUTLINES, INTERIORS = 96, 160  # patches per look, at most
SLOTS = OUTLINES + INTERIORS

mat23: Any = wp.types.matrix((2, 3), wp.float32)


@wp.struct
class Patch:
    gaussian: int  # the one at its centre, which ties it to the material; -1: the slot is empty
    at: wp.vec2i
    jacobian: mat23  # view pixels per metre in the world
    weight: float  # 0..1: how much of an outline or a pattern it has
    across: wp.mat22  # keeps the part of a shift that crosses its strongest edge
    corner: float  # 0..1: it can tell the rest too
    outwards: wp.vec2  # the shift that a thicker outline would pass for
    clear: float  # 0..1: the frame shows enough here to judge it
    exposed: float  # the share that nothing known to the twin hides
    # Interior patches only:
    own: float  # the share of it that shows the object
    bare: float  # and the background
    albedo: wp.vec3
    seen: wp.vec3
    normal: wp.vec3
    gap: float  # m along the normal to the measured surface
    has_gap: float  # 0..1


@wp.func
def on_edge(pixels: wp.array[vec8], index: int, width: int) -> bool:
    across = wp.min(pixels[index - 1][7], pixels[index + 1][7])
    return wp.min(across, wp.min(pixels[index - width][7], pixels[index + width][7])) < 0.5


@wp.func
def nearest_in_cell(
    view: Viewport, pixels: wp.array[vec8], labels: wp.array[int], left: int, top: int, size: int, outline: bool
) -> wp.vec2i:
    """The pixel of the outline, or within it, that is nearest to the middle of a square; x is 0 if there is none."""
    best = wp.vec2i()
    least = int(1 << 20)
    for y in range(top, wp.min(top + size, view.height - MARGIN)):
        for x in range(left, wp.min(left + size, view.width - MARGIN)):
            index = view.first_pixel + y * view.width + x
            if labels[index] != 0:
                distance = wp.abs(2 * (x - left) + 1 - size) + wp.abs(2 * (y - top) + 1 - size)
                if distance < least and on_edge(pixels, index, view.width) == outline:
                    least = distance
                    best = wp.vec2i(x, y)
    return best


@wp.kernel
def place_patches(
    looks: wp.array[Look],
    views: wp.array[Viewport],
    pixels: wp.array[vec8],
    labels: wp.array[int],
    patches: wp.array[Patch],
    needed: wp.array[wp.uint8],
) -> None:
    index = wp.tid()
    view = views[2 * index]
    first_tile = looks[index].first_tile
    columns = view.width // TILE
    for tile in range(first_tile, first_tile + columns * (view.height // TILE)):
        needed[tile] = wp.uint8(0)
    patch = Patch()
    patch.gaussian = -1
    for cleared in range(index * SLOTS, (index + 1) * SLOTS):
        patches[cleared] = patch
    area = float(0.0)
    length = float(0.0)
    for y in range(1, view.height - 1):
        for pixel in range(view.first_pixel + y * view.width + 1, view.first_pixel + (y + 1) * view.width - 1):
            if labels[pixel] != 0:
                area += 1.0
                length += wp.where(on_edge(pixels, pixel, view.width), 1.0, 0.0)
    for kind in range(2):
        size = wp.max(int(wp.ceil(1.5 * length / float(OUTLINES))), 3)
        slot = int(index * SLOTS)
        end = slot + OUTLINES
        if kind == 1:
            size = wp.max(int(wp.ceil(wp.sqrt(1.3 * area / float(INTERIORS)))), 4)
            slot = end
            end += INTERIORS
        for top in range(MARGIN, view.height - MARGIN, size):
            for left in range(MARGIN, view.width - MARGIN, size):
                at = nearest_in_cell(view, pixels, labels, left, top, size, kind == 0)
                if at[0] == 0 or slot == end:
                    continue
                patch.gaussian = labels[view.first_pixel + at[1] * view.width + at[0]] - 1
                patch.at = at
                patches[slot] = patch
                slot += 1
                for row in range((at[1] - MARGIN) // TILE, (at[1] + MARGIN) // TILE + 1):
                    for column in range((at[0] - MARGIN) // TILE, (at[0] + MARGIN) // TILE + 1):
                        needed[first_tile + row * columns + column] = wp.uint8(1)


@wp.func
def with_directions(patch: Patch, template: Template, outline: bool) -> Patch:
    """From the spread of its gradients."""
    moments = wp.mat22()
    for y in range(SIDE - 1):
        for i in range(y * SIDE, y * SIDE + SIDE - 1):
            dx = template[i + 1] - template[i] + template[i + SIDE + 1] - template[i + SIDE]
            dy = template[i + SIDE] - template[i] + template[i + SIDE + 1] - template[i + 1]
            if outline:
                moments += wp.outer(wp.vec2(dx[3], dy[3]), wp.vec2(dx[3], dy[3]))
            elif template[i, 3] * template[i + 1, 3] * template[i + SIDE, 3] * template[i + SIDE + 1, 3] > 0.1:
                for c in range(3):
                    moments += wp.outer(wp.vec2(dx[c], dy[c]), wp.vec2(dx[c], dy[c]))
    middle = 0.5 * wp.trace(moments)
    spread = wp.length(wp.vec2(moments[0, 0] - middle, moments[0, 1])) + 1.0e-9
    result = patch
    result.across = (moments - wp.identity(2, float) * (middle - spread)) / (2.0 * spread)
    result.corner = wp.smoothstep(0.1, 0.35, (middle - spread) / (middle + spread))
    return result


@wp.func
def sample_interior(
    patch: Patch, picture: Picture, look: Look, view: Viewport, pixels: wp.array[vec8], evidence: wp.array[vec16]
) -> Patch:
    """What shows within the outline, its colour, and where there is depth the distance to the measured surface."""
    result = patch
    total = float(1.0e-3)
    gaps = wp.vec2()
    for tap in range(9):
        x = patch.at[0] + tap % 3 - 1
        y = patch.at[1] + tap // 3 - 1
        pixel = pixels[view.first_pixel + y * view.width + x]
        index = frame_index(picture, look, x, y)
        seen = evidence[look.first_pixel + y * view.width + x]
        if pixel[7] < 0.7 or index < 0 or seen[KNOWN] == 0.0:
            continue
        total += 1.0
        result.own += seen[OWN]
        result.bare += seen[KNOWN] - seen[OWN]
        result.albedo += wp.vec3(pixel[0], pixel[1], pixel[2]) / pixel[7]
        result.seen += color_at(picture, index)
        result.normal += wp.vec3(pixel[3], pixel[4], pixel[5])
        if picture.has_depth != 0:
            gap = picture.depth[index] - pixel[6] / pixel[7]
            if picture.depth[index] > 0.0 and wp.abs(gap) < DEPTH_GAP:
                gaps += wp.vec2(gap, 1.0) * seen[SHOWS]
    result.own /= total
    result.bare /= total
    result.albedo /= total
    result.seen /= total
    result.normal = wp.normalize(result.normal)
    ray = wp.transform_vector(view.X_WC, surface_point(view, wp.vec2(patch.at), 1.0))
    result.gap = wp.dot(result.normal, ray) * gaps[0] / (gaps[1] + 1.0e-3)
    result.has_gap = gaps[1] / 9.0
    return result


@wp.kernel
def score_patches(
    pictures: wp.array[Picture],
    looks: wp.array[Look],
    views: wp.array[Viewport],
    pixels: wp.array[vec8],
    evidence: wp.array[vec16],
    patches: wp.array[Patch],
    scores: wp.array[float],
) -> None:
    index, slot = wp.tid()
    patch = patches[index * SLOTS + slot]
    if patch.gaussian < 0:
        return
    look = looks[index]
    view = views[2 * index]
    picture = pictures[look.picture]
    centre = patch.at[1] * view.width + patch.at[0]
    depth = pixels[view.first_pixel + centre][6] / pixels[view.first_pixel + centre][7]
    ray = surface_point(view, wp.vec2(patch.at), 1.0)
    for axis in range(2):
        row = wp.vec3(float(1 - axis), float(axis), -ray[axis]) * (view.focal[axis] / depth)
        patch.jacobian[axis] = wp.transform_vector(view.X_WC, row)
    template = Template()
    moment = wp.vec2()
    for i in range(SIDE * SIDE):
        offset = centre + (i // SIDE - HALF) * view.width + i % SIDE - HALF
        pixel = pixels[view.first_pixel + offset]
        patch.exposed += wp.where(evidence[look.first_pixel + offset][KNOWN] > 0.0, 1.0 / float(SIDE * SIDE), 0.0)
        if slot < OUTLINES:
            template[i, 3] = wp.smoothstep(0.1, 0.9, pixel[7])
            moment += wp.vec2(float(i % SIDE - HALF), float(i // SIDE - HALF)) * template[i, 3]
        elif pixel[7] > 0.6:
            color = tone(wp.cw_mul(wp.vec3(pixel[0], pixel[1], pixel[2]), look.gain) / pixel[7], picture.monochrome)
            template[i] = wp.vec4(color[0], color[1], color[2], wp.smoothstep(0.6, 0.9, pixel[7]))
    patch = with_directions(patch, template, slot < OUTLINES)
    corner = look.first_pixel + centre - MARGIN * (view.width + 1)
    first = (index * SLOTS + slot) * SHIFTS * SHIFTS
    judged = wp.vec2()
    if slot < OUTLINES:
        patch.outwards = -moment / wp.max(wp.length(moment), 25.0)
        judged = score_outline(template, evidence, corner, view.width, scores, first)
    else:
        patch = sample_interior(patch, picture, look, view, pixels, evidence)
        judged = score_pattern(template, evidence, corner, view.width, scores, first)
    patch.weight = judged[0]
    patch.clear = judged[1]
    patches[index * SLOTS + slot] = patch
