"""The trainer's functions, compiled for the devices, with a chunk that is fast and that fits."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec
from jax.stages import Compiled
from jaxtyping import Array, Float

from ..runs.checkpoints import Checkpoint, unflatten
from .batches import Pixels
from .memory import compile_to_fit
from .step import Figures, State, Trainer

MOST_STEPS = 512  # in one call


class Program(NamedTuple):
    steps: Compiled  # `several_steps`, without its trainer
    grow: Compiled | None
    chunk: int
    pixels: Pixels


def several_steps(
    trainer: Trainer,
    state: State,
    pixels: Pixels,
    first: Array,
    progress: Float[Array, "most"],
    n: Array,
) -> tuple[State, Figures]:
    """`n` steps in one call, which then asks the system for its working memory only once."""

    def step(index: Array, carry: tuple[State, Figures]) -> tuple[State, Figures]:
        state, row = trainer.step(carry[0], pixels, first + index, progress[index])
        return state, {name: column.at[index].set(row[name]) for name, column in carry[1].items()}

    names = ["contrast", *trainer.method.columns(trainer.own_losses)[2:]]
    return jax.lax.fori_loop(0, n, step, (state, dict.fromkeys(names, jnp.zeros(MOST_STEPS))))


def step_arguments(first: int, progress: list[float]) -> tuple[np.int32, np.ndarray, np.int32]:
    """Of one shape for any number of steps, so that `several_steps` is compiled once."""
    padded = np.pad(np.array(progress, np.float32), (0, MOST_STEPS - len(progress)))
    return np.int32(first), padded, np.int32(len(progress))


def compile_program(
    trainer: Trainer, pixels: Pixels, tiles: tuple[int, int, int], checkpoint: Checkpoint | None
) -> tuple[Program, State]:
    everywhere = NamedSharding(trainer.mesh, PartitionSpec())

    def on_every_device(tree: Any) -> Any:
        """Each host has the same NumPy arrays, and fills its own devices."""
        return jax.tree.map(partial(jax.make_array_from_process_local_data, everywhere), tree)

    pixels, start = (
        on_every_device(pixels),
        jax.jit(partial(trainer.start, tiles), out_shardings=everywhere),
    )
    like = jax.tree.map(lambda a: a.update(sharding=everywhere), start.eval_shape())

    def compiled(function: Any, *others: Any) -> Compiled:
        # Donation lets each call write the new state over the old one.
        jitted = jax.jit(function, donate_argnums=0, out_shardings=everywhere)
        return jitted.lower(like, *others).compile()

    def with_chunk(chunk: int) -> Compiled:
        steps = partial(several_steps, replace(trainer, chunk=chunk))
        return compiled(steps, pixels, *step_arguments(0, []))

    # Compiling counts against the budget, so the small functions are compiled alongside.
    method, stage = trainer.method, checkpoint.position.stage if checkpoint else 0
    with ThreadPoolExecutor(1) as pool:
        starting = None if checkpoint else pool.submit(lambda: start.lower().compile())
        growing = (
            pool.submit(compiled, trainer.grow, np.int32(0)) if method.stage(1) > stage else None
        )
        rays = trainer.rays(trainer.mesh.size * method.block) // trainer.mesh.size
        steps, chunk = compile_to_fit(with_chunk, method, rays, trainer.mesh.local_devices[0])
    program = Program(steps, growing.result() if growing else None, chunk, pixels)
    if starting or not checkpoint:
        return program, starting.result()()  # type: ignore[union-attr]
    # Copied, because a step writes over its state, and these arrays aren't ours to spoil.
    return program, on_every_device(jax.tree.map(np.array, unflatten(checkpoint.arrays, like)))
