"""The grid field, as the trainer and the renderer see it."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from ..cameras import Rays
from ..methods.method import Method, PyTree, Trace, Variables
from ..methods.spans import longest_span
from ..rendering import Field, Rendered, mean_depth
from ..scenes.scene import Bounds
from ..training.config import Config
from . import occupancy
from .factors import AXES, magnify, roughness
from .field import GridField, first_params
from .lattice import Lattice
from .marching import THICKEST, Marcher, Samples, choose
from .packing import BLOCK, in_front, per_ray, take

FIRST_RESOLUTION = 32
GROWN_BY = 0.4  # the share of the budget after which the grid has its full resolution
ENDS_HERE = 0.02  # a sample that is worth more keeps its part of space occupied
PICTURE_SAMPLES = 10  # shaded on an average ray. One ray's worth can't fill a block of these.
CLEAR = 1e-3  # keeps the features of a ray that meets nothing from being 0 / 0


def nearness(
    distance: Float[Array, "slots"], rays: Rays, ray: Int[Array, "slots"]
) -> Float[Array, "slots"]:
    """1 at the camera, falling to 0 at the distance of the subject's centre."""
    to_subject = take(jnp.linalg.norm(rays.origins, axis=-1), ray)
    return jnp.maximum(1 - distance / jnp.maximum(to_subject, 1e-3), 0) ** 2


