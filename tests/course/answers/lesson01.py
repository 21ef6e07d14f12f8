"""What students write in lesson 1."""

import itertools
import math

import jax.numpy as jnp
import numpy as np
from course.answers.marking import earlier, right, wrong


@right("1.1")
def by_the_cotangent(angle, width):
    return 0.5 * width * math.cos(0.5 * angle) / math.sin(0.5 * angle)


@right("1.1")
def in_jax(angle, width):
    return width / (2 * jnp.tan(angle / 2))


@wrong("1.1", "half of it")
def halves_the_tangent(angle, width):
    return width / 2 / np.tan(angle)


@wrong("1.1", "tangent")
def takes_the_sine(angle, width):
    return width / 2 / np.sin(angle / 2)


def in_camera(camera, point):
    return (np.linalg.inv(camera.world_from_camera) @ np.append(point, 1))[:3]


@right("1.2")
def returns_a_pair(camera, point):
    x, y, z = in_camera(camera, point)
    return camera.center[0] - camera.focal[0] * x / z, camera.center[1] + camera.focal[1] * y / z


@right("1.2")
def by_the_intrinsic_matrix(camera, point):
    (fx, fy), (cx, cy) = camera.focal, camera.center
    scaled = np.array([[fx, 0, -cx], [0, -fy, -cy], [0, 0, -1]]) @ in_camera(camera, point)
    return scaled[:2] / scaled[2]


@wrong("1.2", "focal lengths")
def has_one_focal_length(camera, point):
    x, y, z = in_camera(camera, point)
    return camera.focal[0] * np.array([x, -y]) / -z + camera.center


@wrong("1.2", "`camera.center`")
def projects_about_the_middle(camera, point):
    x, y, z = in_camera(camera, point)
    return np.array([x, -y]) / -z * camera.focal + [camera.width / 2, camera.height / 2]


@right("1.3")
def inverts_by_hand(camera_from_world):
    rotation, shift = camera_from_world[:3, :3], camera_from_world[:3, 3]
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = rotation.T, -rotation.T @ shift
    pose[:3, 1:3] *= -1
    return pose


@wrong("1.3", "turns the world over")
def flips_the_rows(camera_from_world):
    return np.diag([1, -1, -1, 1]) @ np.linalg.inv(camera_from_world)


@right("1.4")
def pixel_by_pixel(camera):
    origins, directions = np.zeros((2, camera.height, camera.width, 3))
    for row, column in itertools.product(range(camera.height), range(camera.width)):
        x = (column + 0.5 - camera.center[0]) / camera.focal[0]
        y = (camera.center[1] - row - 0.5) / camera.focal[1]
        direction = camera.world_from_camera[:3, :3] @ [x, y, -1]
        origins[row, column] = camera.position
        directions[row, column] = direction / np.linalg.norm(direction)
    return origins, directions


def through_pixels(camera, center):
    v, u = np.mgrid[: camera.height, : camera.width] + 0.5
    x, y = (u - center[0]) / camera.focal[0], (center[1] - v) / camera.focal[1]
    return np.dstack([x, y, -np.ones_like(x)])


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def origins_of(camera):
    return np.tile(camera.position, (camera.height, camera.width, 1))


@right("1.4")
def by_einsum(camera):
    seen = unit(through_pixels(camera, camera.center))
    return origins_of(camera), jnp.einsum("ij,hwj->hwi", camera.world_from_camera[:3, :3], seen)


@wrong("1.4", "`camera.center`")
def casts_about_the_middle(camera):
    seen = through_pixels(camera, (camera.width / 2, camera.height / 2))
    return origins_of(camera), unit(seen @ camera.world_from_camera[:3, :3].T)


@wrong("1.4", "not shifted")
def shifts_the_directions(camera):
    turned = through_pixels(camera, camera.center) @ camera.world_from_camera[:3, :3].T
    return origins_of(camera), unit(turned + camera.position)


@wrong("1.4", "`axis=-1`")
def has_one_norm_for_all(camera):
    turned = through_pixels(camera, camera.center) @ camera.world_from_camera[:3, :3].T
    return origins_of(camera), turned / np.linalg.norm(turned)


@wrong("1.4", "shape of the origins")
def has_one_origin(camera):
    return camera.position, earlier.rays_of(camera)[1]


@right("1.5")
def axis_by_axis(origins, directions, extent):
    near, far = np.zeros(len(origins)), np.full(len(origins), np.inf)
    for o, d, reach in zip(origins.T, directions.T, extent, strict=True):
        entry, leaving = np.sort([(-reach - o) / d, (reach - o) / d], axis=0)
        near, far = np.maximum(near, entry), np.minimum(far, leaving)
    return near, np.where(far < near, near, far)


def walls(origins, directions, extent):
    ahead = np.copysign(extent, directions)
    return ((-ahead - origins) / directions).max(-1), ((ahead - origins) / directions).min(-1)


@right("1.5")
def zeroes_a_miss(origins, directions, extent):
    near, far = walls(origins, directions, extent)
    hits = far > near.clip(0)
    return np.where(hits, near.clip(0), 0), np.where(hits, far, 0)


@wrong("1.5", "infinity")
def puts_a_miss_at_infinity(origins, directions, extent):
    near, far = earlier.through_box(origins, directions, extent)
    return np.where(far > near, near, np.inf), np.where(far > near, far, np.inf)


@wrong("1.5", "behind")
def clamps_near_last(origins, directions, extent):
    near, far = walls(origins, directions, extent)
    return np.maximum(near, 0), np.maximum(far, near)


@wrong("1.5", "parallel")
def from_the_middle_of_each_slab(origins, directions, extent):
    middle, reach = -origins / directions, extent / np.abs(directions)
    near = np.maximum((middle - reach).max(-1), 0)
    return near, np.maximum((middle + reach).min(-1), near)
