"""Lesson 8: scores, depth and baking."""

from collections.abc import Callable, Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from scipy.ndimage import gaussian_filter

from ...core.rendering import mean_depth
from .check_helpers import called, compiled, differentiated, jax_exercise, some
from .checking import Exercise, Trial, Wrong

Variables = dict[str, Any]
IMAGE, TRUTH = np.random.default_rng(0).integers(240, size=(2, 5, 4, 3), dtype=np.uint8)
COLLECTIONS = "Return all the variables: the parameters, the constants and any other collection."


def decibels(squared_errors: np.ndarray) -> float:
    return -10 * np.log10(np.mean(squared_errors))


def finite_slopes(arguments: Sequence[Any], places: Sequence[int], message: str) -> Trial:
    """For a place where right answers may differ in their gradients, but none has a NaN."""

    def trial(answer: Callable[..., Any]) -> bool:
        slopes = differentiated(arguments, {str(place): place for place in places})(answer)
        if not all(np.isfinite(slope).all() for slope in slopes.values()):
            raise Wrong(message)
        return True

    return trial


class Squared(nn.Module):
    @nn.compact
    def __call__(self, x: Array) -> Array:
        raw = self.param("raw", nn.initializers.ones, ())
        step = self.get_variable("notes", "step", 0)
        return x * self.variable("constants", "square", lambda: raw**2 + step).value


def observe_baking(bake: Callable[[nn.Module, Variables, Array], Variables]) -> list[Array]:
    bare = {"params": {"raw": jnp.array(3.0)}, "notes": {"step": jnp.array(5)}}
    squares = []
    for variables in (dict(bare), bare | {"constants": {"square": jnp.array(4.0)}}):
        baked = bake(Squared(), variables, jnp.ones(2))
        if not hasattr(baked, "keys") or set(baked) != {*bare, "constants"}:
            raise Wrong(COLLECTIONS)
        squares += [baked["constants"]["square"], baked["params"]["raw"], baked["notes"]["step"]]
    return squares


def constants_of(layer: nn.Module, variables: Variables, x: Array) -> Variables:
    return dict(layer.apply(variables, x, mutable="constants")[1])


def rebaking(read: Callable[[Variables], Variables]) -> Callable[..., Variables]:
    return lambda layer, variables, x: variables | constants_of(layer, read(variables), x)


# Exercise 8.2. One pair is dark and flat, where the constants count. One differs only in red.

PICTURES = [
    (
        a := scale * gaussian_filter(some(14, 17, 3), (1, 1, 0)),
        0.6 * a + scale * some(14, 17, 3, high=0.2, seed=1),
    )
    for scale in (np.float64(1), np.float64(0.06))
]
PICTURES.append((PICTURES[0][0], PICTURES[0][0] * [0.2, 1, 1]))
BLACK = np.zeros((14, 17, 3))


def window_mean(x: Array) -> Array:
    down, across = (gaussian_filter(np.eye(n), (1.5, 0), radius=5)[5:-5] for n in x.shape[:2])
    return jnp.einsum("ih,jw,hwc->ijc", down, across, x)


def similarity(
    c1: float = 0.01**2, c2: float = 0.03**2, central: int = 1, each: Any = jnp.asarray
) -> Callable[..., Array]:
    def ssim(a: Array, b: Array) -> Array:
        m_a, m_b, squares, product = map(window_mean, [a, b, a * a + b * b, a * b])
        means, both = m_a**2 + m_b**2, m_a * m_b
        structure = (2 * (product - central * both) + c2) / (squares - central * means + c2)
        return jnp.mean(each((2 * both + c1) / (means + c1)) * structure)

    return ssim


# Exercise 8.4. One ray is empty, one is faint, and one is half used up exactly at a sample.
# One ends mostly at its first sample, and one at its last.

WEIGHTS = some(7, 9, high=0.11) * np.array([1, 0, 0.01, 1, 0.4, 0.4, 0], "f4")[:, None]
WEIGHTS[6, [2, 5]] = 0.25
WEIGHTS[4, -1] = WEIGHTS[5, 0] = 0.6
DISTANCES = 2 + np.cumsum(some(7, 9, seed=1), axis=-1)


def measuring(
    divides: bool = True, half: Any = None, empty: Any = 0, reaches: Any = jnp.greater_equal
) -> Callable[..., Any]:
    def depths(weights: Array, t: Array) -> tuple[Array, Array]:
        opacity, total = weights.sum(axis=-1), (weights * t).sum(axis=-1)
        enough = reaches(jnp.cumsum(weights, axis=-1), half or opacity[:, None] / 2)
        median = jnp.take_along_axis(t, enough.argmax(axis=-1, keepdims=True), axis=-1)[:, 0]
        median = median if empty is None else jnp.where(opacity > 0, median, empty)
        return mean_depth(total, opacity) if divides else total, median

    return depths


# Exercise 8.5. Some points are in empty space, and one ray has no weight.


def lumps(points: Array) -> Array:
    return jax.nn.relu(jnp.sin(points @ some(3, 4, low=-2, high=2)).sum(axis=-1))


LUMPY = lumps, some(7, 9, 3, low=-2, high=2), WEIGHTS
SHORT = (
    "Some are shorter than 1, as a blend of unit vectors is. Divide the blend by its length, "
    "and don't add anything to that."
)


def try_normals(normals: Callable[..., Array]) -> Any:
    [found] = called([LUMPY])(normals)
    if getattr(found, "shape", None) == (len(WEIGHTS), 3):
        lengths = np.linalg.norm(found, axis=-1)
        if np.any((lengths > 0) & (lengths < 0.998)):
            raise Wrong(SHORT)
    return found


