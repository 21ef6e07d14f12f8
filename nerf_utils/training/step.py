"""One training step: draw pixels, correct their cameras, render, add up the losses, and update.

The rays are shared out among the devices, each device works through its share in chunks, and the
gradients are summed over the devices once. Every function here is pure.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Array, Float, Int

from ..gradients import average_gradients
from ..methods.base import Method, Noise, Variables
from ..runs.calibration import Calibration, Corrections
from . import batches, refinement, sightings
from .batches import Background, Drawn, Pixels
from .losses import Batch, Loss
from .optimizers import grouped_optimizer, rate_factor

PyTree = Any
Figures = dict[str, Array]  # a row of the history


class State(NamedTuple):
    """All that changes in training, on the devices."""

    variables: Variables
    optimizer: optax.OptState
    errors: Float[Array, "views rows columns"]  # of each tile of each view, when it was last drawn
    corrections: Corrections  # to the photos' poses and exposure, if they are refined
    calibrator: optax.OptState  # their own optimizer, which lasts through the stages


@dataclass(frozen=True, eq=False)
class Trainer:
    method: Method
    background: Background
    mesh: Mesh  # with one axis, "rays"
    own_losses: dict[str, Loss]
    weights: dict[str, float]  # of every loss that is in use, by name
    calibration: Calibration
    chunk: int | None = None  # a whole number of the method's blocks

    def step(
        self, state: State, pixels: Pixels, step: Array, progress: Array
    ) -> tuple[State, Figures]:
        config, params = self.method.config, state.variables["params"]
        loss, (gradient, for_corrections), found = self.gradient(state, pixels, step, progress)
        more, others = jax.grad(self.parameter_loss, has_aux=True)(params)

        updates, optimizer = self.optimizer(params).update(
            optax.tree.add(gradient, more), state.optimizer, params
        )
        rate = rate_factor(config, step, progress)
        params = optax.apply_updates(params, optax.tree.scale(rate, updates))
        variables = state.variables | {"params": params}
        so_far = self.calibration, state.corrections, state.calibrator
        corrections, calibrator = refinement.refine(
            *so_far, for_corrections, rate, progress, self.method.takes_patches
        )

        # Blocks that only fill a device up must leave no mark, or devices would change the result.
        found = jax.tree.map(lambda rows: rows[: self.rays(self.method.block)], found)
        variables = self.method.after_step(variables, found["visits"], step, gradient)
        errors = state.errors
        if config.focus:
            error = jnp.sqrt(found["losses"]["color"])
            errors = batches.update_errors(errors, found["tile"], error)
        figures = {"loss": loss, **figures_of(found), **others}
        return State(variables, optimizer, errors, corrections, calibrator), figures

    def ray_losses(
        self, state: State, pixels: Pixels, step: Array, progress: Array, ids: Int[Array, "rays"]
    ) -> tuple[Float[Array, "rays"], Float[Array, "rays"], dict[str, PyTree]]:
        """The loss and the weight of each of these rays of a step, and what else they found."""
        if "poses" in state.corrections:
            pixels = pixels._replace(world_from_camera=self.calibration.poses(state.corrections))
        drawn, for_color, for_method = self.draw(state, pixels, step, progress, ids)
        trace = self.method.trace(state.variables, drawn.rays, for_method)
        if "exposure" in state.corrections:
            gain = jnp.exp(self.calibration.log_gains(state.corrections))[drawn.view]
            trace = refinement.exposed(trace, gain, drawn.rgba[:, :3])

        color = jnp.array(self.background.color)
        behind = jnp.where(progress >= self.background.random_from, for_color, color)
        alpha = drawn.rgba[:, 3:]
        target = drawn.rgba[:, :3] * alpha + behind * (1 - alpha)
        rgb, depth, opacity = trace.rendered.over(behind)
        losses = {"color": ((rgb - target) ** 2).mean(axis=-1), **(trace.losses or {})}
        if trace.coarse:
            losses["color_coarse"] = ((trace.coarse.over(behind).rgb - target) ** 2).mean(axis=-1)
        losses["point_depth"] = jnp.zeros(len(ids))
        if pixels.sightings:
            places = jax.lax.stop_gradient(trace.distances)
            missed = sightings.depth_loss(trace.weights, places, drawn.point, drawn.is_seen)
            too_near = sightings.free_space_loss(trace.weights, places, drawn.clear)
            losses["point_depth"] = (missed + too_near) * (progress < sightings.UNTIL)
        unit = self.method.space.radius
        depth, distances = jax.tree.map(lambda length: unit * length, (depth, trace.distances))
        batch = Batch(rgb, target, depth, opacity, trace.weights, distances, progress)
        losses |= {name: loss(batch) for name, loss in self.own_losses.items()}

        counts = drawn.usable & trace.complete & (ids < self.rays(1))
        found: dict[str, PyTree] = {
            "losses": self.in_use(losses),
            "rgb": trace.rendered.over(color).rgb,
            "importance": jnp.where(counts, drawn.importance, 0),
            "tile": jnp.where(counts, drawn.tile, state.errors.size),
            "visits": trace.visits,
        }
        return self.weighted(losses), found["importance"] ** batches.CORRECTION, found

    def draw(
        self, state: State, pixels: Pixels, step: Array, progress: Array, ids: Int[Array, "rays"]
    ) -> tuple[Drawn, Float[Array, "rays 3"], Noise]:
        """The rays' pixels, and random numbers for their backgrounds and for the method."""
        # A ray's numbers depend on the seed, the step and its id: not on its chunk or its device.
        method, config = self.method, self.method.config
        picks = 0 if method.takes_patches else batches.DRAWS
        key = jax.random.fold_in(jax.random.key(config.seed), step)
        shape = (picks + 3 + method.draws,)
        noise = jax.vmap(lambda ray: jax.random.uniform(jax.random.fold_in(key, ray), shape))(ids)
        for_pixel, for_color, for_method = jnp.split(noise, [picks, picks + 3], 1)
        if method.takes_patches:
            whole = method.block, self.rays(1) // method.block
            return batches.draw_patch(pixels, whole, key, step, ids), for_color, for_method
        aimed = (ids % sightings.EVERY == 0) & (progress < sightings.UNTIL)
        drawn = batches.draw_pixels(pixels, state.errors, config.focus, for_pixel, aimed)
        return drawn, for_color, for_method

    def parameter_loss(self, params: PyTree) -> tuple[Float[Array, ""], Figures]:
        losses = self.method.parameter_losses(params)
        return self.weighted(losses), self.in_use(losses)

    def in_use(self, losses: dict[str, Array]) -> dict[str, Array]:
        return {name: values for name, values in losses.items() if name in self.weights}

    def weighted(self, losses: dict[str, Array]) -> Array:
        terms = [self.weights[name] * losses[name] for name in losses if self.weights.get(name)]
        return sum(terms, jnp.zeros_like(losses.get("color", 0.0)))

    def gradient(
        self, state: State, pixels: Pixels, step: Array, progress: Array
    ) -> tuple[Float[Array, ""], PyTree, dict[str, PyTree]]:
        """The mean loss of a step's rays, its gradients for the parameters and the corrections, and
        what each ray found."""

        def on_each_device(ids: Array, state: State, *others: Any) -> PyTree:
            def loss_fn(learned: PyTree, ids: Array) -> PyTree:
                variables = state.variables | {"params": learned[0]}
                current = state._replace(variables=variables, corrections=learned[1])
                return self.ray_losses(current, *others, ids)  # type: ignore[call-arg]

            options: dict[str, Any] = {"has_weights": True, "has_aux": True}
            options["axis_name"] = "rays" if self.mesh.size > 1 else None  # even alone, it copies
            both = state.variables["params"], state.corrections
            (loss, found), gradient = average_gradients(loss_fn, both, ids, self.chunk, **options)
            return loss, gradient, found

        # With check_vma on, JAX would sum the gradient over the devices in every chunk.
        same, split = PartitionSpec(), PartitionSpec("rays")
        specs: dict[str, Any] = {"in_specs": (split, *[same] * 4), "out_specs": (same, same, split)}
        on_all_devices = jax.shard_map(on_each_device, mesh=self.mesh, check_vma=False, **specs)
        ids = jnp.arange(self.rays(self.mesh.size * self.method.block))
        return on_all_devices(ids, state, pixels, step, progress)

    def rays(self, multiple: int) -> int:
        """The rays of a step, filled up to a multiple. Those that are added have no weight."""
        return -(-(self.method.config.rays_per_step or 0) // multiple) * multiple

    def optimizer(self, params: PyTree) -> optax.GradientTransformation:
        return grouped_optimizer(self.method.config, params, self.method.tables, self.method.rates)

    def start(self, tiles: tuple[int, int, int], seeds: PyTree = None) -> State:
        variables = self.method.init(jax.random.key(self.method.config.seed))
        if seeds is not None:
            variables = self.method.start_from(variables, jax.tree.map(jnp.asarray, seeds))
        params, corrections = variables["params"], self.calibration.start()
        optimizer = self.optimizer(params).init(params)
        calibrator = refinement.ADAM.init(corrections) if corrections else ()
        return State(variables, optimizer, jnp.full(tiles, 0.1), corrections, calibrator)

    def grow(self, state: State, stage: Array) -> State:
        """Enter a later stage. A grid's optimizer starts afresh: it knew only the old cells."""
        variables = self.method.grow(state.variables, stage)
        params = variables["params"]
        if self.method.keeps_optimizer:
            return state._replace(variables=variables)
        return state._replace(variables=variables, optimizer=self.optimizer(params).init(params))


def figures_of(found: dict[str, PyTree]) -> Figures:
    """Each loss's mean, as it enters the total. And the PSNR and contrast over all pixels alike."""

    def mean(values: Float[Array, "rays ..."], power: float = 1.0) -> Array:
        weights = found["importance"] ** power
        return (values.T * weights).sum(axis=-1) / (weights.sum() + 1e-20)

    losses, rgb = found["losses"], found["rgb"]
    figures = {name: mean(values, batches.CORRECTION) for name, values in losses.items()}
    for name in losses.keys() & {"color", "color_coarse"}:
        figures[name.replace("color", "psnr")] = -10 * jnp.log10(mean(losses[name]) + 1e-10)
    return figures | {"contrast": mean(jnp.abs(rgb - mean(rgb))).sum()}
