"""Finds the bodies that two links hold between them.

Measured fingers stop at the real object's width, which says nothing of their force, and the twin's object is a little
wider or narrower. So links that oppose each other press with a set force, however deep their shapes overlap it.
"""

import warp as wp

from realissim.physics.collision_kernels import GRIP_SLACK, end_of_pair
from realissim.physics.layout_kernels import Contact, ModelArrays, is_link

wp.set_module_options({"enable_backward": False})

OPPOSED = wp.constant(-0.75)  # cosine between the two normals
PAD_SINKING = wp.constant(3.0e-4)  # m by which the deepest contact of each is squeezed...
PAD_WEIGHTS = wp.constant(10.0)  # ...which takes this many times the body's weight


@wp.func
def deepest_of(contacts: wp.array[Contact], first: int, end: int) -> Contact:
    deepest = int(first)
    for index in range(first, end):
        if contacts[index].gap < contacts[deepest].gap:
            deepest = index
    return contacts[deepest]


@wp.func
def find_grips(model: ModelArrays, contacts: wp.array[Contact], count: int) -> None:
    first = int(0)
    while first < count:
        end = end_of_pair(contacts, first, count)
        if is_link(model, contacts[first].other):
            own = deepest_of(contacts, first, end)
            play = float(GRIP_SLACK)
            start = int(0)
            while start < count:
                stop = end_of_pair(contacts, start, count)
                if start != first and contacts[start].body == own.body and is_link(model, contacts[start].other):
                    facing = deepest_of(contacts, start, stop)
                    if wp.dot(own.normal, facing.normal) < OPPOSED:
                        play = wp.min(play, own.gap + facing.gap)
                start = stop
            if play < GRIP_SLACK:
                for index in range(first, end):
                    if wp.dot(contacts[index].normal, own.normal) > -OPPOSED:
                        contacts[index].gripped = 1
                        contacts[index].pad_gap = contacts[index].gap - 0.5 * play - PAD_SINKING
        first = end
