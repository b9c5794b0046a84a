"""Gives each view its own colours, between projecting and blending."""

import warp as wp

from realissim.splatting.raster_kernels import CHUNK, Chunk, Job, Splat

wp.set_module_options({"enable_backward": False})


@wp.kernel
def tint(
    chunks: wp.array[Chunk],
    jobs: wp.array[Job],
    counts: wp.array[int],
    tints: wp.array[wp.vec3],
    parts: wp.array[int],
    splats: wp.array[Splat],
) -> None:
    """`tints` has a row of `parts[0]` factors for each view."""
    index = wp.tid()
    factor = tints[jobs[index].view * parts[0] + chunks[jobs[index].chunk].label - 1]
    for slot in range(index * CHUNK, index * CHUNK + counts[index]):
        splat = splats[slot]
        values = splat.values
        for channel in range(3):
            values[channel] = values[channel] * factor[channel]
        splat.values = values
        splats[slot] = splat
