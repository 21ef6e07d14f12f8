"""Splats, as training and rendering see them."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray
from scipy.spatial import KDTree

from ...errors import NerfError
from ...rendering import Field, Rendered, mean_depth
from ...scenes.scene import Scene, SceneRecord, View
from ...settings.config import Config
from ..base import ONE_CORE, Method, Noise, PyTree, Trace, Variables
from ..patches import Patch, patch_columns
from . import densification, files
from .blending import rasterize
from .harmonics import CONSTANT, shade
from .projection import apart, dot, project
from .seeding import find_seeds
from .tiles import Tiling

SEEDED = 0.6  # the share of the splats that live at the start
FULL_BY, SETTLED_BY = 0.4, 0.8  # the shares of the budget after which all live, and none is moved
STAGES = 24  # each begins with a round of densification
FIRST_OPACITY, FIRST_SIZE = 0.2, 0.5  # the size is a share of the gaps between the seeds
OPACITY = 2e-5  # the weight of the penalty on it
SPLATS_PER_SECOND = 1e6  # on a laptop. A round figure: see RAYS_PER_SECOND of the grid
# Each group's learning rate, over `learning_rate`.
RATES = {"centers": 0.025, "scales": 3, "rotations": 2.5, "opacities": 8}
RATES |= {"colors": 1.5, "harmonics": 0.2}


class SplatMethod(Method):
    """Each parameter has the splats along its last axis. Scales are logarithms, opacities are
    logits, and colours are the harmonics of degree 0.

    A centre is measured in units of its splat's "reach": its first distance from the cameras. So
    Adam moves a far splat across a picture as fast as a near one. "pull" guides densification.
    """

    reads = ("field", "splats", "harmonics")
    ignores = ("samples", "focus", "point_depth")
    tables, rates, compiler_options = (), RATES, ONE_CORE
    takes_patches, keeps_optimizer, draws, samples = True, True, 0, 1

    def __init__(self, *given: Any) -> None:
        super().__init__(*given)
        self.count, self.degree = self.config.splats or 0, self.config.harmonics or 0
        self.block = patch_columns(self.scene.cameras, self.config.rays_per_step or 0)
        self.loss_weights = {"color": 1.0, "splat_opacity": OPACITY}

    @classmethod
    def sizes(cls, config: Config, scene: SceneRecord, speed: float) -> dict[str, Any]:
        pixels = int(np.median([camera.width * camera.height for camera in scene.cameras]))
        # A step's cost follows the number of splats. Share the budget between those and steps.
        work = min((config.seconds or 0) * SPLATS_PER_SECOND * speed, 1e18)
        affordable = 2.4 * math.sqrt(work) if work else 8 * (config.steps or 0)
        most = 2**18 if speed == 1 else 2**20
        splats = config.splats or int(np.clip(min(affordable, 2 * pixels), 1000, most))
        rays = min(pixels, int(scene.bounds.batch * splats))
        # With few photos, harmonics learn a colour for each, and are wrong in between.
        degree = 1 if len(scene.cameras) < 64 else 2 if speed == 1 else 3
        return {"splats": splats, "rays_per_step": rays, "harmonics": degree}

    def init(self, key: PRNGKeyArray) -> Variables:
        """None of the splats lives yet: see `start_from`."""
        zeros = jnp.zeros((3, self.count))
        params = {"centers": zeros, "scales": zeros - 5, "colors": zeros}
        params["rotations"] = jnp.zeros((4, self.count)).at[0].set(1)
        params["opacities"] = zeros[0] + densification.UNBORN
        if self.degree:
            params["harmonics"] = jnp.zeros(((self.degree + 1) ** 2 - 1, 3, self.count))
        return {"params": params, "reach": zeros[0] + 1, "pull": zeros[0]}

    def seeds(self, scene: Scene, views: Sequence[View]) -> PyTree:
        """The parameters of the first splats, which are faint balls, and their reach."""
        points, colors = find_seeds(scene, views, math.ceil(SEEDED * self.count), self.config.seed)
        points = self.space.points_to_unit(points)
        cameras = self.space.poses(self.scene.cameras)[:, :3, 3]
        reach = np.linalg.norm(points[:, None] - cameras[:: 1 + len(cameras) // 32], axis=-1)
        reach = np.maximum(np.quantile(reach, 0.25, axis=1), 0.1)
        gap = KDTree(points).query(points, [2, 3, 4])[0].mean(axis=1)
        size = np.clip(FIRST_SIZE * gap, 1e-4 * reach, 0.03 * reach)
        params = {"centers": points.T / reach, "scales": np.log([size] * 3)}
        params["colors"] = (colors.T - 0.5) / CONSTANT
        params["opacities"] = np.full(len(points), math.log(FIRST_OPACITY / (1 - FIRST_OPACITY)))
        return jax.tree.map(np.float32, (params, reach))

    def start_from(self, variables: Variables, seeds: PyTree) -> Variables:
        def sown(whole: Array, first: Array) -> Array:
            return whole.at[..., : first.shape[-1]].set(first)

        params = variables["params"]
        params = params | {name: sown(params[name], first) for name, first in seeds[0].items()}
        return variables | {"params": params, "reach": sown(variables["reach"], seeds[1])}

    def field(self, variables: Variables) -> Field:
        raise NerfError(
            "A run of splats has no density, so it has no field and no mesh. "
            "Export its splats, or train --preset quick or quality"
        )

    def trace(self, variables: Variables, patch: Patch, noise: Noise | None) -> Trace:
        position, rows = patch.world_from_camera[:3, 3], jax.tree.map(apart, variables["params"])
        offset = [rows["centers"][i] * variables["reach"] - position[i] for i in range(3)]
        scales, opacity = list(map(jnp.exp, rows["scales"])), jax.nn.sigmoid(rows["opacities"])
        if self.space.crop is not None:
            opacity *= self.space.crop.holds([offset[i] + position[i] for i in range(3)])
        splats = project(patch, offset, rows["rotations"], scales, opacity)

        # The harmonics take directions in the file's frame, so an export need not turn them.
        distance = jnp.sqrt(dot(offset, offset) + 1e-12)
        direction = [dot(row, offset) / distance for row in self.space.axes.tolist()]
        rgb = shade([rows["colors"], *rows.get("harmonics", ())], direction)

        tiling = Tiling.suiting(patch.shape, self.count, is_picture=noise is None)
        seen = rasterize(splats, [*rgb, distance], patch, tiling).reshape(-1, 5)
        rendered = Rendered(seen[:, :3], mean_depth(seen[:, 3], seen[:, 4]), seen[:, 4])
        return Trace(rendered, None, None, jnp.ones(len(seen), bool))

    def parameter_losses(self, params: PyTree) -> dict[str, Float[Array, ""]]:
        """A splat that no picture needs fades away, and can then be used elsewhere."""
        return {"splat_opacity": jax.nn.sigmoid(params["opacities"]).mean()}

    def after_step(
        self, variables: Variables, visits: Array | None, step: Array, gradient: PyTree
    ) -> Variables:
        return variables | {"pull": variables["pull"] + densification.pull_on(gradient)}

    def stage(self, progress: float) -> int:
        return min(int(STAGES * progress / SETTLED_BY), STAGES)

    def grow(self, variables: Variables, stage: Array) -> Variables:
        grown = jnp.minimum(stage / STAGES * SETTLED_BY / FULL_BY, 1)
        return densification.relocate(variables, (self.count * SEEDED ** (1 - grown)).astype(int))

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
        start = jax.jit(lambda seeds: self.start_from(self.init(jax.random.key(0)), seeds))
        new, variables = jax.tree.map(np.array, (start(shuffled), variables))
        kept = np.sort(np.argsort(-variables["params"]["opacities"], kind="stable")[: self.count])

        def copy(source: np.ndarray, target: np.ndarray) -> None:
            source = source[..., kept]
            shared = tuple(map(slice, np.minimum(source.shape, target.shape)))  # of the harmonics
            target[shared] = source[shared]

        for name in variables["params"].keys() & new["params"].keys():
            copy(variables["params"][name], new["params"][name])
        for name in ("reach", "pull"):
            copy(variables[name], new[name])
        return new, self.stage(progress)

    def fast_chunk(self, platform: str) -> int:
        """The whole patch, because each chunk projects and sorts all the splats again."""
        return 2**24

    def bytes_per_ray(self) -> int:
        return 200

    def splat_table(self, variables: Variables) -> np.ndarray:
        return files.splat_table(self.space, jax.device_get(variables))

    def viewer_data(self, variables: Variables, room: float) -> dict[str, Any]:
        return files.pack_splats(self.space, jax.device_get(variables))
