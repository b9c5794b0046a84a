"""Steps and corrects the deformables of each world. Only a scene that has some compiles this."""

import warp as wp

from realissim.physics.coupling_kernels import begin_yielding, give_way, hand_back, move_shapes
from realissim.physics.facet_kernels import is_near, locate, touch_shapes
from realissim.physics.layout_kernels import ModelArrays, WorldArrays, is_link, press_link
from realissim.physics.material_kernels import calm, orient
from realissim.physics.particle_correction_kernels import Spring, stride
from realissim.physics.particle_layout_kernels import ParticleModel, ParticleWorlds
from realissim.physics.particle_motion_kernels import (
    LEAD,
    accelerate,
    land_and_move,
    rope_tangent,
    soften,
    solve_touches,
)
from realissim.physics.pinch_kernels import find_pinches
from realissim.physics.tangle_kernels import touch_each_other

wp.set_module_options({"enable_backward": False})

STEP_PHASE = wp.constant(1.45)  # rad of the fastest vibration in a step; with its damping, 1.5 is the limit
LONGEST_STEP = wp.constant(1.0 / 1200.0)  # s
TRAVEL = wp.constant(0.003)  # m that anything may move before contacts are sought again
SHORTEST_ROUND = wp.constant(1.0 / 1000.0)  # s
MARGIN = wp.constant(0.001)  # m, for what speeds up meanwhile
MAX_STRIDES = wp.constant(12)


@wp.func
def find_touches(
    solids: ModelArrays,
    worlds: WorldArrays,
    model: ParticleModel,
    state: ParticleWorlds,
    world: int,
    travel: float,
    gripping: bool,
) -> int:
    count = touch_shapes(solids, worlds, model, state, world, travel + MARGIN)
    if gripping:
        find_pinches(solids, model, model.heaviness[world], state.particles[world], state.touches[world], count)
    return touch_each_other(model, state, world, travel + MARGIN, count)


@wp.func
def top_speed(
    solids: ModelArrays, worlds: WorldArrays, model: ParticleModel, state: ParticleWorlds, world: int, duration: float
) -> float:
    """Of the particles, plus that of the shapes that may reach them."""
    squared = float(0.0)
    for index in range(state.particles.shape[1]):
        squared = wp.max(squared, wp.length_sq(state.particles[world, index].velocity))
    own = wp.sqrt(squared)
    fastest = float(0.0)
    for index in range(solids.first_fixture):
        mover = state.movers[world, index]
        speed = wp.length(mover.velocity) + wp.length(mover.spin) * solids.shapes[index].radius
        for number in range(model.deformables.shape[0]):
            if speed > fastest and worlds.active[world, index] != 0:
                if is_near(solids.shapes[index], mover, state.bounds[world, number], (speed + own) * duration + MARGIN):
                    fastest = speed
    return own + fastest


@wp.func
def run_round(
    solids: ModelArrays,
    worlds: WorldArrays,
    model: ParticleModel,
    state: ParticleWorlds,
    world: int,
    count: int,
    steps: int,
    h: float,
) -> None:
    """Steps on with the `count` touches that were last found. Between rounds their impulses are kept as forces."""
    particles = state.particles[world]
    movers = state.movers[world]
    touches = state.touches[world]
    yielding = state.yielding[world]
    soften(model, particles, touches, count, solids.body_count)
    for index in range(count):
        touches[index].push = touches[index].push * h
        touches[index].drag = touches[index].drag * h
        touches[index].settled_push = touches[index].settled_push * h
        touches[index].settled_drag = touches[index].settled_drag * h
    for index in range(particles.shape[0]):
        own = particles[index]
        particles[index].probe = own.position - own.held + own.velocity * (LEAD * h)
        particles[index].push = own.push * h
        particles[index].drag = own.drag * h
    for _ in range(steps):
        accelerate(model, state, world, h)
        for body in range(solids.body_count):
            give_way(yielding, body, worlds.loads[world, body] * -h)
        solve_touches(model, particles, movers, yielding, touches, count, h)
        for index in range(count):
            if touches[index].push > 0.0 and is_link(solids, touches[index].shape):
                touch = touches[index]
                impulse = touch.normal * touch.push + touch.drag
                press_link(solids, worlds, world, touch.shape, movers[touch.shape].rotation, touch.arm, -impulse)
        for body in range(solids.body_count):
            yielding[body].move = yielding[body].move + yielding[body].twist * h
        land_and_move(model, particles, world, h)
    for index in range(particles.shape[0]):
        particles[index].push = particles[index].push / h
        particles[index].drag = particles[index].drag / h
    for index in range(count):
        touch = touches[index]
        touch.push /= h
        touch.drag /= h
        touch.settled_push /= h
        touch.settled_drag /= h
        state.remembered[world, index] = touch
    state.remembered_count[world] = count


