"""The gradient of a mean loss, summed a few rows at a time.

This file needs only JAX. Copy it into any project.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

PyTree = Any
NARROW_CHUNK = 512  # JAX sums a chunk's gradient in the parameters' type, and 16 bits can't go far


def widened(array: jax.Array) -> jax.Array:
    """In 32 bits at least. In bfloat16, 256 + 1 is 256, and float16 ends at 65,504."""
    return jnp.asarray(array, jnp.promote_types(jnp.result_type(array), jnp.float32))


def average_gradients(
    loss_fn: Callable[[PyTree, PyTree], Any],
    params: PyTree,
    batch: PyTree,
    chunk: int | None,
    *,
    has_weights: bool = False,
    has_aux: bool = False,
    axis_name: str | None = None,
) -> tuple[Any, PyTree]:
    """The mean loss over `batch` and its gradient, with the memory of `chunk` rows (None: all).

    `batch` is a pytree of arrays with one leading length, which need not divide by `chunk`.
    `loss_fn(params, rows)` returns a loss for each row, and after it in a tuple:

    - with `has_weights`, a weight for each row. The mean is then sum(weight * loss) / sum(weight),
      or zero if no row has any weight. Weights count as constants.
    - with `has_aux`, a pytree of arrays with a row for each row. As from `jax.value_and_grad`, the
      result is then ((loss, aux), gradient), and `aux` covers the whole batch.

    Under `jax.shard_map(..., check_vma=False)` or `jax.pmap`, give `axis_name` for the mean over
    all devices. Sums are kept in 32 bits at least, and the results have the inputs' types.
    """
    lengths = {jnp.shape(leaf)[:1] for leaf in jax.tree.leaves(batch)}
    if len(lengths) != 1 or lengths <= {(), (0,)}:
        raise ValueError(f"batch must be arrays with one leading length > 0, not {sorted(lengths)}")
    if chunk is not None and (isinstance(chunk, str) or chunk < 1 or chunk % 1 != 0):
        raise ValueError(f"chunk must be at least 1, and a whole number, not {chunk!r}")
    [(size,)] = lengths
    is_narrow = any(jnp.result_type(leaf).itemsize < 4 for leaf in jax.tree.leaves(params))
    chunk = int(min(chunk or size, size, NARROW_CHUNK if is_narrow else size))
    batch = jax.tree.map(jnp.asarray, batch)

    def summed_loss(params: PyTree, index: jax.Array) -> tuple[jax.Array, PyTree]:
        # A scan needs chunks of one size, so the last is filled with copies of a real row that
        # have no weight. Zeros could give NaN in `loss_fn`, and no weight would hide that.
        rows = jax.tree.map(lambda leaf: leaf[jnp.minimum(index, size - 1)], batch)
        outputs = loss_fn(params, rows)
        losses = outputs[0] if has_weights or has_aux else outputs
        weights = jax.lax.stop_gradient(outputs[1]) if has_weights else jnp.ones_like(losses)
        for name, shape in (("loss", jnp.shape(losses)), ("weight", jnp.shape(weights))):
            if shape != (chunk,):
                raise ValueError(f"loss_fn must give one {name} per row, not shape {shape}")
        weights = jnp.where(index < size, weights, 0)
        aux = outputs[-1] if has_aux else None
        return (widened(weights) * losses).sum(), (losses, weights, aux)

    def add_chunk(total: PyTree, index: jax.Array) -> tuple[PyTree, PyTree]:
        gradient, per_row = jax.grad(summed_loss, has_aux=True)(params, index)
        return jax.tree.map(jnp.add, total, gradient), per_row

    chunks = -(-size // chunk)
    indices = jnp.arange(chunks * chunk).reshape(chunks, chunk)
    zeros = jax.tree.map(lambda leaf: widened(jnp.zeros_like(leaf)), params)
    gradient, per_row = jax.lax.scan(add_chunk, zeros, indices)
    losses, weights, aux = jax.tree.map(
        lambda leaf: leaf.reshape(chunks * chunk, *leaf.shape[2:])[:size], per_row
    )

    # Sum everything first and divide once: a mean of means would favour the rows of a short chunk.
    totals = (widened(weights) * losses).sum(), gradient, widened(weights).sum()
    loss, gradient, weight = totals if axis_name is None else jax.lax.psum(totals, axis_name)
    weight = jnp.where(weight == 0, 1, weight)
    loss = (loss / weight).astype(jnp.result_type(losses, weights))
    share = 1 / weight  # XLA fuses a product into the optimizer's own pass, but not a quotient
    gradient = jax.tree.map(lambda g, p: (g * share).astype(jnp.result_type(p)), gradient, params)
    return ((loss, aux) if has_aux else loss), gradient
