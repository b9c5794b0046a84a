"""Solves the contacts of one substep: velocities by projected Gauss-Seidel, then overlaps by a move alone.

Each contact is a very stiff spring, which settles how a face's points share the load, and so where friction acts.
A spring counts only as much overlap as its last load explains, so no other overlap stores energy.
"""

import warp as wp

from realissim.physics.collision_kernels import end_of_pair
from realissim.physics.grip_kernels import PAD_SINKING, PAD_WEIGHTS
from realissim.physics.layout_kernels import GRAVITY, Contact, ModelArrays, Mover, WorldArrays, is_link, press_link

wp.set_module_options({"enable_backward": False})

SOFTNESS = wp.constant(0.1)  # under its weight, a body on one contact sinks by this times g h^2
# A force needs more sweeps to pass through more bodies; with too few, a tall stack begins to sway.
SWEEPS_PER_BODY = wp.constant(12)
SWEEP_LIMITS = wp.constant(wp.vec2i(30, 120))
SETTLED_SPEED = wp.constant(1.0e-5)  # m/s; a sweep that changes no contact by more is the last
# A moving body's contacts need less: this share of its speed, up to this share of what gravity adds in a substep.
SETTLED_SHARES = wp.constant(wp.vec2(0.003, 0.003))
BOUNCING_SPEED = wp.constant(0.05)  # m/s, beyond what gravity adds in a substep; slower impacts do not rebound
# A link is unstoppable, so it presses no harder than one contact squeezed by this much, and then slips in.
LINK_SQUEEZE = wp.constant(0.003)  # m
EASING_SPEED = wp.constant(0.01)  # m/s
GROUND_EASING_SPEED = wp.constant(0.2)  # m/s
EASING_SLOP = wp.constant(2.0e-5)  # m of overlap that are left alone
EASING_SWEEPS = wp.constant(8)


@wp.struct
class Row:
    """What the sweeps need of a contact. Impulses are in N s."""

    normal_mass: float  # kg
    tangent_mass: float  # kg; zero until the contact closes
    softness: float  # 1/kg
    closing_speed: float  # m/s that the gap allows
    approach: float  # m/s at which the gap closed before the solve
    friction: float
    max_push: float
    push: float
    drag: wp.vec3
    easing: float  # kg m


@wp.func
def mobility(a: Mover, b: Mover, contact: Contact, u: wp.vec3, v: wp.vec3) -> float:
    """The contact's speed along `u` after a unit impulse along `v`."""
    speed = (a.inverse_mass + b.inverse_mass) * wp.dot(u, v)
    speed += wp.dot(wp.cross(contact.body_arm, u), a.inverse_inertia * wp.cross(contact.body_arm, v))
    if b.inverse_mass > 0.0:
        speed += wp.dot(wp.cross(contact.other_arm, u), b.inverse_inertia * wp.cross(contact.other_arm, v))
    return speed


@wp.func
def tangent_mass(a: Mover, b: Mover, contact: Contact) -> float:
    """One mass for both tangents, from the more mobile direction: only then does friction oppose the slip exactly."""
    normal = contact.normal
    u = wp.normalize(
        wp.cross(normal, wp.where(wp.abs(normal[0]) < 0.7, wp.vec3(1.0, 0.0, 0.0), wp.vec3(0.0, 1.0, 0.0)))
    )
    v = wp.cross(normal, u)
    uu = mobility(a, b, contact, u, u)
    vv = mobility(a, b, contact, v, v)
    return 1.0 / (0.5 * (uu + vv) + wp.length(wp.vec2(0.5 * (uu - vv), mobility(a, b, contact, u, v))))


@wp.func
def velocity_at(a: Mover, b: Mover, contact: Contact) -> wp.vec3:
    return a.velocity + wp.cross(a.spin, contact.body_arm) - (b.velocity + wp.cross(b.spin, contact.other_arm))


@wp.func
def apply_impulse(movers: wp.array[Mover], index: int, arm: wp.vec3, impulse: wp.vec3) -> None:
    mover = movers[index]
    if mover.inverse_mass > 0.0:
        movers[index].velocity = mover.velocity + impulse * mover.inverse_mass
        movers[index].spin = mover.spin + mover.inverse_inertia * wp.cross(arm, impulse)


