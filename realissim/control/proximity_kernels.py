"""Finds where shapes are near each other: points on the edges of one, against the faces of the other."""

import warp as wp

wp.set_module_options({"enable_backward": False})

DEPTH = wp.constant(0.006)  # m; a point is seen this far inside a mesh, however short the reach
FAR = wp.constant(1.0e3)  # m


@wp.struct
class Shape:
    """A mesh, or else the convex solid behind some planes. All is in the shape's frame."""

    mesh: wp.uint64
    two_sided: int  # the mesh is open, so it has no inside
    lower: wp.vec3
    upper: wp.vec3
    first_patch: int
    end_patch: int
    first_plane: int
    end_plane: int


@wp.struct
class Patch:
    """Neighbouring points, and a sphere around them."""

    center: wp.vec3
    radius: float
    first: int
    end: int


@wp.func
def nearest(shape: Shape, planes: wp.array[wp.vec4], point: wp.vec3, limit: float) -> wp.vec4:
    """The outward normal and the signed distance, which may be `FAR` if it is beyond `limit`."""
    result = wp.vec4(0.0, 0.0, 1.0, -FAR)
    if shape.end_plane > shape.first_plane:
        for index in range(shape.first_plane, shape.end_plane):
            plane = planes[index]
            height = wp.dot(plane, wp.vec4(point[0], point[1], point[2], 1.0))
            if height > result[3]:
                result = wp.vec4(plane[0], plane[1], plane[2], height)
        return result
    result[3] = FAR
    if wp.length(point - wp.min(wp.max(point, shape.lower), shape.upper)) > limit:
        return result
    query = wp.mesh_query_point_sign_normal(shape.mesh, point, wp.max(limit, DEPTH), 1.0e-4)
    if query.result:
        offset = point - wp.mesh_eval_position(shape.mesh, query.face, query.u, query.v)
        distance = wp.where(shape.two_sided != 0, 1.0, query.sign) * wp.length(offset)
        normal = wp.mesh_eval_face_normal(shape.mesh, query.face)
        if wp.abs(distance) > 1.0e-5:
            normal = offset / distance
        result = wp.vec4(normal[0], normal[1], normal[2], distance)
    return result


@wp.kernel
def find_contacts(
    shapes: wp.array[Shape],
    patches: wp.array[Patch],
    points: wp.array[wp.vec3],
    planes: wp.array[wp.vec4],
    X_WS: wp.array2d[wp.transform],
    pairs: wp.array2d[int],
    reaches: wp.array[float],
    count: wp.array[int],
    found: wp.array2d[float],
) -> None:
    """A row of `found` for the nearest point of each patch: placing, pair, gap, point, normal towards the first."""
    placing, pair, side = wp.tid()
    own, other = shapes[pairs[pair, side]], shapes[pairs[pair, 1 - side]]
    X_WB, reach = X_WS[placing, pairs[pair, 1 - side]], reaches[pair]
    X_BA = wp.transform_inverse(X_WB) * X_WS[placing, pairs[pair, side]]
    around = 0.5 * wp.length(own.upper - own.lower) + reach
    if nearest(other, planes, wp.transform_point(X_BA, 0.5 * (own.lower + own.upper)), around)[3] > around:
        return
    for index in range(own.first_patch, own.end_patch):
        patch = patches[index]
        if (
            nearest(other, planes, wp.transform_point(X_BA, patch.center), patch.radius + reach)[3]
            > patch.radius + reach
        ):
            continue
        best, best_point = wp.vec4(0.0, 0.0, 0.0, reach), wp.vec3()
        for member in range(patch.first, patch.end):
            point = wp.transform_point(X_BA, points[member])
            answer = nearest(other, planes, point, wp.max(best[3], 0.0))
            if answer[3] < best[3]:
                best = answer
                best_point = point
        if best[3] < reach:
            row = wp.atomic_add(count, 0, 1)
            if row < found.shape[0]:
                normal = wp.transform_vector(X_WB, wp.vec3(best[0], best[1], best[2])) * float(1 - 2 * side)
                point_W = wp.transform_point(X_WB, best_point)
                found[row, 0] = float(placing)
                found[row, 1] = float(pair)
                found[row, 2] = best[3]
                for axis in range(3):
                    found[row, 3 + axis] = point_W[axis]
                    found[row, 6 + axis] = normal[axis]


@wp.kernel
def measure_points(
    shapes: wp.array[Shape],
    planes: wp.array[wp.vec4],
    shape: int,
    points: wp.array[wp.vec3],
    limit: float,
    answers: wp.array[wp.vec4],
) -> None:
    index = wp.tid()
    answers[index] = nearest(shapes[shape], planes, points[index], limit)
