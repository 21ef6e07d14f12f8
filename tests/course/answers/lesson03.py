"""What students write in lesson 3."""

import jax
import jax.numpy as jnp
import numpy as np
from course.answers.lesson00 import length_of, rows_of
from course.answers.marking import earlier, right, wrong

right("3.1")(312.5)
right("3.1")(313)
wrong("3.1", "GB")(335.5)
wrong("3.1", "four bytes")(78)


def padded(array, chunk, mode="edge"):
    return jnp.pad(array, [(0, -len(array) % chunk)] + [(0, 0)] * (array.ndim - 1), mode)


def in_chunks(rows, chunk, pad=padded):
    return jax.tree.map(lambda a: pad(a, chunk).reshape(-1, chunk, *a.shape[1:]), rows)


def joined(results, count):
    return jax.tree.map(lambda a: a.reshape(-1, *a.shape[2:])[:count], results)


@right("3.2")
def scans_over_padded_chunks(fn, rows, chunk):
    body = jax.remat(lambda _, some: (None, fn(some)))
    return joined(jax.lax.scan(body, None, in_chunks(rows, chunk))[1], length_of(rows))


@right("3.2")
def gathers_inside_the_loop(fn, rows, chunk):
    count = length_of(rows)

    @jax.checkpoint
    def from_row(start):
        return fn(rows_of(rows, (start + jnp.arange(chunk)) % count))

    return joined(jax.lax.map(from_row, jnp.arange(0, count, chunk)), count)


@wrong("3.2", "exactly `chunk` rows")
def makes_that_many_chunks(fn, rows, chunk):
    chunks = jax.tree.map(lambda a: padded(a, chunk).reshape(chunk, -1, *a.shape[1:]), rows)
    return joined(jax.lax.map(jax.checkpoint(fn), chunks), length_of(rows))


@wrong("3.2", "exactly `chunk` rows")
def always_takes_64(fn, rows, chunk):
    return earlier.map_in_chunks(fn, rows, 64)


@wrong("3.2", "exactly `chunk` rows")
def passes_the_short_rest(fn, rows, chunk):
    whole = length_of(rows) // chunk * chunk
    most = earlier.map_in_chunks(fn, rows_of(rows, slice(whole)), chunk)
    rest = fn(rows_of(rows, slice(whole, None)))
    return jax.tree.map(lambda a, b: jnp.concatenate([a, b]), most, rest)


@wrong("3.2", "`batch_size`")
def leaves_it_to_batch_size(fn, rows, chunk):
    return jax.lax.map(jax.checkpoint(fn), rows, batch_size=chunk)


@wrong("3.2", "`batch_size`")
def gives_each_row_an_axis(fn, rows, chunk):
    one = jax.checkpoint(lambda row: rows_of(fn(rows_of(row, None)), 0))
    return jax.lax.map(one, rows, batch_size=chunk)


@wrong("3.2", "any pytree")
def knows_only_dicts(fn, rows, chunk):
    results = jax.lax.map(jax.checkpoint(fn), in_chunks(rows, chunk))
    return {name: joined(array, length_of(rows)) for name, array in results.items()}


@wrong("3.2", "whole numbers")
def pads_with_float_ones(fn, rows, chunk):
    def pad(array, chunk):
        return jnp.concatenate([array, jnp.ones((-len(array) % chunk, *array.shape[1:]))])

    return joined(jax.lax.map(jax.checkpoint(fn), in_chunks(rows, chunk, pad)), length_of(rows))


@wrong("3.2", "`vmap`")
def maps_all_chunks_at_once(fn, rows, chunk):
    return joined(jax.vmap(jax.checkpoint(fn))(in_chunks(rows, chunk)), length_of(rows))


@wrong("3.2", "unrolled")
def loops_in_python(fn, rows, chunk):
    chunks = in_chunks(rows, chunk)
    results = [jax.checkpoint(fn)(rows_of(chunks, i)) for i in range(length_of(chunks))]
    return jax.tree.map(lambda *parts: jnp.concatenate(parts)[: length_of(rows)], *results)


@right("3.3")
def sample_by_sample(alpha):
    light, weights = 1, []
    for column in np.asarray(alpha).T:
        weights.append(light * column)
        light = light * (1 - column)
    return np.stack(weights, axis=1)


@right("3.3")
def as_the_light_that_is_lost(alpha):
    return -jnp.diff(jnp.cumprod(1 - alpha, axis=-1), prepend=1.0)


@wrong("3.3", "solid sample")
def divides_with_an_epsilon(alpha):
    return alpha * jnp.cumprod(1 - alpha, axis=-1) / (1 - alpha + 1e-10)


@wrong("3.3", "1, not 0")
def pads_the_product_with_zero(alpha):
    return alpha * jnp.pad(jnp.cumprod(1 - alpha, axis=-1)[:, :-1], ((0, 0), (1, 0)))


def uniform_for(numbers, key, samples):
    return jax.vmap(lambda n: jax.random.uniform(jax.random.fold_in(key, n), (samples,)))(numbers)


@right("3.4")
def folds_the_ray_in_first(key, step, ray_ids, samples):
    keys = [jax.random.fold_in(jax.random.fold_in(key, ray), step) for ray in ray_ids]
    return jnp.stack([jax.random.uniform(own, (samples,)) for own in keys])


@right("3.4")
def folds_the_step_in_once(key, step, ray_ids, samples):
    return uniform_for(ray_ids, jax.random.fold_in(key, step), samples)


@wrong("3.4", "place in the chunk")
def numbers_the_rays_of_all_steps(key, step, ray_ids, samples):
    return uniform_for(step * len(ray_ids) + ray_ids, key, samples)


@wrong("3.4", "one number at a time")
def allows_a_thousand_rays_a_step(key, step, ray_ids, samples):
    return uniform_for(1000 * step + ray_ids, key, samples)


@wrong("3.4", "under `jit`")
def makes_python_numbers_of_the_ids(key, step, ray_ids, samples):
    return folds_the_ray_in_first(key, step, [int(ray) for ray in ray_ids], samples)