@wp.func
def apply_move(movers: wp.array[Mover], index: int, arm: wp.vec3, move: wp.vec3) -> None:
    mover = movers[index]
    movers[index].shift = mover.shift + move * mover.inverse_mass
    movers[index].turn = mover.turn + mover.inverse_inertia * wp.cross(arm, move)


@wp.func
def prepare_row(
    model: ModelArrays, movers: wp.array[Mover], world: int, contact: Contact, touching: int, h: float
) -> Row:
    """`touching` counts the pair's closed contacts."""
    a = movers[contact.body]
    b = movers[contact.other]
    normal = contact.normal
    row = Row()
    row.softness = SOFTNESS * (a.inverse_mass + b.inverse_mass)
    if contact.gripped != 0:
        row.softness = PAD_SINKING * a.inverse_mass / (PAD_WEIGHTS * GRAVITY * h * h)
    row.normal_mass = 1.0 / (mobility(a, b, contact, normal, normal) + row.softness)
    row.approach = -wp.dot(velocity_at(a, b, contact), normal)

    row.max_push = 1.0e30
    row.friction = model.friction[world, contact.body]
    if contact.gripped != 0:
        row.friction = model.friction[world, contact.other]
    elif is_link(model, contact.other):
        row.friction = model.friction[world, contact.other]
        heaviest = float(0.0)  # a light body must be able to pass the push on
        for body in range(model.body_count):
            heaviest = wp.max(heaviest, model.mass[world, body])
        row.max_push = LINK_SQUEEZE * heaviest / (SOFTNESS * h * float(wp.max(touching, 1)))
    elif contact.other < model.table:
        row.friction = wp.sqrt(row.friction * model.friction[world, contact.other])

    row.push = wp.min(contact.load * h, row.max_push)
    row.drag = (contact.traction - normal * wp.dot(normal, contact.traction)) * h
    row.closing_speed = wp.max(contact.gap / h, -row.softness * row.push)
    if contact.gripped != 0:
        row.closing_speed = contact.pad_gap / h
    return row


@wp.func
def sweep(movers: wp.array[Mover], contacts: wp.array[Contact], rows: wp.array[Row], count: int, h: float) -> bool:
    """One pass over the contacts. Returns whether it changed next to nothing."""
    settled = bool(True)
    index = int(0)
    while index < count:
        # A pair's velocities stay in registers while its contacts are solved.
        body = contacts[index].body
        other = contacts[index].other
        a = movers[body]
        b = movers[other]
        loose = wp.min(SETTLED_SHARES[0] * wp.length(a.velocity), SETTLED_SHARES[1] * GRAVITY * h)
        least = wp.max(SETTLED_SPEED, wp.where(contacts[index].gripped != 0, 0.0, loose))
        least /= a.inverse_mass + b.inverse_mass
        while index < count and contacts[index].other == other and contacts[index].body == body:
            contact = contacts[index]
            row = rows[index]
            velocity = velocity_at(a, b, contact)
            parting = wp.dot(velocity, contact.normal)
            push = row.push - (parting + (row.closing_speed + row.softness * row.push)) * row.normal_mass
            if push > 0.0 or row.push > 0.0:
                if row.tangent_mass == 0.0:
                    row.tangent_mass = tangent_mass(a, b, contact)
                    rows[index].tangent_mass = row.tangent_mass
                push = wp.clamp(push, 0.0, row.max_push)
                drag = row.drag - (velocity - contact.normal * parting) * row.tangent_mass
                limit = row.friction * push
                if wp.length_sq(drag) > limit * limit:
                    drag *= limit / wp.length(drag)
                impulse = contact.normal * (push - row.push) - row.drag + drag
                rows[index].push = push
                rows[index].drag = drag
                a.velocity += impulse * a.inverse_mass
                a.spin += a.inverse_inertia * wp.cross(contact.body_arm, impulse)
                if b.inverse_mass > 0.0:
                    b.velocity -= impulse * b.inverse_mass
                    b.spin -= b.inverse_inertia * wp.cross(contact.other_arm, impulse)
                if wp.length_sq(impulse) > least * least:
                    settled = False
            index += 1
        movers[body].velocity = a.velocity
        movers[body].spin = a.spin
        movers[other].velocity = b.velocity
        movers[other].spin = b.spin
    return settled


@wp.func
def settle(model: ModelArrays, worlds: WorldArrays, world: int, rows: wp.array[Row], count: int, h: float) -> None:
    for _ in range(wp.clamp(SWEEPS_PER_BODY * model.body_count, SWEEP_LIMITS[0], SWEEP_LIMITS[1])):
        if sweep(worlds.movers[world], worlds.contacts[world], rows, count, h):
            break


