"""What students write in lesson 4."""

import jax
import jax.numpy as jnp
import optax
from course.answers.lesson00 import length_of, rows_of
from course.answers.lesson03 import in_chunks, padded
from course.answers.marking import right, wrong
from flax import traverse_util


@right("4.1")
def moves_towards_the_new(mean, seen, new, rays):
    def move(old, latest):
        old += (latest - old) * rays / (seen + rays)
        return old

    return jax.tree.map(move, mean, new)


@right("4.1")
def by_incremental_update(mean, seen, new, rays):
    return optax.incremental_update(new, mean, rays / (seen + rays))


@wrong("4.1", "as much as all")
def averages_the_two(mean, seen, new, rays):
    return jax.tree.map(lambda a, b: (a + b) / 2, mean, new)


@wrong("4.1", "mean too")
def takes_the_new_for_a_sum(mean, seen, new, rays):
    return jax.tree.map(lambda a, b: (a * seen + b) / (seen + rays), mean, new)


def chunk_sums(losses_of, batch, chunk, pad=padded):
    """A function for the summed loss of one chunk, and the chunks with their masks."""

    def summed(params, piece):
        rows, is_real = piece
        return jnp.where(is_real, losses_of(params, rows), 0).sum()

    is_real = padded(jnp.ones(length_of(batch), bool), chunk, "constant").reshape(-1, chunk)
    return summed, (in_chunks(batch, chunk, pad), is_real)


def added_up(summed, params, pieces, dtype=jnp.float32):
    def add(totals, piece):
        return optax.tree.add(totals, jax.value_and_grad(summed)(params, piece)), None

    return jax.lax.scan(add, (jnp.zeros(()), optax.tree.zeros_like(params, dtype)), pieces)[0]


def divided(totals, params, batch):
    loss, gradient = jax.tree.map(lambda total: total / length_of(batch), totals)
    return loss, jax.tree.map(lambda g, p: g.astype(p.dtype), gradient, params)


@right("4.2")
def scans_over_masked_chunks(losses_of, params, batch, chunk):
    summed, pieces = chunk_sums(losses_of, batch, chunk)
    return divided(added_up(summed, params, pieces), params, batch)


@right("4.2")
def keeps_a_running_mean(losses_of, params, batch, chunk):
    count = length_of(batch)

    def add(means, start):
        index = start + jnp.arange(chunk)
        rows, is_real = rows_of(batch, index % count), index < count
        new = jax.value_and_grad(lambda p: losses_of(p, rows).mean(where=is_real))(params)
        share = is_real.sum() / (start + is_real.sum())
        return jax.tree.map(lambda a, b: a + share * (b - a), means, new), None

    zeros = optax.tree.zeros_like((0.0, params), jnp.float32)
    (loss, gradient), _ = jax.lax.scan(add, zeros, jnp.arange(0, count, chunk))
    return loss, jax.tree.map(lambda g, p: g.astype(p.dtype), gradient, params)


@wrong("4.2", "copies of a real row")
def pads_with_zeros(losses_of, params, batch, chunk):
    summed, pieces = chunk_sums(losses_of, batch, chunk, lambda a, n: padded(a, n, "constant"))
    return divided(added_up(summed, params, pieces), params, batch)


@wrong("4.2", "float32 total")
def adds_in_the_parameters_type(losses_of, params, batch, chunk):
    summed, pieces = chunk_sums(losses_of, batch, chunk)
    return divided(added_up(summed, params, pieces, dtype=None), params, batch)


@wrong("4.2", "every chunk's gradient")
def stacks_the_gradients(losses_of, params, batch, chunk):
    summed, pieces = chunk_sums(losses_of, batch, chunk)
    each = jax.lax.map(lambda piece: jax.value_and_grad(summed)(params, piece), pieces)
    return divided(jax.tree.map(lambda a: a.sum(0, dtype=jnp.float32), each), params, batch)


@wrong("4.2", "inside the scan")
def differentiates_the_whole_scan(losses_of, params, batch, chunk):
    summed, pieces = chunk_sums(losses_of, batch, chunk)
    total = jax.value_and_grad(lambda p: jax.lax.map(lambda piece: summed(p, piece), pieces).sum())
    return divided(total(params), params, batch)


@right("4.3")
def by_flattening(params):
    flat = traverse_util.flatten_dict(params)
    return traverse_util.unflatten_dict({path: path[-1] not in {"bias", "scale"} for path in flat})


@right("4.3")
def by_recursion(params):
    return {
        name: by_recursion(value) if isinstance(value, dict) else name not in ("bias", "scale")
        for name, value in params.items()
    }


@wrong("4.3", "nested")
def expects_two_levels(params):
    return {
        layer: {name: name not in ("bias", "scale") for name in leaves}
        for layer, leaves in params.items()
    }


@wrong("4.3", "whole name")
def searches_the_path(params):
    def decays(path, _):
        return not any(word in jax.tree_util.keystr(path) for word in ("bias", "scale"))

    return jax.tree.map_with_path(decays, params)


@wrong("4.3", "by the name")
def goes_by_the_axes(params):
    return jax.tree.map(lambda leaf: leaf.ndim > 1, params)


@wrong("4.3", "changed the `params`")
def overwrites_the_parameters(params):
    for name, value in params.items():
        is_layer = isinstance(value, dict)
        params[name] = by_recursion(value) if is_layer else name not in ("bias", "scale")
    return params


@right("4.4")
def labels_whole_layers():
    rules = {
        "adam": optax.adam(0.1),
        "momentum": optax.chain(optax.trace(0.9), optax.scale(-0.01)),
        "still": optax.sgd(0.0),
    }
    labels = {"Dense_0": "adam", "Dense_1": "momentum"}
    return optax.multi_transform(rules, lambda p: {name: labels.get(name, "still") for name in p})


def only(optimizer, wanted):
    return optax.masked(optimizer, lambda params: {name: wanted(name) for name in params})


@wrong("4.4", "raw gradient")
def masks_the_two_layers():
    return optax.chain(
        only(optax.adam(0.1), lambda name: name == "Dense_0"),
        only(optax.sgd(0.01, 0.9), lambda name: name == "Dense_1"),
    )


@right("4.4")
def masks_the_rest_too():
    rest = only(optax.set_to_zero(), lambda name: name not in ("Dense_0", "Dense_1"))
    return optax.chain(masks_the_two_layers(), rest)


@wrong("4.4", "Dense_10")
def matches_the_start_of_a_name():
    rules = {"Dense_0": optax.adam(0.1), "Dense_1": optax.sgd(0.01, 0.9), "": optax.set_to_zero()}
    return optax.partition(rules, lambda p: {n: next(filter(n.startswith, rules)) for n in p})
