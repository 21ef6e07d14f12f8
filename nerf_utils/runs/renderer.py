"""Whole images from a method, with the memory of one chunk however large they are."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import pairwise, product
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, PyTree

from ..core.cameras import Camera, Rays
from ..core.chunking import map_chunks
from ..core.rendering import Rendered
from ..errors import NerfError
from ..methods.base import ONE_CORE, Method, Variables
from ..methods.tracing import NO_VIEW, Inputs, for_each
from ..methods.windows import Window, window_of
from ..scenes.scene import View
from ..settings.values import as_bytes

CALL = 1024  # the fewest rows in a call, so that the cost of calling doesn't count
SMALL_CHUNK = 2048  # at most, because tracing even a few rays a second time costs a whole chunk
CPU_CHUNK = 512  # so that it stays in the cache, and its memory is used again
BAND = 2**20  # pixels that are worked on together, so that a huge picture needs little memory
WINDOW = 2048  # the longest side of a window that is rasterised at once
WINDOW_STEP = 32  # each shape is compiled, so sides are rounded to this
# Ctrl-C inside a kernel would surface as an error of XLA's, so the main thread only waits. A new
# thread for each picture would get fresh memory each time, which takes longer than drawing.
DRAWER = ThreadPoolExecutor(1)
Parts = Iterator[tuple[Any, list[np.ndarray]]]  # a place in a picture, and what is seen there


def camera_of(view: Camera | View) -> Camera:
    camera = view.camera if isinstance(view, View) else view
    if not isinstance(camera, Camera):
        raise NerfError(f"render needs one camera or view, not a {type(camera).__name__}")
    return camera


def bands(camera: Camera) -> Iterator[tuple[slice, Camera]]:
    """Some rows of a camera's picture, and a camera that sees just those, from top to bottom."""
    rows = max(BAND // camera.width, 1)
    x, y = camera.center
    for top in range(0, camera.height, rows):
        height = min(rows, camera.height - top)
        yield slice(top, top + height), replace(camera, height=height, center=(x, y - top))


def calls_at_once() -> int:
    """One for each of a CPU's cores. An accelerator works on one while another is copied."""
    return min(os.cpu_count() or 2, 8) if jax.default_backend() == "cpu" else 2


def in_calls(fn: Callable[[PyTree], PyTree], rows: PyTree, *sizes: int) -> PyTree:
    """`fn(rows)` for NumPy arrays on the host. Each call has one of `sizes` rows, so `fn` compiles
    once for each. The largest go first, and only a call of the smallest is ever padded."""
    count = len(jax.tree.leaves(rows)[0])
    ends = [0]
    while (left := count - ends[-1]) > 0:
        ends.append(ends[-1] + max((size for size in sizes if size <= left), default=min(sizes)))

    def call(span: tuple[int, int]) -> PyTree:
        result = fn(jax.tree.map(lambda a: a.take(np.arange(*span), axis=0, mode="clip"), rows))
        return jax.tree.map(np.array, result)

    first, *others = pairwise(ends)
    with ThreadPoolExecutor(calls_at_once()) as pool:
        results = [call(first), *pool.map(call, others)]
    return jax.tree.map(lambda *parts: np.concatenate(parts)[:count], *results)


class Renderer:
    """A method's functions for drawing, compiled."""

    def __init__(self, method: Method, chunk: int | None = None) -> None:
        """Without a `chunk`, it goes by the method's settings and the device."""
        self.method = method
        self.scene = method.scene
        config = method.config
        platform = jax.default_backend()
        self.memory = as_bytes("memory", config.memory) if config.memory else np.inf
        fitting = method.chunk_within(self.memory / 2 / calls_at_once(), platform)  # half is baked
        chunk = min(chunk or config.chunk or fitting, fitting)
        chunk = max(chunk // method.block, 1) * method.block

        # Few rays may be left to trace, so there is always a small call. An accelerator is idle
        # with just that, so it gets larger ones too.
        small = min(chunk, SMALL_CHUNK)
        if platform == "cpu":
            chunk = min(chunk, math.ceil(CPU_CHUNK / method.block) * method.block)
        larger = [n * small for n in (8, 64) if n * small <= chunk]
        self.call_sizes = [math.ceil(CALL / small) * small, *larger]
        side = math.isqrt(fitting) // WINDOW_STEP * WINDOW_STEP
        self.side = int(np.clip(side, WINDOW_STEP, WINDOW))

        def trace(baked: Variables, inputs: Inputs, rays: Rays) -> tuple[Rendered, Array]:
            def trace_chunk(rays: Rays) -> tuple[Rendered, Bool[Array, "rays"]]:
                count = len(rays.origins)
                traced = method.trace(baked, rays, None, **for_each(count, inputs))
                return traced.rendered, jnp.broadcast_to(traced.complete, count)

            return map_chunks(trace_chunk, rays, chunk)

        def may_hit(baked: Variables, rays: Rays) -> Bool[Array, "rays"]:
            return map_chunks(partial(method.may_hit, baked), rays, max(chunk, CPU_CHUNK))

        def draw(baked: Variables, inputs: Inputs, gain: Array, window: Window) -> list[Array]:
            per_pixel = for_each(math.prod(window.shape), inputs)
            return self.finished(method.trace(baked, window, None, **per_pixel).rendered, gain)

        def query(variables: Variables, inputs: Inputs, rows: tuple) -> tuple[Array, Array]:
            points, directions = rows
            per_point = for_each(len(points), inputs)
            density, rgb, *_ = method.field(variables)(points, directions, **per_point)
            return jnp.where(method.is_sampled(variables, points), density, 0), rgb

        jit = partial(jax.jit, compiler_options=ONE_CORE)  # each core has a call of its own
        self.trace = jit(trace)
        self.may_hit = jit(may_hit)
        self.draw = jit(draw)
        self.bake = jax.jit(method.bake)
        self.query = jax.jit(query)

    def render(
        self, baked: Variables, camera: Camera, gain: ArrayLike | None = None, view: int = NO_VIEW
    ) -> Rendered:
        """`gain` multiplies the scene's red, green and blue. `view` is for the field."""
        size = camera.height, camera.width
        picture = [np.empty((*size, *shape), np.float32) for shape in ((3,), (), ())]
        parts = self.windows if self.method.rasterizes else self.bands
        inputs = self.method.inputs_at(view, camera.time)
        gain = np.ones(3, np.float32) if gain is None else np.asarray(gain, np.float32)
        for place, part in parts(baked, inputs, gain, self.scene.bounds.to_unit(camera)):
            for whole, values in zip(picture, part, strict=True):
                whole[place] = values
        return Rendered._make(picture)

    def finished(self, part: Sequence[Any], gain: Any) -> list[Any]:
        """Over the background, and in the file's units. The arrays are NumPy's or JAX's."""
        rgb = part[0] * gain
        depth = part[1]
        opacity = part[2].clip(0, 1)
        rgb = rgb + (1 - opacity[..., None]) * np.array(self.scene.background, np.float32)
        return [rgb.clip(0, 1), depth * np.float32(self.scene.bounds.radius), opacity]

    def windows(self, baked: Variables, inputs: Inputs, gain: np.ndarray, camera: Camera) -> Parts:
        """As few as will do, and all of one shape."""
        size = np.array([camera.width, camera.height])
        counts = np.ceil(size / self.side)
        columns, rows = (WINDOW_STEP * math.ceil(side / WINDOW_STEP) for side in size / counts)

        def draw(corner: tuple[int, int]) -> tuple[Any, list[np.ndarray]]:
            x, y = corner
            width, height = size - corner
            found = self.draw(baked, inputs, gain, window_of(camera, corner, (columns, rows)))
            shaped = [np.asarray(a).reshape(rows, columns, *a.shape[1:]) for a in found]
            return np.s_[y : y + rows, x : x + columns], [a[:height, :width] for a in shaped]

        return DRAWER.map(draw, product(range(0, size[0], columns), range(0, size[1], rows)))

    def bands(self, baked: Variables, inputs: Inputs, gain: np.ndarray, camera: Camera) -> Parts:
        for rows, band in bands(camera):
            yield rows, self.finished(self.trace_band(baked, inputs, band), gain)

    def trace_band(self, baked: Variables, inputs: Inputs, camera: Camera) -> list[np.ndarray]:
        rays = Rays._make(np.asarray(part).reshape(-1, 3) for part in camera.rays())
        count = len(rays.origins)
        image = [np.zeros((count, *shape), np.float32) for shape in ((3,), (), ())]

        pending = np.arange(count)
        space = self.scene.bounds
        if space.crop or not space.has_surroundings:  # most rays miss an object, and that is quick
            pending = pending[in_calls(partial(self.may_hit, baked), rays, 8 * self.call_sizes[0])]
        # A ray whose samples didn't fit in its block is traced again. The first always fits.
        while len(pending):
            waiting = Rays(*(part[pending] for part in rays))
            found, complete = in_calls(
                partial(self.trace, baked, inputs), waiting, *self.call_sizes
            )
            for whole, part in zip(image, found, strict=True):
                whole[pending[complete]] = part[complete]
            pending = pending[~complete]

        return [a.reshape(camera.height, camera.width, *a.shape[1:]) for a in image]

    def field(
        self, variables: Variables, inputs: Inputs, points: Any, directions: Any
    ) -> tuple[Float[ArrayLike, "*n"], Float[ArrayLike, "*n 3"]]:
        """NumPy does the work around the query, in 64 bits, unless JAX is tracing it."""
        given = jax.tree.leaves((points, directions, jnp.zeros(())))
        xp: Any = jnp if any(isinstance(leaf, jax.core.Tracer) for leaf in given) else np
        points = xp.asarray(points)
        directions = xp.asarray(directions)
        space = self.scene.bounds
        if points.shape == (0,):
            points = np.empty((0, 3))
            directions = np.ones(3)
        shape = np.shape(points)
        try:
            directions = xp.broadcast_to(directions, (*shape[:-1], 3)).reshape(shape)
        except (ValueError, TypeError):
            shapes = f"{shape} and {np.shape(directions)}"
            raise NerfError(f"points and directions need shape (..., 3), not {shapes}") from None
        if 0 in shape:
            return np.zeros(shape[:-1], np.float32), np.zeros(shape, np.float32)

        directions = directions / xp.linalg.norm(directions, axis=-1, keepdims=True).clip(1e-30)
        points = space.points_to_unit(xp.reshape(points, (-1, 3))).astype(np.float32)
        rows = points, (directions.reshape(-1, 3) @ space.axes).astype(np.float32)
        query = partial(self.query, variables, inputs)
        density, rgb = query(rows) if xp is jnp else in_calls(query, rows, 16 * CALL)
        stretch = space.place_per_distance(*rows).astype(np.float32)
        density = xp.where(stretch > 0, density * stretch, 0)
        return density.reshape(shape[:-1]) / np.float32(space.radius), rgb.reshape(shape)
