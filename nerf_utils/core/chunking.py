"""Run a function on a few rows at a time, so that its gradient needs the memory of a few rows.

This file needs only JAX. Copy it into any project.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

PyTree = Any


def map_chunks(fn: Callable[[PyTree], PyTree], inputs: PyTree, chunk: int | None) -> PyTree:
    """`fn(inputs)`, worked out `chunk` rows at a time, each under remat. None means all at once.

    `inputs` is a pytree of arrays with one leading length, which need not divide by `chunk`.
    `fn` must treat rows independently, and return arrays with a row for each row that it is given.

    Chunking alone saves nothing under `jax.grad`, which would keep every chunk's activations for
    the backward pass. With remat it keeps each chunk's inputs, and recomputes the rest in turn.
    """
    lengths = {jnp.shape(leaf)[:1] for leaf in jax.tree.leaves(inputs)}
    if len(lengths) != 1 or lengths == {()}:
        raise ValueError(f"inputs must be arrays with one leading length, not {sorted(lengths)}")
    if chunk is None:
        return fn(inputs)
    if isinstance(chunk, str) or chunk < 1 or chunk % 1 != 0:
        raise ValueError(f"chunk must be at least 1, and a whole number, not {chunk!r}")

    [(rows,)] = lengths
    chunk = int(chunk)
    if rows <= chunk:
        return jax.checkpoint(fn)(inputs)

    # Fill the last chunk with copies of real rows. Zeros could give NaN in `fn`, and a NaN
    # reaches the gradient even when its row is cut from the output.
    chunks = -(-rows // chunk)
    filled = jax.tree.map(lambda leaf: jnp.concatenate([leaf, leaf[: -rows % chunk]]), inputs)
    stacked = jax.tree.map(lambda leaf: leaf.reshape(chunks, chunk, *leaf.shape[1:]), filled)
    one_chunk = jax.tree.map(lambda leaf: leaf[0], stacked)
    outputs = jax.lax.map(jax.checkpoint(with_wide_gradients(fn, one_chunk)), stacked)
    return jax.tree.map(lambda leaf: leaf.reshape(chunks * chunk, *leaf.shape[2:])[:rows], outputs)


def with_wide_gradients(fn: Callable[[PyTree], PyTree], rows: PyTree) -> Callable[[PyTree], PyTree]:
    """`fn`, reading 32-bit copies of any 16-bit parameters that it uses.

    The chunks' gradients are summed in the type of what `fn` reads, and in bfloat16 256 + 1 is 256.
    """
    # `jax.closure_convert` would also find what `fn` uses, but its cache never lets go of `fn`.
    traced, shapes = jax.make_jaxpr(lambda rows: fn(rows), return_shape=True)(rows)
    used = traced.consts
    narrow = [array.dtype in (jnp.bfloat16, jnp.float16) for array in used]
    if not any(narrow):
        return fn
    wide = [a.astype(jnp.float32) if cast else a for a, cast in zip(used, narrow, strict=True)]

    def reading_wide(rows: PyTree) -> PyTree:
        read = [w.astype(a.dtype) for w, a in zip(wide, used, strict=True)]
        outputs = jax.core.eval_jaxpr(traced.jaxpr, read, *jax.tree.leaves(rows))
        return jax.tree.unflatten(jax.tree.structure(shapes), outputs)

    return reading_wide