class GridMethod(Method):
    """Its variables: "params", "occupancy", and the "zoom" of the lattice."""

    block = BLOCK
    draws = 2
    cpu_samples = 2**16

    def __init__(self, config: Config, bounds: Bounds) -> None:
        # `sizes.py` has chosen whichever of these were None.
        assert config.resolution and config.samples and config.density_rank and config.color_rank
        self.config, self.lattice = config, Lattice(bounds, config.resolution)
        self.candidates, self.samples = config.samples, config.fine_samples
        self.first_zoom = min(FIRST_RESOLUTION / config.resolution, 0.5)
        grid = self.lattice.shape, self.lattice.stride, config.density_rank, config.color_rank
        network = config.depth, config.width, config.octaves, jnp.dtype(config.precision)
        self.model = GridField(*grid, *network)

    def init(self, key: PRNGKeyArray) -> Variables:
        params, space = first_params(self.model, key), occupancy.everywhere(self.lattice.shape)
        return {"params": params, "occupancy": space, "zoom": self.zoom(jnp.zeros(()))}

    def bound(self, variables: Variables) -> GridField:
        return self.model.bind({k: variables[k] for k in ("params", "constants") if k in variables})

    def field(self, variables: Variables) -> Field:
        def field(points: Array, directions: Array) -> tuple[Array, Array]:
            cells = self.lattice.cells(list(points.T), variables["zoom"])
            return self.bound(variables)(cells, directions)

        return field

    def sieve(
        self, variables: Variables, marcher: Marcher, noise: Float[Array, "rays draws"] | None
    ) -> tuple[Samples, Float[Array, "kept"], Float[Array, "kept"]]:
        """The samples to shade, with the worth and the chance of each. No gradient passes here."""
        offset, luck = (jnp.full(marcher.rays, 0.5), None) if noise is None else noise.T
        tested, budget = self.candidates, self.samples
        if noise is None:
            tested, budget = max(tested, 2 * PICTURE_SAMPLES), PICTURE_SAMPLES
        candidates = marcher.march(variables["occupancy"], offset, tested)
        frozen = self.bound(jax.lax.stop_gradient(variables))
        return choose(candidates, marcher.worth(candidates, frozen.density), budget, luck)

    def trace(
        self, variables: Variables, rays: Rays, noise: Float[Array, "rays draws"] | None
    ) -> Trace:
        model, count = self.bound(variables), len(rays.origins)
        marcher = Marcher(self.lattice, variables["zoom"], rays)
        seen, worth, chance = self.sieve(variables, marcher, noise)
        distance, cells = marcher.locate(seen.along, seen.ray)
        features = model.features(cells)
        # A sample that is drawn one time in ten stands for ten.
        thickness = model.density_of(features) * marcher.stride / chance
        thickness = jnp.where(seen.filled, jnp.minimum(thickness, THICKEST), 0)
        weights = jnp.exp(-in_front(thickness, seen.ray, count // BLOCK)) * -jnp.expm1(-thickness)

        # Blend the features and then shade: the network runs once a ray, and not once a sample.
        opacity = per_ray(weights, seen.ray, count)
        sums = [per_ray(weights[:, None] * part, seen.ray, count) for part in features]
        rgb = model.shade([part / (opacity[:, None] + CLEAR) for part in sums], rays.directions)
        depth = mean_depth(per_ray(weights * distance, seen.ray, count), opacity)

        box = occupancy.box_of(variables["occupancy"], cells)
        visits = jnp.where(seen.filled & (worth > ENDS_HERE), box, -1).reshape(count, -1)
        rendered = Rendered(opacity[:, None] * rgb, depth, opacity)
        # Crowding counts against real surfaces too, so it fades out as the grid grows.
        near = (1 - variables["zoom"]) * nearness(distance, rays, seen.ray)
        crowding = per_ray(weights * near, seen.ray, count)
        penalty = self.penalty(seen, weights, opacity)
        return Trace((rendered,), seen.complete, penalty, visits, crowding)

    def penalty(
        self, seen: Samples, weights: Float[Array, "slots"], opacity: Float[Array, "rays"]
    ) -> Float[Array, "rays"] | float:
        """How widely each ray's ending is spread. A surface ends a ray at once; fog doesn't."""
        if not self.config.compactness:
            return 0.0
        along, count = seen.along / longest_span(self.lattice.bounds), len(opacity)
        middle = mean_depth(per_ray(weights * along, seen.ray, count), opacity)
        away = jnp.abs(along - take(jax.lax.stop_gradient(middle), seen.ray))
        return self.config.compactness * per_ray(weights * away, seen.ray, count)

    def regularizer(self, params: PyTree) -> Float[Array, ""]:
        if not self.config.smoothness:
            return jnp.zeros(())
        planes = [roughness(params["grid"][f"plane_{axis}"]) for axis in AXES]
        return self.config.smoothness * jnp.stack(planes).sum()

    def bake(self, variables: Variables) -> Variables:
        params = {"params": variables["params"]}
        return variables | dict(self.model.apply(params, method="bake", mutable="constants")[1])

    def may_hit(self, variables: Variables, rays: Rays) -> Bool[Array, "rays"]:
        marcher = Marcher(self.lattice, variables["zoom"], rays)
        return marcher.segments(variables["occupancy"]).any(axis=0)

    def observe(self, variables: Variables, visits: Array | None, step: Array) -> Variables:
        assert visits is not None
        return variables | {"occupancy": occupancy.observe(variables["occupancy"], visits, step)}

    def stage(self, progress: float) -> int:
        last = self.config.stages - 1
        return min(int(last * (progress / GROWN_BY) ** 0.7), last)  # the coarse ones are shortest

    def zoom(self, stage: Array) -> Float[Array, ""]:
        """Each stage is finer than the one before by the same factor, and the last has zoom 1."""
        last = self.config.stages - 1
        return jnp.float32(self.first_zoom) ** ((last - stage) / max(last, 1))

    def grow(self, variables: Variables, stage: Array) -> Variables:
        params, factor = variables["params"], self.zoom(stage) / variables["zoom"]
        grid = jax.tree.map(lambda table: magnify(table, factor), params["grid"])
        space = jax.tree.map(lambda a: occupancy.magnify_boxes(a, factor), variables["occupancy"])
        return {"params": params | {"grid": grid}, "occupancy": space, "zoom": self.zoom(stage)}
