"""What students write for lesson 11."""

import itertools

import jax.numpy as jnp
import numpy as np
from course.answers.marking import earlier, right, wrong

PRIMES = np.array([1, 2654435761, 805459861], np.uint32)


@right("11.1")
def mixes_in_a_loop(corners, entries):
    mixed = jnp.zeros(corners.shape[:-1], jnp.uint32)
    for axis, prime in enumerate(PRIMES):
        mixed ^= corners[..., axis] * prime
    return jnp.mod(mixed, entries).astype(jnp.int32)


@wrong("11.1", "power of two")
def masks_the_low_bits(corners, entries):
    return jnp.bitwise_xor.reduce(corners * PRIMES, axis=-1) & (entries - 1)


@wrong("11.1", "unsigned")
def mixes_signed_numbers(corners, entries):
    return jnp.bitwise_xor.reduce((corners * PRIMES).astype(jnp.int32), axis=-1) % entries


@wrong("11.1", "shape")
def takes_only_a_list_of_corners(corners, entries):
    products = corners * PRIMES
    return (products[:, 0] ^ products[:, 1] ^ products[:, 2]) % entries


def levels(tables, resolutions, points, weight=lambda place, corner: 1 - abs(place - corner)):
    found = []
    for table, resolution in zip(tables, resolutions, strict=True):
        place, total = (points / 2 + 0.5) * resolution, 0
        for offset in itertools.product([0, 1], repeat=3):
            corner = jnp.floor(place) + np.array(offset)
            rows = earlier.spatial_hash(corner.astype(jnp.uint32), len(table))
            total += weight(place, corner).prod(axis=-1, keepdims=True) * table[rows]
        found.append(total)
    return found


@right("11.2")
def loops_over_the_corners(tables, resolutions, points):
    return jnp.hstack(levels(tables, resolutions, points))


@wrong("11.2", "first level's features")
def interleaves_the_levels(tables, resolutions, points):
    return jnp.stack(levels(tables, resolutions, points), axis=-1).reshape(len(points), -1)


@wrong("11.2", "whole position")
def weighs_with_ceil_and_floor(tables, resolutions, points):
    def weight(place, corner):
        return jnp.where(corner > place, place - jnp.floor(place), jnp.ceil(place) - place)

    return jnp.hstack(levels(tables, resolutions, points, weight))
