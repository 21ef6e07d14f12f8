"""How the corrections to the photos' poses and exposure are learned: by an Adam of their own."""

import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int

from ..core.rendering import Rendered
from ..methods.tracing import Trace, expose
from ..runs.calibration import Calibration, Corrections

ADAM = optax.scale_by_adam(b2=0.99, eps=1e-12)
RATES = {"poses": 3e-4, "exposure": 1e-2}  # in radians, and in the logarithm of the gain
# A photo that is seen only now and then gets several steps' worth of Adam's change at each visit.
EXPOSURE_IN_TURN = 0.4
POSES_FROM = 0.25  # of the budget. Before that, cameras would move to suit a shapeless fog
PRIOR = 3e-4  # the weight of the prior on poses
TOGETHER = 1.5  # and of what neighbouring photos do together, within it
SMALL_ERROR = 7e-4  # in radians: that of a good pose


def refine(
    calibration: Calibration,
    corrections: Corrections,
    state: optax.OptState,
    gradient: Corrections,
    rate: Float[Array, ""],
    progress: Float[Array, ""],
    in_turn: bool = False,
) -> tuple[Corrections, optax.OptState]:
    """One step. `rate` is the schedule's factor. `in_turn` says that a step sees only one photo."""
    if not corrections:
        return corrections, state
    changes, state = ADAM.update(gradient, state)
    if "exposure" in corrections and in_turn:
        changes["exposure"] *= EXPOSURE_IN_TURN
    if "poses" in corrections:
        # Adam moves a photo that is seldom seen so much less, so its moves understate its error.
        boost = len(calibration.cameras) ** 0.5 if in_turn else 1.0
        prior = prior_gradient(corrections["poses"], calibration.neighbours(), boost)
        changes["poses"] = (changes["poses"] + prior) * (progress > POSES_FROM)
    return {k: value - rate * RATES[k] * changes[k] for k, value in corrections.items()}, state


def prior_gradient(
    moves: Float[Array, "views 6"], neighbours: Int[np.ndarray, "views k"], boost: float = 1.0
) -> Float[Array, "views 6"]:
    """The gradient of a Gaussian prior on the corrections, whose variance they estimate themselves.

    Left free, good cameras drift in groups, and bend the scene with them. Real errors differ from
    each photo to the next. So the more that neighbours disagree, the further all may move, and
    what they do together counts for more.
    """
    variance = jnp.mean((moves - moves[neighbours[:, :2][:, -1]]) ** 2) / 2
    variance = boost * variance + SMALL_ERROR**2
    return PRIOR * (moves + TOGETHER * moves[neighbours].mean(axis=1)) / variance


def exposed(trace: Trace, gain: Float[Array, "rays 3"], photo: Float[Array, "rays 3"]) -> Trace:
    def of_pass(seen: Rendered) -> Rendered:
        return seen._replace(rgb=expose(seen.rgb, seen.opacity[:, None], gain, photo))

    coarse = trace.coarse and of_pass(trace.coarse)
    return trace._replace(rendered=of_pass(trace.rendered), coarse=coarse)
