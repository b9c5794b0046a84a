"""Tests whether rays get past the meshes of a scene."""

import warp as wp

wp.set_module_options({"enable_backward": False})


@wp.kernel
def find_blocked(
    meshes: wp.array[wp.uint64],
    X_PW: wp.array[wp.transform],
    eye: wp.vec3,
    near: float,
    ends: wp.array[wp.vec3],
    blocked: wp.array[int],
) -> None:
    ray = wp.tid()
    length = wp.length(ends[ray] - eye) - near
    direction = wp.normalize(ends[ray] - eye)
    for part in range(meshes.shape[0]):
        start = wp.transform_point(X_PW[part], eye + near * direction)
        if wp.mesh_query_ray(meshes[part], start, wp.transform_vector(X_PW[part], direction), length).result:
            blocked[ray] = 1
            return
