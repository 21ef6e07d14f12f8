"""What students write for lesson 10."""

import jax
import jax.numpy as jnp
import numpy as np
from course.answers.marking import right, wrong


def cdf_of(weights):
    return jnp.append(0, jnp.cumsum(weights / weights.sum()))


@right("10.1")
def interpolates(edges, weights, u):
    return jnp.interp(u, cdf_of(weights), edges)


@right("10.1")
def adds_up_the_part_of_each_bin(edges, weights, u):
    passed = (u[:, None] - cdf_of(weights)[:-1]) / (weights / weights.sum())
    return edges[0] + passed.clip(0, 1) @ jnp.diff(edges)


@wrong("10.1", "NaN")
def runs_past_the_last_bin(edges, weights, u):
    cdf = cdf_of(weights)
    i = jnp.searchsorted(cdf, u, side="right")
    return edges[i - 1] + (u - cdf[i - 1]) / (cdf[i] - cdf[i - 1]) * (edges[i] - edges[i - 1])


@wrong("10.1", "zero in front")
def has_no_zero_in_front(edges, weights, u):
    return jnp.interp(u, cdf_of(weights)[1:], edges[1:])


@wrong("10.1", "under `jit`")
def interpolates_in_numpy(edges, weights, u):
    return np.interp(u, cdf_of(weights), edges)


def widened(weights):
    return weights.at[:-1].max(weights[1:]) + 1e-3


@right("10.2")
def stops_the_new_distances(sample, edges, t, weights, u):
    return jnp.hstack([jax.lax.stop_gradient(sample(edges, widened(weights), u)), t]).sort()


@wrong("10.2", "should be stopped")
def lets_the_gradient_through(sample, edges, t, weights, u):
    return jnp.hstack([t, sample(edges, widened(weights), u)]).sort()


@wrong("10.2", "old distances")
def returns_only_the_new_distances(sample, edges, t, weights, u):
    return sample(edges, widened(jax.lax.stop_gradient(weights)), u).sort()


@wrong("10.2", "wraps around")
def rolls_the_weights(sample, edges, t, weights, u):
    wide = jax.lax.stop_gradient(jnp.maximum(weights, jnp.roll(weights, -1)))
    return jnp.hstack([t, sample(edges, wide + 1e-3, u)]).sort()


@right("10.3")
def takes_the_diagonal_of_the_covariance(origin, direction, radius, edges):
    def one(t0, t1):
        t, along = (t0 + t1) / 2, jnp.outer(direction, direction)
        covariance = (t1 - t0) ** 2 / 12 * along + (radius * t / 2) ** 2 * (jnp.eye(3) - along)
        return origin + t * direction, jnp.diag(covariance)

    return jax.vmap(one)(edges[:-1], edges[1:])


@wrong("10.3", "mistake in the means")
def forgets_the_origin(origin, direction, radius, edges):
    return takes_the_diagonal_of_the_covariance(jnp.zeros(3), direction, radius, edges)


@wrong("10.3", "mistake in the variances")
def returns_standard_deviations(origin, direction, radius, edges):
    means, variances = takes_the_diagonal_of_the_covariance(origin, direction, radius, edges)
    return means, jnp.sqrt(variances)


def faded_waves(mean, variance, frequencies):
    angles = mean[..., None] * frequencies
    fade = jnp.exp(-0.5 * variance[..., None] * frequencies**2)
    return jnp.stack([fade * jnp.cos(angles), fade * jnp.sin(angles)], axis=-1)


@right("10.4")
def does_all_octaves_at_once(mean, variance, octaves):
    waves = faded_waves(mean, variance, jnp.pi * 2 ** jnp.arange(octaves))
    return jnp.concatenate([waves.reshape(*mean.shape[:-1], -1), mean], axis=-1)


@wrong("10.4", "lowest frequency")
def forgets_pi(mean, variance, octaves):
    waves = faded_waves(mean, variance, 2.0 ** jnp.arange(octaves))
    return jnp.concatenate([mean, waves.reshape(*mean.shape[:-1], -1)], axis=-1)


@wrong("10.4", "shape")
def always_has_four_octaves(mean, variance, octaves):
    return does_all_octaves_at_once(mean, variance, 4)
