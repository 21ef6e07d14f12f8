"""Lesson 4: gradients and optimizers."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from ...training.config import Config, Group
from ...training.optimizers import make_optimizer, path_name
from ..checking import Exercise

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


# Exercises 4.2 and 4.3

PARAMS = {
    "Dense_0": {"kernel": np.full((2, 2), 0.5), "bias": np.ones(2)},
    "Dense_1": {"kernel": np.full((2, 1), -1.0), "bias": np.ones(1)},
    "Dense_10": {"kernel": np.full((1, 1), 2.0)},
    "LayerNorm_0": {"scale": np.ones(2), "bias": np.zeros(2)},
}


def by_name(rule: Callable[[str], Any]) -> Callable[[PyTree], PyTree]:
    return lambda params: jax.tree.map_with_path(lambda path, _: rule(path_name(path)), params)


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

EXERCISES = {
    "4.1": Exercise(
        observe=lambda update: [update(MEAN, 128, NEW, 22), update(MEAN, 0, NEW, 64)],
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
    "4.2": Exercise(
        observe=lambda decay_mask: decay_mask(PARAMS),
        right=by_name(lambda name: name.endswith("kernel")),
        mistakes={
            "That is the wrong way round: True means that it decays.": by_name(
                lambda name: not name.endswith("kernel")
            ),
            "That spares the biases, but still decays the norm's `scale`.": by_name(
                lambda name: not name.endswith("bias")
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
        },
    ),
    "4.3": Exercise(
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
