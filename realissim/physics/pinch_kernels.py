"""Finds where links pinch a rope or a cloth, between them or against the ground. As with bodies, the force is set."""

import warp as wp

from realissim.physics.collision_kernels import GRIP_SLACK
from realissim.physics.grip_kernels import OPPOSED
from realissim.physics.layout_kernels import ModelArrays, is_link
from realissim.physics.particle_layout_kernels import CLOTH, Particle, ParticleModel, Touch
from realissim.physics.touch_kernels import recalled

wp.set_module_options({"enable_backward": False})

PINCH_SHARE = wp.constant(0.5)  # of `Deformable.pinch`
PINCH_DEPTH = wp.constant(5.0e-4)  # m over which the force on a cloth on the ground builds up
SINKING = wp.constant(1.0e-4)  # m by which two links sink into what they hold


@wp.func
def play_between(solids: ModelArrays, touches: wp.array[Touch], count: int, touch: Touch) -> float:
    """The room that a facet has between its link and one that opposes it, up to `GRIP_SLACK`."""
    play = float(GRIP_SLACK)
    for link in range(touches[0].shape, touches[count - 1].shape + 1):
        if is_link(solids, link):
            facing = recalled(touches, count, wp.vec2i(link, touch.key[1]))
            if wp.dot(touch.normal, facing.normal) < OPPOSED:
                play = wp.min(play, touch.gap + facing.gap)
    return play


@wp.func
def find_pinches(
    solids: ModelArrays,
    model: ParticleModel,
    heaviness: wp.array[float],
    particles: wp.array[Particle],
    touches: wp.array[Touch],
    count: int,
) -> None:
    for index in range(count):
        touch = touches[index]
        if not is_link(solids, touch.shape):
            continue
        play = play_between(solids, touches, count, touch)
        item = model.deformables[model.owners[touch.particles[0]]]
        share = float(0.0)
        if play < GRIP_SLACK:
            share = 1.0
            touches[index].level = touch.level + 0.5 * play + SINKING
        elif item.kind == CLOTH:
            height = float(0.0)
            for corner in range(3):
                own = particles[touch.particles[corner]]
                height += (wp.dot(model.up, own.position) - own.floor) * touch.weights[corner]
            if wp.dot(touch.normal, model.up) < OPPOSED:
                share = wp.min((-touch.gap - height) / PINCH_DEPTH, 1.0)
        if share > 0.0:
            touches[index].gripped = 1
            touches[index].max_push = item.pinch * heaviness[model.owners[touch.particles[0]]]
            touches[index].settled_push = share * PINCH_SHARE * touches[index].max_push
