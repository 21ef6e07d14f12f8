"""The user's own losses: what they are given, and how a run recognises them."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float

from ..errors import NerfError
from ..importing import import_named

OURS = r"step|seconds|loss|contrast|(psnr|color)(_coarse)?|distortion|occlusion|total_variation"


class Batch(NamedTuple):
    """Some rays of a step, as they were rendered. Distances are in the file's units."""

    rgb: Float[Array, "rays 3"]  # in front of the same background as the target
    target: Float[Array, "rays 3"]
    depth: Float[Array, "rays"]
    opacity: Float[Array, "rays"]
    weights: Float[Array, "rays samples"]  # they add up to the opacity, and many may be zero
    distances: Float[Array, "rays samples"]  # from near to far
    progress: Float[Array, ""]  # from 0 to 1 over the budget


Loss = Callable[[Batch], Float[Array, "rays"]]
Losses = Mapping[str, Loss] | Loss | str | Sequence[Loss | str]


def named_losses(given: Losses | None) -> dict[str, Loss]:
    """From a dict, a function, "FILE.py:NAME" for either of those, or a list of them."""
    if isinstance(given, str):
        found: Any = import_named(given, "loss", "my_losses.py:entropy")
        given = {given.rpartition(":")[2]: found} if callable(found) else found
    if isinstance(given, list | tuple):
        return {name: loss for each in given for name, loss in named_losses(each).items()}
    named = {getattr(given, "__name__", ""): given} if callable(given) else given or {}
    if not isinstance(named, Mapping) or not all(map(callable, named.values())):
        raise NerfError(f"losses must be a dict from names to functions, not {given!r:.80}")
    for name in named:
        if not re.fullmatch(r"\w[\w.-]*", str(name)) or re.fullmatch(OURS, name, re.IGNORECASE):
            raise NerfError(f"A loss needs a name of one word, which isn't taken, and not {name!r}")
    return dict(named)


def describe_losses(losses: Mapping[str, Loss]) -> dict[str, float]:
    """Each loss's mean on some made-up rays. A run keeps that, so as to notice an edit."""

    def numbers(seed: int, *shape: int) -> Array:
        spread = np.arange(1, np.prod(shape) + 1) ** 2 * np.sqrt(seed) % 1
        return jax.numpy.asarray(spread.reshape(shape))

    weights, distances = numbers(2, 7, 5) / 5, 1 + numbers(3, 7, 5).cumsum(axis=-1)
    opacity, colors = weights.sum(axis=-1), (numbers(5, 7, 3), numbers(7, 7, 3))
    depth = (weights * distances).sum(axis=-1) / opacity
    batch, described = Batch(*colors, depth, opacity, weights, distances, numbers(11)), {}
    for name, loss in losses.items():
        must = f"The loss {name!r} must"
        try:
            values = jax.jit(lambda batch: loss(batch))(batch)  # noqa: B023
        except Exception as error:
            raise NerfError(f"{must} work under jit, but raised {error!r}") from error
        if (shape := getattr(values, "shape", type(values).__name__)) != (7,):
            raise NerfError(f"{must} give one number for each ray. For 7 rays it gave {shape}")
        described[name] = float(np.nan_to_num(np.asarray(values, float)).mean())
    return described
