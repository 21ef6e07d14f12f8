"""What training and rendering need from a method. All rays and points are in the unit frame."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray, PyTree

from ..core.cameras import Camera, Rays
from ..core.rendering import Field
from ..errors import NerfError
from ..scenes.geometry.poses import Similarity
from ..scenes.scene import Scene, SceneRecord
from ..settings.config import EVEN_SAMPLES, Config
from ..settings.values import check_names
from .tracing import NO_VIEW, Inputs, Noise, Trace, trace_evenly

Variables = dict[str, PyTree]  # Flax's collections by name: "params", and any others

ACCELERATOR_SAMPLES = 2**20  # that keep a GPU busy
# On a CPU, XLA shares even a small operation among the cores. In a loop of thousands of those,
# handing them over takes longer than doing them. This tells it not to. Other devices ignore it.
ONE_CORE = {"xla_disable_hlo_passes": "cpu-parallel-task-assigner"}
Silhouette = tuple[Camera, np.ndarray]  # in the unit frame, and which pixels show the subject


class Method(ABC):
    """A model of a scene, and the way in which it is drawn.

    A subclass needs only `init` and `field`. All else has a default, in four groups below: how
    rays are sampled, how training goes, how it is rendered and exported, and what it costs.
    """

    inputs: tuple[str, ...] = ()  # "view" and "time", if `trace` and the field take them
    tables: tuple[str, ...] = ("grid",)  # parameters that get `grid_learning_rate`
    rates: Mapping[str, float] = {}  # parameters that get a multiple of `learning_rate`
    photo_losses: tuple[str, ...] = ("color",)  # those that compare a picture with its photo
    keeps_optimizer = False  # from one stage to the next
    random_from = 0.02  # the progress at which a photo's rays get random backgrounds

    # For the warning about a setting that has no effect.
    reads: tuple[str, ...] | None = None  # of the settings that only some methods read. None: all
    ignores: tuple[str, ...] = ()  # of those that most methods read

    rasterizes = False  # true for a `WindowMethod`, whose `trace` gets no scattered rays
    block = 1  # rays that `trace` must be given together, such as a row of a window
    cpu_samples = 2048  # so many queries of the field at a time are fastest on a CPU
    compiler_options: dict[str, Any] | None = None  # for its training step

    shader: str | None = None  # with which the web page can draw it live
    mesh_resolution = 128  # the cells along a side of a mesh
    depth_map_side = 32  # the pixels along a side of the depth maps that a mesh is fitted to

    def __init__(self, config: Config, scene: SceneRecord, module: nn.Module | None = None) -> None:
        self.config = config  # with the values of `sizes` filled in
        self.scene = scene
        self.space = scene.bounds
        self.module = module  # the user's field, if the method is there to sample one
        self.queries = config.samples or 1  # of the field, that a ray differentiates
        self.draws = self.queries  # the random numbers that a ray needs in training
        # A subclass adds an entry for each loss that `trace` or `parameter_losses` returns.
        self.loss_weights = {"color": 1.0, "point_depth": config.point_depth or 0.0}

    @abstractmethod
    def init(self, key: PRNGKeyArray) -> Variables:
        """The variables to start from. Those under "params" are trained."""

    @abstractmethod
    def field(self, variables: Variables) -> Field:
        """(points, directions) -> (density, rgb)."""

    # How rays are sampled

    def trace(
        self, variables: Variables, rays: Any, noise: Noise | None, /, **inputs: Array
    ) -> Trace:
        """Render a whole number of blocks of rays. `noise` is None outside training."""
        field = self.field(variables)
        return trace_evenly(self.space, field, rays, self.queries, noise, **inputs)

    def inputs_at(self, view: Any = NO_VIEW, time: Any = None) -> Inputs:
        """Those of the two that it takes. With no time given, it is the scene's first."""
        if time is None:
            time = self.scene.times[0] if self.scene.times else 0.0
        values = {"view": jnp.asarray(view, int), "time": jnp.asarray(time, float)}
        return {name: values[name] for name in self.inputs}

    # How training goes

    @classmethod
    def sizes(cls, config: Config, scene: SceneRecord, speed: float) -> dict[str, Any]:
        """Values for the settings that are left at None. `speed` is 1 for a laptop."""
        return {"rays_per_step": 1024, "samples": EVEN_SAMPLES}

    def seeds(self, scene: Scene) -> PyTree | None:
        """NumPy arrays for `with_seeds`, found from the scene's points or its training views."""
        return None

    def with_seeds(self, variables: Variables, seeds: Any, /) -> Variables:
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
        """The variables, made ready for a later stage. Their shapes stay as they are."""
        return variables

    def rearranged(self, variables: Variables, optimizer: PyTree) -> tuple[Variables, PyTree]:
        """After `grow`, if the optimizer is kept: both, in an order that makes steps faster."""
        return variables, optimizer

    def shrink(self, progress: float) -> float:
        """By how much the sides of a step's window are divided, at this share of the budget."""
        return 1.0

    def inherit(
        self, old: Any, variables: Variables, seeds: PyTree | None, progress: float, step: int
    ) -> tuple[Variables, int]:
        """Take over from `old`, a method of this kind that may have other sizes.

        Returns its variables, made ready to go on from this progress and step, and the stage that
        they are then in. `seeds` are this method's own.
        """
        return variables, self.stage(progress)

    def weights(self, own_losses: Iterable[str]) -> dict[str, float]:
        """The weight of each loss in use. The user's own are listed even with a weight of 0."""
        own = dict.fromkeys(own_losses, 1.0)
        check_names(self.config.loss_weights, self.loss_weights | own, "loss in loss_weights")
        weights = self.loss_weights | own | self.config.loss_weights
        return {
            name: weight
            for name, weight in weights.items()
            if weight or name in own or name in ("color", "color_coarse")
        }

    def columns(self, own_losses: Iterable[str]) -> list[str]:
        """The history's columns. Each pass has a PSNR, on the step's own rays."""
        losses = list(self.weights(own_losses))
        scores = ["psnr", "psnr_coarse"] if "color_coarse" in losses else ["psnr"]
        return ["step", "seconds", "loss", *scores, *losses]

    # How it is rendered and exported

    def bake(self, variables: Variables) -> Variables:
        """The variables, with whatever is worth computing only once for many renders."""
        return variables

    def is_sampled(self, variables: Variables, points: Float[Array, "n 3"]) -> Bool[Array, "n"]:
        """False where rays skip the field, so that whatever it holds there is in no picture."""
        return jnp.ones(len(points), bool)

    def may_hit(self, variables: Variables, rays: Rays) -> Bool[Array, "rays"]:
        """False for rays that are sure to meet nothing."""
        return jnp.ones(len(rays.origins), bool)

    def surface_depth(self, variables: Variables, camera: Camera) -> np.ndarray | None:
        """A depth map in the unit frame, if a picture's mean depth is poor at finding surfaces."""
        return None

    def trimmed(
        self, variables: Variables, surface: np.ndarray, silhouettes: list[Silhouette]
    ) -> Variables:
        """Only the subject that has these points and silhouettes, if parts can be taken away."""
        return variables

    def splat_table(self, variables: Variables, move: Similarity | None = None) -> np.ndarray:
        """The rows of a splat file."""
        raise NerfError("This run has no splats. To get some, train with --preset splats")

    # What it costs

    @property
    def group(self) -> int:
        """The rays of a step that no chunk or device may split: whole blocks and whole patches.

        The grid's block is 512 rays. With patches of 5 x 5, so is its group: 20 patches, and 12
        rays to spare. A chunk is a whole number of groups, and so is each device's share of a step.
        """
        side = self.config.patch or 1
        return math.ceil(side**2 / self.block) * self.block

    def fast_chunk(self, platform: str) -> int:
        """A CPU is fastest while a chunk stays in its cache, and an accelerator when it is full."""
        samples = self.cpu_samples if platform == "cpu" else ACCELERATOR_SAMPLES
        return max(samples // self.queries // self.block, 1) * self.block

    def bytes_per_ray(self) -> int:
        """A first guess, before anything is compiled: two floats for each unit at each sample."""
        return 8 * self.config.width * self.config.depth * self.queries

    def chunk_within(self, memory: float, platform: str) -> int:
        """The fast chunk, or a smaller one if that is unlikely to fit in so many bytes."""
        rays = min(self.fast_chunk(platform), memory / self.bytes_per_ray())
        return max(int(rays // self.block), 1) * self.block
