"""The coarse search for a body: where its colours are in each picture, and which poses put it there."""

from typing import Any

import numpy as np
import warp as wp

from realissim.correction.picture_kernels import Picture, color_at, object_density, pixel_index, surroundings_density
from realissim.splatting.raster_kernels import vec8

wp.set_module_options({"enable_backward": False, "fast_math": True, "max_unroll": 3})

COLORS = 4  # in a body's palette
PREVALENCE_SAMPLES = 1000
COMMON = 0.12  # the share of a picture at which a colour is half as telling
UNSEEN = 0.2  # the evidence outside a picture
HALO, HALO_WEIGHT = 1.5, 0.4  # cells beyond the outline at which there should be no evidence, and how much that counts
_ANGLES = np.arange(8) * np.pi / 4
COMPASS = wp.types.matrix((8, 2), wp.float32)(np.c_[np.cos(_ANGLES), np.sin(_ANGLES)])

mat43: Any = wp.types.matrix((COLORS, 3), wp.float32)


@wp.struct
class Map:
    """One camera's evidence for each colour of the palette, on a coarse grid."""

    picture: int
    step: int  # frame pixels per cell
    width: int
    height: int
    first_cell: int
    X_CW: wp.transform
    focal: wp.vec2  # in cells
    center: wp.vec2
    palette: mat43
    colors: int
    tolerance: wp.vec2
    use_plate: int
    prevalence: wp.vec4  # per colour: the share of the picture that resembles it


@wp.struct
class Spot:
    """A point of the body's surface."""

    position: wp.vec3  # from the centre of mass
    normal: wp.vec3
    color: int


@wp.struct
class Climb:
    """A pose that moves uphill by shifts and by turns about `up`."""

    position: wp.vec3  # of the centre of mass
    orientation: wp.quat
    up: wp.vec3
    stride: float  # m, to begin with
    moves: int  # 6 on the ground; 8 when it may also rise and sink
    fine: int  # a second climb, from the best of the first
    first_map: int
    maps: int
    spots: int
    score: float


@wp.func
def resemblance(picture: Picture, color: wp.vec3, expected: wp.vec3, tolerance: wp.vec2) -> float:
    """0..1: whether a pixel could be a surface of this colour, in somewhat more or much less light."""
    length = wp.length(expected) + 1.0e-4
    along = wp.dot(color, expected) / length
    allowed = 2.25 * tolerance[0] * tolerance[0] * along * along + 6.0 * picture.noise * picture.noise
    hue = wp.max(wp.length_sq(color) - along * along, 0.0) / allowed
    shading = wp.log((along + 0.03) / (length + 0.03))
    shading *= wp.where(picture.monochrome != 0, 3.5, wp.where(shading > 0.0, 2.5, 1.0))
    return 1.0 / (1.0 + hue * hue + shading * shading * shading * shading)


@wp.kernel
def measure_prevalence(pictures: wp.array[Picture], maps: wp.array[Map]) -> None:
    grid = maps[wp.tid()]
    picture = pictures[grid.picture]
    state = wp.rand_init(0)
    total = wp.vec4()
    for _ in range(PREVALENCE_SAMPLES):
        color = color_at(picture, wp.randi(state, 0, picture.width * picture.height))
        for k in range(grid.colors):
            total[k] = total[k] + resemblance(picture, color, grid.palette[k], grid.tolerance)
    grid.prevalence = total / float(PREVALENCE_SAMPLES)
    maps[wp.tid()] = grid


@wp.kernel
def map_evidence(pictures: wp.array[Picture], maps: wp.array[Map], cells: wp.array[wp.vec4]) -> None:
    index, y = wp.tid()
    grid = maps[index]
    if y >= grid.height:
        return
    picture = pictures[grid.picture]
    for x in range(grid.width):
        evidence = wp.vec4()
        pixel = pixel_index(picture, wp.vec2(float(x * grid.step), float(y * grid.step)))
        if pixel >= 0:
            color = color_at(picture, pixel)
            usual = surroundings_density(picture, color) + wp.where(picture.monochrome != 0, 0.1, 1.0)
            # A colour that is common elsewhere still stands out where it is new.
            novel = float(0.0)
            if grid.use_plate != 0:
                plate = picture.plate[pixel]
                known = wp.vec3(plate[0], plate[1], plate[2])
                change = wp.length_sq(color - known)
                novel = change / (change + 30.0 * picture.noise * picture.noise + 0.002 * wp.length_sq(known))
            for k in range(grid.colors):
                own = object_density(picture, color, grid.palette[k], grid.tolerance)
                # The surroundings include the missing body, which must not make its own rare colour look usual.
                rare = 1.0 / (1.0 + grid.prevalence[k] * grid.prevalence[k] / (COMMON * COMMON))
                telling = wp.max(own / (own + usual), wp.max(rare, novel * novel))
                evidence[k] = telling * resemblance(picture, color, grid.palette[k], grid.tolerance)
                if picture.has_mask != 0:
                    evidence[k] = wp.where(
                        picture.mask[pixel] != wp.uint8(0), 0.6 + 0.4 * evidence[k], 0.1 * evidence[k]
                    )
        cells[grid.first_cell + y * grid.width + x] = evidence


