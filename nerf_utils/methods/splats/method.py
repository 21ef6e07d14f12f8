"""Splats, as training and rendering see them."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray, PyTree
from scipy.spatial import KDTree
from scipy.special import logit

from ...core.cameras import Camera
from ...core.rendering import Field, Rendered, mean_depth
from ...errors import NerfError
from ...scenes.geometry.poses import Similarity
from ...scenes.scene import Scene, SceneRecord
from ...settings.config import Config
from ..base import ONE_CORE, Silhouette, Variables
from ..tracing import Noise, Trace
from ..windows import Window, WindowMethod
from . import comparing, densification, table
from .blending import rasterize
from .cut_out import cut_out
from .drawing import channels_of, draw, plain_or_kernel
from .harmonics import CONSTANT
from .projection import Ellipses, Splats, dot, footprints_of, projected
from .seeding import find_seeds
from .tuning import RATES, Tuning

UNBORN = -12.0  # the logit of the opacity of a splat that is not yet in use
STATISTICS = "accumulated_gradient", "times_seen"


class SplatMethod(WindowMethod):
    """3D Gaussians. Each array of the variables has the splats along its last axis.

    The parameters are "centers" (3, n), "scales" (3, n) as logarithms, "rotations" (4, n) with w
    first, "opacities" (n,) as logits, "colors" (3, n) and "harmonics" (terms, 3, n).

    A centre is measured in units of "position_scale", its first distance from the cameras. So
    Adam moves a far splat across a picture as fast as a near one. "accumulated_gradient" sums the
    length of each centre's gradient, from one densification to the next, and "times_seen" counts
    the steps in which it had one.
    """

    tuning = Tuning()
    reads = ("field", "splats", "harmonics")
    ignores = ("samples", "focus", "point_depth")
    tables = ()
    rates = RATES
    photo_losses = ("color", "splat_l1", "splat_dssim", "splat_depth")
    keeps_optimizer = True
    compiler_options = ONE_CORE
    shader = "splats"
    mesh_resolution = 192

    def __init__(self, *given: Any) -> None:
        super().__init__(*given)
        self.count = self.config.splats or 0
        self.degree = self.config.harmonics or 0
        self.queries = 1
        self.draws = 0
        self.loss_weights = {
            "color": 1.0,
            "splat_l1": self.tuning.l1_loss,
            "splat_dssim": self.tuning.ssim_loss,
            "splat_depth": self.tuning.depth_loss * self.space.has_surroundings,
            "splat_opacity": self.tuning.opacity_loss,
        }

    @classmethod
    def sizes(cls, config: Config, scene: SceneRecord, speed: float) -> dict[str, Any]:
        pixels = int(np.median([camera.width * camera.height for camera in scene.cameras]))

        # A step's cost follows the number of splats. Share the budget between those and steps.
        # An accelerator has no kernels, so it gains less over a CPU than it does with a field.
        tuning = cls.tuning
        work = min((config.seconds or 0) * tuning.splats_per_second * math.sqrt(speed), 1e18)
        affordable = 6 * math.sqrt(work) if work else 30 * (config.steps or 0)
        per_splat = tuning.pixels_per_splat
        if scene.bounds.has_surroundings:
            affordable *= 7 / 8
            per_splat = tuning.pixels_per_splat_in_capture
        splats = int(np.clip(min(affordable, tuning.splats_per_pixel * pixels), 1000, 2**20))
        # An odd multiple of 16, or the arrays' rows would compete for the same lines of a cache.
        splats = config.splats or splats // 32 * 32 + 16
        rays = min(pixels, per_splat * splats)

        # With few photos, harmonics learn a colour for each, and are wrong in between.
        degree = 2 if speed == 1 else 3
        if (config.train_views or len(scene.cameras)) < 64:
            degree = 1
        return {"splats": splats, "rays_per_step": rays, "harmonics": degree}

    def init(self, key: PRNGKeyArray) -> Variables:
        """None of the splats lives yet: see `with_seeds`."""
        count = self.count
        params = {
            "centers": jnp.zeros((3, count)),
            "scales": jnp.full((3, count), -5, jnp.float32),
            "rotations": jnp.zeros((4, count)).at[0].set(1),
            "opacities": jnp.full(count, UNBORN, jnp.float32),
            "colors": jnp.zeros((3, count)),
        }
        if self.degree:
            params["harmonics"] = jnp.zeros(((self.degree + 1) ** 2 - 1, 3, count))
        statistics = dict.fromkeys(STATISTICS, jnp.zeros(count))
        return {"params": params, "position_scale": jnp.ones(count), **statistics}

    def seeds(self, scene: Scene) -> PyTree:
        """The parameters of the first splats, which are faint balls, and their position scale."""
        tuning = self.tuning
        count = math.ceil(tuning.seeded * self.count)
        points, colors = find_seeds(scene, scene.train, count, self.config.seed)
        points = self.space.points_to_unit(points)

        cameras = self.space.poses(self.scene.cameras)[:, :3, 3]
        distances = np.linalg.norm(points[:, None] - cameras[:: 1 + len(cameras) // 32], axis=-1)
        scale = np.maximum(np.quantile(distances, 0.25, axis=1), 0.1)
        gap = KDTree(points).query(points, [2, 3, 4])[0].mean(axis=1)  # to the three nearest
        size = np.clip(tuning.first_size * gap, 1e-4 * scale, 0.03 * scale)
        params = {
            "centers": points.T / scale,
            "scales": np.log([size] * 3),
            "opacities": np.full(len(points), logit(tuning.first_opacity)),
            "colors": (colors.T - 0.5) / CONSTANT,
        }
        return jax.tree.map(np.float32, (params, scale))

    def with_seeds(self, variables: Variables, seeds: PyTree) -> Variables:
        def initialised(whole: Array, first: Array) -> Array:
            return whole.at[..., : first.shape[-1]].set(first)

        seeded, scale = seeds
        params = variables["params"]
        return variables | {
            "params": params | {name: initialised(params[name], seeded[name]) for name in seeded},
            "position_scale": initialised(variables["position_scale"], scale),
        }

    def field(self, variables: Variables) -> Field:
        raise NerfError(
            "A run of splats has no density, so it has no field, and its mesh has no threshold. "
            "For those, train --preset quick or quality"
        )

    def trace(
        self, variables: Variables, window: Window, noise: Noise | None, /, **_: Array
    ) -> Trace:
        params = variables["params"]
        centers = params["centers"] * variables["position_scale"]
        opacities = jax.nn.sigmoid(params["opacities"])
        if self.space.crop is not None:
            opacities *= self.space.crop.holds(list(centers))
        splats = Splats(
            offsets=centers - window.world_from_camera[:3, 3:],
            rotations=params["rotations"],
            scales=jnp.exp(params["scales"]),
            opacities=opacities[None],
            colors=params["colors"],
            harmonics=params.get("harmonics", jnp.zeros(0)).reshape(-1, len(opacities)),
        )
        # The harmonics take directions in the file's frame.
        axes = jnp.asarray(self.space.axes)
        if not projects_for_itself(self):
            picture = plain_or_kernel(draw, window, splats, axes)
        else:
            ellipses = self.project(window, centers, splats.scales, splats.rotations)
            footprints = footprints_of(ellipses, opacities)
            picture = plain_or_kernel(rasterize, footprints, channels_of(splats, axes), window)
        opacity = 1 - picture.light.ravel()
        depth = mean_depth(picture.distance.ravel(), opacity)
        return Trace(Rendered(picture.rgb.reshape(3, -1).T, depth, opacity))

    def project(
        self,
        window: Window,
        centers: Float[Array, "3 n"],
        scales: Float[Array, "3 n"],
        rotations: Float[Array, "4 n"],
    ) -> Ellipses:
        """Each splat's centre and covariance on the picture, in pixels, and its depth.

        A subclass may replace this, and the kernel then blends its ellipses. Otherwise the kernel
        projects them too, which is faster.
        """
        offsets = centers - window.world_from_camera[:3, 3:]
        center, across, down, depth = projected(window, offsets, rotations, scales)
        covariance = [[dot(a, b) for b in (across, down)] for a in (across, down)]
        return jnp.array(center).T, jnp.array(covariance).transpose(2, 0, 1), depth

    def compare(
        self, seen: Rendered, gain: Array, behind: Array, target: Array, counts: Array, pixels: int
    ) -> tuple[Array, dict[str, Array]]:
        given = seen.rgb, seen.opacity, gain, behind, target, counts
        squared, absolute, dssim, weights = plain_or_kernel(comparing.compare, *given).T
        roughness = plain_or_kernel(comparing.roughness, seen.depth, target[1], counts)
        return weights, {
            "color": squared,
            "splat_l1": absolute,
            "splat_dssim": dssim,
            "splat_depth": math.sqrt(pixels) * roughness,  # or it would shrink with the squares
        }

    def parameter_losses(self, params: PyTree) -> dict[str, Float[Array, ""]]:
        """A splat that no picture needs fades away, and can then be used elsewhere."""
        return {"splat_opacity": jax.nn.sigmoid(params["opacities"]).mean()}

    def after_step(
        self, variables: Variables, visits: Array | None, step: Array, gradient: PyTree
    ) -> Variables:
        length = jnp.sqrt(sum(part**2 for part in gradient["centers"]))
        return variables | {
            "accumulated_gradient": variables["accumulated_gradient"] + length,
            "times_seen": variables["times_seen"] + (length > 0),
        }

    def stage(self, progress: float) -> int:
        return min(int(self.tuning.stages * progress / self.tuning.settled_by), self.tuning.stages)

    def grow(self, variables: Variables, stage: Array) -> Variables:
        """From stage to stage the living splats grow by the same factor, until all live."""
        tuning = self.tuning
        grown = jnp.minimum(stage / tuning.stages * tuning.settled_by / tuning.full_by, 1)
        wanted = (self.count * tuning.seeded ** (1 - grown)).astype(int)
        key = jax.random.fold_in(jax.random.key(self.config.seed), stage)
        densified = self.densify(variables, wanted, key)
        return densified | dict.fromkeys(STATISTICS, jnp.zeros(self.count))

    def rearranged(self, variables: Variables, optimizer: PyTree) -> tuple[Variables, PyTree]:
        """The kernels skip sixteen splats at a time, so it pays if a view sees all or none."""
        order = densification.z_order(variables, self.tuning)

        def in_order(array: Array) -> Array:
            return array[..., order] if array.shape[-1:] == order.shape else array

        return jax.tree.map(in_order, (variables, optimizer))

    def shrink(self, progress: float) -> float:
        """While the splats are few and large, a quarter of the pixels tell them as much."""
        is_large = math.prod(self.window) >= self.tuning.coarse_pixels
        is_early = progress < self.tuning.coarse_until
        return 2 if is_large and is_early and not self.config.patch else 1

    def densify(self, variables: Variables, wanted: Int[Array, ""], key: PRNGKeyArray) -> Variables:
        """Put faint splats to better use, so that about `wanted` of them live."""
        priority = densification.priority_of(variables, self.tuning)
        return densification.relocate(variables, priority, wanted, self.tuning)

    def inherit(
        self, old: "SplatMethod", variables: Variables, seeds: PyTree, progress: float, step: int
    ) -> tuple[Variables, int]:
        """The old splats take the first places. If there are fewer now, the faintest are left out.

        Splitting fills the rest. It is slow to reach a capture's background, so there the old
        splats only take the places of so many of a new run's seeds.
        """
        order = np.random.default_rng(self.config.seed).permutation(len(seeds[1]))
        order = order if self.space.has_surroundings else order[:0]
        shuffled = jax.tree.map(lambda array: array[..., order], seeds)
        start = jax.jit(lambda seeds: self.with_seeds(self.init(jax.random.key(0)), seeds))
        new, variables = jax.tree.map(np.array, (start(shuffled), variables))
        kept = np.sort(np.argsort(-variables["params"]["opacities"], kind="stable")[: self.count])

        def copy(source: np.ndarray, target: np.ndarray) -> None:
            source = source[..., kept]
            shared = tuple(map(slice, np.minimum(source.shape, target.shape)))  # of the harmonics
            target[shared] = source[shared]

        for name in variables["params"].keys() & new["params"].keys():
            copy(variables["params"][name], new["params"][name])
        for name in ("position_scale", *STATISTICS):
            copy(variables[name], new[name])
        return new, self.stage(progress)

    def fast_chunk(self, platform: str) -> int:
        """The whole window, because each chunk projects and sorts all the splats again."""
        return 2**24

    def bytes_per_ray(self) -> int:
        return 200

    def surface_depth(self, variables: Variables, camera: Camera) -> np.ndarray:
        from .surface import surface_depth  # Numba is slow to import

        own_project = self.project if projects_for_itself(self) else None
        return surface_depth(self.space, variables, camera, own_project)

    def trimmed(
        self, variables: Variables, surface: np.ndarray, silhouettes: list[Silhouette]
    ) -> Variables:
        return cut_out(self.trace, variables, surface, silhouettes)

    def splat_table(self, variables: Variables, move: Similarity | None = None) -> np.ndarray:
        rows = table.splat_table(self.space, jax.device_get(variables))
        return table.moved(rows, move) if move else rows


def projects_for_itself(method: SplatMethod) -> bool:
    return type(method).project is not SplatMethod.project
