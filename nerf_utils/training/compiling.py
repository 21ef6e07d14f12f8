"""The trainer's functions, compiled for the devices, with a chunk that is fast and that fits.

The compiler says how much memory a step needs, before anything runs.
"""

import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec
from jax.stages import Compiled
from jaxtyping import Array

from ..errors import NerfError
from ..methods.base import Method
from ..runs.checkpoints import Checkpoint, flatten, unflatten
from ..runs.schedule import Position
from ..settings.values import as_bytes
from .batches import Pixels
from .step import Figures, State, Trainer

MOST_STEPS = 512  # in one call


class Executable(NamedTuple):
    steps: dict[float, Compiled]  # `several_steps` without its trainer, for each `Method.shrink`
    grow: Compiled | None
    chunk: int
    pixels: Pixels


def several_steps(
    trainer: Trainer, state: State, pixels: Pixels, first: Array, progress: Array, n: Array
) -> tuple[State, Figures]:
    """`n` steps in one call, which then asks the system for its working memory only once."""

    def step(index: Array, carry: tuple[State, Figures]) -> tuple[State, Figures]:
        state, row = trainer.step(carry[0], pixels, first + index, progress[index])
        return state, {name: column.at[index].set(row[name]) for name, column in carry[1].items()}

    names = ["contrast", *trainer.method.columns([*trainer.own_losses, *trainer.regularizers])[2:]]
    return jax.lax.fori_loop(0, n, step, (state, dict.fromkeys(names, jnp.zeros(MOST_STEPS))))


def step_arguments(first: int, progress: list[float]) -> tuple[np.int32, np.ndarray, np.int32]:
    """Of one shape for any number of steps, so that `several_steps` is compiled once."""
    padded = np.pad(np.array(progress, np.float32), (0, MOST_STEPS - len(progress)))
    return np.int32(first), padded, np.int32(len(progress))


def compile_program(
    trainer: Trainer, pixels: Pixels, begin: Callable[[], State], checkpoint: Checkpoint | None
) -> tuple[Executable, State]:
    everywhere = NamedSharding(trainer.mesh, PartitionSpec())

    def on_every_device(tree: Any) -> Any:
        """Each host has the same NumPy arrays, and fills its own devices."""
        return jax.tree.map(partial(jax.make_array_from_process_local_data, everywhere), tree)

    pixels = on_every_device(pixels)
    start = jax.jit(begin, out_shardings=everywhere)
    like = jax.tree.map(lambda a: a.update(sharding=everywhere), start.eval_shape())

    def compiled(function: Any, *others: Any) -> Compiled:
        # Donation lets each call write the new state over the old one.
        jitted = jax.jit(function, donate_argnums=0, out_shardings=everywhere)
        return jitted.lower(like, *others).compile(trainer.method.compiler_options)

    def with_chunk(chunk: int, shrink: float = 1.0) -> Compiled:
        steps = partial(several_steps, replace(trainer, chunk=chunk, shrink=shrink))
        return compiled(steps, pixels, *step_arguments(0, []))

    # Compiling counts against the budget, so the small functions are compiled alongside.
    method = trainer.method
    at = checkpoint.position if checkpoint else Position()
    with ThreadPoolExecutor(1) as pool:
        is_whole = checkpoint is not None and not checkpoint.is_partial
        starting = None if is_whole else pool.submit(lambda: start.lower().compile())
        will_grow = method.stage(1) > at.stage
        growing = pool.submit(compiled, trainer.grow, np.int32(0)) if will_grow else None
        rays = trainer.rays(trainer.mesh.size * method.group) // trainer.mesh.size
        whole, chunk = compile_to_fit(with_chunk, method, rays, trainer.mesh.local_devices[0])
        shrinks = sorted(
            {method.shrink(progress) for progress in np.linspace(at.progress, 1)} - {1}
        )
        smaller = {shrink: pool.submit(with_chunk, chunk, shrink) for shrink in shrinks}
    steps = {1.0: whole} | {shrink: future.result() for shrink, future in smaller.items()}
    program = Executable(steps, growing.result() if growing else None, chunk, pixels)
    fresh = starting.result()() if starting else None
    if checkpoint is None:
        return program, fresh  # type: ignore[return-value]
    arrays = flatten(fresh) | checkpoint.arrays
    # Copied, because a step writes over its state, and these arrays aren't ours to spoil.
    return program, on_every_device(jax.tree.map(np.array, unflatten(arrays, like)))


def even_chunk(rays: int, most: int, block: int) -> int:
    """The smallest chunk that needs no more chunks than `most` would, so that little is padding."""
    blocks = rays // block
    chunks = -(-blocks // max(most // block, 1))
    return -(-blocks // chunks) * block


def bytes_needed(step: Compiled) -> int:
    """On each device: the state, the training pixels and the temporaries. 0 if it can't be told."""
    use = step.memory_analysis()
    if use is None:
        return 0
    held = use.argument_size_in_bytes + use.output_size_in_bytes - use.alias_size_in_bytes
    return int(held + use.temp_size_in_bytes)


def bytes_available(device: jax.Device) -> float:
    stats = device.memory_stats()
    if stats and "bytes_limit" in stats:
        return 0.9 * stats["bytes_limit"]
    if hasattr(os, "sysconf"):
        return 0.8 * os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return float("inf")


def compile_to_fit(
    compile_step: Callable[[int], Compiled], method: Method, rays: int, device: jax.Device
) -> tuple[Compiled, int]:
    """The step and its chunk, for a device that has `rays` rays in each step."""
    config = method.config
    block = method.group
    limit = as_bytes("memory", config.memory) if config.memory else bytes_available(device)
    allowed = f"memory is {config.memory}" if config.memory else f"{limit / 1e6:,.0f} MB are there"

    @cache
    def attempt(chunk: int) -> tuple[Any, float]:
        try:
            return (step := compile_step(chunk)), bytes_needed(step)
        except jax.errors.JaxRuntimeError as error:  # a TPU refuses to compile what can't fit
            if "RESOURCE_EXHAUSTED" not in str(error):
                raise
            return None, math.inf

    def too_much(needed: float) -> str:
        if math.isinf(needed):
            return "needs more memory than the device has"
        return f"needs {needed / 1e6:,.1f} MB, and {allowed}"

    chunk = even_chunk(rays, config.chunk or method.chunk_within(limit, device.platform), block)
    while (needed := attempt(chunk)[1]) > limit or math.isinf(needed):
        if (least := attempt(block)[1]) > limit or math.isinf(least):
            sizes = [name for name in ("resolution", "splats") if name in (method.reads or ())]
            size = sizes[0] if sizes else "width, depth or samples"
            advice = f"Lower {size}, or raise downscale to shrink the images"
            raise NerfError(f"Even the smallest chunk {too_much(least)}. {advice}")
        if config.chunk:
            raise NerfError(f"A chunk of {chunk} {too_much(needed)}. Lower chunk")
        # Memory is close to a straight line in the chunk, so one more try is usual.
        share = 1 / 4 if math.isinf(needed) else (limit - least) / (needed - least)
        chunk = even_chunk(rays, int(block + (chunk - block) * share), block)
    return attempt(chunk)[0], chunk
