"""Scores a patch of a rendering against the frame, at every shift within reach.

A table of scores keeps what one best shift would lose: that an edge fits anywhere along itself, and a plaid twice.
"""

from typing import Any

import warp as wp

from realissim.correction.deformables.evidence_kernels import KNOWN, OWN, SHOWS, TONE_SQUARED, vec16

wp.set_module_options({"enable_backward": False})

HALF, REACH = 3, 4  # px from a patch's centre to its side; px by which it is shifted
SIDE, SHIFTS = 2 * HALF + 1, 2 * REACH + 1
FAINT = 0.025  # the spread of tones at which a pattern counts half
SHARPNESS_OF_OUTLINE, SHARPNESS_OF_PATTERN = 4.0, 7.0  # how fast a score falls with the misfit

Template: Any = wp.types.matrix((SIDE * SIDE, 4), wp.float32)  # per pixel: its tone, and how far it is covered
Terms: Any = wp.types.matrix((SIDE * SIDE, 16), wp.float32)
Sums: Any = wp.types.matrix((SHIFTS, 16), wp.float32)

# The compiler does not vectorise this by itself, and it is most of the work.
_CORRELATE = f"""
#if defined(__CUDA_ARCH__)
    typedef wp::vec_t<16, float> Lanes;
    auto times = [](Lanes a, Lanes b) {{ return wp::cw_mul(a, b); }};
#else
    typedef float Lanes __attribute__((vector_size(64), aligned(4), may_alias));
    #define times(a, b) ((a) * (b))
#endif
    Lanes sums[{SHIFTS}] = {{}};
    for (int y = 0; y < {SIDE}; ++y)
        for (int x = 0; x < {SIDE}; ++x) {{
            const Lanes term = *(const Lanes*)terms.data[y * {SIDE} + x];
            const Lanes* pixels = (const Lanes*)(evidence.data + corner + y * width + x);
            #pragma unroll
            for (int shift = 0; shift < {SHIFTS}; ++shift) sums[shift] = sums[shift] + times(pixels[shift], term);
        }}
    #undef times
    wp::mat_t<{SHIFTS}, 16, float> result;
    for (int shift = 0; shift < {SHIFTS}; ++shift) *(Lanes*)result.data[shift] = sums[shift];
    return result;
"""


@wp.func_native(_CORRELATE)
def correlate(terms: Terms, evidence: wp.array[vec16], corner: int, width: int) -> Sums:
    """Lane by lane, the sum of the terms times the evidence, for one row of shifts."""


@wp.func
def score_outline(
    template: Template, evidence: wp.array[vec16], corner: int, width: int, scores: wp.array[float], first: int
) -> wp.vec2:
    """By the squared difference between the rendered coverage and the seen one, over the pixels that are known.

    Returns the patch's weight, and how clear the frame is there.
    """
    terms = Terms()
    inside = float(0.0)
    squares = float(0.0)
    for i in range(SIDE * SIDE):
        alpha = template[i, 3]
        inside += alpha
        squares += alpha * alpha
        terms[i, KNOWN] = 1.0
        terms[i, KNOWN + 1] = alpha
        terms[i, OWN] = alpha
        terms[i, OWN + 1] = 1.0
    area = float(SIDE * SIDE)
    variance = (squares - inside * inside / area) / area + 0.02
    result = wp.vec2(wp.smoothstep(0.03, 0.12, variance), 0.0)
    for y in range(SHIFTS):
        row = correlate(terms, evidence, corner + y * width, width)
        for x in range(SHIFTS):
            known = row[x, KNOWN]
            within = row[x, KNOWN + 1]
            error = within * squares / inside - 2.0 * row[x, OWN] + row[x, OWN + 1]
            clear = wp.smoothstep(0.2, 0.55, wp.min(within / inside, (known - within) / (area - inside + 1.0e-3)))
            misfit = wp.clamp(error / (variance * known + 1.0e-3), 0.0, 4.0)
            scores[first + y * SHIFTS + x] = clear * wp.exp(-SHARPNESS_OF_OUTLINE * misfit)
            if x == REACH and y == REACH:
                result[1] = clear
    return result


@wp.func
def score_pattern(
    template: Template, evidence: wp.array[vec16], corner: int, width: int, scores: wp.array[float], first: int
) -> wp.vec2:
    """By the correlation of tones, over the pixels that show the object in both. Returns as `score_outline`."""
    terms = Terms()
    area = float(1.0e-3)
    total = wp.vec3()
    squares = float(0.0)
    for i in range(SIDE * SIDE):
        alpha = template[i, 3]
        own = wp.vec3(template[i, 0], template[i, 1], template[i, 2])
        area += alpha
        total += own * alpha
        squares += wp.length_sq(own) * alpha
        for c in range(3):
            terms[i, c] = own[c] * alpha
            terms[i, 3 + c] = alpha
            terms[i, SHOWS + c] = own[c] * alpha
        terms[i, SHOWS + 3] = alpha
        terms[i, SHOWS + 4] = wp.length_sq(own) * alpha
        terms[i, TONE_SQUARED] = alpha
    spread = wp.sqrt(wp.max(squares / area - wp.length_sq(total / area), 0.0))
    result = wp.vec2(wp.smoothstep(0.3, 1.7, spread / FAINT) * wp.smoothstep(6.0, 30.0, area), 0.0)
    if result[0] < 0.05:
        return wp.vec2()
    noise = 0.1 * FAINT * FAINT
    for y in range(SHIFTS):
        row = correlate(terms, evidence, corner + y * width, width)
        for x in range(SHIFTS):
            count = row[x, SHOWS + 3] + 1.0e-3
            each = 1.0 / count
            seen = wp.vec3(row[x, 3], row[x, 4], row[x, 5]) * each
            expected = wp.vec3(row[x, SHOWS], row[x, SHOWS + 1], row[x, SHOWS + 2]) * each
            spreads = wp.max(row[x, TONE_SQUARED] * each - wp.length_sq(seen), 0.0) + noise
            spreads *= wp.max(row[x, SHOWS + 4] * each - wp.length_sq(expected), 0.0) + noise
            together = (row[x, 0] + row[x, 1] + row[x, 2]) * each - wp.dot(seen, expected)
            clear = wp.smoothstep(0.3, 0.7, count / area)
            misfit = wp.max(1.0 - together / wp.sqrt(spreads), 0.0)
            scores[first + y * SHIFTS + x] = clear * wp.exp(-SHARPNESS_OF_PATTERN * misfit)
            if x == REACH and y == REACH:
                result[1] = clear
    return result
