"""What students write in lesson 5."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from course.answers.marking import right, wrong
from jax.lax import pmean, psum


def weights_for(count, missing):
    return jnp.array([1.0] * count + [0.0] * missing)


@right("5.1")
def repeats_the_first_row(rows, devices):
    missing = (devices - len(rows) % devices) % devices
    copies = jnp.repeat(rows[:1], missing, axis=0)
    return jnp.concatenate([rows, copies]), weights_for(len(rows), missing)


@right("5.1")
def wraps_round(rows, devices):
    total = int(np.ceil(len(rows) / devices)) * devices
    return jnp.resize(rows, (total, *rows.shape[1:])), np.arange(total) < len(rows)


@wrong("5.1", "fewer rows")
def appends_the_first_rows(rows, devices):
    missing = -len(rows) % devices
    return jnp.concatenate([rows, rows[:missing]]), weights_for(len(rows), missing)


@wrong("5.1", "ValueError")
def pads_only_two_axes(rows, devices):
    missing = -len(rows) % devices
    return jnp.pad(rows, ((0, missing), (0, 0)), "edge"), weights_for(len(rows), missing)


@wrong("5.1", "under `jit`")
def pads_in_numpy(rows, devices):
    missing = -len(rows) % devices
    return np.concatenate([rows, *[rows[-1:]] * missing]), weights_for(len(rows), missing)


@right("5.2")
def divides_two_means(losses, weights):
    return pmean(jnp.mean(losses * weights), "rays") / pmean(jnp.mean(weights), "rays")


@right("5.2")
def normalises_the_weights_first(losses, weights):
    return psum(jnp.dot(losses, weights / psum(weights, "rays").sum()), "rays")


@wrong("5.2", "only padding")
def weighs_each_devices_mean(losses, weights):
    own = jnp.average(losses, weights=weights)
    return psum(own * weights.sum(), "rays") / psum(weights.sum(), "rays")


@wrong("5.2", "`shard_map`")
def gathers_all_the_losses(losses, weights):
    losses, weights = jax.lax.all_gather((losses, weights), "rays")
    return (losses * weights).sum() / weights.sum()


def updated(optimizer, params, state, loss, gradient):
    updates, state = optimizer.update(gradient, state, params)
    return optax.apply_updates(params, updates), state, loss


def own_share(losses_of, params, batch, weights):
    """This device's part of the whole batch's mean loss, and of its gradient."""
    shares = weights / psum(weights.sum(), "rays")
    return jax.value_and_grad(lambda p: losses_of(p, batch) @ shares)(params)


@right("5.3")
def divides_before_differentiating(losses_of, optimizer, params, state, batch, weights):
    means = psum(own_share(losses_of, params, batch, weights), "rays")
    return updated(optimizer, params, state, *means)


@right("5.3")
def pulls_the_weights_back(losses_of, optimizer, params, state, batch, weights):
    losses, pull_back = jax.vjp(lambda p: losses_of(p, batch), params)
    weight = pmean(weights.sum(), "rays")
    gradient = jax.tree.map(lambda g: pmean(g, "rays") / weight, *pull_back(weights))
    return updated(optimizer, params, state, pmean(losses @ weights, "rays") / weight, gradient)


@wrong("5.3", "only padding")
def weighs_each_devices_gradient(losses_of, optimizer, params, state, batch, weights):
    own = jax.value_and_grad(lambda p: jnp.average(losses_of(p, batch), weights=weights))(params)
    share = weights.sum() / psum(weights.sum(), "rays")
    return updated(optimizer, params, state, *psum(optax.tree.scale(share, own), "rays"))


@wrong("5.3", "can't be averaged")
def averages_after_updating(losses_of, optimizer, params, state, batch, weights):
    own = optax.tree.scale(psum(1, "rays"), own_share(losses_of, params, batch, weights))
    return pmean(updated(optimizer, params, state, *own), "rays")


@wrong("5.3", "`params`")
def updates_without_the_parameters(losses_of, optimizer, params, state, batch, weights):
    loss, gradient = psum(own_share(losses_of, params, batch, weights), "rays")
    updates, state = optimizer.update(gradient, state)
    return optax.apply_updates(params, updates), state, loss


@wrong("5.3", "psum inside the loss")
def differentiates_a_collective(losses_of, optimizer, params, state, batch, weights):
    def mean_loss(params):
        return psum(losses_of(params, batch) @ weights, "rays") / psum(weights.sum(), "rays")

    return updated(optimizer, params, state, *jax.value_and_grad(mean_loss)(params))