def facing(sign: int = -1, each: bool = True, whole: bool = True, least: float = 1e-20) -> Any:
    def unit(vectors: Array) -> Array:
        return vectors / jnp.maximum(jnp.linalg.norm(vectors, axis=-1, keepdims=True), least)

    def normals(density: Callable[[Array], Array], points: Array, weights: Array) -> Array:
        slopes = sign * jax.grad(lambda points: density(points).sum())(points)
        blend = (weights[..., None] * (unit(slopes) if each else slopes)).sum(axis=1)
        return unit(blend) if whole else blend

    return normals


EXERCISES = {
    "8.1": Exercise(
        observe=lambda psnr: psnr(IMAGE.copy(), TRUTH.copy()),
        right=lambda a, b: decibels((a / 255 - b / 255) ** 2),
        mistakes={
            "A difference of bytes wraps around: 3 - 5 is 254. Convert before you subtract.": (
                lambda a, b: decibels(((a - b) / 255) ** 2)
            ),
            "Bytes wrap around when subtracted and squared. Convert them first.": (
                lambda a, b: decibels((a - b) ** 2 / 255**2)
            ),
            "Bytes wrap around, and run to 255. Divide each picture by 255 first.": (
                lambda a, b: decibels((a - b) ** 2)
            ),
            "The largest byte is 255, and not 256.": (
                lambda a, b: decibels((a / 256 - b / 256) ** 2)
            ),
            "The peak is the largest value possible, 255, and not the brightest pixel's.": (
                lambda a, b: decibels(((a.astype(float) - b) / b.max()) ** 2)
            ),
            "The formula is for values from 0 to 1, and these run to 255.": (
                lambda a, b: decibels((a.astype(float) - b) ** 2)
            ),
            "Decibels use the logarithm to base 10.": (
                lambda a, b: np.log(10) * decibels((a / 255 - b / 255) ** 2)
            ),
        },
    ),
    "8.2": Exercise(
        observe=called(PICTURES, in_jax=False),
        then=[
            compiled(PICTURES[0]),
            differentiated(PICTURES[0], {"a": 0, "b": 1}),
            finite_slopes(
                [BLACK, BLACK],
                [0, 1],
                "The gradient is NaN where a picture is flat, and its variance is 0. "
                "The formula needs no square root.",
            ),
        ],
        right=similarity(),
        atol=2e-4,
        mistakes={
            "The constants are squares: 0.01**2 and 0.03**2.": similarity(0.01, 0.03),
            "The two constants are swapped.": similarity(0.03**2, 0.01**2),
            "Multiply the two factors at each place, and then take the mean.": similarity(
                each=jnp.mean
            ),
            "The constants are missing.": similarity(0, 0),
            "A variance is the mean square minus the square of the mean, and the covariance "
            "likewise.": similarity(central=0),
        },
    ),
    "8.3": Exercise(
        observe=lambda psnr: psnr(np.array([1e-2, 1e-3, 3e-4])),
        right=lambda errors: np.mean(-10 * np.log10(errors)),
        mistakes={
            "That is the PSNR of the mean error, which is always lower. Score each view first.": (
                decibels
            ),
            "Decibels use the logarithm to base 10.": lambda errors: np.mean(-10 * np.log(errors)),
            "The errors are already squared, so the factor is -10.": (
                lambda errors: np.mean(-20 * np.log10(errors))
            ),
        },
    ),
    "8.4": jax_exercise(
        measuring(),
        [(WEIGHTS, DISTANCES)],
        parts=("the expected depth", "the median depth"),
        then=[
            finite_slopes(
                [WEIGHTS, DISTANCES],
                [0, 1],
                "The values are right, but an empty ray's gradient is NaN. "
                "Put a 1 in place of its total before you divide.",
            ),
            differentiated([WEIGHTS, DISTANCES], {"the distances": 1}),
        ],
        mistakes={
            "The weights needn't add up to 1. Divide the expected depth by their sum.": measuring(
                False
            ),
            "The median is at half of the ray's own total weight, and not at 0.5.": measuring(
                half=0.5
            ),
            "Exactly half is enough: compare with `>=`.": measuring(reaches=jnp.greater),
            "An empty ray's median depth should be 0.": measuring(empty=None),
        },
    ),
    "8.5": Exercise(
        observe=try_normals,
        then=[compiled(LUMPY)],
        right=facing(),
        mistakes={
            "Those point into the solid. A normal goes against the gradient.": facing(sign=1),
            "Bring each sample's gradient to length 1 before blending.": facing(each=False),
            SHORT: facing(whole=False),
            "A vector of length 0 gave NaN. Divide safely.": facing(least=0),
            "Each sample's normal counts by its weight.": lambda density, points, weights: facing()(
                density, points, jnp.ones_like(weights)
            ),
        },
        rtol=1e-3,
        atol=1e-3,
    ),
    "8.6": Exercise(
        observe=observe_baking,
        right=rebaking(lambda v: {name: v[name] for name in v if name != "constants"}),
        mistakes={
            "Stale constants survive, because the layer finds them. Take them out first.": (
                rebaking(dict)
            ),
            "The layer may read the other collections too. Take out only the constants.": (
                rebaking(lambda v: {"params": v["params"]})
            ),
            "`init` bakes from new parameters. Use `apply`, on those that you were given.": (
                lambda layer, v, x: v | {"constants": layer.init(jax.random.key(0), x)["constants"]}
            ),
            COLLECTIONS: constants_of,
        },
    ),
}
