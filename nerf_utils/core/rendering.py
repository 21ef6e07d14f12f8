"""Volume rendering: from a field and a ray to a colour.

A ray is cut into intervals, and the field is asked for the density and colour at one point in
each. An interval's thickness is its density times its length. Light crosses it with probability
exp(-thickness), and the ray's colour is the mean colour of the place where it ends.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from ..errors import whole
from .cameras import Rays
from .chunking import map_chunks

# (points, directions) -> (density, rgb), from shapes (n, 3) to (n,) and (n, 3), both activated.
# A third result is a dict of extras, such as normals, with a row for each point.
Field = Callable[..., tuple[Any, ...]]


class Rendered(NamedTuple):
    """What each ray sees."""

    rgb: Float[Array, "*rays 3"]
    depth: Float[Array, "*rays"]  # the mean distance at which it ends; 0 if it meets nothing
    opacity: Float[Array, "*rays"]  # the chance that it ends at all

    def over(self, background: Float[ArrayLike, "..."]) -> "Rendered":
        """Let a background colour show through, as far as the rays are clear."""
        return self._replace(rgb=self.rgb + (1 - self.opacity[..., None]) * jnp.asarray(background))


def sample_weights(
    density: Float[Array, "*rays samples"], lengths: Float[Array, "*rays samples"]
) -> Float[Array, "*rays samples"]:
    """The chance that a ray ends in each interval: w_i = T_i (1 - exp(-density_i length_i)).

    This is equation 3 of the NeRF paper (Mildenhall et al., 2020).
    """
    # An endless last interval is allowed, and 0 * infinity would be NaN.
    thickness = jnp.asarray(density) * jnp.minimum(jnp.asarray(lengths), 1e30)
    # T_i covers only the intervals in front of i: a surface must not hide itself.
    shifted = jnp.concatenate([jnp.zeros_like(thickness[..., :1]), thickness[..., :-1]], axis=-1)
    return jnp.exp(-jnp.cumsum(shifted, axis=-1)) * -jnp.expm1(-thickness)


def mean_depth(
    weighted_sum: Float[Array, "*rays"], opacity: Float[Array, "*rays"]
) -> Float[Array, "*rays"]:
    """sum(w t) / sum(w), with zero for an empty ray and no 0 / 0 in the gradient."""
    hit = opacity > 1e-8
    return jnp.where(hit, weighted_sum / jnp.where(hit, opacity, 1), 0)


def composite(
    weights: Float[Array, "rays samples"],
    rgb: Float[Array, "rays samples 3"],
    distances: Float[Array, "rays samples"],
) -> Rendered:
    """Average the samples of each ray by their weights, in front of black."""
    opacity = weights.sum(axis=-1)
    depth = mean_depth((weights * distances).sum(axis=-1), opacity)
    return Rendered((weights[..., None] * rgb).sum(axis=-2), depth, opacity)


def query_field(
    field: Field, rays: Rays, distances: Float[Array, "rays samples"]
) -> tuple[Any, ...]:
    """The density, the colour and any extras at these distances, each as (rays, samples, ...)."""
    points = rays.origins[:, None] + distances[..., None] * rays.directions[:, None]
    directions = jnp.broadcast_to(rays.directions[:, None], points.shape)
    density, rgb, *extras = field(points.reshape(-1, 3), directions.reshape(-1, 3))
    extras = jax.tree.map(lambda rows: rows.reshape(distances.shape + rows.shape[1:]), extras)
    return density.reshape(distances.shape), rgb.reshape(points.shape), *extras


def along_rays(
    near: Float[Array, "rays 1"], far: Float[Array, "rays 1"], places: Float[Array, "rays samples"]
) -> tuple[Float[Array, "rays samples"], Float[Array, "rays samples"]]:
    """The distances of `places` from 0 to 1, and the length of ray that each stands for."""
    empty = far <= near
    endless = far == jnp.inf
    near = jnp.where(empty, 0, near)
    length = jnp.where(empty, 0, jnp.where(endless, jnp.maximum(near, 1), far - near))
    # An endless ray can't be cut into equal lengths. t = s / (1 - s) maps [0, 1) onto all of it.
    stretch = jnp.where(endless, 1 / jnp.maximum(1 - places, 1e-6), 1)
    return near + length * places * stretch, length * stretch**2 / places.shape[-1]


def as_key(key: PRNGKeyArray | int) -> PRNGKeyArray:
    """A whole number is taken as a seed."""
    if not isinstance(key, Array | np.ndarray):
        return jax.random.key(whole("key", key, at_least=0))
    is_seed = key.shape == () and jnp.issubdtype(key.dtype, jnp.integer)
    return jax.random.key(key) if is_seed else key


def render_rays(
    field: Field,
    rays: Rays,
    near: Float[ArrayLike, "..."],
    far: Float[ArrayLike, "..."],
    samples: int = 64,
    key: PRNGKeyArray | int | None = None,
    chunk: int | None = None,
    background: Float[ArrayLike, "..."] = 0.0,
    *,
    jitter: Float[Array, "*rays samples"] | None = None,
    warp: Callable[[Rays, Array], Array] | None = None,
    with_samples: bool = False,
) -> Any:
    """Render rays of any leading shape, in `samples` equal intervals from `near` to `far`.

    `near`, `far` and `background` are one value for all rays, or one for each. Without a `key`
    the field is sampled in the middle of each interval. With one it is sampled at a random place
    in each (stratified sampling), as in equation 2 of the paper, so that training reaches all of
    space. `chunk` rays are rendered at a time, under remat: that changes the memory needed, never
    the picture.

    `near`, `far` and the depth are distances, whatever the directions' length. If `far` is
    infinite, the intervals grow with distance.

    Training also uses these: `jitter` in [0, 1) stands in for the key's numbers; `warp(rays, t)`
    gives the distances, if `near` and `far` measure the rays in another way; and `with_samples`
    returns (rendered, weights, distances), and then the field's extras if it has any.
    """
    samples = whole("samples", samples)
    rng = None if key is None else as_key(key)
    origins, directions = jnp.broadcast_arrays(*map(jnp.asarray, rays))
    shape = directions.shape[:-1]
    square = jnp.sum(directions**2, axis=-1, keepdims=True)
    directions /= jnp.sqrt(jnp.where(square > 0, square, 1))
    far = jnp.where(square[..., 0] == 0, -jnp.inf, jnp.asarray(far))  # such a ray goes nowhere
    flat = Rays(origins.reshape(-1, 3), directions.reshape(-1, 3))
    near, far = (jnp.broadcast_to(jnp.asarray(end), shape).reshape(-1, 1) for end in (near, far))

    def place_in_interval(ray: Array) -> Float[Array, "samples"]:
        if jitter is not None:
            return jnp.asarray(jitter).reshape(-1, samples)[ray]
        if rng is None:
            return jnp.full(samples, 0.5)
        # The numbers belong to the ray, so they are the same in whichever chunk it lands.
        return jax.random.uniform(jax.random.fold_in(rng, ray), (samples,))

    def render_chunk(rows: tuple[Rays, Array, Array, Array]) -> tuple[Any, ...]:
        rays, near, far, index = rows
        places = (jnp.arange(samples) + jax.vmap(place_in_interval)(index)) / samples
        distances, lengths = along_rays(near, far, places)
        distances = warp(rays, distances) if warp else distances
        density, rgb, *extras = query_field(field, rays, distances)
        weights = sample_weights(density, lengths)
        rendered = composite(weights, rgb, distances)
        return (rendered, weights, distances, *extras) if with_samples else (rendered,)

    found = map_chunks(render_chunk, (flat, near, far, jnp.arange(len(near))), chunk)
    rendered, *more = jax.tree.map(lambda rows: rows.reshape(shape + rows.shape[1:]), found)
    return (rendered.over(background), *more) if with_samples else rendered.over(background)
