"""What the lessons ask of the machine: the memory and the work of a call, and several devices."""

import math
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any

import jax

from ..errors import NerfError, import_extra

ARITHMETIC = {"add", "add_any", "sub", "mul", "div", "max", "min", "pow", "integer_pow", "square"}
ARITHMETIC |= {"exp", "expm1", "log", "log1p", "logistic", "sin", "cos", "tanh", "sqrt", "rsqrt"}
ARITHMETIC |= {"reduce_sum", "reduce_max", "reduce_min", "cumsum", "cumprod"}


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


@contextmanager
def memory_limit(spare: int) -> Iterator[None]:
    """Within a `with` block, this process is refused more than `spare` further bytes of memory.

    So a step that is too large fails at once, with JAX's own error, and the machine never swaps.
    """
    if sys.platform != "linux":
        raise NerfError("Only Linux enforces a limit on a process's memory")
    import resource  # which Windows lacks

    used = import_extra("psutil", "psutil", "Limiting memory").Process().memory_info().vms
    before = resource.getrlimit(resource.RLIMIT_AS)
    limit = min([used + spare, *(size for size in before if size != resource.RLIM_INFINITY)])
    resource.setrlimit(resource.RLIMIT_AS, (limit, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)


def count_operations(fn: Callable[..., Any], *arguments: Any) -> int:
    """The arithmetic in `fn(*arguments)`, as it is traced, so the same on every kind of device.

    A matrix product counts its multiplications and additions. Any other arithmetic counts one for
    each number that it makes or sums. Moving, reshaping and looking up count nothing.
    """
    return operations_in(jax.make_jaxpr(fn)(*arguments).jaxpr)


def operations_in(program: Any) -> int:
    total = 0
    for step in program.eqns:
        name = step.primitive.name
        options = step.params
        sizes = [math.prod(getattr(v.aval, "shape", ())) for v in (*step.invars, *step.outvars)]
        if name == "dot_general":
            summed = options["dimension_numbers"][0][0]
            total += 2 * sizes[-1] * math.prod(step.invars[0].aval.shape[axis] for axis in summed)
        elif name in ARITHMETIC:
            total += max(sizes)
        inner = (getattr(value, "jaxpr", value) for value in options.values())
        repeats = options["length"] if name == "scan" else 1
        total += repeats * sum(operations_in(part) for part in inner if hasattr(part, "eqns"))
    return total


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
