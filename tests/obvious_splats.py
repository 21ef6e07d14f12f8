"""Splats drawn the slow way, by the rules that viewers assume: every splat at every pixel."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.spatial.transform import Rotation
from scipy.special import factorial, lpmv

from nerf_utils.core.lenses import sensor_from_direction

FLIP = np.array([1.0, -1.0, -1.0])  # to x right, y down and z ahead


def real_harmonics(directions, degree):
    """From SciPy's Legendre functions, with their Condon-Shortley sign. Shape (n, terms)."""
    x, y, z = np.asarray(directions, float).T
    turn, terms = np.arctan2(y, x), []
    for n in range(degree + 1):
        for m in range(-n, n + 1):
            size = (2 * n + 1) / (4 * np.pi) * factorial(n - abs(m)) / factorial(n + abs(m))
            wave = np.sin(-m * turn) if m < 0 else np.cos(m * turn)
            terms.append(np.sqrt(size * (2 if m else 1)) * lpmv(abs(m), n, z) * wave)
    return np.stack(terms, axis=-1)


def draw(centers, quaternions, scales, opacity, channels, pose, camera, near):
    """The blended channels, of shape (height, width, channels). Each input has a row a splat."""
    size, focal, middle = map(
        np.array, ((camera.width, camera.height), camera.focal, camera.center)
    )
    camera_from_world = FLIP[:, None] * pose[:3, :3].T
    point = (centers - pose[:3, 3]) @ camera_from_world.T
    ahead = point[:, 2] > near
    point = jnp.where(ahead[:, None], point, 1)

    def pixel_of(point):
        return sensor_from_direction(camera.lens, point * FLIP) * focal + middle

    limits = ((share * size - middle) / focal for share in (-0.15, 1.15))
    held = jnp.hstack([jnp.clip(point[:, :2] / point[:, 2:], *limits) * point[:, 2:], point[:, 2:]])
    turns = Rotation.from_quat(jnp.roll(quaternions, -1, axis=1)).as_matrix()
    axes = jax.vmap(jax.jacfwd(pixel_of))(held) @ camera_from_world @ (turns * scales[:, None])
    inverse = jnp.linalg.inv(axes @ axes.mT + 0.3 * jnp.eye(2))

    pixels = np.stack(np.meshgrid(*map(np.arange, size)), axis=-1) + 0.5
    offset = pixels[:, :, None] - pixel_of(point)
    alpha = opacity * jnp.exp(-0.5 * jnp.einsum("hwni,nij,hwnj->hwn", offset, inverse, offset))
    order = jnp.argsort(point[:, 2])
    alpha = jnp.where(ahead & (alpha >= 1 / 255), jnp.minimum(alpha, 0.99), 0)[..., order]
    light = jnp.cumprod(1 - alpha, axis=-1) / (1 - alpha)
    return jnp.where(light > 1e-4, light, 0) * alpha @ channels[order]


def read_splats(path):
    """The columns of a splat file, by name."""
    header, _, body = path.read_bytes().partition(b"end_header\n")
    lines = [line for line in header.decode().splitlines() if not line.startswith("comment")]
    assert lines[:2] == ["ply", "format binary_little_endian 1.0"]
    names = [line.removeprefix("property float ") for line in lines[3:]]
    count = int(lines[2].removeprefix("element vertex "))
    return dict(zip(names, np.frombuffer(body, "<f4").reshape(count, len(names)).T, strict=True))


def draw_file(path, camera, background):
    """A splat file's picture, from nothing but the file."""
    columns = read_splats(path)

    def numbered(start):
        return np.array([v for name, v in columns.items() if name.startswith(start)]).T

    offset = np.column_stack([columns[axis] for axis in "xyz"]) - camera.position
    rest = numbered("f_rest").reshape(len(offset), 3, -1)
    terms = np.concatenate([numbered("f_dc")[..., None], rest], axis=-1)
    towards = offset / np.linalg.norm(offset, axis=-1, keepdims=True)
    basis = real_harmonics(towards, round(terms.shape[-1] ** 0.5) - 1)
    rgb = np.maximum(0.5 + np.einsum("nct,nt->nc", terms, basis), 0)
    pose = camera.world_from_camera * [1, 1, 1, 0]
    shapes = offset, numbered("rot"), np.exp(numbered("scale")), jax.nn.sigmoid(columns["opacity"])
    seen = draw(*shapes, np.column_stack([rgb, np.ones(len(rgb))]), pose, camera, near=1e-3)
    return np.clip(seen[..., :3] + (1 - seen[..., 3:]) * np.array(background), 0, 1)
