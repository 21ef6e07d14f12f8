"""One training step: shard the rays, chunk inside each shard, and reduce once."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Array, Float, Int

from ..gradients import average_gradients
from ..methods.method import Method, Variables
from ..scenes.scene import Color
from . import batches
from .batches import Pixels
from .config import Config
from .optimizers import grouped_optimizer, rate_factor

PyTree = Any
LONGEST_BURST = 512


class State(NamedTuple):
    """All that changes in training, on the devices."""

    variables: Variables
    optimizer: optax.OptState
    errors: Float[Array, "views rows columns"]


class Backdrop(NamedTuple):
    """What is put behind a ray in training: a colour, or noise where that is possible.

    In front of one colour, fog of that colour costs nothing. In front of noise it shows.
    """

    color: Color
    noisy_from: float  # the progress at which noise takes over; never, if more than 1
    crowding: float = 0.0  # the penalty for a ray that ends at its camera, short of the backdrop


@dataclass(frozen=True, eq=False)
class Trainer:
    """The pure functions of training. `session.py` compiles them."""

    config: Config
    method: Method
    backdrop: Backdrop
    mesh: Mesh  # with one axis, "rays"
    chunk: int | None = None  # a whole number of the method's blocks

    def start(self, tiles: tuple[int, int, int]) -> State:
        variables = self.method.init(jax.random.key(self.config.seed))
        return State(variables, self.fresh_optimizer(variables), jnp.full(tiles, 0.1))

    def grow(self, state: State, stage: Array) -> State:
        """Enter a later stage. The optimizer starts afresh: what it knew was about other cells."""
        variables = self.method.grow(state.variables, stage)
        return State(variables, self.fresh_optimizer(variables), state.errors)

    def fresh_optimizer(self, variables: Variables) -> optax.OptState:
        return grouped_optimizer(self.config, variables["params"]).init(variables["params"])

    def ray_losses(
        self, state: State, pixels: Pixels, step: Array, progress: Array, ids: Int[Array, "rays"]
    ) -> tuple[Float[Array, "rays"], Float[Array, "rays"], dict[str, PyTree]]:
        """The loss and the weight of each of these rays of a step, and what else they found."""
        # A ray's numbers depend on the seed, the step and its id: not on its chunk or its device.
        key = jax.random.fold_in(jax.random.key(self.config.seed), step)
        shape = (batches.DRAWS + 3 + self.method.draws,)
        noise = jax.vmap(lambda ray: jax.random.uniform(jax.random.fold_in(key, ray), shape))(ids)
        for_pixel, for_color, for_method = jnp.split(noise, [batches.DRAWS, batches.DRAWS + 3], 1)

        batch = batches.draw_batch(pixels, state.errors, self.config.focus, for_pixel)
        trace = self.method.trace(state.variables, batch.rays, for_method)
        color, noisy_from, crowding = self.backdrop
        behind = jnp.where(progress >= noisy_from, for_color, jnp.array(color))
        alpha = batch.rgba[:, 3:]
        target = batch.rgba[:, :3] * alpha + behind * (1 - alpha)
        errors = [((one.over(behind).rgb - target) ** 2).mean(axis=-1) for one in trace.passes]

        counts = batch.usable & trace.complete & (ids < (self.config.rays_per_step or 0))
        found = {
            "errors": jnp.stack(errors, axis=-1),
            "rgb": trace.passes[-1].over(jnp.array(color)).rgb,
            "rarity": jnp.where(counts, batch.rarity, 0),
            "tile": jnp.where(counts, batch.tile, state.errors.size),
            "visits": trace.visits,
        }
        weights = jnp.where(counts, batch.rarity**batches.CORRECTION, 0)
        penalty = trace.penalty + (crowding * trace.crowding if crowding else 0)
        return sum(errors[1:], errors[0]) + penalty, weights, found

    def gradient(
        self, state: State, pixels: Pixels, step: Array, progress: Array
    ) -> tuple[Float[Array, ""], PyTree, dict[str, PyTree]]:
        """The mean loss of a step's rays, its gradient, and what each ray found."""

        def on_each_device(
            state: State, pixels: Pixels, step: Array, progress: Array, ids: Array
        ) -> PyTree:
            def loss_fn(params: PyTree, ids: Array) -> PyTree:
                current = state._replace(variables=state.variables | {"params": params})
                return self.ray_losses(current, pixels, step, progress, ids)

            options: dict[str, Any] = {"has_weights": True, "has_aux": True}
            options["axis_name"] = "rays" if self.mesh.size > 1 else None  # even alone, it copies
            params = state.variables["params"]
            (loss, found), gradient = average_gradients(loss_fn, params, ids, self.chunk, **options)
            return loss, gradient, found

        # With check_vma on, JAX would sum the gradient over the devices in every chunk.
        same, split = PartitionSpec(), PartitionSpec("rays")
        on_all_devices = jax.shard_map(
            on_each_device,
            mesh=self.mesh,
            in_specs=(same, same, same, same, split),
            out_specs=(same, same, split),
            check_vma=False,
        )
        return on_all_devices(state, pixels, step, progress, jnp.arange(self.padded_rays))

    @property
    def padded_rays(self) -> int:
        """Rays with no weight fill the batch up, until each device has whole blocks."""
        assert self.config.rays_per_step is not None
        multiple = self.mesh.size * self.method.block
        return -(-self.config.rays_per_step // multiple) * multiple

    def step(
        self, state: State, pixels: Pixels, step: Array, progress: Array
    ) -> tuple[State, Float[Array, "figures"]]:
        """The next state; and the rays' contrast, the loss, and each pass's PSNR, last first."""
        params = state.variables["params"]
        loss, gradient, found = self.gradient(state, pixels, step, progress)
        gradient = optax.tree.add(gradient, jax.grad(self.method.regularizer)(params))

        rule = grouped_optimizer(self.config, params)
        updates, optimizer = rule.update(gradient, state.optimizer, params)
        updates = optax.tree.scale(rate_factor(self.config, step, progress), updates)
        variables = state.variables | {"params": optax.apply_updates(params, updates)}

        # Blocks that only fill a device up must leave no mark, or devices would change the result.
        block, rays = self.method.block, self.config.rays_per_step or 0
        found = jax.tree.map(lambda rows: rows[: -(-rays // block) * block], found)
        variables = self.method.observe(variables, found["visits"], step)
        errors = state.errors
        if self.config.focus:
            errors = batches.update_errors(errors, found["tile"], jnp.sqrt(found["errors"][:, -1]))

        # Weighting by rarity undoes the focus, so that these are means over all pixels alike.
        share = found["rarity"][:, None] / (found["rarity"].sum() + 1e-20)
        psnr = -10 * jnp.log10((share * found["errors"]).sum(axis=0) + 1e-10)
        contrast = (share * jnp.abs(found["rgb"] - (share * found["rgb"]).sum(axis=0))).sum()
        return State(variables, optimizer, errors), jnp.hstack([contrast, loss, psnr[::-1]])

    def burst(
        self, state: State, pixels: Pixels, first: Array, progress: Float[Array, "most"], n: Array
    ) -> tuple[State, Float[Array, "most figures"]]:
        """`n` steps in one call, which then asks the system for its working memory only once."""

        def step(index: Array, carry: tuple[State, Array]) -> tuple[State, Array]:
            state, row = self.step(carry[0], pixels, first + index, progress[index])
            return state, carry[1].at[index].set(row)

        figures = jnp.zeros((len(progress), 2 + self.method.passes))
        return jax.lax.fori_loop(0, n, step, (state, figures))
