"""Carries the contacts between a link and the body that it pushes on to the next substep, without a search.

The two move little against each other. Each contact is a point of one and a plane of the other, which hold until the
point has slid a fraction of a millimetre, or something that the search left out may have come into reach.
"""

import warp as wp

from realissim.physics.layout_kernels import GRAVITY, ModelArrays, Mover, Shape, WorldArrays, center_of

wp.set_module_options({"enable_backward": False})

SPARE_REACH = wp.constant(3.0e-4)  # m by which a search looks further, so that it lasts
LONGEST_SLIDE = wp.constant(6.0e-4)  # m; on a rod of 8 mm radius, the plane is then 0.02 mm off


@wp.func
def link_in_body(body: Mover, link: Mover) -> wp.transform:
    inverse = wp.quat_inverse(body.rotation)
    return wp.transform(wp.quat_rotate(inverse, link.position - center_of(body)), inverse * link.rotation)


@wp.func
def farthest_move(shape: Shape, linear: wp.mat33, constant: wp.vec3) -> float:
    """A bound on the length of `linear * x + constant` within the shape's bounds."""
    half = 0.5 * (shape.upper - shape.lower)
    spread = wp.vec3(wp.dot(wp.abs(linear[0]), half), wp.dot(wp.abs(linear[1]), half), wp.dot(wp.abs(linear[2]), half))
    return wp.length(linear * (0.5 * (shape.upper + shape.lower)) + constant) + wp.length(spread)


@wp.func
def search_holds(model: ModelArrays, worlds: WorldArrays, world: int, body: int, link: int, h: float) -> bool:
    """Whether all that may touch by the end of this substep was within the reach of the last search."""
    a = worlds.movers[world, body]
    b = worlds.movers[world, link]
    search = worlds.searches[world, body, link - model.body_count]
    now = link_in_body(a, b)
    turn = wp.quat_to_matrix(wp.transform_get_rotation(now)) - wp.quat_to_matrix(wp.transform_get_rotation(search.pose))
    shift = wp.transform_get_translation(now) - wp.transform_get_translation(search.pose)
    # Whatever held the body up in the last substep will take this one's gravity too.
    velocity = b.velocity - a.velocity - wp.vec3(0.0, 0.0, GRAVITY * h) - wp.cross(a.spin, b.position - a.position)
    speed = farthest_move(model.shapes[link], wp.skew(b.spin - a.spin) * wp.quat_to_matrix(b.rotation), velocity)
    return farthest_move(model.shapes[link], turn, shift) + speed * h < search.reach


@wp.func
def carry_on(model: ModelArrays, worlds: WorldArrays, world: int, body: int, link: int, first: int, h: float) -> int:
    """Appends the pair's contacts at `first`, and returns their end; or `first`, if they must be searched for."""
    remembered = worlds.remembered[world]
    start = int(0)
    end = int(0)
    load = float(0.0)
    for index in range(worlds.remembered_count[world]):
        if remembered[index].body == body and remembered[index].other == link:
            start = wp.where(end == 0, index, start)
            end = index + 1
            load += remembered[index].load
    if load == 0.0 or first + end - start > remembered.shape[0]:
        return first
    if not search_holds(model, worlds, world, body, link, h):
        return first
    a = worlds.movers[world, body]
    b = worlds.movers[world, link]
    a_axes = wp.quat_to_matrix(a.rotation)
    b_axes = wp.quat_to_matrix(b.rotation)
    apart = a.position - b.position
    for index in range(start, end):
        contact = remembered[index]
        body_arm = a_axes * contact.on_body
        other_arm = b_axes * contact.on_other
        moved = apart + body_arm - other_arm
        if contact.load > 0.0 and wp.length_sq(moved) > LONGEST_SLIDE * LONGEST_SLIDE:
            return first
        if contact.particle < model.shapes[body].end_node:
            contact.normal = b_axes * contact.found_normal
            other_arm += moved
        else:
            contact.normal = a_axes * contact.found_normal
            body_arm -= moved
        contact.body_arm = body_arm
        contact.other_arm = other_arm
        contact.gap = contact.found_gap + wp.dot(contact.normal, moved)
        contact.gripped = 0
        worlds.contacts[world, first + index - start] = contact
    return first + end - start


@wp.func
def note_search(
    model: ModelArrays, worlds: WorldArrays, world: int, body: int, link: int, reach: float, first: int, end: int
) -> None:
    a = worlds.movers[world, body]
    b = worlds.movers[world, link]
    worlds.searches[world, body, link - model.body_count].pose = link_in_body(a, b)
    worlds.searches[world, body, link - model.body_count].reach = reach
    for index in range(first, end):
        contact = worlds.contacts[world, index]
        contact.on_body = wp.quat_rotate_inv(a.rotation, contact.body_arm)
        contact.on_other = wp.quat_rotate_inv(b.rotation, contact.other_arm)
        plane = wp.where(contact.particle < model.shapes[body].end_node, b.rotation, a.rotation)
        contact.found_normal = wp.quat_rotate_inv(plane, contact.normal)
        contact.found_gap = contact.gap
        worlds.contacts[world, index] = contact
