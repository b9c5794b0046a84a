"""Finds contacts: the particles of each shape against the exact triangles of the other, in both directions."""

# Warp gives a struct its constructor, which mypy cannot see.
# mypy: disable-error-code="call-arg"

import warp as wp

from realissim.physics.carrying_kernels import SPARE_REACH, carry_on, note_search
from realissim.physics.distance_kernels import FAR, MAX_DEPTH, last_answer, nearest_along_edge, recall_nearest
from realissim.physics.layout_kernels import (
    TOO_MANY_CONTACTS,
    Contact,
    ModelArrays,
    Mover,
    Nearest,
    Node,
    WorldArrays,
    center_of,
    is_link,
    table_inset,
)

wp.set_module_options({"enable_backward": False})

PAIR_CONTACTS = wp.constant(48)  # more between two shapes are thinned to this many
GRIP_SLACK = wp.constant(0.002)  # m; links with less play than this on either side of a thing, added up, grip it


@wp.func
def distance_to_box(point: wp.vec3, lower: wp.vec3, upper: wp.vec3) -> float:
    return wp.length(wp.max(wp.max(lower - point, point - upper), wp.vec3()))


@wp.func
def is_over_edge(model: ModelArrays, worlds: WorldArrays, world: int, body: int, reach: float) -> bool:
    """Such a body touches the table's mesh and the floor, and any other only the plane of the table's top."""
    return table_inset(model, center_of(worlds.movers[world, body])) < model.shapes[body].radius + reach


@wp.func
def may_touch(model: ModelArrays, worlds: WorldArrays, world: int, body: int, other: int, reach: float) -> bool:
    """The broad phase: the bounding sphere of each against the bounding box of the other."""
    if worlds.active[world, body] == 0 or worlds.active[world, other] == 0:
        return False
    if other == model.ground:
        return True
    if other == model.table and not is_over_edge(model, worlds, world, body, reach):
        return False
    a = model.shapes[body]
    b = model.shapes[other]
    offset = center_of(worlds.movers[world, other]) - center_of(worlds.movers[world, body])
    if b.first_node == b.end_node or wp.length(offset) > a.radius + b.radius + reach:
        return False
    b_in_a = wp.quat_rotate_inv(worlds.movers[world, body].rotation, offset)
    a_in_b = wp.quat_rotate_inv(worlds.movers[world, other].rotation, -offset)
    return (
        distance_to_box(b_in_a, a.lower, a.upper) < b.radius + reach
        and distance_to_box(a_in_b, b.lower, b.upper) < a.radius + reach
    )


@wp.func
def closing_speed(model: ModelArrays, movers: wp.array[Mover], body: int, other: int) -> float:
    """A bound on how fast any point of the body moves against the other shape."""
    a = movers[body]
    b = movers[other]
    at_center = a.velocity - b.velocity - wp.cross(b.spin, a.position - b.position)
    return wp.length(at_center) + wp.length(a.spin - b.spin) * (model.shapes[body].radius + wp.length(a.offset))


