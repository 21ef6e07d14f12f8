"""The splats of a capture's subject alone, found from its silhouettes.

A splat's own colour and centre say little: a plain floor is made of large, faint splats that float
above it. So each is judged by the pixels that it draws, as in FlashSplat (Shen et al., 2024).
"""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float
from scipy.special import logit

from ...scenes.geometry.envelopes import Envelope, envelope_of
from ...scenes.geometry.poses import Points
from ..base import Silhouette, Variables
from ..tracing import Trace
from ..windows import Window, window_of
from .projection import FAINTEST
from .table import rotations_of

Draw = Callable[[Variables, Window, None], Trace]
ODDS = 2  # a splat stays if it adds this many times more to the subject's pixels than to the rest
MARGIN = 0.06  # by which a splat may reach out of the subject, as a share of its longest side


def blending_weights(
    draw: Draw, variables: Variables, window: Window, mask: Bool[Array, "pixels"]
) -> Float[Array, "2 n"]:
    """Each splat's weights in the pixels, summed inside the mask and outside it.

    A pixel is linear in the splats' colours, so those sums are a gradient: that of all the red
    inside and all the green outside. It is taken at grey, where no colour is clipped.
    """
    params = variables["params"]
    grey = {name: jnp.zeros_like(params[name]) for name in params.keys() & {"colors", "harmonics"}}

    def red_and_green(colors: Float[Array, "3 n"]) -> Float[Array, ""]:
        painted = variables | {"params": params | grey | {"colors": colors}}
        red, green, _ = draw(painted, window, None).rendered.rgb.T
        return jnp.where(mask, red, green).sum()

    return jax.grad(red_and_green)(grey["colors"])[:2]


def lies_within(envelope: Envelope, variables: Variables) -> Bool[np.ndarray, "n"]:
    """To two standard deviations. A plain wall's splats smear, wherever their centres lie."""
    params = variables["params"]
    centers = (params["centers"] * variables["position_scale"]).T
    to_splat = rotations_of(params["rotations"].T).inv()
    scales = np.exp(params["scales"].T)
    is_within = np.ones(len(centers), bool)
    for normal, offset in zip(*envelope, strict=True):
        deviation = np.linalg.norm(scales * to_splat.apply(normal), axis=-1)
        is_within &= centers @ normal + 2 * deviation < offset
    return is_within


def cut_out(
    draw: Draw, variables: Variables, surface: Points, silhouettes: list[Silhouette]
) -> Variables:
    weigh = jax.jit(partial(blending_weights, draw))
    totals = jnp.zeros(())
    for camera, mask in silhouettes:
        window = window_of(camera, (0, 0), (camera.width, camera.height))
        totals += weigh(variables, window, mask.ravel())
    inside, outside = totals
    is_within = lies_within(envelope_of(surface, MARGIN), jax.device_get(variables))
    params = variables["params"]
    gone = np.float32(logit(FAINTEST / 2))
    opacities = jnp.where(is_within & (inside > ODDS * outside), params["opacities"], gone)
    return variables | {"params": params | {"opacities": opacities}}
