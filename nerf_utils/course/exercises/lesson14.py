"""The stages of the capstone."""

from functools import partial
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from scipy.spatial.transform import Rotation

from .check_helpers import called, compiled, differentiated, jax_exercise, some
from .checking import Exercise, Wrong
from .lesson01 import SPAN_MISTAKES, ignoring_misses, spanning
from .lesson02 import DENSITY, LENGTHS, SUBTRACTS, compositing, own_included, own_subtracted


def rays(
    poses: Array,
    xy: Array,
    focal: float,
    size: Array,
    up: int = -1,
    ahead: int = -1,
    unit: bool = True,
    turn: str = "nij",
) -> Any:
    x, y = ((xy - size / 2) / focal).T
    seen = jnp.einsum(f"{turn},nj->ni", poses[:, :3, :3], jnp.stack([x, up * y, 0 * x + ahead], -1))
    return poses[:, :3, 3], seen / jnp.linalg.norm(seen, axis=-1, keepdims=True) ** unit


def samples(near: Array, far: Array, jitter: Array, spare: int = 0, shaken: int = 1) -> Any:
    width = (far - near)[:, None] / (jitter.shape[1] - spare) + 0 * jitter
    return near[:, None] + width * (jnp.arange(jitter.shape[1]) + shaken * jitter), width


def blend(density: Array, rgb: Array, lengths: Array, background: Array, **mistake: Any) -> Any:
    return compositing(**mistake)(density, rgb, lengths, background)[::-1]


def own_divided_out(depths: Array) -> Array:
    passed = jnp.exp(-depths)
    return -jnp.log(jnp.cumprod(passed, axis=-1) / (passed + 1e-10))


def network(
    layers: Any,
    points: Array,
    octaves: int,
    base: float = np.pi,
    last: Any = jnp.asarray,
    in_turn: bool = True,
) -> Any:
    angles = base * 2.0 ** jnp.arange(octaves)[:, None, None] * points[..., None, None, :]
    waves = jnp.sin(angles + jnp.array([[0], [np.pi / 2]])).reshape(*points.shape[:-1], -1)
    if not in_turn:
        waves = waves.reshape(-1, octaves, 2, 3).swapaxes(1, 2).reshape(waves.shape)
    x = jnp.concatenate([points, waves], axis=-1)
    for index, (weights, bias) in enumerate(layers):
        x = (jnp.maximum(x, 0) if index else x) @ weights + bias
    return jnp.logaddexp(last(x)[..., 0], 0), jax.nn.sigmoid(last(x)[..., 1:])


def render(
    field: Any,
    origins: Array,
    directions: Array,
    jitter: Array,
    background: Array,
    moved: int = 1,
    scaled: bool = True,
) -> Array:
    near, far = spanning()(origins, directions)
    t, lengths = samples(near, far, jitter)
    points = moved * origins[:, None] + t[..., None] * directions[:, None]
    density, rgb = field(points, jnp.broadcast_to(directions[:, None], points.shape))
    return blend(density, rgb, lengths if scaled else 1.0 * (lengths > 0), background)[0]


def cloud(points: Array, directions: Array) -> Any:
    if directions.shape != points.shape:
        raise Wrong("`query` needs a direction for each sample, in the shape of the points.")
    return 1 + jnp.sin(3 * points).prod(-1), jax.nn.sigmoid(2 * points + directions[..., ::-1])


POSES = np.tile(np.eye(4, dtype=np.float32), (5, 1, 1))
POSES[:, :3, :3], POSES[:, :3, 3] = (
    Rotation.from_rotvec(some(5, 3, low=-2, high=2)).as_matrix(),
    some(5, 3, seed=1),
)
# From outside the cube and from within it. Some miss it, and some face away.
ORIGINS = some(24, 3, low=-2.2, high=2.2) * np.repeat([1, 0.3], [20, 4])[:, None]
AIMS = (some(24, 3, low=-1.6, high=1.6, seed=1) - ORIGINS) * np.repeat([-1, 1], [3, 21])[:, None]
DIRECTIONS = AIMS / np.linalg.norm(AIMS, axis=-1, keepdims=True)
RAYS = ORIGINS, DIRECTIONS, some(24, 9), some(3)


def length_inside(cube_span: Any, origins: Array, directions: Array) -> Array:
    near, far = cube_span(origins, directions)
    return far - near


def try_spanning(cube_span: Any) -> Any:
    seen = called([(ORIGINS, DIRECTIONS)], ("near", "far"))(cube_span)
    near, is_inside = np.asarray(seen["near"][0]), np.abs(ORIGINS).max(axis=-1) < 1
    if near.shape == is_inside.shape and near.min() < 0 <= near[is_inside].min():
        raise Wrong("`near` is never below 0, even for a ray that starts outside and faces away.")
    return ignoring_misses(seen)


