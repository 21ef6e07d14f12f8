"""What students write for the capstone's stages."""

import jax
import jax.numpy as jnp
from course.answers.marking import right, wrong


@right("14.1")
def adds_up_the_camera_axes(poses, xy, focal, size):
    rightward, up, back, position = jnp.moveaxis(poses[:, :3], -1, 0)
    aim = (xy[:, :1] - size[0] / 2) * rightward + (size[1] / 2 - xy[:, 1:]) * up - focal * back
    return position, aim / jnp.sqrt((aim**2).sum(axis=1, keepdims=True))


@wrong("14.1", "width, and then the height")
def swaps_width_and_height(poses, xy, focal, size):
    return adds_up_the_camera_axes(poses, xy, focal, size[::-1])


@wrong("14.1", "half pixel")
def adds_half_a_pixel(poses, xy, focal, size):
    return adds_up_the_camera_axes(poses, xy + 0.5, focal, size)


def slabs(origins, directions):
    walls = (jnp.array([-1, 1])[:, None, None] - origins) / directions
    return walls.min(axis=0).max(axis=-1), walls.max(axis=0).min(axis=-1)


@right("14.2")
def gives_zeros_for_a_miss(origins, directions):
    near, far = slabs(origins, directions)
    hits = far > near.clip(0)
    return jnp.where(hits, near.clip(0), 0), jnp.where(hits, far, 0)


@wrong("14.2", "faces away")
def starts_at_zero_only_inside(origins, directions):
    near, far = slabs(origins, directions)
    near = jnp.where((jnp.abs(origins) < 1).all(axis=-1), 0, near)
    return near, jnp.where(far < near.clip(0), near, far)


@wrong("14.2", "`far` should equal `near`")
def leaves_a_miss_open(origins, directions):
    near, far = slabs(origins, directions)
    return near.clip(0), far


@right("14.3")
def cuts_with_linspace(near, far, jitter):
    edges = jnp.linspace(near, far, jitter.shape[1] + 1, axis=-1)
    return edges[:, :-1] + jitter * jnp.diff(edges), jnp.diff(edges)


@wrong("14.3", "mistake in the lengths")
def measures_between_the_samples(near, far, jitter):
    t, _ = cuts_with_linspace(near, far, jitter)
    return t, jnp.diff(t, append=far[:, None])


@wrong("14.3", "shape of the lengths")
def gives_one_length_for_each_ray(near, far, jitter):
    t, lengths = cuts_with_linspace(near, far, jitter)
    return t, lengths[:, :1]


def blended(weights, rgb, background):
    return background + jnp.einsum("rs,rsc->rc", weights, rgb - background), weights


@right("14.4")
def multiplies_as_the_first_nerf_did(density, rgb, lengths, background):
    alpha = 1 - jnp.exp(-density * lengths)
    passed = jnp.hstack([jnp.ones((len(alpha), 1)), 1 - alpha[:, :-1] + 1e-10])
    return blended(alpha * jnp.cumprod(passed, axis=-1), rgb, background)


@wrong("14.4", "divided by zero")
def divides_its_own_share_out(density, rgb, lengths, background):
    alpha = 1 - jnp.exp(-density * lengths)
    return blended(alpha * jnp.cumprod(1 - alpha, axis=-1) / (1 - alpha), rgb, background)


@wrong("14.4", "solid sample")
def pads_the_divisor(density, rgb, lengths, background):
    alpha = 1 - jnp.exp(-density * lengths)
    return blended(alpha * jnp.cumprod(1 - alpha, axis=-1) / (1 - alpha + 1e-10), rgb, background)


@wrong("14.4", "Shift the terms")
def subtracts_its_own_share(density, rgb, lengths, background):
    depth = density * lengths
    passed = jnp.exp(-(jnp.cumsum(depth, axis=-1) - depth))
    return blended((1 - jnp.exp(-depth)) * passed, rgb, background)


def outputs(layers, points, octaves):
    angles = jnp.pi * 2 ** jnp.arange(octaves)[:, None] * points[..., None, :]
    waves = jnp.concatenate([jnp.sin(angles), jnp.cos(angles)], axis=-1)
    x = jnp.concatenate([points, waves.reshape(*points.shape[:-1], -1)], axis=-1)
    for index, (weights, bias) in enumerate(layers, 1):
        x = jnp.dot(x, weights) + bias
        x = x if index == len(layers) else x * (x > 0)
    return x


@right("14.5")
def encodes_all_octaves_at_once(layers, points, octaves):
    x = outputs(layers, points, octaves)
    return jnp.logaddexp(0, x[..., 0]), (1 + jnp.tanh(x[..., 1:] / 2)) / 2


@wrong("14.5", "overflows")
def spells_softplus_out(layers, points, octaves):
    x = outputs(layers, points, octaves)
    return jnp.log(1 + jnp.exp(x[..., 0])), jax.nn.sigmoid(x[..., 1:])


@wrong("14.5", "shape of the density")
def keeps_the_last_axis_of_the_density(layers, points, octaves):
    x = outputs(layers, points, octaves)
    return jax.nn.softplus(x[..., :1]), jax.nn.sigmoid(x[..., 1:])


@wrong("14.5", "gradient with respect to the layers")
def stops_the_layers(layers, points, octaves):
    return encodes_all_octaves_at_once(jax.lax.stop_gradient(layers), points, octaves)


@right("14.6")
def repeats_the_directions(query, origins, directions, jitter, background):
    t, lengths = cuts_with_linspace(*gives_zeros_for_a_miss(origins, directions), jitter)
    along = jnp.repeat(directions[:, None], t.shape[1], axis=1)
    density, rgb = query(origins[:, None] + along * t[..., None], along)
    return multiplies_as_the_first_nerf_did(density, rgb, lengths, background)[0]


@wrong("14.6", "jitter")
def samples_the_middles(query, origins, directions, jitter, background):
    return repeats_the_directions(query, origins, directions, 0 * jitter + 0.5, background)


@wrong("14.6", "`background`")
def is_always_on_white(query, origins, directions, jitter, background):
    return repeats_the_directions(query, origins, directions, jitter, jnp.ones(3))


@wrong("14.6", "gradient")
def stops_the_field(query, *rays):
    return repeats_the_directions(lambda *at: jax.lax.stop_gradient(query(*at)), *rays)
