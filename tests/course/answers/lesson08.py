"""What students write for lesson 8."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from course.answers.marking import right, wrong


@right("8.1")
def keeps_the_peak_of_255(image, truth):
    return 20 * math.log10(255 / math.sqrt(np.mean((image.astype(int) - truth) ** 2)))


@wrong("8.1", "wraps around")
def converts_after_subtracting(image, truth):
    return -10 * np.log10(np.mean(((image - truth).astype(float) / 255) ** 2))


@wrong("8.1", "not 256")
def divides_by_256(image, truth):
    return -10 * np.log10(np.mean((image / 256 - truth / 256) ** 2))


@wrong("8.1", "brightest")
def takes_the_brightest_pixel_as_the_peak(image, truth):
    return 10 * np.log10(float(truth.max()) ** 2 / np.mean((image.astype(float) - truth) ** 2))


C1, C2 = 0.01**2, 0.03**2


def window_mean(x):
    bell = np.exp(-(np.arange(-5, 6) ** 2) / (2 * 1.5**2))
    rows, columns = (
        jnp.array([np.pad(bell / bell.sum(), (at, size - 11 - at)) for at in range(size - 10)])
        for size in x.shape[:2]
    )
    return jnp.einsum("ih,jw,hwc->ijc", rows, columns, x)


def moments(a, b):
    """The brightness term, the two variances and the covariance."""
    m_a, m_b = window_mean(a), window_mean(b)
    brightness = (2 * m_a * m_b + C1) / (m_a**2 + m_b**2 + C1)
    variances = window_mean(a**2) - m_a**2, window_mean(b**2) - m_b**2
    return brightness, *variances, window_mean(a * b) - m_a * m_b


@right("8.2")
def uses_the_variance_of_the_difference(a, b):
    brightness, v_a, v_b, _ = moments(a, b)
    apart = window_mean((a - b) ** 2) - window_mean(a - b) ** 2
    return (brightness * (1 - apart / (v_a + v_b + C2))).mean()


@wrong("8.2", "Multiply the two")
def averages_each_factor_apart(a, b):
    brightness, v_a, v_b, covariance = moments(a, b)
    return brightness.mean() * ((2 * covariance + C2) / (v_a + v_b + C2)).mean()


@wrong("8.2", "flat")
def takes_standard_deviations(a, b):
    brightness, v_a, v_b, covariance = moments(a, b)
    deviations = jnp.sqrt(v_a) * jnp.sqrt(v_b)
    contrast = (2 * deviations + C2) / (v_a + v_b + C2)
    return (brightness * contrast * (covariance + C2 / 2) / (deviations + C2 / 2)).mean()


@wrong("8.2", "under `jit`")
def returns_a_python_float(a, b):
    return float(uses_the_variance_of_the_difference(a, b))


@wrong("8.2", "gradient")
def stops_the_second_picture(a, b):
    return uses_the_variance_of_the_difference(a, jax.lax.stop_gradient(b))


@right("8.3")
def scores_the_views_in_a_loop(errors):
    return sum(10 * math.log10(1 / error) for error in errors) / len(errors)


@wrong("8.3", "Score each view first")
def averages_the_errors_first(errors):
    return -10 * np.log10(errors.mean())


@wrong("8.3", "already squared")
def squares_the_errors_again(errors):
    return np.mean(-10 * np.log10(errors**2))


def median_of(weights, t, is_short=jnp.less):
    used = jnp.cumsum(weights, axis=-1)
    index = is_short(used, used[:, -1:] / 2).sum(axis=-1)
    return jnp.where(used[:, -1] > 0, t[jnp.arange(len(t)), index], 0)


@right("8.4")
def counts_the_samples_before_half(weights, t):
    expected = jnp.einsum("rs,rs->r", weights, t) / jnp.maximum(weights.sum(axis=-1), 1e-10)
    return expected, median_of(weights, t)


@right("8.4")
def searches_each_ray(weights, t):
    def one_ray(weights, t):
        used = jnp.cumsum(weights)
        median = t[jnp.searchsorted(used, used[-1] / 2)]
        return weights @ t / (used[-1] + 1e-8), median * (used[-1] > 0)

    return jax.vmap(one_ray)(weights, t)


@wrong("8.4", "gradient is NaN")
def divides_before_choosing(weights, t):
    total = weights.sum(axis=-1)
    return jnp.where(total > 0, (weights * t).sum(axis=-1) / total, 0), median_of(weights, t)


@wrong("8.4", "gradient is NaN")
def has_a_floor_whose_square_is_zero(weights, t):
    expected = (weights * t).sum(axis=-1) / jnp.maximum(weights.sum(axis=-1), 1e-30)
    return expected, median_of(weights, t)


@wrong("8.4", "Exactly half")
def wants_more_than_half(weights, t):
    return counts_the_samples_before_half(weights, t)[0], median_of(weights, t, jnp.less_equal)


@wrong("8.4", "mistake in the median depth")
def takes_the_first_sample_for_a_miss(weights, t):
    expected, median = counts_the_samples_before_half(weights, t)
    return expected, jnp.where(median == t[:, 0], 0, median)


def unit(vectors):
    return jnp.nan_to_num(vectors / jnp.linalg.norm(vectors, axis=-1, keepdims=True))


def slopes_of(density, points):
    return jax.vmap(jax.vmap(jax.grad(density)))(points)


@right("8.5")
def maps_the_gradient_over_the_points(density, points, weights):
    return -unit(jnp.einsum("rs,rsk->rk", weights, unit(slopes_of(density, points))))


@wrong("8.5", "before blending")
def blends_the_raw_gradients(density, points, weights):
    return -unit(jnp.einsum("rs,rsk->rk", weights, slopes_of(density, points)))


@wrong("8.5", "don't add")
def adds_to_the_length(density, points, weights):
    blend = -jnp.einsum("rs,rsk->rk", weights, unit(slopes_of(density, points)))
    return blend / (jnp.linalg.norm(blend, axis=-1, keepdims=True) + 1e-4)


@right("8.6")
def makes_everything_mutable(layer, variables, x):
    others = dict(variables)
    others.pop("constants", None)
    return layer.apply(others, x, mutable=True)[1]


@wrong("8.6", "Stale constants survive")
def leaves_the_old_constants_in(layer, variables, x):
    return {**variables, **layer.apply(variables, x, mutable=["constants"])[1]}


@wrong("8.6", "new parameters")
def initialises_again(layer, variables, x):
    return {**variables, "constants": layer.init(jax.random.key(0), x)["constants"]}


@wrong("8.6", "other collections")
def bakes_from_the_parameters_alone(layer, variables, x):
    _, made = layer.apply({"params": variables["params"]}, x, mutable="constants")
    return {**variables, **made}
