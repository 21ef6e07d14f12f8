"""Lesson 2: volume rendering, and the parts of a NeRF."""

from collections.abc import Callable
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from ...core.model import positional_encoding
from ...core.rendering import mean_depth
from .check_helpers import (
    Key,
    compiled,
    differentiated,
    jax_exercise,
    on_device,
    some,
    with_known_weights,
)
from .checking import Exercise, Parts, Wrong

# Exercise 2.1. Points on both sides of each face, and then all over.

NEAR_FACES = np.concatenate([np.eye(3) * side for side in (-0.51, -0.49, 0.49, 0.51)])
POINTS = np.vstack([NEAR_FACES, some(60, 3, low=-0.7, high=0.7)]).astype(np.float32)


def try_cube(density: Callable[[Array], Array]) -> list[Array]:
    return [density(jnp.asarray(POINTS.reshape(shape))) for shape in ((-1, 3), (6, -1, 3))]


def solid(inside: Callable[[Array], Array], density: float = 20.0) -> Callable[[Array], Array]:
    return lambda points: jnp.where(inside(points), density, 0.0)


# Exercise 2.2

OUT_OF_BIN = "Sample i must lie in the i-th of the equal bins from `near` to `far`, and some don't."
NOT_EVEN = "The samples are in their bins, but aren't spread evenly over the whole of each bin."
SHARED = "Every bin needs a random number of its own."
NO_KEY = "Another key must give other samples, and the same key the same ones."


def try_stratified(stratified: Callable[..., Array]) -> bool:
    """Any way of drawing the numbers will do, so this asks only for their distribution."""
    for near, far, samples in ((1.3, 4.1, 7), (0.4, 0.9, 3)):
        one, again, other = (stratified(jax.random.key(k), near, far, samples) for k in (1, 1, 2))
        if np.shape(one) != (samples,):
            raise Wrong(f"For {samples} samples, the shape is {np.shape(one)}.")
        if not np.array_equal(one, again) or np.allclose(one, other):
            raise Wrong(NO_KEY)
        many = partial(for_many_rays, stratified, samples)
        [t] = compiled([Key(0), np.full(800, near), np.full(800, far)])(many).values()
        place = (np.asarray(t) - near) / (far - near) * samples - np.arange(samples)
        even = np.linspace(0, 1, place.size)
        for is_right, message in [
            (place.min() > -1e-4 and place.max() < 1 + 1e-4, OUT_OF_BIN),
            (np.diff(place, axis=1).std() > 0.01, SHARED),
            (np.abs(np.sort(place.ravel()) - even).max() < 0.06, NOT_EVEN),
        ]:
            if not is_right:
                raise Wrong(message)
    return True


def for_many_rays(stratified: Any, samples: int, key: Array, near: Array, far: Array) -> Array:
    keys = jax.random.split(key, len(near))
    return jax.vmap(stratified, (0, 0, 0, None))(keys, near, far, samples)


def sampling(place: Callable[[Array, tuple[int]], Array]) -> Callable[..., Array]:
    def stratified(key: Array, near: float, far: float, samples: int) -> Array:
        return near + (far - near) / samples * (jnp.arange(samples) + place(key, (samples,)))

    return stratified


# Exercise 2.3. One sample is empty and one is solid, which a careless division can't bear. And one,
# behind some mist, is so dense that rounding loses the mist in a sum with it.

DENSITY = some(4, 6, high=2) * np.array([1, 1, 0, 1, 1, 1], "f4")
DENSITY[1, 3], DENSITY[2, 4] = 3000, 1e10
LENGTHS = some(4, 6, low=0.1, high=0.5, seed=1)
SUBTRACTS = (
    "A sum with a very dense sample in it has lost the others to rounding, and subtracting that "
    "sample doesn't bring them back. Shift the terms along first, and then sum."
)


def compositing(
    in_front: Callable[[Array], Array] | None = None,
    alpha: Callable[[Array], Array] = lambda depths: -jnp.expm1(-depths),
    behind: Any = None,
) -> Callable[..., tuple[Array, Array]]:
    def composite(density: Array, rgb: Array, delta: Array, background: Array) -> Any:
        depths = density * delta
        shifted = jnp.cumsum(jnp.pad(depths, ((0, 0), (1, 0))), axis=-1)[:, :-1]
        passed = jnp.exp(-(in_front(depths) if in_front else shifted))
        weights = passed * alpha(depths)
        shows = 1 - weights.sum(axis=-1, keepdims=True) if behind is None else behind
        return weights, (weights[..., None] * rgb).sum(axis=-2) + shows * background

    return composite


