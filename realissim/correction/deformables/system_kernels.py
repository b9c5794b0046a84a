"""The normal equations for the displacements of one deformable's particles, in millimetres.

The matrix is symmetric and banded, and its lower half is stored as LAPACK wants it.
"""

import warp as wp

from realissim.correction.deformables.patch_kernels import OUTLINES, SLOTS, Patch
from realissim.correction.deformables.score_kernels import REACH, SHIFTS

wp.set_module_options({"enable_backward": False, "fast_math": True, "max_unroll": 4})

PIXEL_NOISE = 0.7  # px, of a patch's shift
DEPTH_NOISE = 4.0  # mm
BY_CHANCE = 0.03  # the score that a patch gets anywhere
GROUND = 2.0  # 1/mm^2
LIFT_OFF = 4.0  # mm above its support from which a particle is let go

Taper = wp.types.vector(SHIFTS, wp.float32)


@wp.struct
class Tie:
    """A Gaussian moves by this mix of its particles' displacements."""

    particles: wp.vec4i
    weights: wp.vec4
    pattern: float  # the weight of a pattern here
    outline: float  # and of an outline
    corner: float  # 0..1: a corner of the outline here stays with the material, unlike a bend in a rope


@wp.struct
class Edge:
    ends: wp.vec2i
    length: float  # mm that it tends to
    stiffness: wp.vec2  # 1/mm^2: stretched, and shortened


@wp.struct
class Node:
    position: wp.vec3  # mm
    height: float  # mm above the ground
    sag: float  # mm by which it would rather be lower
    support: float  # 1/mm^2 that draws it there, less and less from afar
    blocked: wp.vec3  # 1/mm: out of a robot or a body that presses on it, as long as that holds firmly


@wp.struct
class Step:
    """What holds for one iteration."""

    band: int  # entries per column
    blur: float  # px within which a patch's scores are heeded
    emphasis: wp.vec2  # of all outlines, and of all patterns
    up: wp.vec3


@wp.struct
class Verdict:
    """On a patch, at the present displacements."""

    match: float  # 0..1: the frame has it near there
    miss: wp.vec2  # px
    gradient: wp.vec3  # for the look's own errors: a shift of the picture, and of the outline outwards
    information: wp.mat33


@wp.func
def add_block(matrix: wp.array[float], band: int, row: int, column: int, block: wp.mat33) -> None:
    """For the particles `row` >= `column`."""
    for j in range(3):
        first = (3 * column + j) * (band - 1) + 3 * row
        for i in range(3):
            if row > column or i >= j:
                wp.atomic_add(matrix, first + i, block[i, j])


@wp.func
def positive_part(matrix: wp.mat22) -> wp.mat22:
    middle = 0.5 * wp.trace(matrix)
    spread = wp.length(wp.vec2(matrix[0, 0] - middle, matrix[0, 1])) + 1.0e-6
    larger = (matrix - wp.identity(2, float) * (middle - spread)) / (2.0 * spread)
    return larger * wp.max(middle + spread, 0.0) + (wp.identity(2, float) - larger) * wp.max(middle - spread, 0.0)


