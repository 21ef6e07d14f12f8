"""One training step: draw pixels, correct their cameras, render, add up the losses, and update.

The rays are shared out among the devices, each device works through its share in chunks, and the
gradients are summed over the devices once. Every function here is pure. Read from the top:
`step` calls `gradient`, which calls `ray_losses` for each chunk, which calls `draw`. For splats,
window_step.py replaces those last two.
"""

import math
import zlib
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from ..core.gradients import average_gradients
from ..methods.base import Method, Variables
from ..methods.tracing import Noise, Trace
from ..runs.calibration import Calibration, Corrections, zero_corrections
from . import batches, depth_prior, patches, refinement
from .batches import Background, Drawn, Pixels
from .losses import Batch, Loss, Regularizer, field_for_regularizer
from .optimizers import grouped_optimizer, rate_factor

PyTree = Any
Figures = dict[str, Array]  # a row of the history


class State(NamedTuple):
    """All that changes in training, on the devices."""

    variables: Variables
    optimizer: optax.OptState
    corrections: Corrections  # to the photos' poses and exposure, if they are refined
    calibrator: optax.OptState  # their own optimizer, which lasts through the stages
    errors: Float[Array, "views rows columns"]  # of each tile of each view, when it was last drawn
    view_errors: Float[Array, "views 2"]  # by which the photos that fit worst are named


class Found(NamedTuple):
    """What each ray of a step found, besides its part of the gradient."""

    losses: dict[str, Float[Array, "rays"]]  # before their weights
    rgb: Float[Array, "rays pixels 3"]  # a ray has one pixel, and a strip of a window has more
    importance: Float[Array, "rays"]  # its pixel's importance weight, or 0 if it doesn't count
    weight: Float[Array, "rays"]  # in the mean of the losses
    view: Int[Array, "rays"]
    tile: Int[Array, "rays"]
    visits: Array | None = None


