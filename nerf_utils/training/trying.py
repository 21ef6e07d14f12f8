"""Tries the user's own code on made-up inputs, before any training.

That finds its mistakes while a message can still name them. It also gives the `Program` by which a
run recognises the code later.
"""

import hashlib
import itertools
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PyTree

from ..core.cameras import Rays
from ..errors import NerfError
from ..methods.base import Method, Variables
from ..methods.custom.module import apply_module, fixed_arguments, init_module
from ..methods.tracing import Trace, for_each
from ..methods.windows import window_of
from ..runs.programs import Program, describe
from .losses import Batch, Loss, Regularizer, field_for_regularizer

SAMPLES = 32  # on a made-up ray
MOMENTS = np.linspace(0, 1, 11)  # of a run, at which a loss is tried: it may fade in or out


@contextmanager
def blamed(culprit: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the user's code may raise anything
        said = str(error) if isinstance(error, NerfError) else repr(error)
        raise NerfError(f"{culprit}, under jit, raised {said}") from error


def total(tree: PyTree) -> Float[Array, ""]:
    return sum((jnp.sum(leaf, dtype=float) for leaf in jax.tree.leaves(tree)), jnp.zeros(()))


def trace_some(method: Method, variables: Variables) -> Trace:
    """A few pixels of the first photo, as in training."""
    camera = method.space.to_unit(method.scene.cameras[0]).resized(method.block, 5)
    count = camera.width * camera.height
    rays: Any = window_of(camera, (0, 0), (camera.width, camera.height))
    if not method.rasterizes:
        rays = Rays(*(part.reshape(count, 3) for part in camera.rays()))
    noise = jnp.full((count, method.draws), 0.5)
    return method.trace(variables, rays, noise, **for_each(count, method.inputs_at(0)))


def trace_shapes(method: Method) -> Trace:
    return jax.eval_shape(lambda key: trace_some(method, method.init(key)), jax.random.key(0))


def model_program(module: nn.Module) -> Program:
    """How it starts, and what it then answers at fixed points."""

    def results(arguments: tuple) -> PyTree:
        variables = init_module(module, jax.random.key(0))
        return variables["params"], apply_module(module, variables, *arguments[0], **arguments[1])

    def gradient(arguments: tuple) -> PyTree:
        def output(params: PyTree) -> Array:
            current = variables | {"params": params}
            return total(apply_module(module, current, *arguments[0], **arguments[1]))

        variables = init_module(module, jax.random.key(0))
        return jax.grad(output)(variables["params"])

    return describe(results, gradient, fixed_arguments(module, 512))


def scrambled(variables: Variables, key: Array) -> Variables:
    """As if trained. At the start no splat lives, and so no rule for them would have any effect."""

    def scramble(array: Array, low: float, high: float) -> Array:
        if not jnp.issubdtype(array.dtype, jnp.floating):
            return array
        return jax.random.uniform(
            jax.random.fold_in(key, next(count)), array.shape, array.dtype, low, high
        )

    count = itertools.count()
    others = jax.tree.map(lambda array: scramble(array, 0.5, 1.5), variables)
    return others | {
        "params": jax.tree.map(lambda array: scramble(array, -6, 3), variables["params"])
    }


def method_program(method: Method, like: Trace) -> Program:
    """How it starts, grows, draws and learns. What `seeds` does in NumPy can't be traced."""
    stages = [method.stage(progress) for progress in np.linspace(0, 1, 101)]
    names = "loss_weights", "rates", "tables", "keeps_optimizer", "random_from", "tuning"
    constants = repr([stages, *(getattr(method, name, None) for name in names)])
    digest = list(hashlib.sha256(constants.encode()).digest())

    def results(key: Array) -> PyTree:
        first = method.init(key)
        variables = scrambled(first, key)
        params = variables["params"]
        stepped = method.after_step(
            variables, jax.tree.map(jnp.zeros_like, like.visits), jnp.int32(0), params
        )
        grown = method.grow(stepped, jnp.int32(stages[-1]))
        if jax.tree.map(jnp.shape, grown) != jax.tree.map(jnp.shape, first):
            raise NerfError("`after_step` and `grow` must keep all the variables, and their shapes")
        penalties = method.parameter_losses(params)
        check_method_losses(method, [*like.losses, *penalties], has_coarse=like.coarse is not None)
        return jnp.array(digest), first, grown, penalties

    def gradient(key: Array) -> PyTree:
        def output(params: PyTree) -> Array:
            trace = trace_some(method, variables | {"params": params})
            return total((trace.rendered, trace.coarse, trace.extras, trace.losses))

        variables = method.init(key)
        return jax.value_and_grad(output)(variables["params"])

    return describe(results, gradient, jax.random.key(0))


def check_method_losses(method: Method, returned: list[str], has_coarse: bool) -> None:
    """One with no weight would be dropped, and a weight with no loss would have no effect."""
    weighted = sorted(method.loss_weights.keys() - {*method.photo_losses, "point_depth"})
    returned = sorted([*returned, "color_coarse"] if has_coarse else returned)
    if weighted != returned:
        raise NerfError(
            f"`loss_weights` has {weighted}, but `trace` and `parameter_losses` return {returned}"
        )


def regularizer_program(name: str, regularizer: Regularizer, method: Method) -> Program:
    def value(params: PyTree, variables: Variables, key: Array) -> Array:
        field = field_for_regularizer(method, variables | {"params": params})
        result = regularizer(field, params, key)
        if (shape := getattr(result, "shape", type(result).__name__)) != ():
            raise NerfError(f"an error: it must give one number, and gave {shape}")
        return result.astype(float)

    def at_start(function: Any) -> Any:
        return lambda key: function((variables := method.init(key))["params"], variables, key)

    with blamed(f"The regularizer {name!r}"):
        return describe(at_start(value), at_start(jax.grad(value)), jax.random.key(0))


def made_up_batch(like: Trace, side: int | None, rows: int, progress: float) -> Batch:
    """Clear rays and solid ones, near samples and far ones: the same for ever.

    It has the extras of `like`, and so many rays, or patches of this side.
    """
    leading = (rows, side, side) if side else (rows,)

    def numbers(seed: int, *shape: int) -> np.ndarray:
        spread = np.arange(1, math.prod(leading + shape) + 1) ** 2 * np.sqrt(seed) % 1
        return spread.reshape(leading + shape)

    def extra(shaped: Any) -> np.ndarray:
        shape = (SAMPLES, *shaped.shape[2:]) if has_samples else shaped.shape[1:]
        return numbers(17, *shape).astype(shaped.dtype)

    has_samples = like.weights is not None
    opacity = numbers(11)
    shares = numbers(2, SAMPLES) / numbers(2, SAMPLES).sum(axis=-1, keepdims=True)
    distances = numbers(3, SAMPLES).cumsum(axis=-1) * numbers(13, 1)
    depth = (shares * distances).sum(axis=-1)
    samples = [shares * opacity[..., None], distances] if has_samples else [None, None]
    parts = [numbers(5, 3), numbers(7, 3), depth, opacity, *samples, progress]
    parts = jax.tree.map(lambda part: np.asarray(part, np.float32), parts)
    return Batch._make([*parts, jax.tree.map(extra, like.extras)])


def check_loss(name: str, loss: Loss, like: Trace, side: int | None) -> None:
    it = f"The loss {name!r}"
    if like.weights is None:
        it += " has no weights or distances to read with this method, and"
    with blamed(it):
        call = jax.jit(lambda batch: loss(batch))
        few, many = ([call(made_up_batch(like, side, n, at)) for at in MOMENTS] for n in (7, 31))

    row, rows = ("patch", "patches") if side else ("ray", "rays")
    if (shape := getattr(few[0], "shape", type(few[0]).__name__)) != (7,):
        raise NerfError(
            f"The loss {name!r} must give one number for each {row}. For 7 {rows} it gave {shape}"
        )
    among_many, alone = (np.nan_to_num(np.asarray(part, float)) for part in (many, few))
    if not np.allclose(alone, among_many[:, :7], rtol=1e-3, atol=1e-4 * np.abs(alone).max()):
        raise NerfError(
            f"The loss {name!r} mixes {rows}, so the chunk's size would change it. Never sum or "
            "average along the first axis. To compare neighbouring pixels, set patch"
        )


def loss_program(name: str, loss: Loss, like: Trace, side: int | None) -> Program:
    def over_a_run(batches: Batch) -> Float[Array, "moments rays"]:
        return jax.lax.map(loss, batches).astype(float)

    def summed(learned: Batch, batches: Batch) -> Float[Array, ""]:
        return over_a_run(learned._replace(target=batches.target, progress=batches.progress)).sum()

    def gradient(batches: Batch) -> Batch:
        return jax.grad(summed, allow_int=True)(batches, batches)

    check_loss(name, loss, like, side)
    batches = [made_up_batch(like, side, 31, progress) for progress in MOMENTS]
    return describe(over_a_run, gradient, jax.tree.map(lambda *parts: np.stack(parts), *batches))


def unread_extras(losses: Mapping[str, Loss], like: Trace, side: int | None) -> list[str]:
    """Those that no operation of any loss takes as an input."""
    batch = made_up_batch(like, side, 7, 0)

    def all_losses(extras: dict[str, Array]) -> Array:
        return total(
            [loss(jax.device_put(batch)._replace(extras=extras)) for loss in losses.values()]
        )

    program = jax.make_jaxpr(all_losses)(batch.extras).jaxpr
    read = {id(value) for operation in program.eqns for value in operation.invars}
    given = zip(sorted(batch.extras), program.invars, strict=True)
    return [name for name, value in given if id(value) not in read]
