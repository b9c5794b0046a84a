"""Signed distances to a triangle mesh, with a memory of earlier answers.

An answer holds in the mesh's own frame for ever, and is forgotten only so that a world may start afresh. Things in
contact move little against each other, and most questions are answered from the memory.
"""

# Warp gives a struct its constructor, which mypy cannot see.
# mypy: disable-error-code="call-arg"

import warp as wp

from realissim.physics.layout_kernels import Answer, Nearest

wp.set_module_options({"enable_backward": False})

MAX_DEPTH = wp.constant(0.012)  # m; deeper inside, the nearest face no longer says which way is out
FAR = wp.constant(1.0e6)  # m
SAME_POINT = wp.constant(1.0e-4)  # m


@wp.func
def nearest_surface(mesh: wp.uint64, point: wp.vec3, limit: float) -> Nearest:
    """The distance is `FAR` if no face is within `limit`."""
    nearest = Nearest(FAR, wp.vec3(), point)
    query = wp.mesh_query_point_sign_normal(mesh, point, limit, 1.0e-4)
    if query.result:
        offset = point - wp.mesh_eval_position(mesh, query.face, query.u, query.v)
        distance = wp.length(offset)
        nearest.distance = query.sign * distance
        # So short an offset is mostly rounding error.
        if distance < 2.0e-6 or wp.min(wp.min(query.u, query.v), 1.0 - query.u - query.v) > 1.0e-5:
            nearest.normal = wp.mesh_eval_face_normal(mesh, query.face)
        else:
            nearest.normal = offset / nearest.distance
    return nearest


@wp.func
def recall_nearest(
    answers: wp.array[Answer], slot: int, mesh: wp.uint64, point: wp.vec3, slack: float, beyond: float
) -> Nearest:
    """Continues the plane of an answer for a point nearby. A distance past `beyond` may be given as `FAR`.

    `slack` is how much further than usual that point may be. `answers` has a power of two entries.
    """
    place = slot & (answers.shape[0] - 1)
    known = answers[place].nearest
    limit = beyond + MAX_DEPTH
    within = float(limit)
    if answers[place].mesh == mesh:
        offset = point - known.point
        moved = wp.length(offset)
        clear = wp.min(known.distance, answers[place].limit)
        if clear - moved > beyond:
            return Nearest(FAR, wp.vec3(), point)
        if known.distance < FAR and moved < SAME_POINT + slack + 0.2 * wp.max(clear, 0.0):
            return Nearest(known.distance + wp.dot(known.normal, offset), known.normal, point)
        within = wp.min(limit, wp.abs(known.distance) + moved + SAME_POINT)
    nearest = nearest_surface(mesh, point, within)
    answers[place] = Answer(mesh, limit, nearest)
    return nearest


@wp.func
def last_answer(answers: wp.array[Answer], slot: int, mesh: wp.uint64) -> Nearest:
    """Its distance is `FAR` if there is none."""
    answer = answers[slot & (answers.shape[0] - 1)]
    if answer.mesh == mesh:
        return answer.nearest
    return Nearest(FAR, wp.vec3(), wp.vec3())


@wp.func
def nearest_along_edge(
    answers: wp.array[Answer], slot: int, mesh: wp.uint64, middle: Nearest, half_edge: wp.vec3
) -> Nearest:
    """Slides a particle to where its piece of edge comes closest. Nothing is found if that is on another piece."""
    length = wp.length(half_edge)
    downhill = half_edge * (-wp.sign(wp.dot(middle.normal, half_edge)) / length)
    fall = -wp.dot(middle.normal, downhill)
    if fall < 0.03:
        return middle
    beyond = wp.abs(middle.distance) + length
    end = recall_nearest(answers, slot, mesh, middle.point + downhill * length, 0.0, beyond)
    rise = wp.dot(end.normal, downhill)
    if rise <= 0.0:
        beside = middle
        if fall > 0.1:
            beside.distance = FAR
        return beside
    # Where the two tangents of the distance meet, with the blend of the normals that is square to the edge. Both
    # are exact against another edge, and close against a cylinder.
    run = wp.clamp((middle.distance - end.distance + rise * length) / (fall + rise), 0.0, length)
    lowest = recall_nearest(answers, slot + 1, mesh, middle.point + downhill * run, 0.0, beyond)
    blend = middle.normal * rise + end.normal * fall
    if wp.length(blend) > 0.2 * (rise + fall):
        lowest.normal = wp.normalize(blend)
    return lowest