def own_included(depths: Array) -> Array:
    return jnp.cumsum(depths, axis=-1)


def own_subtracted(depths: Array) -> Array:
    return jnp.cumsum(depths, axis=-1) - depths


def own_divided_out(depths: Array) -> Array:
    """As `cumprod(1 - alpha) / (1 - alpha + 1e-10)`, which is 0 at a solid sample."""
    return own_included(depths) + jnp.log(jnp.exp(-depths) + 1e-10)


# Exercise 2.4. One ray has bins of no length, as one that misses the box has.

RAYS = {name: some(4, 3, low=-1, seed=n) for n, name in enumerate(["origin", "direction"])}
RAYS["direction"] /= np.linalg.norm(RAYS["direction"], axis=-1, keepdims=True)
RAYS["background"] = some(4, 3, seed=2)
SAMPLED = RAYS, np.cumsum(LENGTHS, axis=-1), LENGTHS * np.array([[1], [0], [1], [1]], "f4")
NOT_LISTS = (
    "`field` should get two arrays of the shape (n, 3): a point and a direction for each sample."
)
ENTRIES = "rgb", "opacity", "depth", "weights"


def with_cloud(render_rays: Callable[..., Any]) -> Callable[..., Parts]:
    def render(thickness: Array, rays: Any, t: Array, delta: Array) -> dict[str, Array]:
        def cloud(points: Array, directions: Array) -> tuple[Array, Array]:
            if points.shape[1:] != (3,) or directions.shape != points.shape:
                raise Wrong(NOT_LISTS)
            density = thickness * (1.2 + jnp.sin(3 * points).prod(axis=-1))
            return density, jax.nn.sigmoid(2 * points + 3 * directions[:, ::-1])

        seen = render_rays(cloud, rays, t, delta)
        if not isinstance(seen, dict) or not seen.keys() >= set(ENTRIES):
            raise Wrong('Return a dict with "rgb", "opacity", "depth" and "weights".')
        return {name: seen[name] for name in ENTRIES}

    return render  # type: ignore[return-value]


def try_rendering(render_rays: Callable[..., Any]) -> Parts:
    seen = with_cloud(render_rays)(*on_device([0.7, *SAMPLED]))
    return Parts({f'the entry "{name}"': seen[name] for name in ENTRIES})


def rendering(
    moved: int = 1, repeat: Any = jnp.repeat, divide: Any = mean_depth
) -> Callable[..., Any]:
    def render_rays(field: Any, rays: Any, t: Array, delta: Array) -> dict[str, Array]:
        points = moved * rays["origin"][:, None] + t[..., None] * rays["direction"][:, None]
        density, rgb = field(points.reshape(-1, 3), repeat(rays["direction"], t.shape[1], 0))
        samples = density.reshape(t.shape), rgb.reshape(points.shape)
        weights, color = compositing()(*samples, delta, rays["background"])
        opacity = weights.sum(axis=-1)
        depth = divide((weights * t).sum(axis=-1), opacity)
        return {"rgb": color, "opacity": opacity, "depth": depth, "weights": weights}

    return render_rays


# Exercise 2.5


def try_encoding(encode: Callable[[Array, int], Array]) -> list[Array]:
    """The features may come in any order."""
    cases = [(some(5, 3, low=-1), 4), (some(2, 4, 2, low=-1), 1), (some(5, 2), 0)]
    return [jnp.sort(encode(jnp.asarray(x), octaves), axis=-1) for x, octaves in cases]


