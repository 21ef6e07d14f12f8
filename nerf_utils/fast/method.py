"""PROTOTYPE"""

import math
import jax
import jax.numpy as jnp
import numpy as np

from ..cameras import Rays
from ..methods.method import Method, Trace
from ..methods.spans import Span, half_box, longest_span, to_box
from ..rendering import Rendered, mean_depth
from .factors import magnify, roughness
from .field import GridField
from .packing import in_front, pack, per_ray, take

K = dict(
    seg=4,
    stride=1.0,
    segs=10,
    slots=6,
    tau=0.02,
    cut=1e-3,
    deferred=1,
    act="exp",
    gain=1.0,
    fog=0.3,
    first=0.25,
    until=0.3,
    keep=0.7,
    hit=2e-3,
    block=512,
    occ=2,
    warm=32,
    zdepth=1.0,
)


class GridMethod(Method):
    draws = 2
    cpu_samples = 1 << 20

    def __init__(self, config, bounds):
        self.config, self.bounds = config, bounds
        self.block = K["block"]
        self.samples = K["slots"]
        self.half = half = np.array(half_box(bounds))
        self.cell = 2 * half.prod() ** (1 / 3) / config.resolution
        cells = np.full(3, self.cell)
        if bounds.kind == "forward":
            cells = 2 * np.sqrt(half[0] * half[1]) / config.resolution * np.ones(3)
            cells[2] = self.cell = 1 / (config.resolution * K["zdepth"])
        self.shape = tuple(int(n) + 2 for n in np.ceil(2 * half / cells))
        self.cells = cells
        self.model = GridField(
            self.shape,
            config.density_rank,
            config.color_rank,
            config.depth,
            config.width,
            config.octaves,
            jnp.dtype(config.precision),
        )
        self.segments = math.ceil(longest_span(bounds) / self.cell / K["stride"] / K["seg"])
        self.coarse = tuple(-(-n // K["occ"]) for n in self.shape)

    def zoom(self, stage):
        return (
            K["first"] ** (1 - stage / (self.config.stages - 1))
            if self.config.stages > 1
            else 1.0 + 0 * stage
        )

    def init(self, key):
        v = self.model.init(key, [jnp.zeros(1)] * 3, jnp.zeros((1, 3)))
        return v | {
            "space": {
                "zoom": jnp.float32(self.zoom(0)),
                "visited": jnp.zeros(self.coarse, int),
                "occupied": jnp.ones(self.coarse, bool),
            }
        }

    def stage(self, progress):
        n = self.config.stages - 1
        return min(n, int(n * (progress / K["until"]) ** 0.7))

    def grow(self, variables, stage):
        space, zoom = variables["space"], self.zoom(stage)
        factor = zoom / space["zoom"]

        def nearest(t):
            for axis, n in enumerate(t.shape):
                t = jnp.take(t, ((jnp.arange(n) + 0.5) / factor).astype(int), axis, mode="clip")
            return t

        params = variables["params"]
        params = params | {"grid": jax.tree.map(lambda t: magnify(t, factor), params["grid"])}
        return {
            "params": params,
            "space": {
                "zoom": zoom,
                "visited": nearest(space["visited"]),
                "occupied": nearest(space["occupied"]),
            },
        }

    def observe(self, variables, visits, step):
        space = variables["space"]
        visited = (
            space["visited"]
            .ravel()
            .at[visits.ravel()]
            .set(step + 1, mode="drop", wrap_negative_indices=False)
            .reshape(self.coarse)
        )

        def refresh():
            o = visited >= jnp.minimum(step * K["keep"], step - K["warm"])
            for axis in range(3):
                p = jnp.pad(o, [(1, 1) if a == axis else (0, 0) for a in range(3)])
                n = o.shape[axis]
                o = (
                    o
                    | jax.lax.slice_in_dim(p, 0, n, axis=axis)
                    | jax.lax.slice_in_dim(p, 2, n + 2, axis=axis)
                )
            return o

        occupied = jax.lax.cond(step % 16 == 15, refresh, lambda: space["occupied"])
        return variables | {"space": space | {"visited": visited, "occupied": occupied}}

    def regularizer(self, params):
        s = self.config.smoothness
        if not s:
            return jnp.zeros(())
        g = params["grid"]
        return s * sum(
            roughness(g[f"plane_{a}"])
            for a in "xyz"
        )

    def bake(self, variables):
        return variables | self.model.apply(variables, method="bake", mutable="constants")[1]

    def to_cells(self, xyz, zoom):
        box = to_box(self.bounds, *xyz)
        return [
            jnp.clip((p + np.float32(h)) / np.float32(c), 0, n - 1.001) * zoom
            for p, h, c, n in zip(box, self.half, self.cells, self.shape)
        ]

    def locate(self, rays, span, along, zoom):
        t = span.distance(along)
        return t, self.to_cells(
            [rays.origins[:, a, None] + t * rays.directions[:, a, None] for a in range(3)], zoom
        )

    def coarse_index(self, cells):
        x, y, z = ((c / K["occ"]).astype(int) for c in cells)
        return (x * self.coarse[1] + y) * self.coarse[2] + z

    def wanted(self, variables, rays):
        space = variables["space"]
        length = self.cell * K["stride"] * K["seg"] / space["zoom"]
        span = Span(self.bounds, rays)
        k = jnp.arange(self.segments)
        _, cells = self.locate(rays, span, (k[None] + 0.5) * length, space["zoom"])
        return take(space["occupied"].ravel(), self.coarse_index(cells)) & (
            k * length < span.length
        )

    def may_hit(self, variables, rays):
        return self.wanted(variables, rays).any(axis=1)

    def density(self, raw):
        base = K["fog"] / 2
        if K["act"] == "exp":
            x = K["gain"] * raw
            return base * jnp.exp(x - jax.lax.stop_gradient(jnp.maximum(x - 10, 0)))
        return K["act"] * jax.nn.softplus(K["gain"] * raw + math.log(base / K["act"]))

    def field(self, variables):
        def field(points, directions):
            raw, rgb = self.model.apply(
                variables, self.to_cells(points.T, variables["space"]["zoom"]), directions
            )
            return self.density(raw), rgb

        return field

    def trace(self, variables, rays, noise):
        model = self.model.bind(variables)
        frozen = self.model.bind(jax.lax.stop_gradient(variables))
        zoom = variables["space"]["zoom"]
        n = len(rays.origins)
        blocks = n // self.block
        seg = K["seg"]
        step = self.cell * K["stride"] / zoom
        segs = pack(self.wanted(variables, rays), blocks, K["segs"] * self.block)
        ray, k = segs.index // self.segments, segs.index % self.segments
        own = Rays(take(rays.origins, ray), take(rays.directions, ray))
        span = Span(self.bounds, own)
        count = k[:, None] * seg + jnp.arange(seg)
        along = (count + (0.5 if noise is None else take(noise[:, 0], ray)[:, None])) * step
        t, cells = self.locate(own, span, along, zoom)
        cells = [c.ravel() for c in cells]
        thick = self.density(frozen.raw_density(cells)).reshape(along.shape) * step
        thick = jnp.where(segs.filled[:, None] & (along < span.length), jnp.minimum(thick, 8), 0)
        worth = jnp.exp(-in_front(thick, ray, blocks, n)) * thick
        if noise is None:
            keep = worth > K["cut"]
        else:
            keep = worth > K["tau"] * (
                (take(noise[:, 1], ray)[:, None] + count * 0.618034) % 1 + 1e-3
            )
        kept = pack(keep, blocks, K["slots"] * self.block)
        complete = segs.whole & (per_ray((~kept.whole & segs.filled).astype(int), ray, n) == 0)
        ray = take(ray, kept.index // seg)
        cells = [take(c, kept.index) for c in cells]
        t, worth, along = (take(a.ravel(), kept.index) for a in (t, worth, along))
        features = model.features(cells)
        if noise is None:
            thick = take(thick.ravel(), kept.index)
        else:
            thick = (
                self.density(model.raw_density(cells))
                * step
                * K["tau"]
                / jnp.clip(worth, 1e-9, K["tau"])
            )
        thick = jnp.where(kept.filled, jnp.minimum(thick, 8), 0)
        weights = jnp.exp(-in_front(thick[:, None], ray, blocks, n)[:, 0]) * -jnp.expm1(-thick)
        opacity = per_ray(weights, ray, n)
        if K["deferred"]:
            mixed = jnp.concatenate([per_ray(weights[:, None] * f, ray, n) for f in features], -1) / (opacity[:, None] + 1e-3)
            rgb = opacity[:, None] * model.shade(mixed, rays.directions)
        else:
            rgb = per_ray(
                weights[:, None] * model.shade(jnp.concatenate(features, -1), take(rays.directions, ray)), ray, n
            )
        depth = mean_depth(per_ray(weights * t, ray, n), opacity)
        penalty = 0.0
        if self.config.compactness and noise is not None:
            middle = jax.lax.stop_gradient(mean_depth(per_ray(weights * along, ray, n), opacity))
            penalty = (
                self.config.compactness
                * jax.lax.stop_gradient(opacity)
                * per_ray(weights * jnp.abs(along - take(middle, ray)), ray, n)
                / longest_span(self.bounds)
            )
        visits = jnp.where(
            kept.filled & (worth > K["hit"] * jnp.minimum(1, K["fog"] * step * 100)),
            self.coarse_index(cells),
            -1,
        ).reshape(n, -1)
        self.stats = segs.filled.mean(), kept.filled.mean()
        return Trace((Rendered(rgb, depth, opacity),), complete, penalty, visits)
