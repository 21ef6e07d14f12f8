"""Splats, as training and rendering see them."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray, PyTree
from scipy.spatial import KDTree
from scipy.special import logit

from ...core.rendering import Field, Rendered, mean_depth
from ...errors import NerfError
from ...scenes.scene import Scene, SceneRecord
from ...settings.config import Config
from ..base import ONE_CORE, Method, Variables
from ..tracing import Noise, Trace
from ..windows import Window, window_columns
from . import densification, table
from .blending import rasterize
from .harmonics import CONSTANT, shade
from .projection import apart, dot, project
from .seeding import find_seeds
from .tiles import Tiling
from .tuning import RATES, Tuning

UNBORN = -12.0  # the logit of the opacity of a splat that is not yet in use


class SplatMethod(Method):
    """3D Gaussians. Each array of the variables has the splats along its last axis.

    The parameters are "centers" (3, n), "scales" (3, n) as logarithms, "rotations" (4, n) with w
    first, "opacities" (n,) as logits, "colors" (3, n) and "harmonics" (terms, 3, n).

    A centre is measured in units of "position_scale", its first distance from the cameras. So
    Adam moves a far splat across a picture as fast as a near one. "accumulated_gradient" sums the
    length of each centre's gradient, from one densification to the next.
    """

    tuning = Tuning()
    reads = ("field", "splats", "harmonics")
    ignores = ("samples", "focus", "point_depth")
    tables = ()
    rates = RATES
    keeps_optimizer = True
    rasterizes = True
    compiler_options = ONE_CORE
    shader = "splats"

    def __init__(self, *given: Any) -> None:
        super().__init__(*given)
        self.count = self.config.splats or 0
        self.degree = self.config.harmonics or 0
        self.queries = 1
        self.draws = 0
        self.loss_weights = {"color": 1.0, "splat_opacity": self.tuning.opacity_loss}

        # A block is a row of the step's window. It is as wide as a whole number of patches.
        side = self.config.patch or 1
        columns = window_columns(self.scene.cameras, self.config.rays_per_step or 0)
        self.block = max(columns // side, 1) * side

    @property
    def group(self) -> int:
        return self.block * (self.config.patch or 1)

    @classmethod
    def sizes(cls, config: Config, scene: SceneRecord, speed: float) -> dict[str, Any]:
        pixels = int(np.median([camera.width * camera.height for camera in scene.cameras]))

        # A step's cost follows the number of splats. Share the budget between those and steps.
        work = min((config.seconds or 0) * cls.tuning.splats_per_second * speed, 1e18)
        affordable = 2.4 * math.sqrt(work) if work else 8 * (config.steps or 0)
        most = 2**18 if speed == 1 else 2**20
        splats = config.splats or int(np.clip(min(affordable, 2 * pixels), 1000, most))
        rays = min(pixels, int(scene.bounds.batch * splats))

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
        return {
            "params": params,
            "position_scale": jnp.ones(count),
            "accumulated_gradient": jnp.zeros(count),
        }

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
            "A run of splats has no density, so it has no field and no mesh. "
            "Export its splats, or train --preset quick or quality"
        )

    def trace(
        self, variables: Variables, window: Window, noise: Noise | None, /, **_: Array
    ) -> Trace:
        position = window.world_from_camera[:3, 3]
        rows = jax.tree.map(apart, variables["params"])
        offset = [rows["centers"][i] * variables["position_scale"] - position[i] for i in range(3)]
        with jax.named_scope("project"):
            scales = [jnp.exp(row) for row in rows["scales"]]
            opacity = jax.nn.sigmoid(rows["opacities"])
            if self.space.crop is not None:
                opacity *= self.space.crop.holds([offset[i] + position[i] for i in range(3)])
            splats = project(window, offset, rows["rotations"], scales, opacity)

        # The harmonics take directions in the file's frame, so an export need not turn them.
        with jax.named_scope("shade"):
            distance = jnp.sqrt(dot(offset, offset) + 1e-12)
            direction = [dot(row, offset) / distance for row in self.space.axes.tolist()]
            rgb = shade([rows["colors"], *rows.get("harmonics", ())], direction)

        with jax.named_scope("rasterize"):
            tiling = Tiling.suiting(window.shape, self.count, is_picture=noise is None)
            seen = rasterize(splats, [*rgb, distance], window, tiling).reshape(-1, 5)
        return Trace(Rendered(seen[:, :3], mean_depth(seen[:, 3], seen[:, 4]), seen[:, 4]))

    def parameter_losses(self, params: PyTree) -> dict[str, Float[Array, ""]]:
        """A splat that no picture needs fades away, and can then be used elsewhere."""
        return {"splat_opacity": jax.nn.sigmoid(params["opacities"]).mean()}

    def after_step(
        self, variables: Variables, visits: Array | None, step: Array, gradient: PyTree
    ) -> Variables:
        length = jnp.sqrt(sum(part**2 for part in gradient["centers"]))
        return variables | {"accumulated_gradient": variables["accumulated_gradient"] + length}

    def stage(self, progress: float) -> int:
        return min(int(self.tuning.stages * progress / self.tuning.settled_by), self.tuning.stages)

    def grow(self, variables: Variables, stage: Array) -> Variables:
        """From stage to stage the living splats grow by the same factor, until all live."""
        tuning = self.tuning
        grown = jnp.minimum(stage / tuning.stages * tuning.settled_by / tuning.full_by, 1)
        wanted = (self.count * tuning.seeded ** (1 - grown)).astype(int)
        key = jax.random.fold_in(jax.random.key(self.config.seed), stage)
        densified = self.densify(variables, wanted, key)
        return densified | {"accumulated_gradient": jnp.zeros(self.count)}

    def densify(self, variables: Variables, wanted: Int[Array, ""], key: PRNGKeyArray) -> Variables:
        """Put faint splats to better use, so that about `wanted` of them live."""
        priority = variables["accumulated_gradient"]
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
        for name in ("position_scale", "accumulated_gradient"):
            copy(variables[name], new[name])
        return new, self.stage(progress)

    def fast_chunk(self, platform: str) -> int:
        """The whole window, because each chunk projects and sorts all the splats again."""
        return 2**24

    def bytes_per_ray(self) -> int:
        return 200

    def splat_table(self, variables: Variables) -> np.ndarray:
        return table.splat_table(self.space, jax.device_get(variables))
