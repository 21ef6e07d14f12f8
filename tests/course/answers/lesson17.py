"""What students write for lesson 17."""

import jax
import jax.numpy as jnp
import numpy as np
from course.answers.marking import earlier, right, wrong


@right("17.1")
def agrees_with_autodiff(density, rgb, delta, background, g):
    def color(density, rgb):
        return earlier.composite(density, rgb, delta, background)[1]

    return jax.vjp(color, density, rgb)[1](g)


@wrong("17.1", "background")
def forgets_the_background(density, rgb, delta, background, g):
    return agrees_with_autodiff(density, rgb, delta, 0 * background, g)


@wrong("17.2", "memory grows")
def leaves_it_to_autodiff(sample, count):
    def march(params, rays):
        tau, rgb = jax.lax.map(lambda i: sample(params, rays, i), jnp.arange(count))
        return earlier.composite(tau.T, rgb.swapaxes(0, 1), 1.0, rays["background"])[1]

    return march


@right("17.2")
def differentiates_a_surrogate(sample, count):
    plain = leaves_it_to_autodiff(sample, count)

    def colors(params, rays):
        def add(i, carry):
            tau, rgb = sample(params, rays, i)
            after = carry[0] * jnp.exp(-tau)[:, None]
            return after, carry[1] + (carry[0] - after) * rgb

        zeros = 0 * rays["background"]
        light, color = jax.lax.fori_loop(0, count, add, (zeros + 1, zeros))
        return color + light * rays["background"]

    def backward(saved, g):
        params, rays = saved

        def add(i, carry):
            light, behind, total = carry
            tau, rgb = sample(params, rays, i)
            after = light * jnp.exp(-tau)[:, None]
            behind -= (light - after) * rgb

            def surrogate(params):
                new_tau, new_rgb = sample(params, rays, i)
                swap = new_tau[:, None] * (after * rgb - behind)
                return jnp.sum(g * (swap + (light - after) * new_rgb))

            return after, behind, jax.tree.map(jnp.add, total, jax.grad(surrogate)(params))

        start = jnp.ones_like(g), colors(params, rays), jax.tree.map(jnp.zeros_like, params)
        return jax.lax.fori_loop(0, count, add, start)[2], None

    march = jax.custom_vjp(plain)
    march.defvjp(lambda params, rays: (colors(params, rays), (params, rays)), backward)
    return march


@right("17.3")
def works_on_slices(color, tau, rgb):
    for ray in range(len(tau)):
        color[ray], light, i = 0, 1.0, 0
        while i < tau.shape[1] and light > 1e-4:
            alpha = 1 - np.exp(-tau[ray, i])
            color[ray] += light * alpha * rgb[ray, i]
            light, i = light * (1 - alpha), i + 1


@wrong("17.3", "`break`")
def never_stops(color, tau, rgb):
    color[:] = earlier.composite(tau, rgb, 1.0, 0.0)[1]


@wrong("17.3", "Numba can't")
def uses_jax_inside(color, tau, rgb):
    works_on_slices(color, np.asarray(jnp.asarray(tau)), rgb)
