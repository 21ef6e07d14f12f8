"""The devices that a run uses, on one host or on several."""

from collections.abc import Iterator
from contextlib import contextmanager

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.experimental.compilation_cache.compilation_cache import reset_cache
from jax.sharding import Mesh
from jaxtyping import Float

from ..errors import NerfError


def make_mesh(kind: str | None) -> Mesh:
    """All devices of a kind, or of the best kind there is, along one axis called "rays"."""
    try:
        return Mesh(np.array(jax.devices(kind)), ("rays",))
    except RuntimeError as error:
        raise NerfError(
            f"device is {kind}, but JAX finds only {jax.default_backend()}. For an NVIDIA card, "
            "install CUDA JAX (make setup GPU=1). On Colab, change the runtime type"
        ) from error


def describe(mesh: Mesh) -> str:
    """Such as "1 CPU device" or "8 GPU devices (NVIDIA H100) on 2 hosts"."""
    first = mesh.devices.flat[0]
    text = f"{mesh.size} {first.platform.upper()} device{'s' * (mesh.size > 1)}"
    text += "" if first.platform == "cpu" else f" ({first.device_kind})"
    return text + (f" on {jax.process_count()} hosts" if jax.process_count() > 1 else "")


def is_leader() -> bool:
    """One process writes the run folder and reports."""
    return jax.process_index() == 0


def from_every_host(*numbers: float) -> Float[np.ndarray, "hosts numbers"]:
    """Each host's numbers, the leader's first. Waits until all have given theirs."""
    mine = np.array(numbers, np.float64)
    if jax.process_count() == 1:
        return mine[None]
    # As pairs of words, because JAX would round float64 to float32.
    return np.array(multihost_utils.process_allgather(mine.view(np.uint32))).view(np.float64)


@contextmanager
def uncached_on_cpu_hosts() -> Iterator[None]:
    """On jax 0.12, CPU hosts hang if one loads its step from a cache and one compiles it."""

    def use_cache(is_used: bool) -> None:
        jax.config.update("jax_enable_compilation_cache", is_used)
        reset_cache()  # JAX reads that setting only once

    could_hang = jax.process_count() > 1 and jax.default_backend() == "cpu"
    if could_hang := could_hang and jax.config.values["jax_enable_compilation_cache"]:
        use_cache(False)
    try:
        yield
    finally:
        if could_hang:
            use_cache(True)
