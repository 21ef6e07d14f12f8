"""Lesson 3: batching and memory."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from ...cameras import Rays
from ...chunking import map_chunks
from ..checking import Exercise, Wrong
from ..trials import KEEPS_ALL, REDOES_ALL, check_memory, differentiated, on_device, some

KEPT_GIB = 800 * 800 * 64 * 8 * 256 * 4 / 2**30

# Exercise 3.2

TOO_FEW = "Rows are missing. The last, short chunk has to be worked out too."
TOO_MANY = "There are too many rows. Cut the padding off the result."
NAN = (
    "The values are right, but the gradient is NaN: padding with zeros made `fn` divide by zero, "
    "and cutting those rows off doesn't undo that. Pad with copies of a real row."
)


def try_mapping(answer: Callable[..., Array]) -> list[Array]:
    def mapped(weights: Array, rows: Array) -> Array:
        def fn(rows: Array) -> Array:
            if len(rows) == 1:
                raise Wrong("`fn` should get `chunk` rows at a time.")
            return jnp.sin(rows / jnp.linalg.norm(rows, axis=-1, keepdims=True) @ weights).sum(-1)

        return answer(fn, rows, 4)

    weights, rows = np.linspace(-1, 1, 3 * 512).reshape(3, 512), np.arange(1.0, 34).reshape(11, 3)
    count = jax.eval_shape(mapped, weights, rows).shape[0]
    if count != len(rows):
        raise Wrong(TOO_FEW if count < len(rows) else TOO_MANY)
    gradient = jax.jit(jax.grad(lambda weights, rows: mapped(weights, rows).sum()))
    if np.isnan(gradient(weights, rows)).any():
        raise Wrong(NAN)

    check_memory(mapped, jax.ShapeDtypeStruct((4002, 3), jnp.float32), 4002)
    return [jax.jit(mapped)(weights, rows), jax.jit(mapped)(weights, rows[:8])]


def padded_map(fn: Any, rows: Array, chunk: int, mode: str = "edge") -> Array:
    padded = jnp.pad(rows, ((0, -len(rows) % chunk), (0, 0)), mode)
    return jax.lax.map(fn, padded.reshape(-1, chunk, 3)).reshape(-1)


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
COLLIDES = "Ray 1 at step 0 gets the numbers of ray 0 at step 1. Fold in one number at a time."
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
        (not np.array_equal(answer(key, 0, ids[2:], 5), first[2:]), BY_POSITION),
        (np.array_equal(first[1], second[0]), COLLIDES),
        (np.array_equal(answer(jax.random.key(1), 0, ids, 5), first), NO_SEED),
        (
            np.abs(many - np.linspace(0, 1, many.size)).max() > 0.08,
            "The numbers should be uniform, from 0 to 1.",
        ),
    ]:
        if fault:
            raise Wrong(message)
    return jnp.array(True)


def jitter_from(key_of: Callable[..., Array]) -> Callable[..., Array]:
    return lambda key, step, ids, samples: jnp.stack(
        [jax.random.uniform(key_of(key, step, ray), (samples,)) for ray in ids]
    )


fold = jax.random.fold_in

# Exercise 3.5

NOT_CHUNKS = "`render_rows` should get `chunk` rays at a time, as arrays of shape (chunk, 3)."


def rendering(answer: Callable[..., Any], weights: Array, rays: Rays) -> dict[str, Array]:
    def render_rows(rows: Rays) -> dict[str, Array]:
        if {part.shape for part in rows} != {(4, 3)}:
            raise Wrong(NOT_CHUNKS)
        unit = rows.directions / jnp.linalg.norm(rows.directions, axis=-1, keepdims=True)
        hidden = jnp.sin((rows.origins + unit) @ weights)
        return {"rgb": hidden[:, :3] + hidden.mean(axis=-1, keepdims=True), "depth": hidden[:, 7]}

    return answer(render_rows, rays, 4)


WEIGHTS = some(3, 512, low=-1)
IMAGES = [Rays(some(*shape, 3), some(*shape, 3, seed=1)) for shape in ((3, 7), (4, 2))]  # type: ignore[arg-type]


def try_images(answer: Callable[..., Any]) -> list[Any]:
    return [rendering(answer, *on_device([WEIGHTS, rays])) for rays in IMAGES]


def try_image_memory(answer: Callable[..., Any]) -> bool:
    many = jax.ShapeDtypeStruct((61, 67, 3), jnp.float32)
    check_memory(lambda w, x: rendering(answer, w, Rays(x, x))["rgb"], many, 61 * 67)
    return True


def by_rows(inner: Callable[..., Any]) -> Callable[..., Any]:
    def render_image(render_rows: Any, rays: Rays, chunk: int) -> Any:
        shape = jax.tree.leaves(rays)[0].shape[:2]
        results = inner(render_rows, jax.tree.map(lambda a: a.reshape(-1, 3), rays), chunk)
        return jax.tree.map(lambda a: a.reshape(*shape, *a.shape[1:]), results)

    return render_image


def without_remat(fn: Any, rows: Rays, chunk: int) -> Any:
    count = len(rows.origins)
    index = jnp.minimum(jnp.arange(count + -count % chunk), count - 1).reshape(-1, chunk)
    results = jax.lax.map(fn, jax.tree.map(lambda a: a[index], rows))
    return jax.tree.map(lambda a: a.reshape(-1, *a.shape[2:])[:count], results)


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
        right=map_chunks,
        atol=1e-3,
        mistakes={
            TOO_FEW: lambda fn, rows, chunk: map_chunks(fn, rows[: len(rows) // 4 * 4], chunk),
            TOO_MANY: lambda fn, rows, chunk: padded_map(jax.checkpoint(fn), rows, chunk),
            NAN: lambda fn, rows, chunk: padded_map(fn, rows, chunk, "constant")[: len(rows)],
            KEEPS_ALL: lambda fn, rows, chunk: padded_map(fn, rows, chunk)[: len(rows)],
            REDOES_ALL: lambda fn, rows, chunk: jax.checkpoint(
                lambda rows: padded_map(fn, rows, chunk)[: len(rows)]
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
    "3.5": Exercise(
        observe=try_images,
        then=[
            lambda f: differentiated([WEIGHTS, IMAGES[0]], {"the weights": 0})(
                partial(rendering, f)
            ),
            try_image_memory,
        ],
        right=by_rows(map_chunks),
        atol=1e-4,
        mistakes={
            NOT_CHUNKS: by_rows(lambda fn, rows, chunk: fn(rows)),
            KEEPS_ALL: by_rows(without_remat),
            REDOES_ALL: by_rows(
                lambda fn, rows, chunk: jax.checkpoint(lambda r: without_remat(fn, r, chunk))(rows)
            ),
        },
    ),
}
