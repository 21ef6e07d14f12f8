"""Whole images from a method, with the memory of one chunk however large they are."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import pairwise, product
from math import isqrt
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, PyTree

from ..cameras import Camera, Rays
from ..chunking import map_chunks
from ..errors import NerfError
from ..methods.base import ONE_CORE, Method, Variables
from ..methods.patches import window_of
from ..rendering import Rendered
from ..scenes.scene import View
from ..settings.values import as_bytes

WINDOW = 1024  # the fewest rows in a call, so that the cost of calling doesn't count
SMALL_CHUNK = 2048  # at most, because tracing even a few rays a second time costs a whole chunk
CPU_CHUNK = 512  # so that it stays in the cache, and its memory is used again
BAND = 2**20  # pixels that are worked on together, so that a huge picture needs little memory
PATCH, PATCH_STEP = 512, 32  # a patch's longest side. Each shape is compiled, so sides are rounded
Parts = Iterator[tuple[Any, list[np.ndarray]]]  # a place in a picture, and what is seen there


def camera_of(view: Camera | View) -> Camera:
    camera = view.camera if isinstance(view, View) else view
    if not isinstance(camera, Camera):
        raise NerfError(f"render needs one camera or view, not a {type(camera).__name__}")
    return camera


def bands(camera: Camera) -> Iterator[tuple[slice, Camera]]:
    """Some rows of a camera's picture, and a camera that sees just those, from top to bottom."""
    rows, (x, y) = max(BAND // camera.width, 1), camera.center
    for top in range(0, camera.height, rows):
        height = min(rows, camera.height - top)
        yield slice(top, top + height), replace(camera, height=height, center=(x, y - top))


def calls_at_once() -> int:
    """One for each of a CPU's cores. An accelerator works on one while another is copied."""
    return min(os.cpu_count() or 2, 8) if jax.default_backend() == "cpu" else 2


def in_windows(fn: Callable[[PyTree], PyTree], rows: PyTree, *sizes: int) -> PyTree:
    """`fn(rows)` for NumPy arrays on the host. Each call has one of `sizes` rows, so `fn` compiles
    once for each. The largest go first, and only a call of the smallest is ever padded."""
    count, ends = len(jax.tree.leaves(rows)[0]), [0]
    while (left := count - ends[-1]) > 0:
        ends.append(ends[-1] + max((size for size in sizes if size <= left), default=min(sizes)))

    def call(window: tuple[int, int]) -> PyTree:
        result = fn(jax.tree.map(lambda a: a.take(np.arange(*window), axis=0, mode="clip"), rows))
        return jax.tree.map(np.array, result)

    first, *others = pairwise(ends)
    with ThreadPoolExecutor(calls_at_once()) as pool:
        results = [call(first), *pool.map(call, others)]
    return jax.tree.map(lambda *parts: np.concatenate(parts)[:count], *results)


class Renderer:
    def __init__(self, method: Method, chunk: int | None = None) -> None:
        """Without a `chunk`, it goes by the method's settings and the device."""
        config, platform = method.config, jax.default_backend()
        self.memory = as_bytes("memory", config.memory) if config.memory else np.inf
        fitting = method.chunk_within(self.memory / 2 / calls_at_once(), platform)  # half is baked
        chunk = min(chunk or config.chunk or fitting, fitting)
        chunk = max(chunk // method.block, 1) * method.block
        # Few rays may be left to trace, so there is always a small window. An accelerator is idle
        # with just that, so it gets larger ones too.
        small = min(chunk, SMALL_CHUNK)
        self.window = -(-WINDOW // small) * small
        chunk = min(chunk, CPU_CHUNK) if platform == "cpu" else chunk
        self.windows = [self.window, *(n * small for n in (8, 64) if n * small <= chunk)]
        self.side = int(np.clip(isqrt(fitting) // PATCH_STEP * PATCH_STEP, PATCH_STEP, PATCH))

        def trace(baked: Variables, rays: Rays) -> tuple[Rendered, Bool[Array, "rays"]]:
            def trace_chunk(rays: Rays) -> tuple[Rendered, Bool[Array, "rays"]]:
                traced = method.trace(baked, rays, None)
                return traced.rendered, traced.complete

            return map_chunks(trace_chunk, rays, chunk)

        self.method, self.scene = method, method.scene

        def may_hit(baked: Variables, rays: Rays) -> Bool[Array, "rays"]:
            return map_chunks(partial(method.may_hit, baked), rays, max(chunk, CPU_CHUNK))

        jit = partial(jax.jit, compiler_options=ONE_CORE)  # each core has a call of its own
        self.trace, self.may_hit = jit(trace), jit(may_hit)
        self.draw = jit(lambda baked, patch: method.trace(baked, patch, None).rendered)
        self.bake = jax.jit(method.bake)

        def query(variables: Variables, rows: tuple[Array, Array]) -> tuple[Array, Array]:
            density, rgb = method.field(variables)(*rows)
            return jnp.where(method.is_sampled(variables, rows[0]), density, 0), rgb

        self.query = jax.jit(query)

    def render(
        self, baked: Variables, view: Camera | View, gain: ArrayLike | None = None
    ) -> Rendered:
        """`gain` multiplies the scene's red, green and blue."""
        camera = camera_of(view)
        size = camera.height, camera.width
        picture = [np.empty((*size, *shape), np.float32) for shape in ((3,), (), ())]
        parts = self.patches if self.method.takes_patches else self.bands
        for place, part in parts(baked, self.scene.bounds.to_unit(camera)):
            for whole, values in zip(picture, self.finished(part, gain), strict=True):
                whole[place] = values
        return Rendered._make(picture)

    def finished(self, part: Sequence[np.ndarray], gain: ArrayLike | None) -> list[np.ndarray]:
        """Over the background, and in the file's units."""
        rgb, depth, opacity = part[0], part[1], part[2].clip(0, 1)
        rgb = rgb if gain is None else rgb * np.asarray(gain, np.float32)
        rgb = rgb + (1 - opacity[..., None]) * np.array(self.scene.background, np.float32)
        return [rgb.clip(0, 1), depth * np.float32(self.scene.bounds.radius), opacity]

    def patches(self, baked: Variables, camera: Camera) -> Parts:
        """Of one shape, and several at a time, as in `in_windows`."""
        size = np.array([camera.width, camera.height])
        columns, rows = (-(-size // (-(-size // self.side) * PATCH_STEP)) * PATCH_STEP).tolist()

        def draw(corner: tuple[int, int]) -> tuple[Any, list[np.ndarray]]:
            (x, y), (width, height) = corner, size - corner
            found = self.draw(baked, window_of(camera, corner, (columns, rows)))
            shaped = [np.asarray(a).reshape(rows, columns, *a.shape[1:]) for a in found]
            return np.s_[y : y + rows, x : x + columns], [a[:height, :width] for a in shaped]

        with ThreadPoolExecutor(calls_at_once()) as pool:
            yield from pool.map(draw, product(range(0, size[0], columns), range(0, size[1], rows)))

    def bands(self, baked: Variables, camera: Camera) -> Parts:
        return ((rows, self.trace_band(baked, band)) for rows, band in bands(camera))

    def trace_band(self, baked: Variables, camera: Camera) -> list[np.ndarray]:
        rays = Rays._make(np.asarray(part).reshape(-1, 3) for part in camera.rays())
        count = len(rays.origins)
        image = [np.zeros((count, *shape), np.float32) for shape in ((3,), (), ())]

        pending, space = np.arange(count), self.scene.bounds
        if space.crop or not space.has_surroundings:  # most rays miss an object, and that is quick
            pending = pending[in_windows(partial(self.may_hit, baked), rays, 8 * self.window)]
        # A ray whose samples didn't fit in its block is traced again. The first always fits.
        while len(pending):
            waiting = Rays(*(part[pending] for part in rays))
            found, complete = in_windows(partial(self.trace, baked), waiting, *self.windows)
            for whole, part in zip(image, found, strict=True):
                whole[pending[complete]] = part[complete]
            pending = pending[~complete]

        return [a.reshape(camera.height, camera.width, *a.shape[1:]) for a in image]

    def field(
        self, variables: Variables, points: Float[ArrayLike, "*n 3"], directions: ArrayLike
    ) -> tuple[Float[ArrayLike, "*n"], Float[ArrayLike, "*n 3"]]:
        """NumPy does the work around the query, in 64 bits, unless JAX is tracing it."""
        given = jax.tree.leaves((points, directions, jnp.zeros(())))
        xp: Any = jnp if any(isinstance(leaf, jax.core.Tracer) for leaf in given) else np
        points, directions, space = xp.asarray(points), xp.asarray(directions), self.scene.bounds
        if points.shape == (0,):
            points, directions = np.empty((0, 3)), np.ones(3)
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
        query = partial(self.query, variables)
        density, rgb = query(rows) if xp is jnp else in_windows(query, rows, 16 * WINDOW)
        stretch = space.place_per_distance(*rows).astype(np.float32)
        density = xp.where(stretch > 0, density * stretch, 0)
        return density.reshape(shape[:-1]) / np.float32(space.radius), rgb.reshape(shape)