@wp.kernel
def add_patches(
    steps: wp.array[Step],
    patches: wp.array[Patch],
    scores: wp.array[float],
    ties: wp.array[Tie],
    dilations: wp.array[float],
    moves: wp.array[wp.vec3],
    matrix: wp.array[float],
    gradient: wp.array[wp.vec3],
    verdicts: wp.array[Verdict],
) -> None:
    """A Newton step on each patch's scores, blurred. `dilations` are per look, in its pixels."""
    index = wp.tid()
    patch = patches[index]
    verdicts[index] = Verdict()
    if patch.gaussian < 0:
        return
    step = steps[0]
    tie = ties[patch.gaussian]
    moved = wp.vec3()
    for k in range(4):
        moved += moves[tie.particles[k]] * tie.weights[k]
    force = wp.vec3()
    stiffness = wp.mat33()
    if patch.weight > 0.0:
        jacobian = patch.jacobian * 0.001
        shift = jacobian * moved + patch.outwards * dilations[index // SLOTS]
        variance = step.blur * step.blur
        across = Taper()
        for i in range(SHIFTS):
            across[i] = wp.exp(-0.5 * (float(i - REACH) - shift[0]) * (float(i - REACH) - shift[0]) / variance)
        total = float(1.0e-9)
        mean = wp.vec2()
        moments = wp.mat22()
        for y in range(SHIFTS):
            dy = float(y - REACH) - shift[1]
            sums = wp.vec3()
            for x in range(SHIFTS):
                dx = float(x - REACH) - shift[0]
                sums += wp.vec3(1.0, dx, dx * dx) * (across[x] * scores[(index * SHIFTS + y) * SHIFTS + x])
            sums *= wp.exp(-0.5 * dy * dy / variance)
            total += sums[0]
            mean += wp.vec2(sums[1], sums[0] * dy)
            moments += wp.mat22(sums[2], sums[1] * dy, sums[1] * dy, sums[0] * dy * dy)
        mean /= total
        # The mean's own square keeps the step short where the scores only slope.
        outer = wp.outer(mean, mean)
        bend = positive_part(wp.identity(2, float) - (moments / total - outer) / variance) + outer * (0.1 / variance)
        match = total / (total + BY_CHANCE * 6.283 * step.blur)
        weight = match * patch.weight / (PIXEL_NOISE * PIXEL_NOISE)
        on_outline = index % SLOTS < OUTLINES
        weight *= wp.where(on_outline, tie.outline * step.emphasis[0], tie.pattern * step.emphasis[1])
        corner = patch.corner * wp.where(on_outline, tie.corner, 1.0)
        directions = patch.across * (1.0 - corner) + wp.identity(2, float) * corner
        pull = directions * (directions * mean)
        bend = directions * bend * directions * weight
        force = wp.transpose(jacobian) * pull * weight
        stiffness = wp.transpose(jacobian) * bend * jacobian
        by_bias = wp.matrix(1.0, 0.0, patch.outwards[0], 0.0, 1.0, patch.outwards[1], shape=(2, 3))
        verdict = Verdict()
        verdict.match = match
        verdict.miss = pull
        verdict.gradient = wp.transpose(by_bias) * pull * weight
        verdict.information = wp.transpose(by_bias) * bend * by_bias
        verdicts[index] = verdict
    if patch.has_gap > 0.0:
        gap = 1000.0 * patch.gap - wp.dot(patch.normal, moved)
        firmness = patch.has_gap / (DEPTH_NOISE * DEPTH_NOISE + gap * gap / (step.blur * step.blur))
        force += patch.normal * (gap * firmness)
        stiffness += wp.outer(patch.normal, patch.normal) * firmness
    for a in range(4):
        wp.atomic_add(gradient, tie.particles[a], force * tie.weights[a])
        for b in range(4):
            product = tie.weights[a] * tie.weights[b]
            if product != 0.0 and tie.particles[a] >= tie.particles[b]:
                add_block(matrix, step.band, tie.particles[a], tie.particles[b], stiffness * product)


@wp.kernel
def add_edges(
    steps: wp.array[Step],
    edges: wp.array[Edge],
    nodes: wp.array[Node],
    moves: wp.array[wp.vec3],
    matrix: wp.array[float],
    gradient: wp.array[wp.vec3],
) -> None:
    edge = edges[wp.tid()]
    low = edge.ends[0]
    high = edge.ends[1]
    span = nodes[high].position + moves[high] - nodes[low].position - moves[low]
    direction = wp.normalize(span)
    excess = wp.length(span) - edge.length
    stiffness = wp.where(excess > -0.02 * edge.length, edge.stiffness[0], edge.stiffness[1])
    # A taut edge also resists being turned.
    taut = wp.max(excess, 0.0) / (edge.length + wp.abs(excess))
    block = (wp.outer(direction, direction) * (1.0 - taut) + wp.identity(3, float) * taut) * stiffness
    wp.atomic_add(gradient, low, direction * (excess * stiffness))
    wp.atomic_sub(gradient, high, direction * (excess * stiffness))
    add_block(matrix, steps[0].band, low, low, block)
    add_block(matrix, steps[0].band, high, high, block)
    add_block(matrix, steps[0].band, high, low, -block)


@wp.kernel
def add_supports(
    steps: wp.array[Step],
    nodes: wp.array[Node],
    moves: wp.array[wp.vec3],
    matrix: wp.array[float],
    gradient: wp.array[wp.vec3],
) -> None:
    index = wp.tid()
    node = nodes[index]
    up = steps[0].up
    lift = wp.dot(moves[index], up)
    stiffness = node.support / (1.0 + (node.sag + lift) * (node.sag + lift) / (LIFT_OFF * LIFT_OFF))
    force = -(node.sag + lift) * stiffness
    sunk = -lift - wp.max(node.height, 0.0)
    if sunk > 0.0:
        stiffness += GROUND
        force += GROUND * sunk
    # A contact that only the twin has must give way in the end.
    entered = wp.max(-wp.dot(moves[index], wp.normalize(node.blocked)), 0.0)
    block = wp.outer(node.blocked, node.blocked) / (1.0 + entered * entered / (LIFT_OFF * LIFT_OFF))
    if wp.dot(moves[index], node.blocked) > 0.0:
        block *= 0.0
    gradient[index] = gradient[index] + up * force - block * moves[index]
    add_block(matrix, steps[0].band, index, index, wp.outer(up, up) * stiffness + block)