def in_order(trial: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda encode: trial(lambda *given: jnp.sort(encode(*given), axis=-1))


def encoding(frequency: Callable[[int], float]) -> Callable[[Array, int], Array]:
    def encode(x: Array, octaves: int) -> Array:
        waves = [wave(frequency(k) * x) for k in range(octaves) for wave in (jnp.sin, jnp.cos)]
        return jnp.concatenate([x, *waves], axis=-1)

    return encode


# Exercise 2.6

LAYERS = [(9, 12), (12, 12), (21, 12), (12, 12), (12, 1), (17, 6), (6, 3)]
MISPLACED = "The skip is in the wrong place. It belongs halfway, after `self.depth // 2` layers."


def network(
    order: tuple[int, int] = (1, 1),
    density: Any = None,
    color: Any = nn.sigmoid,
    view: Any = nn.relu,
    late: int = 0,
) -> type[nn.Module]:
    class Nerf(nn.Module):
        depth: int = 4
        width: int = 64

        @nn.compact
        def __call__(self, position: Array, direction: Array) -> tuple[Array, Array]:
            h = position
            for layer in range(self.depth):
                h = (
                    jnp.concatenate([h, position][:: order[0]], axis=-1)
                    if layer == self.depth // 2 + late
                    else h
                )
                h = nn.relu(nn.Dense(self.width)(h))
            raw = nn.Dense(1)(h)[..., 0]
            h = view(
                nn.Dense(self.width // 2)(jnp.concatenate([h, direction][:: order[1]], axis=-1))
            )
            return density(raw) if density else 20 * nn.softplus(raw - 3), color(nn.Dense(3)(h))

    return Nerf


def apply_network(nerf: Any, position: Any, direction: Any) -> tuple[Array, Array]:
    results = with_known_weights(nerf(width=12), LAYERS, position, direction)
    if not isinstance(results, tuple | list) or len(results) != 2:
        raise Wrong("Return two things: the density, and the colour.")
    return results[0], results[1]


ENCODED = some(2, 4, 9, low=-1), some(2, 4, 5, low=-1)


def try_network(nerf: Any) -> Parts:
    if (21, 12) not in dense_shapes(nerf(width=12)):
        raise Wrong("No layer of `width` units gets the position again. Is the skip missing?")
    if len(dense_shapes(nerf(depth=6, width=12))) == len(dense_shapes(nerf(width=12))):
        raise Wrong("The number of layers should follow `self.depth`.")
    model = nerf(width=12)
    params = model.init(jax.random.key(0), *ENCODED)
    densities = [
        jax.tree.leaves(model.apply(params, ENCODED[0], side * ENCODED[1]))[0] for side in (1, -1)
    ]
    if densities[0].shape[-1:] != (3,) and not np.allclose(*densities):
        raise Wrong("The density changes with the direction. Read it off before that is joined on.")
    seen = apply_network(nerf, *ENCODED)
    if widths_taken(model, params)[2:3] != [21]:
        raise Wrong(MISPLACED)
    return Parts(zip(("the density", "the colour"), seen, strict=True))


def widths_taken(model: Any, params: Any) -> list[int]:
    """How many inputs each dense layer has, in the order in which they are applied."""
    widths = []

    def note(call: Any, args: Any, kwargs: Any, context: Any) -> Any:
        if isinstance(context.module, nn.Dense) and context.method_name == "__call__":
            [x] = jax.tree.leaves((args, kwargs))
            widths.append(x.shape[-1])
        return call(*args, **kwargs)

    with nn.intercept_methods(note):
        model.apply(params, *ENCODED)
    return widths


def dense_shapes(model: Any) -> list[tuple[int, ...]]:
    params = jax.eval_shape(model.init, jax.random.key(0), *ENCODED)
    return [leaf.shape for leaf in jax.tree.leaves(params)]


def try_deeper(nerf: Any) -> Parts:
    seen = with_known_weights(nerf(depth=6, width=12), [*LAYERS, (12, 12), (12, 12)], *ENCODED)
    return Parts({"the network with `depth=6`, whose skip comes after three layers": seen})


def on_network(trial: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda nerf: trial(lambda *inputs: apply_network(nerf, *inputs))


EXERCISES = {
    "2.1": Exercise(
        observe=try_cube,
        then=[compiled([POINTS])],
        right=solid(lambda points: abs(points).max(-1) < 0.5),
        mistakes={
            "That is a ball. A cube limits each coordinate on its own.": solid(
                lambda points: jnp.linalg.norm(points, axis=-1) < 0.5
            ),
            "That is three slabs. A point is inside only if *all* its coordinates are.": solid(
                lambda points: (abs(points) < 0.5).any(-1)
            ),
            "That goes on for ever on the negative side. Take the absolute value.": solid(
                lambda points: (points < 0.5).all(-1)
            ),
            "The shape is right, but the density inside should be 20.": solid(
                lambda points: abs(points).max(-1) < 0.5, density=1.0
            ),
            "That is one density for all the points. Reduce over `axis=-1` only.": solid(
                lambda points: (abs(points) < 0.5).all()
            ),
        },
    ),
    "2.2": Exercise(
        observe=try_stratified,
        right=sampling(jax.random.uniform),
        mistakes={
            OUT_OF_BIN: sampling(jax.random.normal),
            NOT_EVEN: sampling(lambda key, shape: jax.random.uniform(key, shape) / 2),
            SHARED: sampling(lambda key, shape: jax.random.uniform(key)),
            NO_KEY: sampling(lambda key, shape: jnp.full(shape, 0.5)),
        },
    ),
    "2.3": jax_exercise(
        compositing(),
        [
            (density, some(4, 6, 3), LENGTHS, some(4, 3))
            for density in (DENSITY.clip(0, 3000), DENSITY)
        ],
        parts=("the weights", "the colour"),
        gradients={"the density": 0, "the colours": 1, "the background": 3},
        atol=2e-4,
        mistakes={
            "Each sample hides itself. Its transmittance covers only the samples in front of it.": (
                compositing(own_included)
            ),
            SUBTRACTS: compositing(own_subtracted),
            "A solid sample gets no weight: dividing can't undo a product with 0. Shift instead.": (
                compositing(own_divided_out)
            ),
            "Rolling wraps around, so the last sample hides the first. Put a 0 in front.": (
                compositing(lambda depths: own_included(jnp.roll(depths, 1, axis=-1)))
            ),
            "That takes alpha to be density times length. It is 1 - exp(-density * length).": (
                compositing(alpha=lambda depths: depths)
            ),
            "exp(-density * length) is the chance of getting through. Alpha is 1 minus that.": (
                compositing(alpha=lambda depths: jnp.exp(-depths))
            ),
            "The weights are right. The rays that get through should see the background.": (
                compositing(behind=0)
            ),
            "The weights are right. The background counts only by 1 - opacity.": compositing(
                behind=1
            ),
        },
    ),
    "2.4": Exercise(
        observe=try_rendering,
        then=[
            lambda answer: compiled([0.7, *SAMPLED])(with_cloud(answer)),
            lambda answer: differentiated([0.7, *SAMPLED], {"the field": 0})(with_cloud(answer)),
        ],
        right=rendering(),
        rtol=1e-3,
        atol=1e-5,
        mistakes={
            NOT_LISTS: rendering(repeat=lambda directions, *_: directions),
            "The points have lost their rays' origins.": rendering(moved=0),
            "The samples have got other rays' directions. Broadcast first, and then flatten.": (
                rendering(repeat=lambda directions, samples, _: jnp.tile(directions, (samples, 1)))
            ),
            "The weights needn't add up to 1, so divide the depth by the opacity.": rendering(
                divide=lambda total, opacity: total
            ),
            "A ray that meets nothing has a depth of 0 / 0. Use `safe_ratio`.": rendering(
                divide=jnp.divide
            ),
            "Use `delta` as it is given. The samples' lengths needn't be the gaps in `t`.": (
                lambda field, rays, t, delta: rendering()(field, rays, t, jnp.diff(t, append=1e10))
            ),
        },
    ),
    "2.5": Exercise(
        observe=try_encoding,
        then=[
            in_order(compiled([some(5, 3), 3])),
            in_order(differentiated([some(5, 3), 3], {"x": 0})),
        ],
        right=positional_encoding,
        atol=1e-4,
        mistakes={
            "The factor of pi is missing from the frequencies.": encoding(lambda k: 2**k),
            "The slowest wave has the frequency pi: k starts from 0.": encoding(
                lambda k: 2**k * 2 * np.pi
            ),
            "Each frequency should be twice the one before: `2**k`, and not `k`.": encoding(
                lambda k: k * np.pi
            ),
            "Each frequency should be twice the one before: `2**k`, and not `2 * k`.": encoding(
                lambda k: 2 * k * np.pi
            ),
            "In Python a power is `2**k`, and `^` is something else.": encoding(
                lambda k: (2 ^ k) * np.pi
            ),
            "The waves are right. Put `x` itself in as well.": (
                lambda x, octaves: positional_encoding(x, octaves)[..., x.shape[-1] :]
            ),
        },
    ),
    "2.6": Exercise(
        observe=try_network,
        then=[
            try_deeper,
            on_network(compiled(ENCODED)),
            on_network(differentiated(ENCODED, {"the position": 0, "the direction": 1})),
        ],
        right=network(),
        also_right=[network(order) for order in ((1, -1), (-1, 1), (-1, -1))],
        rtol=1e-3,
        atol=1e-5,
        mistakes={
            "The density can be negative. Pass it through `20 * nn.softplus(raw - 3)`.": network(
                density=lambda raw: raw
            ),
            "The density needs its shift and its scale: `20 * nn.softplus(raw - 3)`.": network(
                density=nn.softplus
            ),
            "The colour can leave the range from 0 to 1. End with `nn.sigmoid`.": network(
                color=lambda x: x
            ),
            "The layer that takes the direction needs a ReLU too.": network(view=lambda x: x),
            MISPLACED: network(late=1),
        },
    ),
}
