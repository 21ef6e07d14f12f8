"""What students write in lesson 2."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from course.answers.marking import earlier, right, wrong


@right("2.1")
def by_the_largest_coordinate(points):
    return 20 * (jnp.max(jnp.abs(points), axis=-1) <= 0.5)


@right("2.1")
def by_a_product_of_slabs(points):
    return 20.0 * jnp.prod((points > -0.5) & (points < 0.5), axis=-1)


@wrong("2.1", "shape")
def takes_only_a_list_of_points(points):
    return jnp.where((jnp.abs(points) < 0.5).all(axis=1), 20.0, 0.0)


@wrong("2.1", "under `jit`")
def cube_in_numpy(points):
    return np.where((np.abs(points) < 0.5).all(axis=-1), 20.0, 0.0)


@right("2.2")
def between_the_edges(key, near, far, samples):
    edges = jnp.linspace(near, far, samples + 1)
    return jax.random.uniform(key, (samples,), minval=edges[:-1], maxval=edges[1:])


@right("2.2")
def with_a_key_for_each_bin(key, near, far, samples):
    keys = jax.random.split(key, samples)
    shares = jnp.array([(i + jax.random.uniform(keys[i])) / samples for i in range(samples)])
    return (1 - shares) * near + shares * far


@wrong("2.2", "i-th of the equal bins")
def starts_the_last_bin_at_far(key, near, far, samples):
    jitter = jax.random.uniform(key, (samples,)) * (far - near) / samples
    return jnp.linspace(near, far, samples) + jitter


@wrong("2.2", "i-th of the equal bins")
def sorts_uniform_samples(key, near, far, samples):
    return jnp.sort(jax.random.uniform(key, (samples,), minval=near, maxval=far))


@wrong("2.2", "of its own")
def reuses_the_key_for_each_bin(key, near, far, samples):
    places = jnp.array([i + jax.random.uniform(key) for i in range(samples)])
    return near + (far - near) * places / samples


@wrong("2.2", "under `jit`")
def steps_with_arange(key, near, far, samples):
    length = (far - near) / samples
    return jnp.arange(near, far, length)[:samples] + length * jax.random.uniform(key, (samples,))


def blend(weights, rgb, background):
    shows = 1 - weights.sum(axis=1)
    return weights, jnp.einsum("rs,rsc->rc", weights, rgb) + shows[:, None] * background


@right("2.3")
def as_in_the_papers_code(density, rgb, delta, background):
    alpha = 1 - jnp.exp(-density * delta)
    clear = jnp.concatenate([jnp.ones_like(alpha[:, :1]), 1 - alpha + 1e-10], axis=1)
    return blend(alpha * jnp.cumprod(clear, axis=1)[:, :-1], rgb, background)


@right("2.3")
def front_to_back(density, rgb, delta, background):
    def cross(light, depth):
        return light * jnp.exp(-depth), light * -jnp.expm1(-depth)

    light, weights = jax.lax.scan(cross, jnp.ones(len(density)), (density * delta).T)
    return weights.T, (weights.T[..., None] * rgb).sum(axis=1) + light[:, None] * background


@wrong("2.3", "Shift the terms")
def subtracts_its_own_depth(density, rgb, delta, background):
    depth = density * delta
    weights = jnp.exp(-(jnp.cumsum(depth, axis=1) - depth)) * (1 - jnp.exp(-depth))
    return blend(weights, rgb, background)


@wrong("2.3", "solid sample")
def divides_its_own_share_out(density, rgb, delta, background):
    alpha = 1 - jnp.exp(-density * delta)
    return blend(alpha * jnp.cumprod(1 - alpha, axis=1) / (1 - alpha + 1e-10), rgb, background)


@wrong("2.3", "wraps")
def rolls_the_depths(density, rgb, delta, background):
    depth = density * delta
    passed = jnp.exp(-jnp.cumsum(jnp.roll(depth, 1, axis=1), axis=1))
    return blend(passed * (1 - jnp.exp(-depth)), rgb, background)


@wrong("2.3", "NaN or infinity in the gradient")
def sums_logarithms(density, rgb, delta, background):
    alpha = 1 - jnp.exp(-density * delta)
    logs = jnp.pad(jnp.log(1 - alpha)[:, :-1], ((0, 0), (1, 0)))
    return blend(alpha * jnp.exp(jnp.cumsum(logs, axis=1)), rgb, background)


def points_on(rays, t):
    return rays["origin"][:, None] + jnp.einsum("rs,rc->rsc", t, rays["direction"])


def query(field, rays, t):
    directions = jnp.repeat(rays["direction"], t.shape[1], axis=0)
    density, rgb = field(points_on(rays, t).reshape(-1, 3), directions)
    return density.reshape(t.shape), rgb.reshape(*t.shape, 3)


def summary(samples, rays, t, delta, divide=earlier.safe_ratio):
    weights, rgb = earlier.composite(*samples, delta, rays["background"])
    opacity = weights.sum(axis=1)
    depth = divide(jnp.einsum("rs,rs->r", weights, t), opacity)
    return {"rgb": rgb, "opacity": opacity, "depth": depth, "weights": weights}


@right("2.4")
def queries_ray_by_ray(field, rays, t, delta):
    def along(points, direction):
        return field(points, jnp.tile(direction, (len(points), 1)))

    return summary(jax.vmap(along)(points_on(rays, t), rays["direction"]), rays, t, delta)


@right("2.4")
def normalises_the_directions_again(field, rays, t, delta):
    length = jnp.linalg.norm(rays["direction"], axis=-1, keepdims=True)
    return summary(
        query(field, rays | {"direction": rays["direction"] / length}, t), rays, t, delta
    )


@wrong("2.4", "(n, 3)")
def does_not_flatten(field, rays, t, delta):
    points = points_on(rays, t)
    samples = field(points, jnp.broadcast_to(rays["direction"][:, None], points.shape))
    return summary(samples, rays, t, delta)


@wrong("2.4", "NaN or infinity in the gradient")
def guards_the_depth_with_one_where(field, rays, t, delta):
    return summary(query(field, rays, t), rays, t, delta, lambda a, b: jnp.where(b > 0, a / b, 0))


@wrong("2.4", "Use `delta`")
def works_out_its_own_lengths(field, rays, t, delta):
    gaps = jnp.diff(t, axis=1, append=1e10)
    return summary(query(field, rays, t), rays, t, gaps)


@right("2.5")
def all_octaves_at_once(x, octaves):
    angles = (x[..., None] * jnp.pi * 2.0 ** jnp.arange(octaves)).reshape(*x.shape[:-1], -1)
    return jnp.concatenate([jnp.sin(angles), jnp.cos(angles), x], axis=-1)


@right("2.5")
def by_doubling_the_angle(x, octaves):
    features, angle = x, np.pi * x
    for _ in range(octaves):
        features = jnp.append(features, jnp.sin(angle), axis=-1)
        features = jnp.append(features, jnp.sin(angle + np.pi / 2), axis=-1)
        angle = 2 * angle
    return features


def waves(x, frequencies):
    return [wave(jnp.pi * f * x) for f in frequencies for wave in (jnp.sin, jnp.cos)]


@wrong("2.5", "`^`")
def writes_a_power_with_a_caret(x, octaves):
    return jnp.concatenate([x, *waves(x, [2 ^ k for k in range(octaves)])], axis=-1)


@wrong("2.5", "shape")
def joins_along_the_second_axis(x, octaves):
    return jnp.hstack([x, *waves(x, [2**k for k in range(octaves)])])


def join(*arrays):
    return jnp.concatenate(arrays, axis=-1)


class Nerf(nn.Module):
    depth: int = 4
    width: int = 64

    def heads(self, h, direction):
        seen = nn.relu(nn.Dense(self.width // 2)(join(direction, h)))
        rgb = nn.sigmoid(nn.Dense(3)(seen))
        return 20 * nn.softplus(nn.Dense(1)(h).squeeze(-1) - 3), rgb

    def trunk(self, position, skip, names=None):
        h = position
        for layer in range(self.depth):
            h = join(position, h) if layer == skip else h
            h = nn.relu(nn.Dense(self.width, name=names and names[layer])(h))
        return h


@right("2.6")
class LayersNamedInOrder(Nerf):
    @nn.compact
    def __call__(self, position, direction):
        names = "first", "second", "third", "fourth", "fifth", "sixth"
        return self.heads(self.trunk(position, self.depth // 2, names), direction)


@right("2.6")
class LayersNamedByRole(Nerf):
    @nn.compact
    def __call__(self, position, direction):
        more = range(self.depth // 2 - 1)
        names = "input", *(f"hidden{i}" for i in more), "skip", *(f"out{i}" for i in more)
        return self.heads(self.trunk(position, self.depth // 2, names), direction)


@right("2.6")
class SecondBlockMadeFirst(Nerf):
    @nn.compact
    def __call__(self, position, direction):
        second, first = (
            nn.Sequential(
                [f for _ in range(self.depth // 2) for f in (nn.Dense(self.width), nn.relu)]
            )
            for _ in range(2)
        )
        return self.heads(second(join(first(position), position)), direction)


class Block(nn.Module):
    layers: int
    width: int

    @nn.compact
    def __call__(self, h):
        for _ in range(self.layers):
            h = nn.relu(nn.Dense(self.width)(h))
        return h


@right("2.6")
class BlocksAsSubModules(Nerf):
    @nn.compact
    def __call__(self, position, direction):
        h = Block(self.depth // 2, self.width)(position)
        return self.heads(Block(self.depth // 2, self.width)(join(h, position)), direction)


@wrong("2.6", "halfway")
class SkipsALayerLate(Nerf):
    @nn.compact
    def __call__(self, position, direction):
        return self.heads(self.trunk(position, self.depth // 2 + 1), direction)


@wrong("2.6", "depth=6")
class AlwaysSkipsAtTheThirdLayer(Nerf):
    @nn.compact
    def __call__(self, position, direction):
        return self.heads(self.trunk(position, 2), direction)


@wrong("2.6", "shape of the density")
class KeepsTheDensitysAxis(Nerf):
    @nn.compact
    def __call__(self, position, direction):
        density, rgb = self.heads(self.trunk(position, self.depth // 2), direction)
        return density[..., None], rgb
