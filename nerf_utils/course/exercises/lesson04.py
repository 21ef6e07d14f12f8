"""Lesson 4: gradients and optimizers."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from ...core.gradients import average_gradients
from ...settings.config import Config, Group
from ...training.optimizers import make_optimizer, path_name
from .check_helpers import UNROLLED, called, jax_exercise, some
from .checking import Exercise, Parts, Wrong

PyTree = Any

# Exercise 4.1

MEAN, NEW = (
    {"a": np.array([1.0, 2.0]), "b": {"c": 3.0}},
    {"a": np.array([5.0, -1]), "b": {"c": 0.5}},
)


def mixing(shares: Callable[[int, int], tuple[float, float]]) -> Callable[..., PyTree]:
    def mix(mean: PyTree, seen: int, new: PyTree, rays: int) -> PyTree:
        old_share, new_share = shares(seen, rays)
        return jax.tree.map(lambda old, new: old_share * old + new_share * new, mean, new)

    return mix


# Exercises 4.3 and 4.4

PARAMS = {
    "Dense_0": {"kernel": np.full((2, 2), 0.5), "bias": np.ones(2)},
    "Dense_1": {"kernel": np.full((2, 1), -1.0), "bias": np.ones(1)},
    "Dense_10": {"kernel": np.full((1, 1), 2.0)},
    "LayerNorm_0": {"scale": np.ones(2), "bias": np.zeros(2)},
    "Grid_0": {"line": np.ones(3), "bias_table": np.ones((2, 2))},
}


def by_name(rule: Callable[[str], Any]) -> Callable[[PyTree], PyTree]:
    return lambda params: jax.tree.map_with_path(lambda path, _: rule(path_name(path)), params)


def try_mask(decay_mask: Callable[[PyTree], PyTree], params: PyTree = PARAMS) -> PyTree:
    params = jax.tree.map(jnp.asarray, params)
    mask = decay_mask(params)
    if not all(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(params)):
        raise Wrong("That changed the `params` that it was given. Return a new tree.")
    return mask


def try_nested_mask(decay_mask: Callable[[PyTree], PyTree]) -> Parts:
    """As Flax nests them."""
    params = {"params": {"Block_0": PARAMS, "scale": np.ones(1), "log_scale": np.ones(1)}}
    return Parts({"the mask of a more deeply nested tree": try_mask(decay_mask, params)})


def three_steps(build: Callable[[], optax.GradientTransformation]) -> PyTree:
    optimizer, params = build(), jax.tree.map(jnp.asarray, PARAMS)
    state = optimizer.init(params)
    for _ in range(3):
        updates, state = optimizer.update(jax.tree.map(lambda p: 3 * p + 1, params), state, params)
        params = optax.apply_updates(params, updates)
    return params


def port(
    second: optax.GradientTransformation,
    rest: optax.GradientTransformation,
    layer_of: Callable[[str], str] = lambda name: name.split("/")[0],
) -> Callable[[], optax.GradientTransformation]:
    rules = {"Dense_0": optax.adam(0.1), "Dense_1": second, "rest": rest}
    labels = by_name(lambda name: layer_of(name) if layer_of(name) in rules else "rest")
    return lambda: optax.partition(rules, labels)


MOMENTUM, FROZEN = optax.sgd(0.01, momentum=0.9), optax.set_to_zero()
GROUPS = Group("Dense_0", "adam", 0.1), Group("Dense_1", "momentum", 0.01)

# Exercise 4.2

NOT_CHUNKS = "`losses_of` should get exactly `chunk` rows at a time."
GRAD_OUTSIDE = (
    "The values are right, but all the activations are kept. Take `grad` inside the scan."
)
STACKED = "The values are right, but every chunk's gradient is kept. Carry a total in the scan."
WRONG_TYPE = "The values are right, but each array should have the type of its parameter."
LINE = {"slope": some(3), "more": {"offset": some(1)}}


def losses_of(params: PyTree, rows: PyTree) -> jax.Array:
    x, y = rows[0]["x"], rows[1]
    if len(x) != 4:
        raise Wrong(NOT_CHUNKS)
    return (jnp.log(x) @ params["slope"] + params["more"]["offset"] - y) ** 2  # NaN for zeros


def table(rows: int) -> PyTree:
    return {"x": some(rows, 3, low=1, high=3)}, some(rows, high=4)


def try_short_batch(answer: Callable[..., PyTree]) -> Parts:
    """Here a chunk may as well shrink to the batch, so any number of rows will do."""
    trial = called([(lambda params, x: x @ params["slope"], LINE, some(1, 3), 4)])
    return Parts({"the result for a bare array that is shorter than a chunk": trial(answer)})


def try_long_sum(answer: Callable[..., PyTree]) -> Parts:
    def gradient(params: PyTree, x: jax.Array) -> PyTree:
        return answer(lambda p, rows: p["w"] * rows[0], params, (x, x), 2)[1]

    params, x = {"w": jnp.ones((), jnp.bfloat16)}, jnp.full(2048, 3, jnp.bfloat16)
    found = jax.jit(gradient)(params, x)["w"]
    if found.dtype != jnp.bfloat16:
        raise Wrong(WRONG_TYPE)
    return Parts({"the sum of many bfloat16 gradients, which needs a float32 total": float(found)})


def try_memory(answer: Callable[..., PyTree]) -> bool:
    def gradient(chunk: int, params: PyTree, x: jax.Array) -> PyTree:
        return answer(lambda p, rows: jnp.sin(rows[0] @ p["w"]).sum(-1), params, (x, x), chunk)[1]

    params = {"w": some(3, 512)}
    if len(jax.make_jaxpr(partial(gradient, 2))(params, some(400, 3)).eqns) > 200:
        raise Wrong(UNROLLED)
    # This is only compiled. It is large, so that cuBLAS's workspace of 32 MiB is small beside it.
    rows = 100_001
    x = jax.ShapeDtypeStruct((rows, 3), "f4")
    for chunk, fault in ((5000, GRAD_OUTSIDE), (2, STACKED)):
        memory = jax.jit(partial(gradient, chunk)).lower(params, x).compile().memory_analysis()
        if memory and memory.temp_size_in_bytes >= 4 * rows * 512:
            raise Wrong(fault)
    return True


def averaging(losses_of: Any, params: PyTree, batch: PyTree, chunk: int) -> PyTree:
    return average_gradients(losses_of, params, batch, chunk)


def of_rows(choose: Callable[[int], np.ndarray], scale: Any = None) -> Callable[..., PyTree]:
    """The mean gradient over other rows than the batch's own."""

    def mean_gradient(losses_of: Any, params: PyTree, batch: PyTree, chunk: int) -> PyTree:
        index = choose(len(batch[1]))
        mean = averaging(losses_of, params, jax.tree.map(lambda a: a[index], batch), chunk)
        return optax.tree.scale(scale(len(batch[1]), len(index)) if scale else 1, mean)

    return mean_gradient


