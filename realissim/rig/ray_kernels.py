"""Casts rays at convex solids, and from what they hit towards the sun. All is in the world. For the CPU only."""

import warp as wp

wp.set_module_options({"enable_backward": False})

TILE = 8  # px


@wp.struct
class View:
    eye: wp.vec3
    rays: wp.mat33  # from (u, v, 1) to a direction
    spread: float  # rad between a tile's middle and its corners, at most
    sun: wp.vec3  # towards it
    fill: wp.vec3  # likewise; it casts no shadow
    strengths: wp.vec3  # of ambient, sun and fill light
    table: wp.vec4  # least x and y, greatest x and y


@wp.struct
class Solid:
    """What lies behind its planes and, if it has a radius, within that of its axis, or else of its centre."""

    center: wp.vec3
    axis: wp.vec3  # zero for a ball
    radius: float
    bound: float  # the radius of a ball around it
    color: wp.vec3  # 0..255
    first_plane: int
    end_plane: int


# Eight rays at a time, four in each of two pixels, in Clang's vector types. Warp's own loops do not vectorise.
_TILE = f"""
#if !defined(__CUDA_ARCH__)
    typedef float lanes __attribute__((ext_vector_type(8)));
    typedef int flags __attribute__((ext_vector_type(8)));
    struct trio {{ lanes x, y, z; }};
    #define ANY(each) __builtin_reduce_or(each)
    #define MAX(a, b) __builtin_elementwise_max((lanes)(a), (lanes)(b))
    #define DOT(a, b) (a.x * b.x + a.y * b.y + a.z * b.z)
    #define ALONG(a, b) (a.x * b[0] + a.y * b[1] + a.z * b[2])
    #define PLUS(a, t, b) trio{{a.x + (t) * b.x, a.y + (t) * b.y, a.z + (t) * b.z}}
    #define EVERY(v) trio{{(lanes)v[0], (lanes)v[1], (lanes)v[2]}}
    const lanes none = 0.0f, miss = 1e6f;
    const trio eye = EVERY(view.eye), sun = EVERY(view.sun);

    auto ray_through = [&](const lanes& u, const lanes& v) __attribute__((always_inline)) {{
        const auto& m = view.rays.data;
        const trio d = {{m[0][0] * u + m[0][1] * v + m[0][2], m[1][0] * u + m[1][1] * v + m[1][2],
                        m[2][0] * u + m[2][1] * v + m[2][2]}};
        const lanes scale = 1.0f / __builtin_elementwise_sqrt(DOT(d, d));
        return trio{{d.x * scale, d.y * scale, d.z * scale}};
    }};
    // Which rays meet a solid, grown by `margin`, before `limit`. For those it sets `limit` and `normal`.
    auto meets = [&](int index, const trio& start, const trio& ray, float margin, lanes& limit, trio& normal)
        __attribute__((always_inline)) -> flags {{
        const auto& solid = solids.data[index];
        const trio origin = PLUS(start, -1.0f, EVERY(solid.center));
        const lanes along = DOT(origin, ray);
        flags hits = DOT(origin, origin) - along * along < (solid.bound + margin) * (solid.bound + margin);
        if (!ANY(hits)) return hits;
        lanes near = none, far = limit;
        trio face = {{none, none, none}};
        if (solid.radius > 0.0f) {{
            const trio axis = EVERY(solid.axis);
            const lanes height = DOT(origin, axis), climb = DOT(ray, axis);
            const trio aside = PLUS(origin, -height, axis), across = PLUS(ray, -climb, axis);
            const lanes slowness = 1.0f / MAX(DOT(across, across), 1e-12f), middle = -DOT(aside, across) * slowness;
            const trio closest = PLUS(aside, middle, across);
            const lanes room = (solid.radius + margin) * (solid.radius + margin) - DOT(closest, closest);
            if (!ANY(hits &= room > 0.0f)) return hits;
            const lanes half = __builtin_elementwise_sqrt(MAX(room * slowness, none));
            near = MAX(middle - half, none), far = -MAX(-far, -middle - half);
            const trio out = PLUS(aside, near, across);
            face = PLUS(face, 1.0f / solid.radius, out);
        }}
        for (int i = solid.first_plane; i < solid.end_plane; ++i) {{
            const auto& plane = planes.data[i];
            const lanes slope = ALONG(ray, plane), depth = plane[3] + margin - ALONG(origin, plane);
            const flags enters = slope < -1e-9f;
            const lanes at = depth / (enters ? slope : MAX(slope, 1e-9f));
            const flags later = enters & (at > near);
            near = later ? at : near, far = (~enters & (at < far)) ? at : far;
            face = {{later ? none + plane[0] : face.x, later ? none + plane[1] : face.y,
                    later ? none + plane[2] : face.z}};
        }}
        hits &= near < far;
        limit = hits ? near : limit;
        normal = {{hits ? face.x : normal.x, hits ? face.y : normal.y, hits ? face.z : normal.z}};
        return hits;
    }};

    // Bits for the solids that may be seen in this tile, and for those that may shade the table in it.
    int seen = 0, shading = 0;
    const trio middle = ray_through(none + (left + {(TILE - 1) / 2}f), none + (top + {(TILE - 1) / 2}f));
    const float steepness = MAX(-middle.z, 0.05f)[0], to_table = view.eye[2] / steepness;
    const trio spot = PLUS(eye, to_table, middle);
    trio unused = sun;
    for (int i = 0; i < solids.shape[0]; ++i) {{
        const float furthest = wp::length(wp::sub(solids.data[i].center, view.eye)) + solids.data[i].bound;
        lanes limit = miss, height = miss;
        seen |= meets(i, eye, middle, view.spread * furthest, limit, unused)[0] & 1 << i;
        shading |= meets(i, spot, sun, 1.2f * view.spread * to_table / steepness, height, unused)[0] & 1 << i;
    }}
    if (!(seen | shading)) return;

    const lanes us = {{-0.125f, 0.375f, 0.125f, -0.375f, 0.875f, 1.375f, 1.125f, 0.625f}};
    const lanes vs = {{-0.375f, -0.125f, 0.375f, 0.125f, -0.375f, -0.125f, 0.375f, 0.125f}};
    const float ambient = view.strengths[0], sunlight = view.strengths[1], fill = view.strengths[2];
    const float dim = ambient + fill * wp::max(view.fill[2], 0.0f), shade = dim / (dim + sunlight * view.sun[2]);
    lanes own[3], room;  // what rays see: a solid's colour, or a share of the empty room's
    auto cast = [&](const lanes& u, const lanes& v) {{
        const trio ray = ray_through(u, v);
        lanes distance = view.eye[2] / MAX(-ray.z, 1e-5f), colors[3] = {{none, none, none}};
        trio normal = {{none, none, none + 1.0f}};
        flags is_solid = 0, is_shaded = 0;
        for (int rest = seen; rest; rest &= rest - 1) {{
            const int i = __builtin_ctz(rest);
            const flags hits = meets(i, eye, ray, 0.0f, distance, normal);
            is_solid |= hits;
            for (int c = 0; c < 3; ++c) colors[c] = hits ? none + solids.data[i].color[c] : colors[c];
        }}
        const trio surface = PLUS(eye, distance, ray), point = PLUS(surface, 1e-4f, normal);
        const lanes facing = MAX(DOT(normal, sun), none);
        const int shaders = ANY(is_solid & (facing > 0.0f)) ? ~(~0u << solids.shape[0]) : shading;
        for (int rest = shaders; rest; rest &= rest - 1) {{
            lanes limit = miss;
            is_shaded |= meets(__builtin_ctz(rest), point, sun, 0.0f, limit, unused);
        }}
        const lanes light = ambient + fill * MAX(ALONG(normal, view.fill), none)
            + (is_shaded ? none : sunlight * facing);
        const flags on_table = (point.x > view.table[0]) & (point.y > view.table[1])
            & (point.x < view.table[2]) & (point.y < view.table[3]);
        room = is_solid ? none : (is_shaded & on_table) ? none + shade : none + 1.0f;
        for (int c = 0; c < 3; ++c) own[c] = -MAX(-light * colors[c], -255.0f);
    }};
    // Each block of 4x4 pixels starts with rays around its rim. If those all agree, they stand for the whole.
    const lanes rim = {{-0.5f, 1.5f, 3.5f, 3.5f, 3.5f, 1.5f, -0.5f, -0.5f}};
    for (int block = 0; block < {(TILE // 4) ** 2}; ++block) {{
        const int block_x = left + 4 * (block % {TILE // 4}), block_y = top + 4 * (block / {TILE // 4});
        cast(rim + (float)block_x, rim.s67012345 + (float)block_y);
        const lanes mark = own[0] + 1.1f * own[1] + 1.2f * own[2] + 1e3f * room;
        const bool is_even = !ANY(mark != mark[0]);
        if (is_even && room[0] == 1.0f) continue;
        for (int pair = 0; pair < 8; ++pair) {{
            const int x = block_x + 2 * (pair % 2), y = block_y + pair / 2;
            if (!is_even) cast(us + (float)x, vs + (float)y);
            for (int i = 0; i < 8 && x + i / 4 < picture.shape[1] && y < picture.shape[0]; i += 4) {{
                const float kept = room[i] + room[i + 1] + room[i + 2] + room[i + 3];
                for (int c = 0; c < 3; ++c) {{
                    auto& level = picture.data[3 * (y * picture.shape[1] + x + i / 4) + c];
                    level = (own[c][i] + own[c][i + 1] + own[c][i + 2] + own[c][i + 3] + kept * level) / 4.0f + 0.5f;
                }}
            }}
        }}
    }}
#endif
"""


@wp.func_native(_TILE)
def draw_tile(
    view: View, solids: wp.array[Solid], planes: wp.array[wp.vec4], top: int, left: int, picture: wp.array3d[wp.uint8]
) -> None: ...


@wp.kernel
def draw(view: View, solids: wp.array[Solid], planes: wp.array[wp.vec4], picture: wp.array3d[wp.uint8]) -> None:
    """Over a `picture` of the empty room. `planes` are normals, and offsets from their solid's centre."""
    row, column = wp.tid()
    draw_tile(view, solids, planes, row * TILE, column * TILE, picture)
