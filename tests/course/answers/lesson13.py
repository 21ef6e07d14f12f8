"""What students write for lesson 13."""

import jax
import jax.numpy as jnp
import numpy as np
from course.answers.marking import earlier, right, wrong


def alphas(pixels, centers, inverses, opacities):
    offsets = pixels - centers[:, None]
    return opacities[:, None] * jnp.exp(-((offsets @ inverses) * offsets).sum(axis=-1) / 2)


def painted(alpha, colors):
    rgb = opacity = 0
    for row, color in zip(alpha[::-1], colors[::-1], strict=True):
        rgb = row[:, None] * color + (1 - row[:, None]) * rgb
        opacity = row + (1 - row) * opacity
    return rgb, opacity


@right("13.1")
def paints_from_back_to_front(pixels, centers, inverses, opacities, colors):
    return painted(alphas(pixels, centers, inverses, opacities), colors)


@right("13.1")
def rolls_a_cumulative_product(pixels, centers, inverses, opacities, colors):
    alpha = alphas(pixels, centers, inverses, opacities)
    weights = alpha * jnp.roll(jnp.cumprod(1 - alpha, axis=0), 1, axis=0).at[0].set(1)
    return weights.T @ colors, weights.sum(axis=0)


@wrong("13.1", "divided by zero")
def divides_its_own_share_out(pixels, centers, inverses, opacities, colors):
    alpha = alphas(pixels, centers, inverses, opacities)
    weights = alpha * jnp.cumprod(1 - alpha, axis=0) / (1 - alpha)
    return weights.T @ colors, weights.sum(axis=0)


@wrong("13.1", "limit alpha")
def limits_alpha_as_the_paper_does(pixels, centers, inverses, opacities, colors):
    return painted(jnp.minimum(alphas(pixels, centers, inverses, opacities), 0.99), colors)


@wrong("13.1", "gradient with respect to the inverses")
def stops_the_shapes(pixels, centers, inverses, opacities, colors):
    return painted(alphas(pixels, centers, jax.lax.stop_gradient(inverses), opacities), colors)


@right("13.2")
def lets_jax_find_the_jacobian(mean, covariance, world_from_camera, focal, center):
    def seen(point):
        x, y, z, _ = jnp.linalg.inv(world_from_camera) @ jnp.append(point, 1)
        return center + focal * jnp.stack([-x, y]) / z, -z

    jacobian, depth = jax.jacobian(seen, has_aux=True)(mean)
    return seen(mean)[0], jacobian @ covariance @ jacobian.T, depth


@wrong("13.2", "behind the camera")
def takes_the_absolute_depth(*given):
    pixel, flat, depth = earlier.project(*given)
    return pixel, flat, jnp.abs(depth)


@wrong("13.2", "mistake in the depth")
def takes_the_distance_for_the_depth(mean, covariance, world_from_camera, focal, center):
    pixel, flat, _ = earlier.project(mean, covariance, world_from_camera, focal, center)
    return pixel, flat, jnp.linalg.norm(mean - world_from_camera[:3, 3])


@right("13.3")
def mixes_with_a_share(image, truth):
    error = abs(truth - image).sum() / image.size
    return error + 0.2 * (1 - earlier.ssim(truth, image) - error)


@wrong("13.3", "halve")
def halves_the_dissimilarity(image, truth):
    return 0.8 * jnp.abs(image - truth).mean() + 0.2 * (1 - earlier.ssim(image, truth)) / 2


@wrong("13.3", "gradient")
def learns_nothing_from_ssim(image, truth):
    similarity = jax.lax.stop_gradient(earlier.ssim(image, truth))
    return 0.8 * jnp.abs(image - truth).mean() + 0.2 * (1 - similarity)


@wrong("13.3", "gradient")
def takes_the_root_of_the_square(image, truth):
    return 0.8 * jnp.sqrt((image - truth) ** 2).mean() + 0.2 * (1 - earlier.ssim(image, truth))


@wrong("13.3", "under `jit`")
def takes_the_error_in_numpy(image, truth):
    return 0.8 * np.abs(image - truth).mean() + 0.2 * (1 - earlier.ssim(image, truth))


def repeated(splats, struggling, is_alive=None, is_large=None):
    """Each splat none, one or two times, and which of those rows are halves."""
    is_alive = splats["opacities"] >= -4 if is_alive is None else is_alive
    is_large = (splats["scales"] > np.log(0.015)).any(axis=1) if is_large is None else is_large
    rows = np.repeat(np.arange(len(struggling)), is_alive * (1 + struggling))
    return {name: array[rows] for name, array in splats.items()}, (struggling & is_large)[rows]


def split(new, halves, draw_means, names=None):
    new["means"][halves] = draw_means({name: new[name][halves] for name in names or new})
    new["scales"][halves] = np.log(np.exp(new["scales"][halves]) / 1.6)
    return new


@right("13.4")
def repeats_the_rows(splats, struggling, draw_means):
    return split(*repeated(splats, struggling), draw_means)


@right("13.4")
def draws_from_the_shapes_alone(splats, struggling, draw_means):
    return split(*repeated(splats, struggling), draw_means, ["means", "scales", "rotations"])


@right("13.4")
def prunes_at_two_percent(splats, struggling, draw_means):
    is_alive = 1 / (1 + np.exp(-splats["opacities"])) >= 0.02
    return split(*repeated(splats, struggling, is_alive), draw_means)


@wrong("13.4", "No splat was split")
def compares_the_logarithm_with_the_limit(splats, struggling, draw_means):
    is_large = splats["scales"].max(axis=1) > 0.015
    return split(*repeated(splats, struggling, is_large=is_large), draw_means)


@wrong("13.4", "before they shrank")
def draws_after_shrinking(splats, struggling, draw_means):
    new, halves = repeated(splats, struggling)
    new["scales"][halves] -= np.log(1.6)
    new["means"][halves] = draw_means({name: array[halves] for name, array in new.items()})
    return new


@wrong("13.4", "no splat is struggling")
def needs_a_splat_to_split(splats, struggling, draw_means):
    def one_by_one(parents):
        rows = range(len(parents["means"]))
        return np.vstack([draw_means({k: v[[row]] for k, v in parents.items()}) for row in rows])

    return split(*repeated(splats, struggling), one_by_one)