def padded_with_zeros(
    losses_of: Any, params: PyTree, batch: PyTree, chunk: int, hides: bool
) -> Any:
    """`jnp.where` hides the padding's NaN from the loss, but not from the gradient."""
    loss, gradient = averaging(losses_of, params, batch, chunk)
    spoilt = np.nan if len(batch[1]) % chunk else 1
    return loss if hides else loss * spoilt, optax.tree.scale(spoilt, gradient)


def filled(rows: int) -> np.ndarray:
    return np.minimum(np.arange(rows + -rows % 4), rows - 1)


EXERCISES = {
    "4.1": Exercise(
        observe=called([(MEAN, 128, NEW, 22), (MEAN, 0, NEW, 64)]),
        right=mixing(lambda seen, rays: (seen / (seen + rays), rays / (seen + rays))),
        mistakes={
            "That weighs the new chunk as much as all the rays before it.": mixing(
                lambda seen, rays: (0.5, 0.5)
            ),
            "That is the sum. Divide it by the number of rays so far.": mixing(
                lambda seen, rays: (seen, rays)
            ),
            "`new` is a mean too, so multiply it by its number of rays.": mixing(
                lambda seen, rays: (seen / (seen + rays), 1 / (seen + rays))
            ),
            "That counts chunks. The last may be short, so count rays.": mixing(
                lambda seen, rays: (seen / (seen + 1), 1 / (seen + 1))
            ),
        },
    ),
    "4.2": jax_exercise(
        averaging,
        [(losses_of, LINE, table(rows), 4) for rows in (10, 9, 8)],
        parts=("the loss", "the gradient"),
        then=[try_short_batch, try_memory, try_long_sum],
        mistakes={
            NOT_CHUNKS: lambda fn, params, batch, chunk: averaging(fn, params, batch, 100),
            "A row of zeros gave NaN, and 0 times NaN is NaN. Pad with copies of a real row.": (
                partial(padded_with_zeros, hides=False)
            ),
            "A row of zeros gave a gradient of NaN. Pad with copies of a real row.": partial(
                padded_with_zeros, hides=True
            ),
            "That is the sum. Divide it by the number of rows.": of_rows(np.arange, lambda n, _: n),
            "The rows of the short last chunk are left out.": of_rows(
                lambda n: np.arange(n // 4 * 4)
            ),
            "The copies that fill the last chunk count too. Give them no weight.": of_rows(filled),
            "The divisor is right, but the copies in the last chunk are in the sum.": of_rows(
                filled, lambda rows, padded: padded / rows
            ),
            "That divides by the padded number of rows. Divide by the real one.": of_rows(
                np.arange, lambda rows, _: rows / len(filled(rows))
            ),
            "That is a mean of the chunks' means. Add up sums, and divide once.": of_rows(
                lambda n: np.append(
                    np.arange(n // 4 * 4), np.resize(np.arange(n // 4 * 4, n), -n % 4 + n % 4)
                )
            ),
        },
    ),
    "4.3": Exercise(
        observe=try_mask,
        then=[try_nested_mask],
        right=by_name(lambda name: not name.endswith(("/bias", "/scale"))),
        mistakes={
            "That is the wrong way round: True means that it decays.": by_name(
                lambda name: name.endswith(("/bias", "/scale"))
            ),
            "That spares the biases, but still decays the norm's `scale`.": by_name(
                lambda name: not name.endswith("/bias")
            ),
            "That spares the norm, but still decays the other biases.": by_name(
                lambda name: "Norm" not in name
            ),
            "That decays everything. A path holds keys, not text: compare `path[-1].key`.": by_name(
                lambda name: True
            ),
            "That decays nothing. A path holds keys, not text: compare `path[-1].key`.": by_name(
                lambda name: False
            ),
            "Only kernels decay there. Every leaf should, but for `bias` and `scale`.": by_name(
                lambda name: name.endswith("kernel")
            ),
            "That spares `bias_table` too. Compare a leaf's whole name, not a part of it.": by_name(
                lambda name: "bias" not in name and "scale" not in name
            ),
            "That spares every leaf with one axis, such as a grid's line. Go by the name.": (
                lambda params: jax.tree.map(lambda leaf: leaf.ndim > 1, params)
            ),
        },
    ),
    "4.4": Exercise(
        observe=three_steps,
        right=lambda: make_optimizer(Config(learning_rate=0, groups=GROUPS), PARAMS),
        mistakes={
            "`optax.sgd` has no momentum unless you ask for it.": port(optax.sgd(0.01), FROZEN),
            "The other layers get their raw gradient added. Use `optax.set_to_zero`.": port(
                MOMENTUM, optax.identity()
            ),
            "Dense_10 moved too. Compare the layer's whole name, not a part of it.": port(
                MOMENTUM, FROZEN, lambda name: name[:7]
            ),
            "Dense_1 gets everything that is left. The old code froze what nothing matched.": port(
                MOMENTUM, MOMENTUM
            ),
        },
    ),
}
