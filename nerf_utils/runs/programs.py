"""How a run recognises the user's own model and losses, wherever their code is and however typed.

A function is the same if JAX traces the same computation from it, gradients included. Other
versions of the libraries trace it otherwise, so between those its results have to decide.
"""

import hashlib
import re
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import PyTree

ROUNDING = 0.01  # how far results may differ on another machine, as a share of their size


class Program(NamedTuple):
    traced: str  # a hash of the computation
    traced_with: str  # and of all else that shapes the trace
    results: list[list[float]]  # a summary of each, on inputs that are the same for ever


def short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


@cache
def libraries() -> str:
    """Our own source counts too, since a model may call it."""
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    source = [file.read_bytes() for file in files]
    return short_hash(repr([*map(version, ("jax", "jaxlib", "flax", "numpy")), source]))


def without_names(text: str) -> str:
    """StableHLO names its functions after Python's. Here they are numbered in their place."""
    numbers: dict[str, int] = {}
    for name in re.findall(r"(?:module|func\.func \w+) (@\S+?)[ (]", text):
        numbers.setdefault(name, len(numbers))
    return re.sub(r"@[^\s(]+", lambda name: str(numbers.get(name[0], name[0])), text)


def summary(result: Any) -> list[float]:
    """The mean, a sum that depends on the order, and the root mean square."""
    values = np.nan_to_num(np.asarray(result, np.float32)).astype(float).ravel()
    count = max(len(values), 1)
    signs = np.cos(np.arange(len(values)) ** 2.0)
    ordered = values @ signs / np.sqrt(count)
    return [values.sum() / count, ordered, np.sqrt(values @ values / count)]


def describe(
    function: Callable[[PyTree], PyTree], gradient: Callable[[PyTree], PyTree], inputs: PyTree
) -> Program:
    with jax.default_matmul_precision("highest"):
        both = jax.jit(lambda inputs: (function(inputs), gradient(inputs))).lower(inputs)
        results = jax.jit(lambda inputs: function(inputs))(inputs)  # never from an old cache
    setting = libraries(), jax.default_backend(), jax.config.values["jax_enable_x64"]
    summaries = [summary(result) for result in jax.tree.leaves(results)]
    return Program(short_hash(without_names(both.as_text())), short_hash(repr(setting)), summaries)


def is_same(stored: Program, now: Program) -> bool:
    if stored.traced == now.traced or stored.traced_with == now.traced_with:
        return stored.traced == now.traced
    return len(stored.results) == len(now.results) and all(
        np.allclose(was, result[: len(was)], rtol=0, atol=ROUNDING * result[-1])
        for was, result in zip(stored.results, now.results, strict=True)
    )
