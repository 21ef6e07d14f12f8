"""What students write for lesson 9."""

import math

import jax.numpy as jnp
import numpy as np
from course.answers.marking import right, wrong
from scipy.ndimage import laplace


@right("9.1")
def measures_point_by_point(camera, points, seen):
    pairs = zip(camera.project(points), seen, strict=True)
    return sum(math.dist(*pair) for pair in pairs) / len(points)


@wrong("9.1", "root of the mean square")
def takes_the_root_last(camera, points, seen):
    return np.sqrt(((camera.project(points) - seen) ** 2).sum(axis=1).mean())


@wrong("9.1", "`axis=-1`")
def takes_lengths_down_the_columns(camera, points, seen):
    return np.linalg.norm(camera.project(points) - seen, axis=0).mean()


@right("9.2")
def solves_with_einsum(origins, directions):
    across = np.eye(3) - np.einsum("ri,rj->rij", directions, directions)
    point = np.linalg.inv(across.sum(axis=0)) @ np.einsum("rij,rj->i", across, origins)
    return point, [np.linalg.norm(v) for v in np.cross(point - origins, directions)]


@wrong("9.2", "from the cameras")
def measures_to_the_origins(origins, directions):
    point, _ = solves_with_einsum(origins, directions)
    return point, np.linalg.norm(point - origins, axis=-1)


@wrong("9.2", "mistake in the point")
def uses_only_two_rays(origins, directions):
    point, _ = solves_with_einsum(origins[:2], directions[:2])
    return point, np.linalg.norm(np.cross(point - origins, directions), axis=-1)


@right("9.3")
def takes_the_variance_of_the_laplacian(grey):
    return laplace(grey).var()


@right("9.3")
def takes_absolute_second_differences(grey):
    return sum(np.abs(np.diff(grey, 2, axis)).mean() for axis in (0, 1))


@wrong("9.3", "ramp")
def takes_first_differences(grey):
    return sum(np.mean(np.diff(grey, axis=axis) ** 2) for axis in (0, 1))


@wrong("9.3", "cancel")
def forgets_to_square(grey):
    return np.diff(grey, 2, axis=0).mean() + np.diff(grey, 2, axis=1).mean()


@wrong("9.3", "one number")
def forgets_the_mean(grey):
    return laplace(grey) ** 2


@wrong("9.3", "raised ValueError")
def works_only_on_square_pictures(grey):
    return np.mean(np.diff(grey, 2, axis=0) ** 2 + np.diff(grey.T, 2, axis=0) ** 2)


def from_0_to_360(positions):
    return np.sort([math.degrees(math.atan2(y, x)) % 360 for x, y, _ in positions])


@right("9.4")
def rolls_the_angles(positions):
    angles = from_0_to_360(positions)
    return ((np.roll(angles, -1) - angles) % 360).max()


@wrong("9.4", "round the circle")
def never_closes_the_circle(positions):
    return np.diff(from_0_to_360(positions)).max()


@wrong("9.4", "more than 180")
def takes_the_short_way_round(positions):
    angles = from_0_to_360(positions)
    apart = np.abs(np.roll(angles, -1) - angles)
    return np.minimum(apart, 360 - apart).max()


@right("9.5")
def chooses_twice(x):
    size = jnp.linalg.norm(x, ord=jnp.inf, axis=-1)[..., None]
    safe = jnp.where(size > 1, size, 1)
    return jnp.where(size > 1, (2 - 1 / safe) * x / safe, x)


@wrong("9.5", "gradient is NaN")
def chooses_after_dividing(x):
    size = jnp.abs(x).max(axis=-1, keepdims=True)
    return jnp.where(size <= 1, x, (2 - 1 / size) * x / size)


@wrong("9.5", "NaN")
def multiplies_by_masks(x):
    size = jnp.abs(x).max(axis=-1, keepdims=True)
    return (size <= 1) * x + (size > 1) * 1.0 * ((2 - 1 / size) * x / size)


@wrong("9.5", "ball")
def takes_the_usual_length(x):
    size = jnp.maximum(jnp.linalg.norm(x, axis=-1, keepdims=True), 1)
    return (2 - 1 / size) * x / size
