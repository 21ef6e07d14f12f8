"""A run in memory: its state and pixels on the devices, and the compiled functions that move it."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import groupby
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
from .step import LONGEST_BURST, State, Trainer

PyTree = Any


def on_every_device(tree: PyTree, sharding: NamedSharding) -> PyTree:
    """Each host has the same NumPy arrays, and fills its own devices."""
    return jax.tree.map(lambda a: jax.make_array_from_process_local_data(sharding, a), tree)


def burst_arguments(first: int, progress: Sequence[float]) -> tuple[np.int32, np.ndarray, np.int32]:
    """Of one shape for any number of steps, so that `Trainer.burst` is compiled once."""
    padded = np.pad(np.array(progress, np.float32), (0, LONGEST_BURST - len(progress)))
    return np.int32(first), padded, np.int32(len(progress))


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
            burst = jit(replace(trainer, chunk=chunk).burst, donate_argnums=0)
            return burst.lower(like, self.pixels, *burst_arguments(0, [])).compile()

        def compile_grow() -> Compiled:
            return jit(trainer.grow, donate_argnums=0).lower(like, np.int32(0)).compile()

        # Compiling counts against the budget, so the small functions are compiled alongside.
        with ThreadPoolExecutor(1) as pool:
            starting = None if checkpoint else pool.submit(lambda: start.lower().compile())
            growing = pool.submit(compile_grow) if self.method.stage(1.0) > self.stage else None
            rays, device = trainer.padded_rays // trainer.mesh.size, trainer.mesh.local_devices[0]
            self.burst, self.chunk = compile_to_fit(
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
        """Take a step for each entry of `progress`, of which there are LONGEST_BURST at most."""
        figures: list[np.ndarray] = []
        for stage, group in groupby(progress, self.method.stage):
            if self.grow and stage > self.stage:
                self.state, self.stage = self.grow(self.state, np.int32(stage)), stage
            shares = list(group)
            arguments = burst_arguments(first + len(figures), shares)
            self.state, rows = self.burst(self.state, self.pixels, *arguments)
            figures.extend(np.asarray(rows.addressable_data(0))[: len(shares)])
        return np.array(figures, np.float64)

    def local_variables(self) -> PyTree:
        """On this host's first device. They are good until the next step."""
        return jax.tree.map(lambda array: array.addressable_data(0), self.state.variables)
