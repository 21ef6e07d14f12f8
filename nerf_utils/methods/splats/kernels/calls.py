"""The kernels as JAX functions, which work under `jit` and `grad`."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ...cpu.lanes import WIDTH
from ...cpu.threads import CORES, from_jax, on_all_cores
from ...windows import STRIP, Window
from ..blending import Picture
from ..comparing import Color, Image, Plane
from ..projection import Footprints, Splats, camera_from_world, field_of_view, sigmas_shown
from . import binning, blending, comparing, projection, smoothing
from .binning import BIN
from .projection import Sight

Table = Float[Array, "n 16"]
Centers = Float[Array, "pixels"]


def empty(*shape: int, dtype: Any = np.float32) -> Any:
    return jax.ShapeDtypeStruct(shape, dtype)


# Blending


class Walk(NamedTuple):
    """What the forward pass leaves. JAX has no 64-bit integers, so each of these is two of 32."""

    starts: Any
    ends: Any
    lists: Any


def planes(picture: Any) -> tuple[np.ndarray, ...]:
    return *picture.rgb, picture.distance, picture.light


def draw_bins(results: tuple[Picture, Walk], table: Any, xs: Any, ys: Any) -> np.ndarray:
    """Returns the lists, which are in the `Walk` only if they fit there."""
    picture, walk = results
    starts, ends, room = (array.view(np.int64) for array in walk)
    lists = binning.list_bins(table, xs, ys, starts, room)
    on_all_cores(blending.forward, table, xs, ys, starts, ends, lists, planes(picture))
    return lists


def walk_again(results: Any, table: Any, xs: Any, ys: Any, kept: Any, wanted: Any) -> None:
    sums, found = results
    picture, walk = kept
    starts, ends, lists = (array.view(np.int64) for array in walk)
    if starts[-1] > lists.shape[1]:  # the lists were too long to keep, so make them again
        lists = draw_bins(jax.tree.map(np.empty_like, kept), table, xs, ys)
        found = np.empty((starts[-1], WIDTH), np.float32)
    pictures = planes(picture), planes(wanted)
    on_all_cores(blending.backward, table, xs, ys, starts, ends, lists, *pictures, found)
    on_all_cores(blending.add_up, CORES, starts, ends, lists, found, sums)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def blend(shape: tuple[int, int], table: Table, xs: Centers, ys: Centers) -> Picture:
    """A picture of so many rows and columns, in whole blocks. The centres are of whole bins."""
    return walked(shape, table, xs, ys, slots=1)[0]  # no gradient will need the lists


def walked(
    shape: tuple[int, int], table: Table, xs: Centers, ys: Centers, slots: int
) -> tuple[Picture, Walk]:
    bins = len(xs) * len(ys) // BIN**2
    shapes = (2 * bins + 2,), (2 * bins,), (2, 2 * slots)
    walk = Walk(*(empty(*shape, dtype=np.int32) for shape in shapes))
    picture = Picture(empty(3, *shape), empty(*shape), empty(*shape))
    return from_jax(draw_bins, (picture, walk))(table, xs, ys)


def blend_forward(
    shape: tuple[int, int], table: Table, xs: Centers, ys: Centers
) -> tuple[Picture, Any]:
    slots = 3 * len(table) + len(xs) * len(ys) // 4  # which is nearly always enough
    picture, walk = walked(shape, table, xs, ys, slots)
    return picture, (table, xs, ys, (picture, walk))


def blend_backward(_: Any, kept: Any, wanted: Picture) -> tuple[Table, None, None]:
    table, _, _, (_, walk) = kept
    results = empty(*table.shape), empty(walk.lists.shape[1] // 2, WIDTH)
    return from_jax(walk_again, results)(*kept, wanted)[0], None, None


blend.defvjp(blend_forward, blend_backward)


def blend_window(table: Table, window: Window) -> Picture:
    columns, rows = window.shape
    whole = replace(window, shape=(columns + -columns % BIN, rows + -rows % BIN))
    xs, ys = (jnp.float32(whole.along(axis) + 0.5) for axis in range(2))
    picture = blend((rows + -rows % 4, columns + -columns % 4), table, xs, ys)
    return jax.tree.map(lambda plane: plane[..., :rows, :columns], picture)


def rasterize(splats: Footprints, channels: list[Float[Array, "n"]], window: Window) -> Picture:
    """As that of ../blending.py."""
    fixed = jax.lax.stop_gradient([*splats.radius, splats.depth])
    columns = [*splats.center, *splats.whitening, splats.opacity, *channels, *fixed]
    table = jnp.stack(columns, axis=-1, dtype=jnp.float32)
    return blend_window(jnp.pad(table, ((0, 0), (0, WIDTH - len(columns)))), window)


# Projection


@jax.custom_vjp
def table_of(splats: Splats, sight: Sight) -> Table:
    return table_forward(splats, sight)[0]


def table_forward(splats: Splats, sight: Sight) -> tuple[Table, Any]:
    def run(table: Any, splats: Splats, sight: Sight) -> None:
        on_all_cores(projection.forward, splats, sight, table)

    table = from_jax(run, empty(splats.offsets.shape[1], WIDTH))(splats, sight)
    return table, (splats, sight, table)


def table_backward(kept: Any, wanted: Table) -> tuple[Splats, Sight]:
    def run(results: Any, *given: Any) -> None:
        on_all_cores(projection.backward, *given, *results)

    tasks = -(-len(wanted) // projection.TASK)
    results = jax.tree.map(lambda rows: empty(*rows.shape), kept[0]), empty(tasks, WIDTH)
    found, of_turn = from_jax(run, results)(*kept, wanted)
    constant = jax.tree.map(lambda _: None, kept[1])
    return found, constant._replace(turn=of_turn.sum(axis=0)[:9].reshape(3, 3))


table_of.defvjp(table_forward, table_backward)


def draw(window: Window, splats: Splats, axes: Float[Array, "3 3"]) -> Picture:
    """As that of ../drawing.py."""
    spare = -splats.offsets.shape[1] % WIDTH
    splats = jax.tree.map(lambda rows: jnp.pad(rows, ((0, 0), (0, spare))), splats)
    pixels = jnp.stack([window.along(axis)[np.array([0, -1])] for axis in range(2)], axis=1) + 0.5
    sight = Sight(
        turn=camera_from_world(window),
        axes=axes,
        limits=jnp.vstack([*field_of_view(window), pixels]),
        lens=jnp.array(window.lens or []),
        pinhole=jnp.stack([window.focal, window.center]),
        sigmas=sigmas_shown(splats.opacities),
    )
    splats, sight = jax.tree.map(jnp.float32, (splats, sight))
    return blend_window(table_of(splats, sight), window)


# Comparing


def stacked(array: np.ndarray) -> np.ndarray:
    """An image's channels, one below the other."""
    return array.reshape(-1, array.shape[-1]) if array.ndim == 3 else array