@wp.func
def evidence_at(grid: Map, cells: wp.array[wp.vec4], at: wp.vec2) -> wp.vec4:
    if at[0] < 0.0 or at[1] < 0.0 or at[0] >= float(grid.width - 1) or at[1] >= float(grid.height - 1):
        return wp.vec4(UNSEEN)
    cell = grid.first_cell + int(at[1]) * grid.width + int(at[0])
    upper = wp.lerp(cells[cell], cells[cell + 1], wp.frac(at[0]))
    lower = wp.lerp(cells[cell + grid.width], cells[cell + grid.width + 1], wp.frac(at[0]))
    return wp.lerp(upper, lower, wp.frac(at[1]))


@wp.func
def score(
    climb: Climb, X_WB: wp.transform, maps: wp.array[Map], cells: wp.array[wp.vec4], spots: wp.array[Spot]
) -> float:
    """The mean evidence under the surface that faces the cameras; in a fine climb, less that just around it."""
    total = float(0.0)
    for m in range(climb.first_map, climb.first_map + climb.maps):
        grid = maps[m]
        X_CB = grid.X_CW * X_WB
        R_CB = wp.quat_to_matrix(wp.transform_get_rotation(X_CB))
        origin = wp.transform_get_translation(X_CB)
        if origin[2] < 0.03:
            total += UNSEEN
            continue
        toward = wp.normalize(wp.transpose(R_CB) * -origin)
        sums = wp.vec2(0.0, 1.0e-6)
        # The outermost points to the left and right, up and down, and along the diagonals.
        reached = vec8(-1.0e9)
        extremes = wp.matrix(0.0, shape=(8, 2))
        for s in range(climb.spots):
            facing = wp.dot(spots[s].normal, toward)
            if facing <= 0.0 and climb.fine == 0:
                continue
            point = R_CB * spots[s].position + origin
            at = wp.cw_mul(wp.vec2(point[0], point[1]), grid.focal) / wp.max(point[2], 0.01) + grid.center
            if facing > 0.0:
                weight = wp.min(facing, 0.5)
                sums += weight * wp.vec2(evidence_at(grid, cells, at)[spots[s].color], 1.0)
            if climb.fine != 0:
                for d in range(8):
                    if wp.dot(at, COMPASS[d]) > reached[d]:
                        reached[d] = wp.dot(at, COMPASS[d])
                        extremes[d] = at
        total += sums[0] / sums[1]
        if climb.fine != 0:
            for d in range(8):
                total -= wp.max(evidence_at(grid, cells, extremes[d] + COMPASS[d] * HALO)) * (HALO_WEIGHT / 8.0)
    return total / float(climb.maps)


@wp.kernel
def climb_hills(maps: wp.array[Map], cells: wp.array[wp.vec4], spots: wp.array[Spot], climbs: wp.array[Climb]) -> None:
    climb = climbs[wp.tid()]
    east = wp.normalize(
        wp.cross(climb.up, wp.where(wp.abs(climb.up[0]) < 0.9, wp.vec3(1.0, 0.0, 0.0), wp.vec3(0.0, 1.0, 0.0)))
    )
    north = wp.cross(climb.up, east)
    climb.score = -1.0e9
    scale = float(wp.where(climb.fine != 0, 0.3, 1.0))
    for _ in range(8):
        improved = int(0)
        for move in range(-1, climb.moves):
            if move < 0 and climb.score > -1.0e8:
                continue
            amount = scale * wp.where(move % 2 == 0, 1.0, -1.0)
            position = climb.position
            orientation = climb.orientation
            if move >= 6:
                position += climb.up * (amount * climb.stride * 0.5)
            elif move >= 4:
                orientation = wp.quat_from_axis_angle(climb.up, amount * 0.3) * orientation
            elif move >= 0:
                position += wp.where(move < 2, east, north) * (amount * climb.stride)
            tried = score(climb, wp.transform(position, orientation), maps, cells, spots)
            if tried > climb.score:
                climb.score = tried
                climb.position = position
                climb.orientation = orientation
                improved = 1
        if improved == 0:
            scale *= 0.5
            if scale < wp.where(climb.fine != 0, 0.06, 0.2):
                break
    climbs[wp.tid()] = climb
