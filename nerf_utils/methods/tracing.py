"""What a method finds along some rays, and the plainest way to find it: by even samples."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from ..core.cameras import Rays
from ..core.rendering import Field, Rendered, render_rays
from ..scenes.geometry.spaces import Space

Noise = Float[Array, "rays draws"]  # uniform in [0, 1)
Inputs = dict[str, Any]  # "view" and "time", or as many of them as a field takes
NO_VIEW = -1  # the `view` of a camera that took none of the training photos
BURNT = 0.995


class Trace(NamedTuple):
    """What a method found along some rays. Only the first entry is needed."""

    rendered: Rendered  # over black
    weights: Float[Array, "rays samples"] | Any = None  # the chance of ending at each sample
    distances: Float[Array, "rays samples"] | Any = None  # from near to far
    extras: dict[str, Float[Array, "rays samples ..."]] = {}  # noqa: RUF012
    losses: dict[str, Float[Array, "rays"]] = {}  # noqa: RUF012
    complete: Bool[Array, "rays"] | bool = True  # false if a ray's samples didn't all fit
    coarse: Rendered | None = None  # an earlier pass, which is trained on the same pixels
    visits: Int[Array, "rays n"] | None = None  # for `Method.after_step`


def expose(rgb: Array, opacity: Array, gain: Array, photo: Array) -> Array:
    """A colour as a photo would show it. Where that is burnt out, any brighter colour fits."""
    return jnp.where((photo > BURNT) & (opacity < gain * rgb), opacity, gain * rgb)


def for_each(count: int, inputs: dict[str, ArrayLike]) -> Inputs:
    """One view and one time, repeated for so many rays or points."""
    return {name: jnp.broadcast_to(value, count) for name, value in inputs.items()}


def contracted(space: Space, field: Field) -> Field:
    """A field behind the space's contraction, so that its points stay near [-1, 1]."""

    def outer(points: Float[Array, "n 3"], directions: Float[Array, "n 3"], **inputs: Array) -> Any:
        return field(jnp.stack(space.contract(list(points.T)), axis=-1), directions, **inputs)

    return outer


def trace_evenly(
    space: Space, field: Field, rays: Rays, samples: int, jitter: Noise | None, **inputs: Array
) -> Trace:
    """Stratified sampling, over the stretch of each ray that can meet the scene."""

    def warp(rays: Rays, places: Float[Array, "rays samples"]) -> Float[Array, "rays samples"]:
        return space.distance(space.span(jax.lax.stop_gradient(rays)), places.T).T

    span = space.span(jax.lax.stop_gradient(rays))
    per_sample = {name: jnp.repeat(values, samples) for name, values in inputs.items()}
    found = render_rays(
        partial(field, **per_sample),
        rays,
        near=span.start,
        far=span.start + span.length,
        samples=samples,
        jitter=jitter,
        warp=warp,
        with_samples=True,
    )
    return Trace(*found)
