"""A run in memory: its state and pixels on the devices, and the compiled functions that move it."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec
from jax.stages import Compiled
from jaxtyping import Float

from ..runs.checkpoints import Checkpoint, unflatten
from ..scenes.scene import Bounds, View
from .batches import gather_pixels, tile_shape
from .memory import compile_to_fit
from .step import State, Trainer

PyTree = Any


def on_every_device(tree: PyTree, sharding: NamedSharding) -> PyTree:
    """Each host has the same NumPy arrays, and fills its own devices."""
    return jax.tree.map(lambda a: jax.make_array_from_process_local_data(sharding, a), tree)


class Session:
    state: State

    def __init__(
        self, trainer: Trainer, views: Sequence[View], bounds: Bounds, checkpoint: Checkpoint | None
    ) -> None:
        everywhere = NamedSharding(trainer.mesh, PartitionSpec())
        jit = partial(jax.jit, out_shardings=everywhere)
        self.method, self.stage = trainer.method, checkpoint.position.stage if checkpoint else 0
        self.pixels = on_every_device(gather_pixels(views, bounds), everywhere)
        start = jit(partial(trainer.start, tile_shape(views, trainer.config.focus)))
        like = start.eval_shape()
        like = jax.tree.map(
            lambda a: jax.ShapeDtypeStruct(a.shape, a.dtype, sharding=everywhere), like
        )

        def compile_step(chunk: int) -> Compiled:
            # Donation lets each step write the new state over the old one.
            step = jit(replace(trainer, chunk=chunk).step, donate_argnums=0)
            return step.lower(like, self.pixels, np.int32(0), np.float32(0)).compile()

        def compile_grow() -> Compiled:
            return jit(trainer.grow, donate_argnums=0).lower(like, np.int32(0)).compile()

        # Compiling counts against the budget, so the small functions are compiled alongside.
        with ThreadPoolExecutor(1) as pool:
            starting = None if checkpoint else pool.submit(lambda: start.lower().compile())
            growing = pool.submit(compile_grow) if self.method.stage(1.0) > self.stage else None
            rays, device = trainer.padded_rays // trainer.mesh.size, trainer.mesh.local_devices[0]
            self.step, self.chunk = compile_to_fit(
                compile_step, trainer.config, self.method, rays, device
            )
        self.grow = growing and growing.result()
        if checkpoint:
            # Copied, because a step writes over its state, and these arrays aren't ours to spoil.
            stored = jax.tree.map(np.array, unflatten(checkpoint.arrays, like))
            self.state = on_every_device(stored, everywhere)
        elif starting:
            self.state = starting.result()()

    def advance(self, first: int, progress: Sequence[float]) -> Float[np.ndarray, "steps figures"]:
        """Take a step for each entry of `progress`. The host waits only once, at the end."""
        figures = []
        for step, share in enumerate(progress, first):
            if self.grow and self.method.stage(share) > self.stage:
                self.stage = self.method.stage(share)
                self.state = self.grow(self.state, np.int32(self.stage))
            self.state, row = self.step(self.state, self.pixels, np.int32(step), np.float32(share))
            figures.append(row)
        return np.array([np.asarray(row.addressable_data(0)) for row in figures], np.float64)

    def local_variables(self) -> PyTree:
        """On this host's first device. They are good until the next step."""
        return jax.tree.map(lambda array: array.addressable_data(0), self.state.variables)
