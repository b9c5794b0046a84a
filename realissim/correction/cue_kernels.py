"""The cues. Each compares the rendering with the frame at one probe and says how far it should move there.

The colour error is minimised by a search along the probe's direction, as on the correspondence lines of Stoiber et
al. (arXiv 2110.12715), and not by following its gradient, which reaches only a pixel or two.
"""

import warp as wp

from realissim.correction.picture_kernels import Picture, classify, color_at, color_between, object_density, pixel_index
from realissim.correction.probe_kernels import OUTLINE, PROBES, TEXTURE, Probe, Sighting, expected_color, rendered
from realissim.splatting.derivative_kernels import motion_along, pixel_motion, surface_point, vec6
from realissim.splatting.raster_kernels import Viewport, vec8

wp.set_module_options({"enable_backward": False, "fast_math": True, "max_unroll": 3})

SHADING = 0.06  # how firmly the two sides of an edge are held to their sampled brightness
MAX_REACH = 26  # px
STEP_REACH = 5  # px; steps in brightness are too common to be looked for farther off
DECOY = 12.0  # px outside the outline
UNKNOWN_OUTSIDE = (
    0.3  # what an edge is worth when the colour beyond it is not the background's: it may be an occluder's
)
LOOKALIKE = 0.15  # the distance in RGB under which two things cannot be told apart
DEPTH_UNIT = 0.004  # m of depth error that weigh like one pixel
DEPTH_GAP = 0.03  # m by which a measured depth must differ to be another surface

strip = wp.types.matrix((2 * STEP_REACH + 4, 3), wp.float32)
line = wp.types.vector(2 * MAX_REACH + 11, wp.float32)


@wp.struct
class Cue:
    used: int
    hidden: int  # behind something that the twin knows of, or outside the picture
    jacobian: vec6  # d offset / d (a world displacement of the body about its centre of mass)
    offset: float  # px from the rendered feature to the seen one
    confidence: float  # 0..1
    bare: float  # 0..1: the background shows where the body should be
    spill: float  # 0..1: the body shows just outside its outline
    by_chance: float  # 1 where the background beside the body has a step that would have passed for its edge
    # Interior probes only:
    own: float  # 0..1: the pixel shows the body
    albedo: wp.vec3
    normal: wp.vec3
    seen: wp.vec3


@wp.func
def in_frame(sighting: Sighting, at: wp.vec2) -> wp.vec2:
    return sighting.origin + at * sighting.step


@wp.func
def depth_of_others(others: Viewport, pixels: wp.array[vec8], at: wp.vec2) -> float:
    """0 where the twin knows of nothing else."""
    pixel = rendered(others, pixels, 0.5 * at - wp.vec2(0.25))
    return wp.where(pixel[7] > 0.3, pixel[6] / wp.max(pixel[7], 0.3), 0.0)


@wp.func
def is_hidden(picture: Picture, sighting: Sighting, others_depth: float, at: wp.vec2, depth: float) -> bool:
    index = pixel_index(picture, in_frame(sighting, at))
    if index < 0 or (others_depth > 0.0 and others_depth < depth):
        return True
    if picture.has_depth != 0:
        return picture.depth[index] > 0.0 and picture.depth[index] < depth - 2.0 * DEPTH_GAP
    return False


@wp.func
def room_beside(others: Viewport, pixels: wp.array[vec8], probe: Probe, own: vec8) -> int:
    albedo = wp.vec3(own[0], own[1], own[2]) / wp.max(own[7], 1.0e-6)
    for distance in range(0, 9, 2):
        other = rendered(others, pixels, 0.5 * (probe.at + probe.direction * float(distance)) - wp.vec2(0.25))
        if other[7] > 0.3 and wp.length(wp.vec3(other[0], other[1], other[2]) / other[7] - albedo) < LOOKALIKE:
            return distance - 1
    return 2 * MAX_REACH


