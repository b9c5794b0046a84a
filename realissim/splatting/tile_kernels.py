"""What `blend_kernels` does, but without normals and only on the CPU, where that is faster.

Eight pixels, four wide and two high, are blended at a time. A splat in a small picture covers few such tiles.
"""

import warp as wp

from realissim.splatting.blend_kernels import BAND
from realissim.splatting.raster_kernels import CHUNK, MAX_ALPHA, MIN_ALPHA, Splat, Viewport, vec8

wp.set_module_options({"enable_backward": False, "fast_math": True})

TILE_FLOATS = 48

_TYPES = """
    typedef float lanes __attribute__((ext_vector_type(8), aligned(4)));
    typedef int ids __attribute__((ext_vector_type(8), aligned(4)));
    struct Tile { lanes red, green, blue, depth, alpha; ids label; };
"""

_BLEND = f"""
#if defined(__clang__) && !defined(__CUDA_ARCH__)
{{
    #pragma clang fp contract(fast)
    {_TYPES}
    const lanes columns = {{0, 1, 2, 3, 0, 1, 2, 3}}, rows = {{0, 0, 0, 0, 1, 1, 1, 1}};
    const lanes none = 0.0f, most = {MAX_ALPHA}f;
    const float xx = splat.conic[0] / -32.0f, xy = splat.conic[1] / -16.0f, yy = splat.conic[2] / -32.0f;
    const float red = splat.values[0], green = splat.values[1], blue = splat.values[2], depth = splat.values[6];
    const float slope_x = splat.depth_slope[0], slope_y = splat.depth_slope[1], opacity = splat.opacity;
    const float center_x = splat.center[0], center_y = splat.center[1] - band_top;
    const int first = splat.left >> 2, end = (splat.right + 3) >> 2, label = splat.label;
    Tile* const band = (Tile*)tiles.data;
    for (int row = (top - band_top) >> 1; row < (bottom - band_top + 1) >> 1; ++row) {{
        const lanes dy = rows + (2 * row - center_y), shear = xy * dy, rest = yy * dy * dy;
        const lanes row_depth = depth + slope_y * dy;
        for (int column = first; column < end; ++column) {{
            const lanes dx = columns + (4 * column - center_x);
            lanes t = (xx * dx + shear) * dx + rest;  // a sixteenth of the exponent, as in `falloff`
            t = t < -0.5f ? none - 0.5f : t;
            t = (1.0f + t) + (t * t) * ((0.5f + t * (1.0f / 6.0f)) + (t * t) * (1.0f / 24.0f));
            t *= t, t *= t, t *= t;
            t *= t * opacity;
            t = t < {MIN_ALPHA}f ? none : t < most ? t : most;
            Tile& tile = band[row * across + column];
            const lanes before = tile.alpha, weights = t * (1.0f - before), after = before + weights;
            tile.label |= (before < 0.5f) & (after >= 0.5f) & label;
            tile.red += red * weights, tile.green += green * weights, tile.blue += blue * weights;
            tile.depth += (row_depth + slope_x * dx) * weights;
            tile.alpha = after;
        }}
    }}
}}
#endif
"""

_HAND_OVER = f"""
#if defined(__clang__) && !defined(__CUDA_ARCH__)
    {_TYPES}
    Tile* const band = (Tile*)tiles.data;
    for (int y = 0; y < height; ++y) {{
        lanes* const row = (lanes*)pixels.data + origin + y * width;
        int* const names = labels.data + origin + y * width;
        for (int x = 0; x < width; ++x) {{
            const float* const own = (const float*)&band[(y >> 1) * across + (x >> 2)] + 4 * (y & 1) + (x & 3);
            row[x] = (lanes){{own[0], own[8], own[16], 0, 0, 0, own[24], own[32]}};
            __builtin_memcpy(names + x, own + 40, sizeof(int));
        }}
    }}
    __builtin_memset(band, 0, sizeof(Tile) * across * ((height + 1) >> 1));
#endif
"""


@wp.func_native(_BLEND)
def blend_splat(splat: Splat, top: int, bottom: int, band_top: int, across: int, tiles: wp.array[float]) -> None:
    """Into the tiles of one band, of which there are `across` in a row."""


@wp.func_native(_HAND_OVER)
def hand_over(
    origin: int,
    width: int,
    height: int,
    across: int,
    tiles: wp.array[float],
    pixels: wp.array[vec8],
    labels: wp.array[int],
) -> None:
    """Moves a band into the pixels from `origin` on, and leaves its tiles clear."""


@wp.kernel
def blend_tiles(
    views: wp.array[Viewport],
    view_count: wp.array[int],
    splats: wp.array[Splat],
    order: wp.array[wp.vec2i],
    totals: wp.array[int],
    tiles: wp.array[float],
    pixels: wp.array[vec8],
    labels: wp.array[int],
) -> None:
    """One thread does all bands of all views in the same tiles, which so stay in the cache."""
    for index in range(view_count[0]):
        view = views[index]
        across = (view.width + 3) // 4
        first = view.first_job * CHUNK
        for top in range(0, view.height, BAND):
            bottom = wp.min(top + BAND, view.height)
            for rank in range(first, first + totals[index]):
                slot = order[rank][1]
                start = wp.max(splats[slot].top, top)
                end = wp.min(splats[slot].bottom, bottom)
                if start < end:
                    blend_splat(splats[slot], start, end, top, across, tiles)
            hand_over(view.first_pixel + top * view.width, view.width, bottom - top, across, tiles, pixels, labels)
