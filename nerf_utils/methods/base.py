"""What training and rendering need from a method. All rays here are in the unit frame."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from ..cameras import Rays
from ..errors import NerfError
from ..rendering import Field, Rendered
from ..scenes.scene import Scene, SceneRecord, View
from ..settings.config import EVEN_SAMPLES, Config
from ..settings.values import check_names

Variables = dict[str, PyTree]  # Flax's collections by name: "params", and any others
Noise = Float[Array, "rays draws"]
ACCELERATOR_SAMPLES = 2**20
# On a CPU, XLA shares even a small operation among the cores. In a loop of thousands of those,
# handing them over takes longer than doing them. This tells it not to. Other devices ignore it.
ONE_CORE = {"xla_disable_hlo_passes": "cpu-parallel-task-assigner"}


class Trace(NamedTuple):
    """What a method found along some rays."""

    rendered: Rendered  # over black
    weights: Float[Array, "rays samples"] | Any  # both None from a method that takes patches
    distances: Float[Array, "rays samples"] | Any
    complete: Bool[Array, "rays"]  # false for a ray whose samples didn't fit in its block's pool
    coarse: Rendered | None = None  # an earlier pass, which is trained on the same pixels
    losses: dict[str, Float[Array, "rays"]] | None = None  # the method's own, before their weights
    visits: Int[Array, "rays n"] | None = None  # for `Method.after_step`


class Method(ABC):
    """A method needs only `init`, `field` and `trace`. The rest is there to make it fast."""

    reads: tuple[str, ...]  # which it uses, of the settings that not every method does
    ignores: tuple[str, ...] = ()  # of the settings that most do
    tables: tuple[str, ...] = ("grid",)  # parameters that get `grid_learning_rate`
    rates: Mapping[str, float] = {}  # parameters that get a multiple of `learning_rate`
    takes_patches = False  # in place of scattered rays. Its block is then a row of the patch
    compiler_options: dict[str, Any] | None = None  # for its step
    keeps_optimizer = False  # from one stage to the next
    block: int = 1  # rays that share one pool of samples, so no chunk or device may split them
    draws: int  # random numbers that a ray needs in training
    samples: int  # queries of the field that a ray keeps for the backward pass
    cpu_samples: int = 2048  # so many of them at a time are fastest on a CPU
    random_from = 0.02  # the progress at which a photo's rays get random backgrounds
    mesh_resolution, survey_side = 128, 32  # a mesh's cells a side, and its depth maps' pixels

    def __init__(self, config: Config, scene: SceneRecord, module: nn.Module | None = None) -> None:
        self.config, self.scene, self.space, self.module = config, scene, scene.bounds, module
        self.loss_weights = {"color": 1.0, "point_depth": config.point_depth or 0.0}  # and its own

    @classmethod
    def sizes(cls, config: Config, scene: SceneRecord, speed: float) -> dict[str, Any]:
        """Values for the settings that are left at None."""
        return {"rays_per_step": 1024, "samples": EVEN_SAMPLES}

    @abstractmethod
    def init(self, key: PRNGKeyArray) -> Variables:
        """The variables to start from."""

    @abstractmethod
    def field(self, variables: Variables) -> Field:
        """(points, directions) -> (density, rgb)."""

    @abstractmethod
    def trace(self, variables: Variables, rays: Any, noise: Noise | None) -> Trace:
        """Render a whole number of blocks, given as `Rays` or as a `Patch`.

        `noise` is uniform in [0, 1), or None in evaluation.
        """

    def weights(self, own_losses: Iterable[str]) -> dict[str, float]:
        """The weight of each loss in use. The user's own are listed even with a weight of 0."""
        own = dict.fromkeys(own_losses, 1.0)
        check_names(self.config.loss_weights, self.loss_weights | own, "loss in loss_weights")
        weights = self.loss_weights | own | self.config.loss_weights
        return {k: v for k, v in weights.items() if v or k in own or k.startswith("color")}

    def columns(self, own_losses: Iterable[str]) -> list[str]:
        """The history's columns. Each pass has a PSNR, on the step's own rays."""
        losses = list(self.weights(own_losses))
        scores = ["psnr", *["psnr_coarse"] * ("color_coarse" in losses)]
        return ["step", "seconds", "loss", *scores, *losses]

    def seeds(self, scene: Scene, views: Sequence[View]) -> PyTree | None:
        """NumPy arrays for `start_from`, found from the scene's points or its training views."""
        return None

    def start_from(self, variables: Variables, seeds: Any, /) -> Variables:
        """The first variables, given what `seeds` found."""
        return variables

    def parameter_losses(self, params: PyTree) -> dict[str, Float[Array, ""]]:
        """The losses that depend on no ray."""
        return {}

    def after_step(
        self, variables: Variables, visits: Array | None, step: Array, gradient: PyTree
    ) -> Variables:
        """Update what isn't a parameter, such as an occupancy grid, from what a step found."""
        return variables

    def stage(self, progress: float) -> int:
        """The stage that training should be in, when this share of the budget is spent."""
        return 0

    def grow(self, variables: Variables, stage: Array) -> Variables:
        """The variables, made ready for a later stage."""
        return variables

    def inherit(
        self, old: Any, variables: Variables, seeds: PyTree | None, progress: float, step: int
    ) -> tuple[Variables, int]:
        """What a method of this kind but of other sizes has learned, made ready to go on from this
        progress and step, and the stage that it is then in. `seeds` are this method's own."""
        return variables, 0

    def bake(self, variables: Variables) -> Variables:
        """The variables, with whatever is worth computing only once for many renders."""
        return variables

    def is_sampled(self, variables: Variables, points: Float[Array, "n 3"]) -> Bool[Array, "n"]:
        """False where rays skip the field, so that whatever it holds there is in no picture."""
        return jnp.ones(len(points), bool)

    def may_hit(self, variables: Variables, rays: Rays) -> Bool[Array, "rays"]:
        """False for rays that are sure to meet nothing."""
        return jnp.ones(len(rays.origins), bool)

    def viewer_data(self, variables: Variables, room: float) -> dict[str, Any] | None:
        """What the web page needs in order to draw it live, in `room` bytes if that can be done."""
        return None

    def splat_table(self, variables: Variables) -> np.ndarray:
        """The rows of a splat file."""
        raise NerfError("This run has no splats. To get some, train with --preset splats")

    def fast_chunk(self, platform: str) -> int:
        """A CPU is fastest while a chunk stays in its cache, and an accelerator when it is full."""
        samples = self.cpu_samples if platform == "cpu" else ACCELERATOR_SAMPLES
        return max(samples // self.samples // self.block, 1) * self.block

    def bytes_per_ray(self) -> int:
        """A first guess, before anything is compiled: two floats for each unit at each sample."""
        return 8 * self.config.width * self.config.depth * self.samples

    def chunk_within(self, memory: float, platform: str) -> int:
        """The fast chunk, or a smaller one if that is unlikely to fit in so many bytes."""
        blocks = max(min(self.fast_chunk(platform), memory / self.bytes_per_ray()) // self.block, 1)
        return int(blocks) * self.block
