"""The coarse search for a body: where its colours are in each picture, and which poses put it there."""

import warp as wp

from realissim.correction.picture_kernels import Picture, color_at, object_density, pixel_index, surroundings_density

wp.set_module_options({"enable_backward": False, "fast_math": True, "max_unroll": 3})

COLORS = 4  # in a body's palette
PREVALENCE_SAMPLES = 1000
BREAK_EVEN = 0.3  # the evidence at which a point neither speaks for a pose nor against it

mat43 = wp.types.matrix((COLORS, 3), wp.float32)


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
    prevalence: wp.vec4  # per colour: the mean density of the picture's pixels under it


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
    maps: int
    spots: int
    score: float


@wp.kernel
def measure_prevalence(pictures: wp.array[Picture], maps: wp.array[Map]) -> None:
    grid = maps[wp.tid()]
    picture = pictures[grid.picture]
    state = wp.rand_init(0)
    total = wp.vec4()
    for _ in range(PREVALENCE_SAMPLES):
        color = color_at(picture, wp.randi(state, 0, picture.width * picture.height))
        for k in range(grid.colors):
            total[k] = total[k] + object_density(picture, color, grid.palette[k], grid.tolerance)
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
            usual = surroundings_density(picture, color)
            if grid.use_plate != 0:
                plate = picture.plate[pixel]
                known = wp.vec3(plate[0], plate[1], plate[2])
                # A colour that is common elsewhere still stands out where it is new.
                usual = wp.min(usual, 10.0 + object_density(picture, color, known, wp.vec2(0.025, 0.05)))
            doubt = 1.0
            if picture.has_mask != 0:
                doubt = wp.where(picture.mask[pixel] != wp.uint8(0), 0.02, 10.0)
            for k in range(grid.colors):
                own = object_density(picture, color, grid.palette[k], grid.tolerance)
                # The surroundings include the missing body, which must not make its own rare colour look usual.
                rival = wp.min(usual, 8.0 * grid.prevalence[k]) + wp.where(picture.monochrome != 0, 0.1, 1.0)
                evidence[k] = own / (own + doubt * rival)
        cells[grid.first_cell + y * grid.width + x] = evidence


@wp.func
def score(
    climb: Climb, X_WB: wp.transform, maps: wp.array[Map], cells: wp.array[wp.vec4], spots: wp.array[Spot]
) -> float:
    """The evidence under the surface that faces each camera: about 0.7 where all of it fits, -0.3 where none does."""
    total = float(0.0)
    for m in range(climb.maps):
        X_CB = maps[m].X_CW * X_WB
        R_CB = wp.quat_to_matrix(wp.transform_get_rotation(X_CB))
        origin = wp.transform_get_translation(X_CB)
        if origin[2] < 0.03:
            continue
        toward = wp.normalize(wp.transpose(R_CB) * -origin)
        focal = maps[m].focal
        center = maps[m].center + wp.vec2(0.5)
        width = maps[m].width
        height = float(maps[m].height)
        first = maps[m].first_cell
        for s in range(climb.spots):
            facing = wp.dot(spots[s].normal, toward)
            if facing > 0.0:
                point = R_CB * spots[s].position + origin
                at = wp.cw_mul(wp.vec2(point[0], point[1]), focal) / wp.max(point[2], 0.01) + center
                if at[0] > 0.0 and at[1] > 0.0 and at[0] < float(width) and at[1] < height:
                    total += facing * (cells[first + int(at[1]) * width + int(at[0])][spots[s].color] - BREAK_EVEN)
    # A convex body shows a quarter of its surface, on average.
    return 4.0 * total / float(climb.spots * climb.maps)


@wp.kernel
def climb_hills(maps: wp.array[Map], cells: wp.array[wp.vec4], spots: wp.array[Spot], climbs: wp.array[Climb]) -> None:
    climb = climbs[wp.tid()]
    east = wp.normalize(wp.cross(climb.up, wp.where(wp.abs(climb.up[0]) < 0.9, wp.vec3(1.0, 0.0, 0.0), wp.vec3(0.0, 1.0, 0.0))))
    north = wp.cross(climb.up, east)
    climb.score = -1.0e9
    scale = float(1.0)
    for _ in range(10):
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
            if scale < 0.1:
                break
    climbs[wp.tid()] = climb