@wp.func
def coverage(color: wp.vec3, inside: wp.vec3, outside: wp.vec3) -> float:
    """The body's share of a mixed pixel. Either colour may be a little brighter or darker than its sample."""
    ii = wp.dot(inside, inside) + SHADING
    io = wp.dot(inside, outside) + SHADING
    oo = wp.dot(outside, outside) + SHADING
    ci = wp.dot(color, inside) + SHADING
    co = wp.dot(color, outside) + SHADING
    body = oo * ci - io * co
    return wp.clamp(body / wp.max(body + ii * co - io * ci, 1.0e-9), -0.2, 1.2)


@wp.func
def refine_edge(picture: Picture, at: wp.vec2, stride: wp.vec2, inset: float) -> wp.vec2:
    """The edge's offset in strides, from the area that the body covers, and the contrast of its two sides.

    The sides' colours come from the frame itself, so neither shadows nor errors of the colour model shift it.
    """
    inside = color_between(picture, at - stride * wp.max(inset - 0.25, 1.0))
    outside = color_between(picture, at + stride * 2.75)
    covered = float(0.0)
    for tap in range(-2, 3):
        if float(tap) <= -inset:
            covered += 1.0
        else:
            covered += coverage(color_between(picture, at + stride * float(tap)), inside, outside)
    return wp.vec2(covered - 2.5, wp.length_sq(inside - outside))


@wp.func
def strongest_step(
    picture: Picture, sighting: Sighting, start: wp.vec2, stride: wp.vec2, color: wp.vec3, outwards: int
) -> wp.vec2:
    """For a body whose hue does not set it apart: the offset and score of a near step away from its colour."""
    best = wp.vec2()
    aside = 2.0 * wp.vec2(-stride[1], stride[0])
    tolerance = sighting.tolerance[1] * wp.length(color)
    left = strip()
    right = strip()
    for i in range(2 * STEP_REACH + 4):
        at = start + stride * (float(i - STEP_REACH) - 1.5)
        left[i] = color_between(picture, at + aside)
        right[i] = color_between(picture, at - aside)
    for shift in range(-STEP_REACH, wp.min(outwards, STEP_REACH) + 1):
        inner_left = left[shift + STEP_REACH]
        outer_left = left[shift + STEP_REACH + 3]
        inner_right = right[shift + STEP_REACH]
        outer_right = right[shift + STEP_REACH + 3]
        # An edge goes on to either side; a speck or a hole does not.
        height = wp.max(wp.dot(inner_left - outer_left, inner_right - outer_right), 0.0)
        inner = 0.5 * (inner_left + inner_right)
        outer = 0.5 * (outer_left + outer_right)
        misfit = wp.max(wp.length(inner - color) - tolerance, 0.0)
        score = height / (height + 12.0 * picture.noise * picture.noise)
        score *= 0.35 + 0.65 * tolerance * tolerance / (tolerance * tolerance + misfit * misfit)
        if wp.length(outer - color) < misfit:
            score *= 0.3
        score /= 1.0 + float(shift * shift) / float(STEP_REACH * STEP_REACH)
        if score > best[1]:
            best = wp.vec2(float(shift), score)
    return best


