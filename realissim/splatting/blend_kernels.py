"""Blends sorted splats front to back. A pixel's label is that of the splat with which it becomes half covered."""

import math

import warp as wp

from realissim.splatting.raster_kernels import CHUNK, MAX_ALPHA, MIN_ALPHA, Splat, Viewport, vec8

wp.set_module_options({"enable_backward": False, "fast_math": True})

BAND = 64  # image rows that one thread blends

# What `blend_plainly` does, four pixels at a time in Clang's vector types. Warp's own loops do not vectorise.
_IN_LANES = f"""
#if defined(__clang__) && !defined(__CUDA_ARCH__)
    typedef float pixel __attribute__((ext_vector_type(8), aligned(4)));
    typedef float lanes __attribute__((ext_vector_type(4)));
    typedef int ids __attribute__((ext_vector_type(4), aligned(4)));
    if (width < 4) return false;
    const pixel values = *(const pixel*)&splat.values, depth_lane = {{0, 0, 0, 0, 0, 0, 1, 0}};
    const lanes steps = {{0, 1, 2, 3}}, none = 0.0f, most = {MAX_ALPHA}f;
    const float xx = 0.5f * splat.conic[0], xy = splat.conic[1], yy = 0.5f * splat.conic[2], opacity = splat.opacity;
    const float slope_x = splat.depth_slope[0], slope_y = splat.depth_slope[1];
    const float center_x = splat.center[0], center_y = splat.center[1];
    const int first = splat.left, end = splat.right, label = splat.label;
    for (int y = top; y < bottom; ++y) {{
        const float dy = y - center_y;
        int left = first, right = end;
        if (right - left > 8) {{
            const float middle = center_x - 0.5f * xy / xx * dy;
            const float room = ({-math.log(MIN_ALPHA)}f - (yy - 0.25f * xy * xy / xx) * dy * dy) / xx;
            if (room < 0.0f) continue;
            const float reach = __builtin_sqrtf(room);
            if (middle - reach > left) left = (int)(middle - reach < right ? middle - reach : right) + 1;
            if (middle + reach + 1.0f < right) right = middle + reach > -1.0f ? (int)(middle + reach + 1.0f) : 0;
        }}
        pixel* row = (pixel*)pixels.data + origin + y * width;
        int* names = labels.data + origin + y * width;
        for (int next = left; next < right; next += 4) {{
            // Always four pixels, since loops of uneven length cost more than the idle lanes.
            const int x = next < width - 4 ? next : width - 4;
            const lanes dx = steps + (x - center_x);
            lanes t = ((xx * dx + xy * dy) * dx + yy * dy * dy) * (-1.0f / 16.0f);
            t = t < -0.5f ? none - 0.5f : t;
            t = 1.0f + t * (1.0f + t * (0.5f + t * (1.0f / 6.0f + t * (1.0f / 24.0f))));
            t *= t, t *= t, t *= t;
            t *= t * opacity;
            t = ((t < {MIN_ALPHA}f) | (steps < (float)(next - x))) ? none : t < most ? t : most;
            const lanes depths = slope_x * dx + slope_y * dy;
            const lanes before = {{row[x].s7, row[x + 1].s7, row[x + 2].s7, row[x + 3].s7}};
            const lanes weights = t * (1.0f - before);
            *(ids*)(names + x) |= (before < 0.5f) & (before + weights >= 0.5f) & label;
            for (int i = 0; i < 4; ++i) row[x + i] += (values + depth_lane * depths[i]) * weights[i];
        }}
    }}
    return true;
#else
    return false;
#endif
"""


@wp.func_native(_IN_LANES)
def blend_in_lanes(  # type: ignore[empty-body]
    splat: Splat, top: int, bottom: int, origin: int, width: int, pixels: wp.array[vec8], labels: wp.array[int]
) -> bool:
    """False, with nothing done, where there are no vector types."""


@wp.func
def falloff(power: float) -> float:
    """exp(-power) to 0.1% for |power| <= 6, without a library call."""
    x = power * (-1.0 / 16.0)
    y = 1.0 + x * (1.0 + x * (0.5 + x * (1.0 / 6.0 + x * (1.0 / 24.0))))
    y = y * y
    y = y * y
    y = y * y
    return y * y


@wp.func
def blend_plainly(
    splat: Splat, top: int, bottom: int, origin: int, width: int, pixels: wp.array[vec8], labels: wp.array[int]
) -> None:
    limit = wp.log(splat.opacity / MIN_ALPHA)
    shear = splat.conic[1] / splat.conic[0]
    row_conic = 0.5 * (splat.conic[2] - splat.conic[1] * shear)
    half_conic = 0.5 * splat.conic[0]
    shrink = wp.exp(-splat.conic[0])
    depth_step = vec8(0.0, 0.0, 0.0, 0.0, 0.0, 0.0, splat.depth_slope[0], 0.0)
    for y in range(top, bottom):
        # The span of this row in which alpha reaches MIN_ALPHA.
        dy = float(y) - splat.center[1]
        row_power = row_conic * dy * dy
        if row_power > limit:
            continue
        middle = splat.center[0] - shear * dy
        reach = wp.sqrt((limit - row_power) / half_conic)
        left = wp.max(int(wp.ceil(middle - reach)), splat.left)
        right = wp.min(int(wp.floor(middle + reach)) + 1, splat.right)
        row = origin + y * width
        # Along a row, each alpha is the last times a ratio that itself shrinks by a constant factor.
        dx = float(left) - middle
        alpha = splat.opacity * falloff(row_power + half_conic * dx * dx)
        ratio = falloff(wp.min(half_conic * (2.0 * dx + 1.0), 8.0))
        values = splat.values
        values[6] = values[6] + wp.dot(splat.depth_slope, wp.vec2(float(left) - splat.center[0], dy))
        for at in range(row + left, row + right):
            covered = pixels[at][7]
            weight = wp.min(alpha, MAX_ALPHA) * (1.0 - covered)
            labels[at] = wp.where(covered < 0.5, wp.where(covered + weight >= 0.5, splat.label, 0), labels[at])
            pixels[at] = pixels[at] + values * weight
            values += depth_step
            alpha *= ratio
            ratio *= shrink


@wp.kernel
def blend(
    views: wp.array[Viewport],
    splats: wp.array[Splat],
    order: wp.array[wp.vec2i],
    totals: wp.array[int],
    pixels: wp.array[vec8],
    labels: wp.array[int],
) -> None:
    index, band = wp.tid()
    view = views[index]
    top = band * BAND
    bottom = wp.min(top + BAND, view.height)
    if top >= bottom:
        return
    for cleared in range(view.first_pixel + top * view.width, view.first_pixel + bottom * view.width):
        pixels[cleared] = vec8(0.0)
        labels[cleared] = 0
    first = view.first_job * CHUNK
    for rank in range(first, first + totals[index]):
        slot = order[rank][1]
        start = wp.max(splats[slot].top, top)
        end = wp.min(splats[slot].bottom, bottom)
        if start < end:
            if not blend_in_lanes(splats[slot], start, end, view.first_pixel, view.width, pixels, labels):
                blend_plainly(splats[slot], start, end, view.first_pixel, view.width, pixels, labels)