@wp.func
def thin_out(contacts: wp.array[Contact], first: int, end: int) -> int:
    """Keeps the deepest of each run of neighbours, with the run's forces. Returns the new end."""
    count = end - first
    if count <= PAIR_CONTACTS:
        return end
    for run in range(PAIR_CONTACTS):
        best = int(first)
        best_gap = float(FAR)
        load = float(0.0)
        traction = wp.vec3()
        for index in range(first + run * count // PAIR_CONTACTS, first + (run + 1) * count // PAIR_CONTACTS):
            # A contact that bears load keeps its place against rounding noise.
            gap = contacts[index].gap - wp.where(contacts[index].load > 0.0, 2.0e-5, 0.0)
            load += contacts[index].load
            traction += contacts[index].traction
            if gap < best_gap:
                best = index
                best_gap = gap
        contact = contacts[best]
        contact.load = load
        contact.traction = traction
        contacts[first + run] = contact
    return first + PAIR_CONTACTS


@wp.func
def recall_forces(
    contacts: wp.array[Contact], first: int, end: int, remembered: wp.array[Contact], remembered_count: int
) -> None:
    """Gives the contacts of one pair the forces that they bore in the last substep. Both lists are ordered."""
    index = int(first)
    for old in range(remembered_count):
        if remembered[old].body == contacts[first].body and remembered[old].other == contacts[first].other:
            while index < end - 1 and contacts[index].particle < remembered[old].particle:
                index += 1
            if contacts[index].particle == remembered[old].particle:
                contacts[index].load = remembered[old].load
                contacts[index].traction = remembered[old].traction


@wp.func
def touch_of(node: Node, outward: wp.vec3, nearest: Nearest, two_sided: int) -> Nearest:
    """A particle touches only a surface that faces it: not the far side of a wall, or a face that is flush with it."""
    touch = nearest
    facing = -wp.dot(nearest.normal, outward)
    if two_sided != 0 and facing < 0.0 and nearest.distance < 0.001:
        touch.distance = -nearest.distance
        touch.normal = -nearest.normal
        facing = -facing
    if facing < node.cone or touch.distance < -MAX_DEPTH:
        touch.distance = FAR
    return touch


@wp.func
def collide_particles(
    model: ModelArrays, worlds: WorldArrays, world: int, owner: int, target: int, reach: float, first: int, end: int
) -> int:
    """Appends the particles of `owner` within `reach` of `target` to a pair's contacts. Returns their new end."""
    contacts = worlds.contacts[world]
    answers = worlds.answers[world]
    shape = model.shapes[target]
    source = worlds.movers[world, owner]
    frame = worlds.movers[world, target]
    if target == model.ground and is_over_edge(model, worlds, world, owner, reach):
        frame.position -= wp.quat_rotate(frame.rotation, wp.vec3(0.0, 0.0, model.table_height))
    axes = wp.quat_to_matrix(wp.quat_inverse(frame.rotation) * source.rotation)
    origin = wp.quat_rotate_inv(frame.rotation, center_of(source) - center_of(frame))
    count = int(end)
    index = int(model.shapes[owner].first_node)
    end_node = model.shapes[owner].end_node
    while index < end_node:
        particle = index
        node = model.nodes[particle]
        point = axes * node.position + origin
        slot = 3 * (particle + 331 * target)  # three questions per particle; the prime spreads the targets
        is_leaf = node.skip == particle + 1
        nearest = Nearest()
        nearest.distance = FAR
        if target == model.ground:
            # No edge or face comes closer to a plane than its corners do.
            if node.has_corner != 0:
                nearest = Nearest(point[2], wp.vec3(0.0, 0.0, 1.0), point)
        elif distance_to_box(point, shape.lower, shape.upper) < node.radius + reach:
            known = last_answer(answers, slot, shape.mesh)
            moved = wp.length(point - known.point)
            edge_gap = known.distance - wp.abs(wp.dot(known.normal, axes * node.half_edge)) - moved
            if not is_leaf and known.distance < node.radius + reach and moved < 0.5 * node.radius:
                nearest = known  # to look inside a sphere is never wrong
            elif not is_leaf or known.distance == FAR or edge_gap < reach:
                slack = wp.where(is_leaf, 0.0, 0.15 * node.radius)
                nearest = recall_nearest(answers, slot, shape.mesh, point, slack, node.radius + reach)
                nearest.distance -= slack
        index = node.skip
        if nearest.distance < node.radius + reach:
            index = particle + 1
            if is_leaf:
                if target != model.ground:
                    if node.radius > 0.0:
                        nearest = nearest_along_edge(answers, slot + 1, shape.mesh, nearest, axes * node.half_edge)
                    nearest = touch_of(node, axes * node.normal, nearest, shape.two_sided)
                if nearest.distance < reach:
                    if count == contacts.shape[0]:
                        count = thin_out(contacts, first, count)
                    if count == contacts.shape[0]:
                        worlds.health[world] = TOO_MANY_CONTACTS
                        return count
                    arm = wp.quat_rotate(frame.rotation, nearest.point - frame.offset)
                    owner_arm = arm + (frame.position - source.position)
                    contact = Contact()
                    contact.body = wp.min(owner, target)
                    contact.other = wp.max(owner, target)
                    contact.particle = particle
                    contact.gap = nearest.distance
                    contact.normal = wp.quat_rotate(frame.rotation, nearest.normal) * wp.sign(float(target - owner))
                    contact.body_arm = wp.where(owner < target, owner_arm, arm)
                    contact.other_arm = wp.where(owner < target, arm, owner_arm)
                    contacts[count] = contact
                    count += 1
    return count


@wp.func
def find_contacts(model: ModelArrays, worlds: WorldArrays, world: int, least_reach: float, h: float) -> int:
    """Fills `contacts` with all that are within `least_reach` or may close in the time `h`. Returns their number."""
    contacts = worlds.contacts[world]
    count = int(0)
    for body in range(model.body_count):
        links_near = int(0)
        for link in range(model.body_count, model.first_fixture):
            links_near += wp.where(may_touch(model, worlds, world, body, link, GRIP_SLACK), 1, 0)
        for other in range(body + 1, model.ground + 1):
            reach = wp.max(least_reach, closing_speed(model, worlds.movers[world], body, other) * h)
            if links_near > 1 and is_link(model, other):
                reach = wp.max(reach, GRIP_SLACK)
            if may_touch(model, worlds, world, body, other, reach):
                first = count
                may_carry = h > 0.0 and is_link(model, other)
                if may_carry and links_near < 2:
                    count = carry_on(model, worlds, world, body, other, first, h)
                    if count > first:
                        continue
                    reach += SPARE_REACH
                for side in range(wp.where(other == model.ground, 1, 2)):
                    owner = wp.where(side == 0, body, other)
                    count = collide_particles(model, worlds, world, owner, body + other - owner, reach, first, count)
                if count > first:
                    recall_forces(contacts, first, count, worlds.remembered[world], worlds.remembered_count[world])
                    count = thin_out(contacts, first, count)
                    if may_carry:
                        note_search(model, worlds, world, body, other, reach, first, count)
    return count


@wp.func
def is_link_near(model: ModelArrays, worlds: WorldArrays, world: int, duration: float) -> bool:
    """Whether a link may touch or grip one of the resting bodies within `duration`."""
    for body in range(model.body_count):
        for link in range(model.body_count, model.first_fixture):
            reach = GRIP_SLACK + closing_speed(model, worlds.movers[world], body, link) * duration
            if may_touch(model, worlds, world, body, link, reach):
                if reach > MAX_DEPTH:
                    return True
                for side in range(2):
                    owner = wp.where(side == 0, body, link)
                    if collide_particles(model, worlds, world, owner, body + link - owner, reach, 0, 0) > 0:
                        return True
    return False


@wp.func
def end_of_pair(contacts: wp.array[Contact], first: int, count: int) -> int:
    end = int(first + 1)
    while end < count and contacts[end].body == contacts[first].body and contacts[end].other == contacts[first].other:
        end += 1
    return end