@wp.func
def outline_cue(picture: Picture, sighting: Sighting, probe: Probe, color: wp.vec3, backed: bool, room: int) -> Cue:
    """`backed`: another modelled thing lies behind the edge, so the background's colour does not apply.

    `room`: so many pixels outwards begins something of the body's own colour, whose edges must not be taken for its.
    """
    start = in_frame(sighting, probe.at)
    stride = probe.direction * sighting.step
    middle = sighting.reach + 5
    inside = line()
    outside = line()
    bare = line()
    unknown = wp.where(backed, 1.0, UNKNOWN_OUTSIDE)
    for i in range(middle + wp.min(middle, room) + 1):
        index = pixel_index(picture, start + stride * float(i - middle))
        if index >= 0:
            chances = classify(picture, index, color, sighting.tolerance, sighting.use_plate)
            inside[i] = chances[0]
            outside[i] = chances[1] + unknown * (1.0 - chances[0] - chances[1])
            bare[i] = chances[2]
    cue = Cue()
    best = float(0.0)
    inset = int(probe.inset)
    for shift in range(-sighting.reach, sighting.reach + 1):
        edge = middle + shift
        # The deeper pixels count most: one pixel of the right colour may be the fringe of something else.
        deep = wp.vec2(inside[edge - wp.min(inset, 2)], inside[edge - inset])
        body = (inside[edge - 1] + deep[0] + deep[1] + 3.0 * wp.min(deep)) / 6.0
        score = body * (outside[edge + 1] + outside[edge + 2] + outside[edge + 3]) / 3.0
        ranked = score / (1.0 + float(shift * shift) / float(sighting.reach * sighting.reach))
        if ranked > best:
            best = ranked
            cue.confidence = score
            cue.offset = float(shift)
    if sighting.camouflaged != 0:
        step = strongest_step(picture, sighting, start, stride, color, wp.min(sighting.reach, room - 3))
        if step[1] * (1.0 - bare[middle + int(step[0]) - 2]) > best:
            cue.offset = step[0]
            cue.confidence = step[1] * (1.0 - bare[middle + int(step[0]) - 2])
        decoy = strongest_step(picture, sighting, start + stride * DECOY, stride, color, STEP_REACH)
        cue.by_chance = wp.where(decoy[1] > 0.2 and wp.abs(decoy[0]) < 2.5, 1.0, 0.0)
    if cue.confidence > 0.15:
        contrast = float(0.0)
        for _ in range(2):
            refined = refine_edge(picture, start + stride * cue.offset, stride, probe.inset)
            cue.offset += wp.clamp(refined[0], -1.5, 1.5)
            contrast = refined[1]
        cue.confidence *= contrast / (contrast + 16.0 * picture.noise * picture.noise)
    else:
        cue.confidence = 0.0
    if not backed and sighting.camouflaged == 0:
        cue.spill = (inside[middle + 3] + inside[middle + 4] + inside[middle + 5]) / 3.0
    if inset == 3:
        cue.bare = wp.min(bare[middle - 2], bare[middle - 3])
    return cue


@wp.func
def texture_cue(picture: Picture, sighting: Sighting, probe: Probe, view: Viewport, pixels: wp.array[vec8]) -> Cue:
    start = in_frame(sighting, probe.at)
    stride = probe.direction * sighting.step
    profile = wp.matrix(0.0, shape=(7, 3))
    mean = wp.vec3()
    energy = float(0.0)
    for tap in range(7):
        expected = expected_color(
            rendered(view, pixels, probe.at + probe.direction * float(tap - 3)), sighting.response
        )
        profile[tap] = expected
        mean += expected / 7.0
        energy += wp.length_sq(expected)
    contrast = energy - 7.0 * wp.length_sq(mean) + 1.0e-6
    reach = wp.min(sighting.reach, 10)
    seen = wp.matrix(0.0, shape=(27, 3))
    for i in range(2 * reach + 7):
        seen[i] = color_between(picture, start + stride * float(i - reach - 3))
    errors = line()
    best = int(0)
    for shift in range(2 * reach + 1):
        product = float(0.0)
        power = float(0.0)
        for tap in range(7):
            product += wp.dot(seen[shift + tap], profile[tap])
            power += wp.length_sq(seen[shift + tap])
        # The squared error after the best change of brightness, as a share of the profile's contrast.
        errors[shift] = (energy - product * product / (power + 1.0e-6)) / contrast
        if errors[shift] < errors[best]:
            best = shift
    cue = Cue()
    if best > 0 and best < 2 * reach:
        bend = errors[best - 1] + errors[best + 1] - 2.0 * errors[best]
        cue.offset = float(best - reach) + 0.5 * (errors[best - 1] - errors[best + 1]) / (bend + 1.0e-6)
        cue.confidence = wp.clamp(1.0 - 2.0 * errors[best], 0.0, 1.0)
    return cue


