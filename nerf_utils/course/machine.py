"""What the lessons ask of the machine: how much memory a call took, and several devices."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import jax

from ..errors import NerfError, import_extra


def peak_memory(fn: Callable[[], Any]) -> tuple[Any, int]:
    """`fn()`, and the most that this process's RAM rose while it ran, in bytes.

    This is the operating system's view, sampled every millisecond. It doesn't see a GPU's memory.
    """
    process = import_extra("psutil", "psutil", "Measuring memory").Process()
    before = peak = process.memory_info().rss
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(lambda: jax.block_until_ready(fn()))
        while not call.done():
            wait([call], timeout=0.001)
            peak = max(peak, process.memory_info().rss)
    return call.result(), peak - before


def many_devices(simulated: int = 8) -> list[Any]:
    """The machine's accelerators if it has several, or else that many simulated CPU devices.

    Call it before JAX computes anything. The first of the devices becomes JAX's default.
    """
    platforms = jax.config.jax_platforms  # type: ignore[attr-defined]
    if platforms and "cpu" not in platforms.split(","):
        jax.config.update("jax_platforms", f"{platforms},cpu")
    try:
        jax.config.update("jax_num_cpu_devices", simulated)
    except RuntimeError as error:
        if len(jax.local_devices()) == 1 and len(jax.local_devices(backend="cpu")) == 1:
            raise NerfError(
                "JAX has already started, with one device. Restart the kernel and run this first."
            ) from error
    devices = jax.local_devices()
    devices = devices if len(devices) > 1 else jax.local_devices(backend="cpu")
    jax.config.update("jax_default_device", devices[0])
    return devices
