"""Tells whether the user's code still draws a checkpoint as it did.

A run folder holds no code. So a checkpoint keeps what that code answered to some fixed questions,
and whoever opens the checkpoint asks them again.
"""

from functools import partial

import jax
import numpy as np
from jaxtyping import Float

from ..methods.base import Variables
from ..methods.custom.module import apply_module, fixed_arguments
from .programs import ROUNDING
from .renderer import Renderer

PROBE = "probe"  # the name of the answers, among a checkpoint's arrays
POINTS = 512
SIDE = 16  # in pixels


def answers(renderer: Renderer, variables: Variables) -> Float[np.ndarray, "n 4"]:
    """A field's colour and density at fixed points, or else a small picture and its opacity."""
    module = renderer.method.module
    with jax.default_matmul_precision("highest"):
        if module is None:
            camera = renderer.scene.cameras[0].resized(SIDE, SIDE)
            rgb, _, amount = renderer.render(variables, camera)
        else:
            where, inputs = fixed_arguments(module, POINTS)
            amount, rgb, *_ = jax.jit(partial(apply_module, module))(variables, *where, **inputs)
    found = np.column_stack([np.reshape(rgb, (-1, 3)), np.ravel(amount)]).astype(np.float32)
    return np.arcsinh(np.nan_to_num(found))  # so that one huge density doesn't decide


def answers_alike(renderer: Renderer, variables: Variables, stored: np.ndarray) -> bool:
    errors = np.abs(answers(renderer, variables) - stored).mean(axis=0)
    return bool(np.all(errors <= ROUNDING * stored.std(axis=0) + 1e-5))