@wp.func
def interior_cue(picture: Picture, sighting: Sighting, probe: Probe, view: Viewport, pixel: vec8) -> Cue:
    """A sample of the body's colour and, where there is depth, the distance of the measured point from its surface."""
    cue = Cue()
    index = pixel_index(picture, in_frame(sighting, probe.at))
    expected = expected_color(pixel, sighting.response)
    chances = classify(picture, index, expected, sighting.tolerance, sighting.use_plate)
    cue.own = chances[0]
    if sighting.camouflaged != 0:
        density = object_density(picture, color_at(picture, index), expected, sighting.tolerance)
        cue.own = wp.max(
            cue.own, density / (density + 0.1 * object_density(picture, expected, expected, sighting.tolerance))
        )
    cue.bare = chances[2]
    cue.albedo = wp.vec3(pixel[0], pixel[1], pixel[2]) / pixel[7]
    cue.normal = wp.vec3(pixel[3], pixel[4], pixel[5]) / pixel[7]
    cue.seen = color_at(picture, index)
    if picture.has_depth != 0:
        if picture.depth[index] > 0.0:
            depth = pixel[6] / pixel[7]
            point = surface_point(view, probe.at, depth)
            normal = wp.quat_rotate_inv(wp.transform_get_rotation(view.X_WC), cue.normal)
            error = picture.depth[index] - depth
            if error > 2.0 * DEPTH_GAP:
                cue.bare = 1.0
            elif wp.abs(error) < DEPTH_GAP and wp.length(normal) > 0.9:
                cue.offset = wp.dot(normal, point) * error / (depth * DEPTH_UNIT)
                cue.jacobian = motion_along(view, point, sighting.pivot, normal / DEPTH_UNIT)
                cue.confidence = 0.3 + 0.7 * cue.own
    return cue


@wp.kernel
def measure(
    pictures: wp.array[Picture],
    sightings: wp.array[Sighting],
    views: wp.array[Viewport],
    pixels: wp.array[vec8],
    probes: wp.array[Probe],
    cues: wp.array[Cue],
) -> None:
    index, slot = wp.tid()
    probe = probes[index * PROBES + slot]
    cue = Cue()
    if probe.used != 0:
        sighting = sightings[index]
        picture = pictures[sighting.picture]
        view = views[2 * index]
        pixel = rendered(view, pixels, probe.at)
        depth = pixel[6] / wp.max(pixel[7], 1.0e-6)
        others = depth_of_others(views[2 * index + 1], pixels, probe.at)
        if slot < OUTLINE:
            beside = depth_of_others(views[2 * index + 1], pixels, probe.at + probe.direction * 3.0)
            others = wp.where(others > 0.0, others, beside)
        if is_hidden(picture, sighting, others, probe.at, depth):
            cue.hidden = 1
        elif slot >= OUTLINE + TEXTURE:
            cue = interior_cue(picture, sighting, probe, view, pixel)
        else:
            if slot < OUTLINE:
                within = rendered(view, pixels, probe.at - probe.direction * wp.min(probe.inset, 2.0))
                color = expected_color(within, sighting.response)
                room = room_beside(views[2 * index + 1], pixels, probe, within)
                if room < 3:
                    cue.hidden = 1
                else:
                    cue = outline_cue(picture, sighting, probe, color, others > 0.0, room)
            else:
                cue = texture_cue(picture, sighting, probe, view, pixels)
            point = surface_point(view, probe.at, depth)
            cue.jacobian = pixel_motion(view, point, sighting.pivot, probe.direction)
        cue.used = 1
    cues[index * PROBES + slot] = cue