@wp.func
def solve_velocities(
    model: ModelArrays, worlds: WorldArrays, world: int, rows: wp.array[Row], count: int, h: float
) -> None:
    """Starts from the forces of the last substep, so that a body at rest has nothing left to solve and cannot creep."""
    movers = worlds.movers[world]
    contacts = worlds.contacts[world]
    end = int(0)
    touching = int(0)
    for index in range(count):
        if index == end:
            end = end_of_pair(contacts, index, count)
            touching = int(0)
            for fellow in range(index, end):
                touching += wp.where(contacts[fellow].gap < 0.0, 1, 0)
        rows[index] = prepare_row(model, movers, world, contacts[index], touching, h)
    for index in range(count):
        if contacts[index].load > 0.0:
            contact = contacts[index]
            impulse = contact.normal * rows[index].push + rows[index].drag
            apply_impulse(movers, contact.body, contact.body_arm, impulse)
            apply_impulse(movers, contact.other, contact.other_arm, -impulse)
    settle(model, worlds, world, rows, count, h)
    for index in range(count):
        contact = contacts[index]
        contact.load = rows[index].push / h
        contact.traction = rows[index].drag / h
        worlds.remembered[world, index] = contact
    worlds.remembered_count[world] = count


@wp.func
def rebound(model: ModelArrays, worlds: WorldArrays, world: int, rows: wp.array[Row], count: int, h: float) -> None:
    """Newton's restitution, once the substep has closed the gaps. Of two bodies, the livelier decides."""
    bouncing = bool(False)
    for index in range(count):
        row = rows[index]
        if row.push > 0.0 and row.approach > BOUNCING_SPEED + GRAVITY * h:
            contact = worlds.contacts[world, index]
            restitution = wp.max(model.restitution[world, contact.body], model.restitution[world, contact.other])
            if restitution > 0.0 and contact.gripped == 0:
                bouncing = True
                falling = wp.where(contact.other < model.body_count, 0.0, GRAVITY * h * contact.normal[2])
                rows[index].closing_speed = -restitution * (row.approach - falling)
                rows[index].normal_mass = 1.0 / (1.0 / row.normal_mass - row.softness)
                rows[index].softness = 0.0
    if bouncing:
        settle(model, worlds, world, rows, count, h)


@wp.func
def press_links(model: ModelArrays, worlds: WorldArrays, world: int, rows: wp.array[Row], count: int) -> None:
    for index in range(count):
        contact = worlds.contacts[world, index]
        if rows[index].push > 0.0 and is_link(model, contact.other):
            impulse = contact.normal * rows[index].push + rows[index].drag
            rotation = worlds.movers[world, contact.other].rotation
            press_link(model, worlds, world, contact.other, rotation, contact.other_arm, -impulse)


@wp.func
def ease_overlaps(
    model: ModelArrays, worlds: WorldArrays, world: int, rows: wp.array[Row], count: int, h: float
) -> None:
    """Sets each body's `shift` and `turn`, which take it a little out of the overlaps that no load explains."""
    movers = worlds.movers[world]
    contacts = worlds.contacts[world]
    for _ in range(EASING_SWEEPS):
        moved = bool(False)
        for index in range(count):
            contact = contacts[index]
            if contact.gripped != 0:
                continue
            row = rows[index]
            a = movers[contact.body]
            b = movers[contact.other]
            unexplained = row.closing_speed * h - contact.gap - EASING_SLOP
            speed = wp.where(contact.other >= model.table, GROUND_EASING_SPEED, EASING_SPEED)
            wanted = wp.clamp(unexplained, 0.0, speed * h) - wp.max(contact.gap, 0.0)
            move = a.shift + wp.cross(a.turn, contact.body_arm) - b.shift - wp.cross(b.turn, contact.other_arm)
            easing = wp.max(row.easing + (wanted - wp.dot(move, contact.normal)) * row.normal_mass, 0.0)
            if easing != row.easing:
                moved = True
                rows[index].easing = easing
                apply_move(movers, contact.body, contact.body_arm, contact.normal * (easing - row.easing))
                apply_move(movers, contact.other, contact.other_arm, contact.normal * (row.easing - easing))
        if not moved:
            break
