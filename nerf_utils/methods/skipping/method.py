"""A method that asks its field only about the places that can be seen."""

import math
from abc import abstractmethod
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray, PyTree

from ...core.cameras import Rays
from ...core.rendering import Field, Rendered, mean_depth
from ...scenes.geometry.spaces import Coordinates
from ...scenes.scene import Scene, SceneRecord
from ...settings.config import Config
from ..base import Method, Variables
from ..lookups import take
from ..tracing import Noise, Trace
from . import occupancy
from .lattice import Lattice
from .marching import SEGMENT, THICKEST, Marcher, Samples, choose
from .packing import BLOCK, in_front, in_rows, per_ray, unpacked

PICTURE_SAMPLES = 10  # shaded on an average ray. No one ray has enough to fill a block of these.
CLEAR = 1e-3  # keeps the features of a ray that meets nothing from being 0 / 0
MOST_POINTS = 2**16  # of the scene's, that reserve their places in the occupancy grid


class Tuning(NamedTuple):
    """The constants that were chosen by experiment, on views kept back from training."""

    first_resolution: int = 32
    grown_by: float = 0.4  # the share of the budget after which the lattice has its full resolution
    ends_here: float = 0.02  # a sample of more importance keeps its part of space occupied
    occlusion: float = 0.15  # the weight of that loss
    distortion: float = 0.01  # and of this one, among photos, which have no outline to go by
    cells_per_pixel: float = 1.6  # more would not be seen
    # On a laptop. A round figure, and not a timing, so that the same command makes the same model.
    rays_per_second: float = 8e4


class Query(NamedTuple):
    """What a field says of some points."""

    density: Float[Array, "n"]
    features: list[Float[Array, "n channels"]]  # which `shade` turns into a colour
    extras: dict[str, Float[Array, "n ..."]] = {}  # noqa: RUF012