@dataclass(frozen=True, eq=False)
class Trainer:
    method: Method
    background: Background
    mesh: Mesh  # with one axis, "rays"
    own_losses: dict[str, Loss]
    loss_weights: dict[str, float]  # of every loss and regularizer that is in use, by name
    calibration: Calibration
    chunk: int | None = None  # a whole number of the method's groups
    regularizers: dict[str, Regularizer] = field(default_factory=dict)
    shrink: float = 1.0  # of a window's sides: see `Method.shrink`

    def step(
        self, state: State, pixels: Pixels, step: Array, progress: Array
    ) -> tuple[State, Figures]:
        method = self.method
        params = state.variables["params"]
        with jax.named_scope("ray_losses"):
            loss, (of_rays, of_corrections), found = self.gradient(state, pixels, step, progress)
        with jax.named_scope("regularize"):
            of_penalty, penalties = jax.grad(self.penalty, has_aux=True)(params, state, step)

        with jax.named_scope("update"):
            gradient = optax.tree.add(of_rays, of_penalty)
            updates, optimizer = self.optimizer(params).update(gradient, state.optimizer, params)
            rate = rate_factor(method.config, step, progress)
            params = optax.apply_updates(params, optax.tree.scale(rate, updates))
            corrections, calibrator = refinement.refine(
                self.calibration,
                state.corrections,
                state.calibrator,
                of_corrections,
                rate,
                progress,
                in_turn=method.rasterizes,
            )

        with jax.named_scope("after_step"):
            # Rays that only fill a device up leave no mark, or devices would change the result.
            found = jax.tree.map(lambda rows: rows[: self.batch(devices=1)[0]], found)
            variables = state.variables | {"params": params}
            variables = method.after_step(variables, found.visits, step, of_rays)
            color = found.losses["color"]
            errors = state.errors
            if method.config.focus:
                errors = batches.update_errors(errors, found.tile, jnp.sqrt(color))
            view_errors = batches.update_view_errors(
                state.view_errors, found.view, color, found.importance
            )

        state = State(variables, optimizer, corrections, calibrator, errors, view_errors)
        return state, {"loss": loss, **figures_of(found), **penalties}

    def gradient(
        self, state: State, pixels: Pixels, step: Array, progress: Array
    ) -> tuple[Float[Array, ""], tuple[PyTree, Corrections], Found]:
        """The rays' mean loss, and its gradients for the parameters and for the corrections."""
        count, chunk = self.batch(self.mesh.size)

        def on_each_device(
            ids: Int[Array, "rays"], state: State, pixels: Pixels, step: Array, progress: Array
        ) -> PyTree:
            def loss_fn(learned: tuple[PyTree, Corrections], ids: Array) -> PyTree:
                params, corrections = learned
                variables = state.variables | {"params": params}
                current = state._replace(variables=variables, corrections=corrections)
                return self.ray_losses(current, pixels, step, progress, ids)

            (loss, found), gradient = average_gradients(
                loss_fn,
                (state.variables["params"], state.corrections),
                ids,
                chunk,
                has_weights=True,
                has_aux=True,
                axis_name="rays" if self.mesh.size > 1 else None,  # a sum over one device copies
            )
            return loss, gradient, found

        same = PartitionSpec()
        split = PartitionSpec("rays")
        on_all_devices = jax.shard_map(
            on_each_device,
            mesh=self.mesh,
            in_specs=(split, same, same, same, same),
            out_specs=(same, same, split),
            check_vma=False,  # or JAX would sum the gradient over the devices in every chunk
        )
        # A ray is only its number until `draw`, so numbers are all that has to be shared out.
        return on_all_devices(jnp.arange(count), state, pixels, step, progress)

    def batch(self, devices: int) -> tuple[int, int | None]:
        """How many rays there are to share out among so many devices, and how many in a chunk."""
        return self.rays(devices * self.method.group), self.chunk

    def ray_losses(
        self, state: State, pixels: Pixels, step: Array, progress: Array, ids: Int[Array, "rays"]
    ) -> tuple[Float[Array, "rays"], Float[Array, "rays"], Found]:
        """The loss and the weight of each of these rays of a step, and what else they found."""
        with jax.named_scope("draw"):
            pixels = self.corrected(pixels, state)
            drawn, random_color, noise = self.draw(state, pixels, step, progress, ids)
            inputs = self.method.inputs_at(pixels.number[drawn.view], pixels.time[drawn.view])

        with jax.named_scope("trace"):
            trace = self.method.trace(state.variables, drawn.rays, noise, **inputs)
            if "exposure" in state.corrections:
                gain = jnp.exp(self.calibration.log_gains(state.corrections))[drawn.view]
                trace = refinement.exposed(trace, gain, drawn.rgba[:, :3])

        with jax.named_scope("losses"):
            color = jnp.array(self.background.color)
            behind = jnp.where(progress >= self.background.random_from, random_color, color)
            counts = drawn.usable & trace.complete
            losses = self.losses_of(trace, drawn, behind, counts, progress)

        importance = jnp.where(counts, drawn.importance, 0)
        found = Found(
            losses=self.in_use(losses),
            rgb=trace.rendered.over(color).rgb[:, None],
            importance=importance,
            weight=importance**batches.CORRECTION,
            view=drawn.view,
            tile=jnp.where(counts, drawn.tile, state.errors.size),
            visits=trace.visits,
        )
        return self.weighted(losses), found.weight, found

    def corrected(self, pixels: Pixels, state: State) -> Pixels:
        if "poses" not in state.corrections:
            return pixels
        return pixels._replace(world_from_camera=self.calibration.poses(state.corrections))

    def draw(
        self, state: State, pixels: Pixels, step: Array, progress: Array, ids: Int[Array, "rays"]
    ) -> tuple[Drawn, Float[Array, "rays 3"], Noise]:
        """The rays' pixels, and random numbers for their backgrounds and for the method."""
        method = self.method
        config = method.config
        for_pixel, for_color, for_method = self.random_numbers(step, ids)
        if config.patch:  # the rays of a patch share their place and their background
            places = patches.places_of(method, ids)
            for_pixel, for_color, _ = self.random_numbers(step, places.first)

        may_aim = progress < depth_prior.UNTIL
        if config.patch:
            aimed = may_aim & (places.first // config.patch**2 % depth_prior.EVERY == 0)
            patch = config.patch, places.offset
            drawn = batches.draw_pixels(pixels, state.errors, config.focus, for_pixel, aimed, patch)
            drawn = drawn._replace(usable=drawn.usable & places.is_used)
        else:
            aimed = may_aim & (ids % depth_prior.EVERY == 0)
            drawn = batches.draw_pixels(pixels, state.errors, config.focus, for_pixel, aimed)
        drawn = drawn._replace(usable=drawn.usable & (ids < self.wanted_rays()))
        return drawn, for_color, for_method

    def random_numbers(self, step: Array, ids: Int[Array, "rays"]) -> list[Noise]:
        """For each ray: some to choose its pixel, a colour for its background, and the method's.

        They depend on the seed, the step and the ray, and not on its chunk or its device.
        """
        for_pixel = batches.DRAWS
        for_color = 3
        shape = (for_pixel + for_color + self.method.draws,)
        keys = jax.vmap(jax.random.fold_in, (None, 0))(self.key(step), ids)
        numbers = jax.vmap(lambda key: jax.random.uniform(key, shape))(keys)
        return jnp.split(numbers, [for_pixel, for_pixel + for_color], axis=1)

    def losses_of(
        self,
        trace: Trace,
        drawn: Drawn,
        behind: Float[Array, "rays 3"],
        counts: Bool[Array, "rays"],
        progress: Array,
    ) -> dict[str, Float[Array, "rays"]]:
        """Every loss of every ray, before its weight. "color" is equation 6 of the NeRF paper."""
        alpha = drawn.rgba[:, 3:]
        target = drawn.rgba[:, :3] * alpha + behind * (1 - alpha)
        losses = {"color": ((trace.rendered.over(behind).rgb - target) ** 2).mean(axis=-1)}
        if trace.coarse:
            losses["color_coarse"] = ((trace.coarse.over(behind).rgb - target) ** 2).mean(axis=-1)

        losses["point_depth"] = jnp.zeros(len(counts))
        if drawn.point is not None and trace.weights is not None:
            places = jax.lax.stop_gradient(trace.distances)
            missed = depth_prior.depth_loss(trace.weights, places, drawn.point, drawn.is_seen)
            too_near = depth_prior.free_space_loss(trace.weights, places, drawn.clear)
            losses["point_depth"] = (missed + too_near) * (progress < depth_prior.UNTIL)
        return losses | self.other_losses(trace, target, behind, counts, progress)

    def other_losses(
        self,
        trace: Trace,
        target: Float[Array, "rays 3"],
        behind: Float[Array, "#rays 3"],
        counts: Bool[Array, "rays"],
        progress: Array,
    ) -> dict[str, Float[Array, "rays"]]:
        """Those that the method traced, and the user's own."""
        losses = dict(trace.losses)
        rgb, depth, opacity = trace.rendered.over(behind)
        unit = self.method.space.radius  # the user's losses work in the file's units
        depth, distances = jax.tree.map(lambda length: unit * length, (depth, trace.distances))
        progress = jnp.asarray(progress)
        batch = Batch(rgb, target, depth, opacity, trace.weights, distances, progress, trace.extras)
        for name, loss in self.own_losses.items():
            if self.method.config.patch:
                losses[name] = patches.patch_loss(self.method, loss, batch, counts)
            else:
                losses[name] = loss(batch)
        return losses

    def penalty(
        self, params: PyTree, state: State, step: Array
    ) -> tuple[Float[Array, ""], Figures]:
        """The sum of the losses that depend on no ray, and each of them before its weight."""
        losses = dict(self.method.parameter_losses(params))
        current = field_for_regularizer(self.method, state.variables | {"params": params})
        for name, regularizer in self.regularizers.items():
            key = jax.random.fold_in(self.key(step), zlib.crc32(name.encode()))
            losses[name] = regularizer(current, params, key).astype(float)
        return self.weighted(losses), self.in_use(losses)

    def in_use(self, losses: dict[str, Array]) -> dict[str, Array]:
        return {name: values for name, values in losses.items() if name in self.loss_weights}

    def weighted(self, losses: dict[str, Array]) -> Array:
        terms = [
            self.loss_weights[name] * losses[name] for name in losses if self.loss_weights.get(name)
        ]
        return sum(terms, jnp.zeros_like(losses.get("color", 0.0)))

    def key(self, step: Array) -> PRNGKeyArray:
        return jax.random.fold_in(jax.random.key(self.method.config.seed), step)

    def rays(self, multiple: int) -> int:
        """The rays of a step, filled up to a multiple."""
        return math.ceil((self.method.config.rays_per_step or 0) / multiple) * multiple

    def wanted_rays(self) -> int:
        """Those that have a weight: `rays_per_step`, or as many more as make whole patches."""
        return self.rays(self.method.group if self.method.config.patch else 1)

    def optimizer(self, params: PyTree) -> optax.GradientTransformation:
        return grouped_optimizer(self.method.config, params, self.method.tables, self.method.rates)

    def start(self, tiles: tuple[int, int, int], seeds: PyTree = None) -> State:
        variables = self.method.init(jax.random.key(self.method.config.seed))
        if seeds is not None:
            variables = self.method.with_seeds(variables, jax.tree.map(jnp.asarray, seeds))
        params = variables["params"]
        corrections = zero_corrections(self.method.config, tiles[0])
        return State(
            variables,
            optimizer=self.optimizer(params).init(params),
            corrections=corrections,
            calibrator=refinement.ADAM.init(corrections) if corrections else (),
            errors=jnp.full(tiles, 0.1),
            view_errors=jnp.zeros((tiles[0], 2)),
        )

    def grow(self, state: State, stage: Array) -> State:
        """Enter a later stage. A grid's optimizer starts afresh: it knew only the old cells."""
        variables = self.method.grow(state.variables, stage)
        if self.method.keeps_optimizer:
            variables, optimizer = self.method.rearranged(variables, state.optimizer)
            return state._replace(variables=variables, optimizer=optimizer)
        params = variables["params"]
        return state._replace(variables=variables, optimizer=self.optimizer(params).init(params))


def figures_of(found: Found) -> Figures:
    """Each loss's mean, as it enters the total. And the PSNR and contrast over all pixels alike."""

    def mean(values: Float[Array, "rays ..."], weights: Array = found.importance) -> Array:
        return (values.T * weights).sum(axis=-1) / (weights.sum() + 1e-20)

    figures = {name: mean(values, found.weight) for name, values in found.losses.items()}
    for name in found.losses.keys() & {"color", "color_coarse"}:
        figures[name.replace("color", "psnr")] = -10 * jnp.log10(mean(found.losses[name]) + 1e-10)
    usual = mean(found.rgb.mean(axis=1))
    return figures | {"contrast": mean(jnp.abs(found.rgb - usual).mean(axis=1)).sum()}
