"""Lesson 3: batching and memory."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from .check_helpers import KEEPS_ALL, REDOES_ALL, UNROLLED, Key, check_memory, compiled, some
from .checking import Exercise, Parts, Wrong

KEPT_GIB = 800 * 800 * 64 * 8 * 256 * 4 / 2**30

# Exercise 3.2

TOO_FEW = "Rows are missing. The last, short chunk has to be worked out too."
TOO_MANY = "There are too many rows. Cut the padding off the result."
NAN = (
    "The values are right, but the gradient is NaN: padding with zeros made `fn` divide by zero, "
    "and cutting those rows off doesn't undo that. Pad with copies of a real row."
)


NOT_CHUNKS = (
    "`fn` should always get exactly `chunk` rows, even at the end. "
    "(`lax.map` with a `batch_size` gives it one row at a time.)"
)
NO_LOOP = "`vmap` works on all the chunks at once, and saves no memory. Use `jax.lax.map`."
CONVERTS = "The padding has turned whole numbers, such as seeds, into floats. Copy a real row."
ONLY_DICTS = (
    "It works for dicts, but `rows` and the results may be any pytree, even one bare array. "
    "Use `jax.tree.map` and `jax.tree.leaves`."
)
WEIGHTS = some(3, 512, low=-1)


def table(count: int) -> dict[str, Any]:
    """Arrays of one, two and three axes, and of whole numbers too."""
    return {"x": some(count, 3, low=1, high=2), "id": np.arange(count), "m": some(count, 2, 2)}


def mapping(answer: Callable[..., Any], chunk: int, weights: Array, rows: Any) -> Any:
    def fn(rows: Any) -> dict[str, Array]:
        shapes = {name: array.shape for name, array in rows.items()}
        if shapes != {"x": (chunk, 3), "id": (chunk,), "m": (chunk, 2, 2)}:
            raise Wrong(NOT_CHUNKS)
        if not jnp.issubdtype(rows["id"].dtype, jnp.integer):
            raise Wrong(CONVERTS)
        hidden = jnp.sin(rows["x"] / jnp.linalg.norm(rows["x"], axis=-1, keepdims=True) @ weights)
        depth = hidden.mean(axis=-1) + rows["id"] + rows["m"][:, 0, 1]
        return {"rgb": hidden[:, :3], "depth": depth}

    return answer(fn, rows, chunk)


def try_mapping(answer: Callable[..., Any]) -> list[Any]:
    mapped = partial(mapping, answer, 4)
    count = len(jax.tree.leaves(jax.eval_shape(mapped, WEIGHTS, table(11)))[0])
    if count != 11:
        raise Wrong(TOO_FEW if count < 11 else TOO_MANY)
    gradient = jax.jit(jax.grad(lambda weights, rows: mapped(weights, rows)["depth"].sum()))
    if np.isnan(gradient(WEIGHTS, table(11))).any():
        raise Wrong(NAN)
    short, long = (jax.make_jaxpr(mapped)(WEIGHTS, table(n)) for n in (11, 43))
    if len(long.eqns) >= len(short.eqns) + 8:  # there are eight more chunks
        raise Wrong(UNROLLED)
    if "scan[" not in str(long):
        raise Wrong(NO_LOOP)

    check_memory(lambda weights, rows: mapped(weights, rows)["depth"], table(4002), 4002)
    cases = (4, 11), (5, 10), (4, 1)
    results = [jax.jit(partial(mapping, answer, size))(WEIGHTS, table(n)) for size, n in cases]
    return [*results, gradient(WEIGHTS, table(11))]


def try_other_trees(answer: Callable[..., Any]) -> Parts:
    x = jnp.asarray(some(7, 2))
    try:
        bare = answer(jnp.sin, x, 3)
        nested = answer(lambda rows: (rows[0], {"sum": rows[1]["x"].sum(-1)}), (x, {"x": x}), 3)
    except (AttributeError, IndexError, KeyError, TypeError):
        raise Wrong(ONLY_DICTS) from None
    return Parts({"the result for a bare array": bare, "the result for a nested tree": nested})


def padded_map(fn: Any, rows: Any, chunk: int, mode: str = "edge", cuts: bool = True) -> Any:
    count = len(jax.tree.leaves(rows)[0])

    def to_chunks(array: Array) -> Array:
        widths = [(0, -count % chunk)] + [(0, 0)] * (array.ndim - 1)
        return jnp.pad(array, widths, mode).reshape(-1, chunk, *array.shape[1:])

    results = jax.lax.map(fn, jax.tree.map(to_chunks, rows))
    return jax.tree.map(lambda a: a.reshape(-1, *a.shape[2:])[: count if cuts else None], results)


def without_the_rest(fn: Any, rows: Any, chunk: int) -> Any:
    return padded_map(fn, jax.tree.map(lambda a: a[: len(a) // chunk * chunk], rows), chunk)


# Exercise 3.3

ALPHA = np.array([[0.1, 0.5, 1.0, 0.3], [0.2, 0.0, 0.4, 0.6]], np.float32)


def in_front(clear: Array, first: float = 1.0) -> Array:
    return jnp.cumprod(clear, axis=-1).at[:, -1].set(first)[:, [3, 0, 1, 2]]


# Exercise 3.4

SAME_STEPS = "Every step gets the same numbers, so training visits the same points for ever."
SAME_RAYS = "All rays get the same numbers. Each needs a key of its own."
BY_POSITION = (
    "A ray's numbers depend on its place in the chunk, so the chunk size would change the "
    "gradient. Make each key from the ray's id."
)
COLLIDES = "A ray at step 1 gets another's numbers from step 0. Fold in one number at a time."
STRIDES = np.array([*10 ** np.arange(7), *2 ** np.arange(8, 21)])  # in `step * stride + id`
NO_SEED = "The numbers don't depend on `key`, so every seed would give the same run."


def try_jitter(answer: Callable[..., Array]) -> Array:
    key, ids = jax.random.key(0), jnp.arange(4)
    first, second = (np.asarray(answer(key, step, ids, 5)) for step in (0, 1))
    if first.shape != (4, 5):
        raise Wrong(f"For 4 rays and 5 samples the shape should be (4, 5), not {first.shape}.")
    many = np.sort(np.ravel(answer(key, 0, ids, 500)))
    for fault, message in [
        (np.array_equal(first, second), SAME_STEPS),
        (np.array_equal(first[0], first[1]), SAME_RAYS),
        (not np.array_equal(answer(key, 1, ids[2:], 5), second[2:]), BY_POSITION),
        ((answer(key, 0, jnp.asarray(STRIDES), 5) == second[0]).all(axis=-1).any(), COLLIDES),
        (np.array_equal(answer(jax.random.key(1), 0, ids, 5), first), NO_SEED),
        (
            np.abs(many - np.linspace(0, 1, many.size)).max() > 0.08,
            "The numbers should be uniform, from 0 to 1.",
        ),
    ]:
        if fault:
            raise Wrong(message)
    compiled([Key(0), 7, np.arange(4), 5])(answer)  # in a chunk of a compiled loop, ids are traced
    return jnp.array(True)


def jitter_from(key_of: Callable[..., Array]) -> Callable[..., Array]:
    return lambda key, step, ids, samples: jnp.stack(
        [jax.random.uniform(key_of(key, step, ray), (samples,)) for ray in ids]
    )


fold = jax.random.fold_in

EXERCISES = {
    "3.1": Exercise(
        right=KEPT_GIB,
        rtol=0.01,
        mistakes={
            "That is one point for each ray. The network runs at all 64 samples.": KEPT_GIB / 64,
            "That is one layer. The backward pass needs all eight at once.": KEPT_GIB / 8,
            "That counts numbers. Each takes four bytes.": KEPT_GIB / 4,
            "That is in GB, of 10**9 bytes. A GiB is 2**30.": KEPT_GIB * 2**30 / 1e9,
            "That is in MiB. A GiB is 2**30 bytes.": KEPT_GIB * 2**10,
            "That is in bytes. A GiB is 2**30 of them.": KEPT_GIB * 2**30,
            "That is one row of the image. It has 800 x 800 rays.": KEPT_GIB / 800,
        },
    ),
    "3.2": Exercise(
        observe=try_mapping,
        then=[try_other_trees],
        right=lambda fn, rows, chunk: padded_map(jax.checkpoint(fn), rows, chunk),
        atol=1e-3,
        mistakes={
            TOO_FEW: without_the_rest,
            TOO_MANY: partial(padded_map, cuts=False),
            NOT_CHUNKS: lambda fn, rows, chunk: jax.lax.map(fn, rows, batch_size=chunk),
            NAN: partial(padded_map, mode="constant"),
            KEEPS_ALL: padded_map,
            REDOES_ALL: lambda fn, rows, chunk: jax.checkpoint(
                lambda rows: padded_map(fn, rows, chunk)
            )(rows),
        },
    ),
    "3.3": Exercise(
        observe=lambda weights: weights(jnp.asarray(ALPHA)),
        right=lambda alpha: alpha * in_front(1 - alpha),
        mistakes={
            "Each sample still hides itself: its product must stop one sample earlier.": (
                lambda alpha: alpha * jnp.cumprod(1 - alpha, axis=-1)
            ),
            "Nothing is in front of the first sample, so its transmittance is 1, not 0.": (
                lambda alpha: alpha * in_front(1 - alpha, first=0.0)
            ),
            "Rolling wraps around: the first sample is now hidden by the whole ray.": (
                lambda alpha: alpha * jnp.roll(jnp.cumprod(1 - alpha, axis=-1), 1, axis=-1)
            ),
            "Dividing by 1 - alpha gives 0 / 0 for a solid sample. Shift the product instead.": (
                lambda alpha: alpha * jnp.cumprod(1 - alpha, axis=-1) / (1 - alpha)
            ),
            "A solid sample still gets no weight, for its product is 0. Shift it instead.": (
                lambda alpha: alpha * jnp.cumprod(1 - alpha, axis=-1) / (1 - alpha + 1e-10)
            ),
            "That is the transmittance. A weight is that times alpha.": (
                lambda alpha: in_front(1 - alpha)
            ),
        },
    ),
    "3.4": Exercise(
        observe=try_jitter,
        right=jitter_from(lambda key, step, ray: fold(fold(key, step), ray)),
        mistakes={
            SAME_STEPS: jitter_from(lambda key, step, ray: fold(key, ray)),
            SAME_RAYS: jitter_from(lambda key, step, ray: fold(key, step)),
            BY_POSITION: lambda key, step, ids, samples: jax.random.uniform(
                fold(key, step), (len(ids), samples)
            ),
            COLLIDES: jitter_from(lambda key, step, ray: fold(key, step + ray)),
            NO_SEED: jitter_from(lambda key, step, ray: fold(jax.random.key(step), ray)),
        },
    ),
}
