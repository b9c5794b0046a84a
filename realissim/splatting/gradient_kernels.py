"""Blends sorted splats over a background, and takes a loss on the picture back to each splat."""

import warp as wp

from realissim.splatting.raster_kernels import MAX_ALPHA, MIN_ALPHA

wp.set_module_options({"enable_backward": False, "fast_math": True})


@wp.struct
class Flat:
    """A Gaussian in the image, or the gradient with respect to one."""

    center: wp.vec2
    conic: wp.vec3  # xx, xy, yy of the inverse covariance
    opacity: float
    color: wp.vec3
    reach: wp.vec2  # px; in a gradient, the first is the sum of the splat's weights in the pixels


@wp.func
def alpha_at(splat: Flat, offset: wp.vec2) -> float:
    power = 0.5 * (splat.conic[0] * offset[0] * offset[0] + splat.conic[2] * offset[1] * offset[1])
    power += splat.conic[1] * offset[0] * offset[1]
    if power > 5.6:
        return 0.0
    alpha = wp.min(splat.opacity * wp.exp(-power), MAX_ALPHA)
    return wp.where(alpha < MIN_ALPHA, 0.0, alpha)


@wp.func
def bounds(splat: Flat, width: int, height: int) -> wp.vec4i:
    low = splat.center - splat.reach
    high = splat.center + splat.reach
    return wp.vec4i(
        wp.max(int(wp.ceil(low[0])), 0),
        wp.min(int(wp.floor(high[0])) + 1, width),
        wp.max(int(wp.ceil(low[1])), 0),
        wp.min(int(wp.floor(high[1])) + 1, height),
    )


@wp.kernel
def blend_forward(splats: wp.array[Flat], count: int, pixels: wp.array2d[wp.vec4]) -> None:
    """Front to back into zeroed pixels: the colour times alpha, and alpha."""
    for index in range(count):
        splat = splats[index]
        box = bounds(splat, pixels.shape[1], pixels.shape[0])
        for y in range(box[2], box[3]):
            for x in range(box[0], box[1]):
                alpha = alpha_at(splat, wp.vec2(float(x), float(y)) - splat.center)
                pixel = pixels[y, x]
                pixels[y, x] = pixel + wp.vec4(splat.color[0], splat.color[1], splat.color[2], 1.0) * (
                    alpha * (1.0 - pixel[3])
                )


@wp.kernel
def blend_backward(
    splats: wp.array[Flat],
    count: int,
    slopes: wp.array2d[wp.vec3],
    remaining: wp.array2d[wp.vec2],
    gradients: wp.array[Flat],
) -> None:
    """`slopes` is d loss / d colour. `remaining` starts as (slope . the finished colour, 1), and is used up."""
    for index in range(count):
        splat = splats[index]
        box = bounds(splat, slopes.shape[1], slopes.shape[0])
        gradient = Flat()
        for y in range(box[2], box[3]):
            for x in range(box[0], box[1]):
                offset = wp.vec2(float(x), float(y)) - splat.center
                alpha = alpha_at(splat, offset)
                if alpha > 0.0:
                    slope = slopes[y, x]
                    light = remaining[y, x][1]
                    own = wp.dot(slope, splat.color) * light
                    behind = remaining[y, x][0] - own * alpha
                    remaining[y, x] = wp.vec2(behind, light * (1.0 - alpha))
                    gradient.color += slope * (alpha * light)
                    gradient.reach += wp.vec2(alpha * light, 0.0)
                    if alpha < MAX_ALPHA:
                        by_log = alpha * (own - behind / (1.0 - alpha))
                        gradient.opacity += by_log / splat.opacity
                        gradient.center += by_log * wp.vec2(
                            splat.conic[0] * offset[0] + splat.conic[1] * offset[1],
                            splat.conic[1] * offset[0] + splat.conic[2] * offset[1],
                        )
                        gradient.conic -= by_log * wp.vec3(
                            0.5 * offset[0] * offset[0], offset[0] * offset[1], 0.5 * offset[1] * offset[1]
                        )
        gradients[index] = gradient
