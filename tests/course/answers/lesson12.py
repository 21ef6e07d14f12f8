"""What students write for lesson 12."""

import jax
import jax.numpy as jnp
from course.answers.marking import right, wrong


@right("12.1")
def divides_by_the_geometric_mean(log_gains, photo, rgb):
    gains = jnp.exp(log_gains) / jnp.exp(log_gains.mean(axis=0))
    return jax.nn.one_hot(photo, len(gains)) @ gains * rgb


@wrong("12.1", "mean of the logarithms")
def divides_by_the_mean_gain(log_gains, photo, rgb):
    gains = jnp.exp(log_gains)
    return rgb * (gains / gains.mean(axis=0))[photo]


@wrong("12.1", "gradient")
def stops_the_mean(log_gains, photo, rgb):
    return rgb * jnp.exp(log_gains[photo] - jax.lax.stop_gradient(log_gains.mean(axis=0)))


@wrong("12.1", "clip")
def clips_the_colours(log_gains, photo, rgb):
    return divides_by_the_geometric_mean(log_gains, photo, rgb).clip(0, 1)


def rotation(omega, angle=lambda omega: jnp.sqrt(omega @ omega + 1e-12)):
    theta = angle(omega)
    k = jnp.cross(jnp.eye(3), omega / theta)
    return jnp.eye(3) + jnp.sin(theta) * k + (1 - jnp.cos(theta)) * k @ k


def moved(matrix_of, moves, photo, origins, directions):
    moves = moves - moves.mean(axis=0)
    matrices = jax.vmap(matrix_of)(moves[:, :3])[photo]
    return origins + moves[photo, 3:], jnp.einsum("rij,rj->ri", matrices, directions)


@right("12.2")
def makes_a_matrix_for_each_photo(moves, photo, origins, directions):
    return moved(rotation, moves, photo, origins, directions)


@wrong("12.2", "inside the square root")
def adds_outside_the_root(*given):
    return moved(lambda omega: rotation(omega, lambda w: jnp.linalg.norm(w) + 1e-12), *given)


@wrong("12.2", "starts at zero")
def skips_a_turn_of_zero(*given):
    return moved(lambda omega: jnp.where(omega.any(), rotation(omega), jnp.eye(3)), *given)


@wrong("12.2", "mistake in the directions")
def takes_the_angle_to_be_small(*given):
    return moved(lambda omega: jnp.eye(3) + jnp.cross(jnp.eye(3), omega), *given)


def over_all_pairs(weights, places, widths):
    between = jnp.einsum("ri,rj,ij->r", weights, weights, jnp.abs(places[:, None] - places))
    return between + weights**2 @ widths / 3


@right("12.3")
def sums_with_einsum(weights, edges):
    return over_all_pairs(weights, edges[:-1] + jnp.diff(edges) / 2, jnp.diff(edges))


@wrong("12.3", "middles")
def measures_between_near_edges(weights, edges):
    return over_all_pairs(weights, edges[:-1], jnp.diff(edges))


@wrong("12.3", "shape")
def averages_over_the_rays(weights, edges):
    return sums_with_einsum(weights, edges).mean()


def charged(weights, t, depth):
    misses = jnp.abs(t - depth[:, None]) / depth[:, None]
    return (weights * misses).sum(axis=-1) + (1 - weights.sum(axis=-1))


@right("12.4")
def multiplies_by_a_mask(weights, t, depth):
    return (depth > 0) * charged(weights, t, jnp.maximum(depth, 1e-6))


@right("12.4")
def never_pays_for_spare_weight(weights, t, depth):
    misses = jnp.abs(t / jnp.where(depth == 0, 1, depth)[:, None] - 1)
    missing = jnp.maximum(1 - weights.sum(axis=-1), 0)
    return jnp.where(depth == 0, 0, (weights * misses).sum(axis=-1) + missing)


@wrong("12.4", "gradient is NaN")
def chooses_only_at_the_end(weights, t, depth):
    return jnp.where(depth > 0, charged(weights, t, depth), 0)


@wrong("12.4", "gradient with respect to the weights")
def stops_the_weights(weights, t, depth):
    return multiplies_by_a_mask(jax.lax.stop_gradient(weights), t, depth)


@right("12.5")
def uses_a_projection_matrix(points, near, a, b):
    matrix = jnp.array([[1 / a, 0, 0], [0, 1 / b, 0], [0, 0, -1]])
    return (points @ matrix - jnp.array([0, 0, 2 * near])) / -points[..., 2:]


@wrong("12.5", "mistake in z'")
def takes_near_to_be_one(points, near, a, b):
    return uses_a_projection_matrix(points, 1, a, b)


@wrong("12.5", "same shape")
def unpacks_the_transpose(points, near, a, b):
    x, y, z = points.T
    return jnp.stack([-x / (a * z), -y / (b * z), 1 + 2 * near / z], axis=-1)