class SkippingMethod(Method):
    """Besides its field's, its variables are "occupancy" and the "zoom" of the lattice."""

    tuning = Tuning()
    reads: tuple[str, ...] = ("resolution", "stages", "fine_samples", "compactness")
    block = BLOCK
    cpu_samples = 2**16
    depth_map_side = 64
    cost = 1  # of a ray, against the grid's

    def __init__(self, *given: Any) -> None:
        super().__init__(*given)
        config = self.config
        resolution = self.config.resolution or 0
        self.lattice = Lattice(self.space, resolution)
        self.candidates = config.samples or 0  # tested on a ray, on average
        self.queries = config.fine_samples  # and kept
        self.draws = 2  # where in their strides a ray's samples lie, and which of them are kept
        self.first_zoom = min(self.tuning.first_resolution / resolution, 0.5)
        self.mesh_resolution = min(2 * resolution, 256)  # finer would add triangles and no detail
        self.loss_weights["distortion"] = config.compactness or 0.0
        # From one side only, the occlusion loss would push the whole scene back.
        is_encircled = self.space.is_encircled(self.scene.cameras)
        self.loss_weights["occlusion"] = self.tuning.occlusion if is_encircled else 0.0

    @classmethod
    def sizes(cls, config: Config, scene: SceneRecord, speed: float) -> dict[str, Any]:
        space = scene.bounds
        rate = cls.tuning.rays_per_second * speed / cls.cost
        in_time = min((config.seconds or 0) * rate, 1e18)  # the rays that the seconds allow

        # About as many rays in a step as there are steps. Larger steps share out Adam's cost.
        batch = 2 ** round(math.log2(config.steps or max(space.batch * math.sqrt(in_time), 1)))
        least, most = (2048, 8192) if speed == 1 else (8192, 32768)
        batch = config.rays_per_step or max(min(max(batch, least), most) // cls.cost, BLOCK)

        # Cells much finer than a pixel can't be seen, and each cell needs its rays.
        affordable = space.detail * np.cbrt(in_time or (config.steps or 0) * batch)
        useful = cls.tuning.cells_per_pixel / cls.cost**0.2 * space.pixels_across(scene.cameras)
        resolution = int(np.clip(min(useful, affordable), 16, space.finest))
        # A finer lattice has more samples on a ray, but also knows better where they aren't needed.
        longest = Lattice(space, config.resolution or resolution).most_samples
        share = 0.62 if space.has_surroundings else 0.48
        return {
            "rays_per_step": batch,
            "resolution": resolution,
            "samples": SEGMENT * math.ceil(share * math.sqrt(longest)),
            "compactness": cls.tuning.distortion if space.has_surroundings else 0.0,
        }

    @abstractmethod
    def first_variables(self, key: PRNGKeyArray) -> Variables: ...

    @abstractmethod
    def query(
        self, variables: Variables, point: Coordinates, directions: Array, **inputs: Array
    ) -> Query:
        """The field at contracted points."""

    def density(
        self, variables: Variables, point: Coordinates, directions: Array, **inputs: Array
    ) -> Float[Array, "n"]:
        return self.query(variables, point, directions, **inputs).density

    def shade(self, variables: Variables, features: list[Array], directions: Array) -> Array:
        """Unless a method has a better idea, its features are the colour."""
        return features[0]

    def init(self, key: PRNGKeyArray) -> Variables:
        start = {"occupancy": occupancy.everywhere(self.lattice.shape), "zoom": self.zoom(0)}
        return self.first_variables(key) | start

    def seeds(self, scene: Scene) -> Float[np.ndarray, "n 3"] | None:
        """With a depth prior: those of the scene's points that rays can reach."""
        if scene.points is None or not self.config.point_depth:
            return None
        positions = scene.points.positions
        points = self.space.points_to_unit(positions[:: 1 + len(positions) // MOST_POINTS])
        return points[self.space.holds(points)].astype(np.float32)

    def with_seeds(self, variables: Variables, points: Float[Array, "n 3"]) -> Variables:
        cells = self.lattice.cells(self.space.contract(list(points.T)), variables["zoom"])
        return variables | {"occupancy": occupancy.reserve(variables["occupancy"], cells)}

    def field(self, variables: Variables) -> Field:
        def field(points: Array, directions: Array, **inputs: Array) -> tuple[Any, ...]:
            point = self.space.contract(list(points.T))
            density, features, extras = self.query(variables, point, directions, **inputs)
            rgb = self.shade(variables, features, directions)
            return (density, rgb, extras) if extras else (density, rgb)

        return field

    def select(
        self, variables: Variables, marcher: Marcher, noise: Noise | None, **inputs: Array
    ) -> tuple[Samples, Float[Array, "kept"], Float[Array, "kept"]]:
        """The samples to shade, each with its importance and the chance that it had to be drawn."""
        if noise is None:
            offset = jnp.full(marcher.rays, 0.5)
            draw = None
            tested = max(self.candidates, 2 * PICTURE_SAMPLES)
            kept = PICTURE_SAMPLES
        else:
            offset, draw = noise.T
            tested = self.candidates
            kept = self.queries
        candidates = marcher.march(variables["occupancy"], offset, tested)
        inputs = jax.tree.map(
            lambda values: jnp.tile(take(values, candidates.ray), SEGMENT), inputs
        )
        density = partial(self.density, jax.lax.stop_gradient(variables), **inputs)
        return choose(candidates, marcher.importance(candidates, density), kept, draw)

    def trace(
        self, variables: Variables, rays: Rays, noise: Noise | None, /, **inputs: Array
    ) -> Trace:
        """The kept samples of all the rays lie in one flat array. `seen.ray` says whose each is."""
        count = len(rays.origins)
        zoom = variables["zoom"]
        fixed = Marcher(self.lattice, zoom, jax.lax.stop_gradient(rays))
        with jax.named_scope("choose_samples"):
            seen, importance, chance = self.select(variables, fixed, noise, **inputs)

        with jax.named_scope("query_field"):
            distance, point = Marcher(self.lattice, zoom, rays).locate(seen.along, seen.ray)
            directions = take(rays.directions, seen.ray)
            inputs = jax.tree.map(lambda values: take(values, seen.ray), inputs)
            density, features, extras = self.query(variables, point, directions, **inputs)

        # Equation 3 of the NeRF paper. A sample that is drawn one time in ten stands for ten.
        thickness = jnp.minimum(density * fixed.stride / chance, THICKEST)
        thickness = jnp.where(seen.filled, thickness, 0)
        weights = jnp.exp(-in_front(thickness, seen.ray, count // BLOCK)) * -jnp.expm1(-thickness)

        def total(values: Float[Array, "kept"]) -> Float[Array, "rays"]:
            return per_ray(weights * values, seen.ray, count)

        # Deferred shading: blend the features first, so that `shade` runs once a ray.
        with jax.named_scope("shade"):
            opacity = per_ray(weights, seen.ray, count)
            sums = [per_ray(weights[:, None] * part, seen.ray, count) for part in features]
            blend = [part / (opacity[:, None] + CLEAR) for part in sums]
            rgb = opacity[:, None] * self.shade(variables, blend, rays.directions)
            rendered = Rendered(rgb, mean_depth(total(distance), opacity), opacity)

        # A surface ends a ray in one place, and fog in many. So penalise the mean distance from
        # where it ends on average: a cheap form of equation 15 of Mip-NeRF 360.
        along = seen.along / self.space.longest_span
        middle = jax.lax.stop_gradient(mean_depth(total(along), opacity))
        distortion = total(jnp.abs(along - take(middle, seen.ray)))

        # Floaters gather just in front of a camera, where no other view can contradict them. So
        # penalise weight there (the occlusion regulariser of FreeNeRF, Yang et al., 2023). That
        # counts against real surfaces too, so it fades out as the lattice grows.
        to_subject = take(jnp.linalg.norm(jnp.stack(fixed.origin), axis=0), seen.ray)
        nearness = jnp.maximum(1 - distance / jnp.maximum(to_subject, 1e-3), 0) ** 2
        occlusion = total((1 - zoom) * nearness)

        box = occupancy.box_of(variables["occupancy"], self.lattice.cells(point, zoom))
        is_end = seen.filled & (importance > self.tuning.ends_here)
        nearest = self.space.distance(fixed.span, fixed.span.start)
        return Trace(
            rendered,
            *unpacked(weights, distance, seen.ray, nearest),
            extras=jax.tree.map(lambda values: in_rows(values, seen.ray, count), extras),
            losses={"distortion": distortion, "occlusion": occlusion},
            complete=seen.complete,
            visits=jnp.where(is_end, box, -1).reshape(count, -1),
        )

    def is_sampled(self, variables: Variables, points: Float[Array, "n 3"]) -> Bool[Array, "n"]:
        cells = self.lattice.cells(self.space.contract(list(points.T)), variables["zoom"])
        boxes = jax.tree.map(jnp.asarray, variables["occupancy"])
        return take(boxes["occupied"].ravel(), occupancy.box_of(boxes, cells))

    def may_hit(self, variables: Variables, rays: Rays) -> Bool[Array, "rays"]:
        marcher = Marcher(self.lattice, variables["zoom"], rays)
        return marcher.segments(variables["occupancy"]).any(axis=0)

    def after_step(
        self, variables: Variables, visits: Any, step: Array, gradient: PyTree
    ) -> Variables:
        return variables | {"occupancy": occupancy.observe(variables["occupancy"], visits, step)}

    def stage(self, progress: float) -> int:
        last = self.config.stages - 1
        return min(
            int(last * (progress / self.tuning.grown_by) ** 0.7), last
        )  # the coarse ones are shortest

    def zoom(self, stage: Array | int) -> Float[Array, ""]:
        """Each stage is finer than the one before by the same factor, and the last has zoom 1."""
        last = self.config.stages - 1
        return jnp.float32(self.first_zoom) ** ((last - stage) / max(last, 1))

    def grow(self, variables: Variables, stage: Array) -> Variables:
        factor = self.zoom(stage) / variables["zoom"]
        boxes = jax.tree.map(lambda a: occupancy.magnify_boxes(a, factor), variables["occupancy"])
        return self.magnified(variables, factor) | {"occupancy": boxes, "zoom": self.zoom(stage)}

    def inherit(
        self, old: "SkippingMethod", variables: Variables, seeds: Any, progress: float, step: int
    ) -> tuple[Variables, int]:
        """The coarse stages are for finding the scene, so it goes through none of them again."""
        zoom = float(variables["zoom"])
        stage = self.stage(progress)
        while stage < self.config.stages - 1 and self.zoom(stage) < 0.999 * zoom:
            stage += 1

        @jax.jit
        def carry(variables: Variables) -> Variables:
            factor = self.zoom(stage) / zoom * old.lattice.stride / self.lattice.stride
            boxes = occupancy.carried_over(variables["occupancy"], factor, self.lattice.shape, step)
            carried = {"occupancy": boxes, "zoom": self.zoom(stage)}
            return self.magnified(variables, factor) | carried

        return carry(variables), stage

    def magnified(self, variables: Variables, factor: Array) -> Variables:
        """For this lattice, with whatever parameters lie on a lattice stretched by `factor`."""
        return variables