def check_whole(plane: Plane) -> None:
    if plane.shape[0] % STRIP or plane.shape[1] % WIDTH:
        raise ValueError(f"{plane.shape} is not whole strips of whole vectors")


@jax.custom_vjp
def strip_sums(given: Any) -> Float[Array, "strips 16"]:
    def run(sums: Any, given: Any) -> None:
        on_all_cores(comparing.forward, jax.tree.map(stacked, given), sums)

    return from_jax(run, empty(len(given[1]) // STRIP, WIDTH))(given)


def sums_backward(given: Any, wanted: Float[Array, "strips 16"]) -> tuple[Any]:
    def run(results: Any, given: Any, wanted: Any) -> None:
        given, results = jax.tree.map(stacked, (given, results))
        on_all_cores(comparing.backward, given, wanted, *results)

    results = empty(*given[0].shape), empty(*given[1].shape), empty(len(wanted), 3)
    of_rgb, of_opacity, of_gain = from_jax(run, results)(given, wanted)
    return ((of_rgb, of_opacity, of_gain.sum(axis=0), None, None, None),)


strip_sums.defvjp(lambda given: (strip_sums(given), given), sums_backward)


def compare(
    rgb: Image, opacity: Plane, gain: Color, behind: Color, target: Image, counts: Plane
) -> Float[Array, "strips 4"]:
    """As that of ../comparing.py."""
    check_whole(opacity)
    given = jax.tree.map(jnp.float32, (rgb, opacity, gain, behind, target, counts))
    return strip_sums(given)[:, :4]


@jax.custom_vjp
def rough_sums(given: Any) -> Float[Array, "strips"]:
    def run(sums: Any, given: Any) -> None:
        on_all_cores(smoothing.forward, given, sums)

    return from_jax(run, empty(len(given[0]) // STRIP))(given)


def rough_backward(given: Any, wanted: Float[Array, "strips"]) -> tuple[Any]:
    def run(of_depth: Any, given: Any, wanted: Any) -> None:
        on_all_cores(smoothing.backward, given, wanted, of_depth)

    return ((from_jax(run, empty(*given[0].shape))(given, wanted), None, None),)


rough_sums.defvjp(lambda given: (rough_sums(given), given), rough_backward)


def roughness(depth: Plane, photo: Plane, counts: Plane) -> Float[Array, "strips"]:
    """As that of ../comparing.py."""
    check_whole(depth)
    return rough_sums(jax.tree.map(jnp.float32, (depth, photo, counts)))
