"""The step of a method that rasterises. It draws one window of one photo, and not scattered rays.

What is shared out among the devices and the chunks is then strips of the window's rows. Pictures
have their channels first here, so that neighbouring pixels are neighbours in memory.
"""

from dataclasses import dataclass, replace
from math import prod

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from ..core.rendering import Rendered
from ..methods.base import Method
from ..methods.tracing import Noise, for_each
from ..methods.windows import STRIP, Window, WindowMethod
from . import refinement
from .batches import Pixels, corner_around, unpacked
from .step import Found, State, Trainer

GOLDEN = np.uint32(2**32 * (5**0.5 - 1) / 2)


@dataclass(frozen=True, eq=False)
class WindowTrainer(Trainer):
    method: WindowMethod

    @property
    def shape(self) -> tuple[int, int]:
        """The columns and rows that cover the photo."""
        columns, rows = (max(round(side / self.shrink), 1) for side in self.method.window)
        return columns, rows

    def rays(self, multiple: int) -> int:
        rays = self.method.block * self.shape[1]
        return rays + -rays % multiple

    def batch(self, devices: int) -> tuple[int, int | None]:
        strip = STRIP * self.method.block
        return self.rays(devices * self.method.group) // strip, self.chunk and self.chunk // strip

    def ray_losses(
        self, state: State, pixels: Pixels, step: Array, progress: Array, ids: Int[Array, "strips"]
    ) -> tuple[Float[Array, "strips"], Float[Array, "strips"], Found]:
        """A strip's loss is the mean over its pixels that count, and its weight is their number."""
        method = self.method
        for_window, for_color, for_method = jax.random.split(self.key(step), 3)
        with jax.named_scope("draw"):
            view = view_at(step, len(pixels.size))
            pixels = self.corrected(pixels, state)
            whole = spread_window(pixels, view, self.shape, for_window, bool(method.config.patch))
            first = jnp.stack([0, STRIP * ids[0]])
            shape = method.padded(self.shape[0]), STRIP * len(ids)
            window = replace(whole, first=whole.first + first, shape=shape)
            rgba, counts = read_window(pixels, view, window, np.array(self.shape) - first)

        with jax.named_scope("trace"):
            inputs = method.inputs_at(pixels.number[view], pixels.time[view])
            noise = noise_for(for_method, ids, STRIP * shape[0], method.draws)
            trace = method.trace(state.variables, window, noise, **for_each(counts.size, inputs))
            seen = Rendered(*(a.T.reshape(*a.shape[1:], *counts.shape) for a in trace.rendered))

        with jax.named_scope("losses"):
            gain = jnp.ones(3)
            if "exposure" in state.corrections:
                gain = jnp.exp(self.calibration.log_gains(state.corrections))[view]
            behind = self.behind(for_color, progress)
            target = rgba[:3] * rgba[3] + behind[:, None, None] * (1 - rgba[3])
            weights, sums = method.compare(seen, gain, behind, target, counts, prod(self.shape))

            # Any other loss takes the pixels as rays. If there is none, `jit` drops all this.
            wanted = target.reshape(3, -1).T
            trace = refinement.exposed(trace, gain, wanted)
            others = self.other_losses(trace, wanted, behind, counts.ravel(), progress)
            for name, values in others.items():
                sums[name] = jnp.where(counts.ravel(), values, 0).reshape(len(ids), -1).sum(axis=1)
            losses = {name: total / jnp.maximum(weights, 1) for name, total in sums.items()}

        few = np.s_[..., ::STRIP, :: shape[0] // 16]  # are enough to tell a blank picture
        shown = seen.rgb[few].transpose(1, 2, 0) + (1 - seen.opacity[few][..., None]) * behind
        views = jnp.full(len(ids), view)
        found = Found(self.in_use(losses), shown, weights, weights, views, views)
        return self.weighted(losses), weights, found

    def behind(self, key: PRNGKeyArray, progress: Array) -> Float[Array, "3"]:
        """One background for all the pixels, so that neighbours can be compared."""
        is_random = (progress >= self.background.random_from) & (
            progress < self.method.random_until
        )
        return jnp.where(is_random, jax.random.uniform(key, (3,)), jnp.array(self.background.color))


def trainer_class(method: Method) -> type[Trainer]:
    return WindowTrainer if method.rasterizes else Trainer


def noise_for(key: PRNGKeyArray, strips: Int[Array, "strips"], pixels: int, draws: int) -> Noise:
    """For so many pixels in each strip. It doesn't depend on a strip's chunk or device."""
    keys = jax.vmap(jax.random.fold_in, (None, 0))(key, strips)
    noise = jax.vmap(lambda key: jax.random.uniform(key, (pixels, draws)))(keys)
    return noise.reshape(len(strips) * pixels, draws)


def view_at(step: Array, views: int) -> Int[Array, ""]:
    """Steps of the golden ratio visit all the views evenly, where chance would neglect some."""
    return ((step.astype(jnp.uint32) * GOLDEN >> 8) / 2**24 * views).astype(int)


def spread_window(
    pixels: Pixels, view: Array, shape: tuple[int, int], key: PRNGKeyArray, adjacent: bool = False
) -> Window:
    """So many columns and rows, spread over all of a view unless patches need them `adjacent`."""
    size = pixels.size[view]
    window = Window(
        pixels.world_from_camera[view],
        pixels.focal[view],
        pixels.center[view],
        jax.tree.map(lambda term: jnp.asarray(term)[view], pixels.lens),
        size,
        first=jnp.zeros(2, int),
        phase=jax.random.uniform(key, (2,), maxval=0.999),
        spacing=size / np.array(shape),
        shape=shape,
    )
    if not adjacent:
        return window
    corner = corner_around((window.phase * size).astype(int), np.array(shape), size)
    return replace(window, first=corner, phase=jnp.zeros(2), spacing=jnp.ones(2))


def read_window(
    pixels: Pixels, view: Array, window: Window, wanted: Int[Array, "2"]
) -> tuple[Float[Array, "4 rows columns"], Bool[Array, "rows columns"]]:
    """A view's pixels, and which of them count. Only so many columns and rows are `wanted`."""
    x, y = (jnp.minimum(window.along(axis), window.size[axis] - 1) for axis in range(2))
    across, down = (
        (window.along(axis) < window.size[axis]) & (jnp.arange(window.shape[axis]) < wanted[axis])
        for axis in range(2)
    )
    index = pixels.first[view] + y[:, None] * window.size[0] + x
    counts = down[:, None] & across
    if pixels.mask is not None:
        counts &= pixels.mask[index]
    return unpacked(pixels.rgba[index]), counts