def try_a_solid_point(network: Any) -> bool:
    [(weights, bias)] = layers_of(9, 4)
    [(density, _)] = called([([(weights, bias + 200)], some(7, 3), 1)])(network)
    if not np.isfinite(density).all():
        raise Wrong("`exp` overflows for an output of 100 or so. Use `jax.nn.softplus`.")
    return True


def try_training_through(render_rays: Any) -> Any:
    def colors(gains: Array, *rays: Array) -> Array:
        def field(points: Array, directions: Array) -> Any:
            density, rgb = cloud(points, directions)
            return gains[0] * density, gains[1:] * rgb

        return render_rays(field, *rays)

    return differentiated([some(4, low=0.5), *RAYS], {"the field's parameters": 0})(colors)


def layers_of(*sizes: int) -> list[Any]:
    return [(some(a, b, low=-1), some(b, low=-1)) for a, b in pairwise(sizes)]


EXERCISES = {
    "14.1": jax_exercise(
        rays,
        [(POSES, some(5, 2, high=40), 55.0, np.array([64, 40]))],
        {
            "Rows count down, and the camera's y axis points up.": partial(rays, up=1),
            "`xy` has the half pixel in it already.": lambda p, xy, *rest: rays(p, xy + 0.5, *rest),
            "`size` has the width, and then the height.": lambda poses, xy, focal, size: rays(
                poses, xy, focal, size[::-1]
            ),
            "The camera looks along its own -z.": partial(rays, ahead=1),
            "Each direction must have a length of 1.": partial(rays, unit=False),
            "The rotation is transposed: its columns are the camera's axes.": partial(
                rays, turn="nji"
            ),
        },
        parts=("the origins", "the directions"),
    ),
    "14.2": Exercise(
        observe=try_spanning,
        then=[lambda answer: compiled([ORIGINS, DIRECTIONS])(partial(length_inside, answer))],
        right=spanning(),
        mistakes=SPAN_MISTAKES,
        rtol=1e-3,
        atol=1e-5,
    ),
    "14.3": jax_exercise(
        samples,
        [(some(4), some(4, low=2, high=3), some(4, 7))],
        {
            "There are as many bins as samples, so the last must end at far.": partial(
                samples, spare=1
            ),
            "Each sample sits at its bin's start. Use the jitter.": partial(samples, shaken=0),
        },
        parts=("the distances", "the lengths"),
    ),
    "14.4": jax_exercise(
        blend,
        [
            (density, some(4, 6, 3), LENGTHS, some(3))
            for density in (DENSITY.clip(0, 3000), DENSITY)
        ],
        {
            "A sample is dimmed by those in front of it, and not by itself.": partial(
                blend, in_front=own_included
            ),
            "Behind a solid sample the product is 0, and dividing can't undo that. Shift it.": (
                partial(blend, in_front=own_divided_out)
            ),
            SUBTRACTS: partial(blend, in_front=own_subtracted),
            "The light that gets through should show the background.": partial(blend, behind=0),
        },
        parts=("the colours", "the weights"),
        gradients={"the density": 0, "the samples' colours": 1},
        atol=2e-4,
    ),
    "14.5": jax_exercise(
        network,
        [(layers_of(21, 8, 6, 4), some(5, 2, 3, low=-1), 3), (layers_of(9, 5, 4), some(7, 3), 1)],
        {
            "The lowest frequency is pi.": partial(network, base=1.0),
            "Each octave's cosines come straight after its sines.": partial(network, in_turn=False),
            "The last layer has no ReLU.": partial(network, last=jax.nn.relu),
        },
        parts=("the density", "the colour"),
        gradients={"the layers": 0, "the points": 1},
        then=[try_a_solid_point],
        atol=1e-4,
    ),
    "14.6": jax_exercise(
        render,
        [(cloud, *RAYS)],
        {
            "The points have lost their rays' origins.": partial(render, moved=0),
            "Density is per unit of length, so each bin's length matters.": partial(
                render, scaled=False
            ),
            "Every sample is in the middle of its bin. Pass the jitter on.": (
                lambda field, o, d, jitter, behind: render(field, o, d, 0 * jitter + 0.5, behind)
            ),
            "The background need not be white. Pass `background` on.": (
                lambda field, o, d, jitter, _: render(field, o, d, jitter, jnp.ones(3))
            ),
        },
        then=[try_training_through],
    ),
}