@wp.kernel
def step_particles(
    solids: ModelArrays,
    worlds: WorldArrays,
    model: ParticleModel,
    state: ParticleWorlds,
    timing: wp.array[float],
    first_world: int,
) -> None:
    """`timing` holds the substep, the rest of the step with it, and the whole step, in s."""
    world = first_world + wp.tid()
    rate = float(STEP_PHASE / LONGEST_STEP)
    for number in range(model.deformables.shape[0]):
        scale = wp.sqrt(model.firmness[world, number] / model.heaviness[world, number])
        rate = wp.max(rate, model.deformables[number].rate * scale)
    steps_left = int(wp.ceil(timing[0] * rate / STEP_PHASE))
    h = timing[0] / float(steps_left)
    for index in range(solids.ground + 1):
        state.movers[world, index] = worlds.movers[world, index]
    begin_yielding(solids, worlds, state, world)
    move_shapes(solids, state, world, -timing[0])

    while steps_left > 0:
        locate(solids, model, state, world)
        remaining = float(steps_left) * h
        speed = top_speed(solids, worlds, model, state, world, remaining)
        rounds = wp.ceil(remaining / wp.max(TRAVEL / (speed + 1.0e-9), SHORTEST_ROUND))
        steps = wp.clamp(int(wp.ceil(float(steps_left) / rounds)), 1, steps_left)
        duration = float(steps) * h
        count = find_touches(solids, worlds, model, state, world, speed * duration, True)
        for number in range(model.deformables.shape[0]):
            calm(model.deformables[number], state.particles[world], duration)
        run_round(solids, worlds, model, state, world, count, steps, h)
        move_shapes(solids, state, world, duration)
        steps_left -= steps

    hand_back(solids, worlds, state, world, timing[0])
    if timing[0] == timing[1]:
        orient(model, state.particles[world], state.moments[world], timing[2])


@wp.kernel
def correct_particles(
    solids: ModelArrays,
    worlds: WorldArrays,
    model: ParticleModel,
    state: ParticleWorlds,
    all_springs: wp.array2d[Spring],
    tensions: wp.array2d[wp.vec2],
) -> None:
    """Follows the correction of the bodies, which stay where that has put them."""
    world = wp.tid()
    particles = state.particles[world]
    springs = all_springs[world]
    for index in range(solids.ground + 1):
        state.movers[world, index] = worlds.movers[world, index]
    farthest = float(0.0)
    for index in range(particles.shape[0]):
        farthest = wp.max(farthest, wp.length(springs[index].target))
        springs[index].tangent = rope_tangent(model, particles, index)
        particles[index].velocity = particles[index].velocity + springs[index].velocity_change
    strides = wp.min(int(wp.ceil(farthest / TRAVEL)), MAX_STRIDES)
    if strides == 0:
        return
    for _ in range(strides):
        locate(solids, model, state, world)
        count = find_touches(solids, worlds, model, state, world, farthest / float(strides), False)
        stride(model, particles, springs, tensions[world], state.touches[world], count, 1.0 / float(strides))
    for index in range(particles.shape[0]):
        if particles[index].inverse_inertia > 0.0:
            before = springs[index].tangent
            after = rope_tangent(model, particles, index)
            turn = wp.quat(wp.cross(before, after), 1.000001 + wp.dot(before, after))
            particles[index].rotation = wp.normalize(turn * particles[index].rotation)
    orient(model, particles, state.moments[world], 0.0)
