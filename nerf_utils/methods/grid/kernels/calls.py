"""The grid's kernels as JAX functions, which work under `jit` and `grad`."""

import math
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PyTree

from ...cpu.lanes import WIDTH
from ...cpu.threads import empty, from_jax, on_all_cores
from ...skipping.lattice import Lattice
from ...skipping.marching import SEGMENT, Marcher, Samples
from ...skipping.occupancy import Occupancy
from ...skipping.packing import BLOCK
from ...tracing import Noise
from ..factors import AXES, Cells
from ..field import GAIN, GridField
from . import compositing, marching
from .compositing import Density, Given, Kept
from .marching import Listed, March
from .spaces import KINDS, Frame
from .tables import Tables

PerSlot = Float[Array, "slots"]


def tables_of(grid: PyTree) -> Any:
    """The parameters as matrices, with zeros to fill a vector if they have too few channels."""

    def matrix(table: Array) -> Array:
        channels = table.shape[-1]
        spare = max(WIDTH - channels, 0)
        return jnp.pad(jnp.float32(table).reshape(-1, channels), ((0, 0), (0, spare)))

    lines: Any = tuple(matrix(grid[f"line_{axis}"]) for axis in AXES)
    planes: Any = tuple(matrix(grid[f"plane_{axis}"]) for axis in AXES)
    return Tables(lines, planes)


def density_of(model: GridField) -> Density:
    numbers: Any = np.float32([model.knee, GAIN, model.shift])  # type: ignore[arg-type]
    return Density(model.density_rank, *numbers)


def frame_of(lattice: Lattice, zoom: float) -> Frame:
    box: Any = np.array([lattice.half, 1 / lattice.cell, np.subtract(lattice.shape, 1.001)], "f")
    half, per_cell, last = map(tuple, box)
    return Frame(KINDS.index(lattice.space.kind), half, per_cell, last, zoom)


def select(
    model: GridField,
    grid: PyTree,
    occupancy: Occupancy,
    marcher: Marcher,
    noise: Noise,
    tested: int,
    kept: int,
) -> tuple[Samples, PerSlot, PerSlot]:
    """As `SkippingMethod.select`, with so many samples tested and kept on an average ray."""
    lattice = marcher.lattice
    density = density_of(model)
    most_segments = math.ceil(lattice.most_samples / SEGMENT)
    budget = BLOCK * math.ceil(tested / SEGMENT)

    def run(results: Any, tables: Tables, given: Any, occupied: Any) -> None:
        lines, noise, (zoom, stride) = given
        frame = frame_of(lattice, zoom)
        march = March(lines, noise, occupied, frame, stride, most_segments, budget)
        on_all_cores(marching.select, march, tables, density, *results)

    span = [jnp.zeros(marcher.rays) if part is None else part for part in marcher.span]
    lines = jnp.stack([*span, *marcher.origin, *marcher.direction])
    given = jax.tree.map(jnp.float32, (lines, noise, jnp.stack([marcher.zoom, marcher.stride])))
    slots = marcher.rays * kept
    results = Listed(empty(slots, dtype=np.int32), empty(3, slots)), empty(marcher.rays, dtype=bool)
    arguments = jax.lax.stop_gradient((tables_of(grid), given, occupancy["occupied"]))
    (ray, (along, importance, chance)), complete = from_jax(run, results)(*arguments)
    filled = chance > 0
    return Samples(ray, along, filled, complete), importance, jnp.where(filled, chance, 1)


def blend_forward(density: Density, rays: int, _: bool, tables: Tables, given: Given) -> Any:
    def run(results: Any, tables: Tables, given: Given) -> None:
        on_all_cores(compositing.forward, tables, density, given, *results)

    slots = len(given.ray)
    width = 3 * tables.lines[0].shape[1]
    spans = empty(rays, 2, dtype=np.int32)
    kept = Kept(empty(slots), empty(slots), empty(slots), empty(slots, width), spans)
    kept, sums = from_jax(run, (kept, empty(rays, width)))(tables, given)
    return (kept.weights, sums), (tables, given, kept)


def blend_backward(density: Density, _: int, moves: bool, saved: Any, wanted: Any) -> Any:
    def run(results: Any, tables: Tables, given: Given, kept: Kept, wanted: Any) -> None:
        of_weights, of_sums = wanted
        of_density = np.empty_like(of_weights)
        on_all_cores(compositing.backward, kept, of_weights, of_sums, of_density)
        found = of_sums, of_density
        on_all_cores(compositing.spread, tables, density.rank, given, kept, found, *results)

    tables, given, _ = saved
    of_tables = jax.tree.map(lambda table: empty(*table.shape), tables)
    results = of_tables, empty(3, 3, len(given.ray) if moves else 0)
    of_tables, of_cells = from_jax(run, results)(*saved, wanted)
    return of_tables, given._replace(
        cells=of_cells.sum(axis=0) if moves else None, ray=None, length=None
    )


@partial(jax.custom_vjp, nondiff_argnums=(0, 1, 2))
def blend(density: Density, rays: int, moves: bool, tables: Tables, given: Any) -> Any:
    return blend_forward(density, rays, moves, tables, given)[0]


blend.defvjp(blend_forward, blend_backward)


def composite(
    model: GridField, grid: PyTree, cells: Cells, seen: Samples, length: PerSlot, moves: bool
) -> tuple[PerSlot, list[Float[Array, "rays channels"]]]:
    """As `SkippingMethod.composite`. The cells get a gradient only if a camera `moves`."""
    rays = len(seen.complete)
    length = jnp.float32(jnp.where(seen.filled, length, 0))
    given = Given(jnp.float32(jnp.stack(cells)), jnp.int32(seen.ray), length)
    weights, sums = blend(density_of(model), rays, moves, tables_of(grid), given)
    channels = model.density_rank + model.color_rank
    return weights, [part[:, :channels] for part in jnp.split(sums, 3, axis=1)]
