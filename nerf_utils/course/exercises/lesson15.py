"""Lesson 15: where memory goes."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.ad_checkpoint import checkpoint_name
from jaxtyping import Array

from .check_helpers import called, some
from .checking import Exercise, Parts, Wrong

POLICIES = jax.checkpoint_policies
ROWS = 7
WIDTHS = (11, 12, 13, 14)  # by which the saved layers are told apart


def estimate(
    per_number: int = 4, per_relu: int = 2, color: float = 0.5, joins: int = 1, encodings: int = 1
) -> Callable[..., float]:
    def step_bytes(rays: int, samples: int, depth: int, width: int) -> float:
        numbers = per_relu * (depth + color) * width + joins * (2 * width + 42) + encodings * 42
        return per_number * rays * samples * numbers

    return step_bytes


def layers(x: Array) -> Array:
    for number, width in enumerate(WIDTHS):
        x = jnp.sin(checkpoint_name(x @ some(x.shape[1], width), f"layer {number}"))
    return x


def remat(policy_of: Callable[[list[str]], Any]) -> Callable[..., Any]:
    def saving(numbers: Sequence[int], fn: Callable[..., Any]) -> Any:
        return jax.checkpoint(fn, policy=policy_of([f"layer {number}" for number in numbers]))

    return saving


def what_is_saved(saving: Callable[..., Any]) -> Parts:
    x = jnp.asarray(some(ROWS, 3))
    saved = []
    for numbers in ([], [2], range(1, 3), [0, 3]):
        try:
            fn = saving(numbers, layers)
        except TypeError as error:
            if "unhashable" in str(error):
                raise Wrong("Give the policy each name by itself, as in `*names`.") from error
            raise
        if not callable(fn):
            raise Wrong("Return the function that `jax.checkpoint` gives, without calling it.")
        result, backward = jax.vjp(fn, x)
        shapes = [np.shape(leaf) for leaf in jax.tree.leaves(backward)]
        saved.append([(ROWS, width) in shapes for width in WIDTHS])
    return Parts({"the result": result, "which layers are saved": np.array(saved)})


def fitting(
    whole: Callable[[float], float] = np.floor, chunks: int = 1, size: int = 4, spare: float = 1
) -> Callable[..., float]:
    def layers_that_fit(
        budget: int, chunk_bytes: int, rays: int, samples: int, depth: int, width: int
    ) -> float:
        count = whole((budget - chunks * chunk_bytes) / (size * rays * samples * width))
        return min(count, depth - spare)

    return layers_that_fit


EXERCISES = {
    "15.1": Exercise(
        estimate(),
        observe=called([(100, 32, 4, 64), (7, 5, 2, 16), (3, 64, 8, 256)], in_jax=False),
        mistakes={
            "That counts numbers. Each float32 has four bytes.": estimate(per_number=1),
            "A ReLU keeps two arrays: its input and its output.": estimate(per_relu=1),
            "The colour's layer, of half the width, has a ReLU too.": estimate(color=0),
            "The colour's layer has half the width.": estimate(color=1),
            "Each of the two joins makes a copy, which is kept.": estimate(joins=0),
            "The encodings are kept too, besides their copies in the joins.": estimate(encodings=0),
        },
    ),
    "15.2": Exercise(
        remat(lambda names: POLICIES.save_only_these_names(*names)),
        observe=what_is_saved,
        mistakes={
            "Nothing is saved. Give the policy each name by itself, as in `*names`.": remat(
                lambda names: None
            ),
            "That saves the layers that were not asked for.": remat(
                lambda names: POLICIES.save_any_names_but_these(*names)
            ),
            "Every layer is saved. Use a remat, with a policy of just those names.": (
                lambda numbers, fn: fn
            ),
        },
    ),
    "15.3": Exercise(
        fitting(),
        observe=called(
            [(budget, 9000, 10, 20, 6, 30) for budget in (9000, 46_000, 57_000, 76_000, 10**6)],
            in_jax=False,
        ),
        mistakes={
            "A layer is saved whole or not at all. Round down.": fitting(whole=float),
            "Rounding up would break the budget. Round down.": fitting(whole=np.round),
            "The chunk that is being rebuilt needs its share of the budget.": fitting(chunks=0),
            "Each number has four bytes.": fitting(size=1),
            "There are only `depth - 1` layers to save.": fitting(spare=-np.inf),
            "Layer 0 is never saved, so the most is `depth - 1`.": fitting(spare=0),
        },
    ),
}
