"""Choose a chunk that is fast and that fits, by asking the compiler before anything runs."""

import os
from collections.abc import Callable

import jax
from jax.stages import Compiled

from ..errors import NerfError
from ..methods.base import Method
from ..settings.values import as_bytes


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
    compile_step: Callable[[int], Compiled],
    method: Method,
    rays: int,
    device: jax.Device,
) -> tuple[Compiled, int]:
    """The step and its chunk, for a device that has `rays` rays in each step."""
    config, block = method.config, method.block
    limit = as_bytes("memory", config.memory) if config.memory else bytes_available(device)
    chunk = even_chunk(rays, config.chunk or method.fast_chunk(device.platform), block)
    step = compile_step(chunk)
    needed = bytes_needed(step)
    if needed <= limit:
        return step, chunk

    least = needed if chunk == block else bytes_needed(compile_step(block))
    allowed = f"memory is {config.memory}" if config.memory else f"{limit / 1e6:,.0f} MB are there"
    if least > limit:
        size = "resolution" if config.resolution else "width, depth or samples"
        raise NerfError(
            f"Even the smallest chunk needs {least / 1e6:,.1f} MB, and {allowed}. "
            f"Lower {size}, or raise downscale to shrink the images"
        )
    if config.chunk:
        raise NerfError(
            f"A chunk of {chunk} needs {needed / 1e6:,.1f} MB, and {allowed}. Lower chunk"
        )
    while needed > limit:  # memory is close to a straight line in the chunk, so once is usual
        guess = block + (chunk - block) * (limit - least) / (needed - least)
        chunk = even_chunk(rays, int(guess), block)
        step = compile_step(chunk)
        needed = bytes_needed(step)
    return step, chunk
