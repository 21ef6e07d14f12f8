"""Running a kernel on all the cores, and calling it from JAX.

A kernel's work is cut into numbered tasks. Every core runs the same kernel, which claims one task
after another until none is left. No two tasks write to the same place, so the result is the same
to the last bit, however many cores there are and whichever is the quickest.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import jax
import numpy as np
from jax.experimental.buffer_callback import buffer_callback
from jaxtyping import Int, PyTree
from numba import config, njit, types
from numba.extending import intrinsic

CORES = config.NUMBA_NUM_THREADS  # those that this process may use, unless that variable is set
HELPERS = ThreadPoolExecutor(CORES, "kernel")

Counter = Int[np.ndarray, "1"]  # the number of the next task

# Numba keeps the compiled code in __pycache__, until the kernel's own file changes. After editing
# something that a kernel imports, delete that folder.
kernel = njit(nogil=True, cache=True, error_model="numpy", no_cfunc_wrapper=True)


@intrinsic
def claim(_: Any, counter: Any) -> Any:
    """`counter[0]`, which goes up by one before any other thread can read it."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        at = context.make_array(counter)(context, builder, values[0]).data
        return builder.atomic_rmw("add", at, at.type.pointee(1), "monotonic")

    return types.int64(counter), lower


def on_all_cores(function: Callable[..., None], *arguments: Any) -> None:
    """`function(counter, *arguments)` in this thread, and in one more for each other core."""
    counter = np.zeros(1, np.int64)
    helpers = [HELPERS.submit(function, counter, *arguments) for _ in range(CORES - 1)]
    try:
        function(counter, *arguments)
    finally:  # the arrays are XLA's, so no helper may outlast this call
        begun = [helper for helper in helpers if not helper.cancel()]
        wait(begun)
    for helper in begun:
        helper.result()


def from_jax(function: Callable, results: PyTree) -> Callable:
    """A JAX function of `function(results, *arguments)`, which fills in NumPy arrays.

    Those are views of XLA's own memory, so nothing is copied. `results` gives their shapes.
    """

    def callback(_: Any, *buffers: PyTree) -> None:
        function(*jax.tree.map(np.asarray, buffers))

    return buffer_callback(callback, results, vmap_method="sequential")
