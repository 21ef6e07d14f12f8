"""The choice between a kernel and the plain JAX that does the same."""

from collections.abc import Callable
from typing import Any

import jax


def by_device(kernel: Callable, plain: Callable, *arguments: Any) -> Any:
    """`kernel(*arguments)` on a CPU, and `plain(*arguments)` on any other device."""
    if jax.default_backend() == "cpu":  # there is no other device, so save tracing both
        return kernel(*arguments)
    return jax.lax.platform_dependent(*arguments, cpu=kernel, default=plain)
