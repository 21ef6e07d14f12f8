"""Tells whether a learner's model is still the one that was trained, by what it does.

Its code may be spread over any number of files. So a checkpoint keeps the model's answers at some
fixed points, and whoever opens the checkpoint asks for them again.
"""

from typing import Any

import flax.linen as nn
import jax
import numpy as np
from jaxtyping import Float

from ...errors import NerfError
from .method import without_occupancy

PROBE = "probe"  # the name of the answers, among a checkpoint's arrays
POINTS = 512
# Shares of the answers' spread. Another machine rounds differently, so they are never exact.
ROUNDING, ROUNDING_IF_EDITED = 0.01, 0.001


def answers(module: nn.Module, variables: dict[str, Any]) -> Float[np.ndarray, "points 4"]:
    """Colour and density, at points that are the same for ever: multiples of irrational numbers."""
    spread = np.arange(1, POINTS + 1)[:, None] * np.sqrt([2, 3, 5, 7, 11, 13]) % 1 * 2 - 1
    points, directions = np.split(spread.astype(np.float32), 2, axis=-1)
    directions /= np.linalg.norm(directions, axis=-1, keepdims=True)
    with jax.default_matmul_precision("highest"):
        apply = jax.jit(lambda *inputs: module.apply(*inputs, mutable="constants")[0])
        density, rgb = apply(without_occupancy(variables), points, directions)
    found = np.column_stack([np.asarray(rgb, np.float32), np.asarray(density, np.float32)])
    return np.arcsinh(np.nan_to_num(found))  # so that one huge density doesn't decide


def check_unchanged(
    where: object,
    module: nn.Module,
    variables: dict[str, Any],
    stored: Float[np.ndarray, "points 4"] | None,
    text_is_same: bool,
) -> None:
    """A checkpoint of version 0.1 has no `stored` answers, so its model's text has to decide."""
    is_same = text_is_same
    if stored is not None:
        allowed = (ROUNDING if text_is_same else ROUNDING_IF_EDITED) * stored.std(axis=0) + 1e-5
        is_same = bool(np.all(np.abs(answers(module, variables) - stored).mean(axis=0) <= allowed))
    if not is_same:
        raise NerfError(
            f"{where} holds a different run: the source of the model {type(module).__name__} has "
            "changed, or something that it imports. Change that back, or train in another folder"
        )
