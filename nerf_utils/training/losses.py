"""The user's own losses: what they are given, and how a run recognises them."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float

from ..errors import NerfError
from ..importing import import_named
from ..runs.programs import Program, describe

OURS = r"step|seconds|loss|contrast|(psnr|color)(_coarse)?|distortion|occlusion|total_variation"
OURS += "|point_depth|splat_opacity"


class Batch(NamedTuple):
    """Some rays of a step, as they were rendered. Distances are in the file's units."""

    rgb: Float[Array, "rays 3"]  # in front of the same background as the target
    target: Float[Array, "rays 3"]
    depth: Float[Array, "rays"]
    opacity: Float[Array, "rays"]
    # For splats, these two are None.
    weights: Float[Array, "rays samples"] | Any  # they add up to the opacity; many may be zero
    distances: Float[Array, "rays samples"] | Any  # from near to far
    progress: Float[Array, ""]  # from 0 to 1 over the budget


Loss = Callable[[Batch], Float[Array, "rays"]]
Losses = Mapping[str, Loss] | Loss | str | Sequence[Loss | str]


def named_losses(given: Losses | None) -> dict[str, Loss]:
    """From a dict, a function, "FILE.py:NAME" for either of those, or a list of them."""
    if isinstance(given, str):
        found: Any = import_named(given, "loss", "my_losses.py:entropy")
        given = {given.rpartition(":")[2]: found} if callable(found) else found
    if isinstance(given, list | tuple):
        named = [pair for each in given for pair in named_losses(each).items()]
    elif callable(given):
        named = [(getattr(given, "__name__", ""), given)]
    elif given is None or (isinstance(given, Mapping) and all(map(callable, given.values()))):
        named = list((given or {}).items())
    else:
        raise NerfError(f"losses must be a dict from names to functions, not {given!r:.80}")
    names = [str(name).lower() for name, _ in named]  # as the history's columns are read
    for name, _ in named:
        if not isinstance(name, str) or not re.fullmatch(r"\w[\w.-]*", name):
            raise NerfError(f'Name each loss in one word, as in {{"entropy": f}}, not {name!r}')
        if re.fullmatch(OURS, name.lower()) or names.count(name.lower()) > 1:
            raise NerfError(f"The name {name!r} is taken. Give that loss another")
    return dict(named)


def made_up_batch(rays: int, progress: float) -> Batch:
    """Clear rays and solid ones, near samples and far ones: the same for ever."""

    def numbers(seed: int, *shape: int) -> np.ndarray:
        spread = np.arange(1, rays * math.prod(shape) + 1) ** 2 * np.sqrt(seed) % 1
        return spread.reshape(-1, *shape)

    shares = numbers(2, 32) / numbers(2, 32).sum(axis=-1, keepdims=True)
    distances, opacity = numbers(3, 32).cumsum(axis=-1) * numbers(13, 1), numbers(11)
    depth, weights = (shares * distances).sum(axis=-1), shares * opacity[:, None]
    parts: Any = numbers(5, 3), numbers(7, 3), depth, opacity, weights, distances, progress
    return Batch._make(np.asarray(part, np.float32) for part in parts)


def check_losses(losses: Mapping[str, Loss]) -> None:
    """Try each on some made-up rays."""
    for name, loss in losses.items():
        call, it = jax.jit(lambda batch: loss(batch)), f"The loss {name!r}"  # noqa: B023
        try:
            few = call(made_up_batch(7, 0.0))
            many = call(made_up_batch(31, 0.0))
        except Exception as error:
            raise NerfError(f"{it}, under jit, raised {error!r}") from error
        if (shape := getattr(few, "shape", type(few).__name__)) != (7,):
            raise NerfError(f"{it} must give one number for each ray. For 7 rays it gave {shape}")
        values, alone = (np.nan_to_num(np.asarray(part, float)) for part in (many, few))
        if not np.allclose(alone, values[:7], rtol=1e-3, atol=1e-4 * np.abs(alone).max()):
            advice = "Sum and average only along axis=-1"
            raise NerfError(f"{it} mixes rays, so the chunk's size would change it. {advice}")


def loss_program(loss: Loss) -> Program:
    """On the made-up rays, at eleven moments of a run."""
    batches = [made_up_batch(31, progress) for progress in np.linspace(0, 1, 11)]

    def over_a_run(batches: Batch) -> Float[Array, "moments rays"]:
        return jax.lax.map(loss, batches).astype(float)

    def total(learned: Batch, batches: Batch) -> Float[Array, ""]:
        return over_a_run(learned._replace(target=batches.target, progress=batches.progress)).sum()

    stacked = jax.tree.map(lambda *parts: np.stack(parts), *batches)
    return describe(over_a_run, lambda batches: jax.grad(total)(batches, batches), stacked)


def refuse_samples(losses: Mapping[str, Loss]) -> None:
    """For a method with no samples along its rays. The losses are known to work with them."""
    batch = made_up_batch(7, 0.0)._replace(weights=None, distances=None)
    for name, loss in losses.items():
        try:
            jax.eval_shape(loss, batch)
        except (TypeError, AttributeError, ValueError) as error:
            problem = f"The loss {name!r} reads weights or distances, and splats have neither"
            raise NerfError(f"{problem}. Use rgb, target, depth and opacity") from error
