"""The usual ways to try out a function: on some arguments, under `jit`, and under `grad`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from .checking import Exercise, Parts, Trial, Wrong

NOT_COMPILED = (
    "The values are right, but it doesn't work under `jit`, where arrays have a shape and no "
    "values. Use `jnp` in place of `np`, and `jnp.where` in place of `if`. ({})"
)
SHAPE_FROM_DATA = (
    "The values are right, but it doesn't work under `jit`, where no shape may depend on the data. "
    "A mask as an index does that, and so does `jnp.nonzero` or `jnp.where(mask)` without `size=`."
)
KEEPS_ALL = "The values are right, but every chunk's activations are kept. Where is the remat?"
REDOES_ALL = "The remat is around the whole map, so the backward pass rebuilds all chunks at once."
UNROLLED = "The values are right, but a Python loop is unrolled. Use `jax.lax.map` or `scan`."


def some(*shape: int, low: float = 0.0, high: float = 1.0, seed: int = 0) -> np.ndarray:
    """Numbers with no pattern or symmetry, through which a wrong answer could slip."""
    return np.random.default_rng([seed, *shape]).uniform(low, high, shape).astype(np.float32)


class Key(int):
    """Among a trial's arguments, the JAX key with this seed."""


def on_device(arguments: Sequence[Any]) -> list[Any]:
    def convert(leaf: Any) -> Any:
        if isinstance(leaf, Key):
            return jax.random.key(int(leaf))
        return jnp.asarray(leaf) if isinstance(leaf, np.ndarray) else leaf

    return jax.tree.map(convert, list(arguments))


def of_arrays(answer: Callable[..., Any], arguments: Sequence[Any]) -> tuple[Any, list[Any]]:
    """`answer` as a function of just the arrays among its arguments, and those arrays."""
    leaves, structure = jax.tree.flatten(on_device(arguments))
    arrays = [leaf if isinstance(leaf, jax.Array) else None for leaf in leaves]

    def function(arrays: list[Any]) -> Any:
        merged = [old if new is None else new for old, new in zip(leaves, arrays, strict=True)]
        return answer(*jax.tree.unflatten(structure, merged))

    return function, arrays


def called(cases: Sequence[Sequence[Any]], parts: Sequence[str] = (), in_jax: bool = True) -> Trial:
    """Call an answer with each list of arguments. `parts` names the results that it must return."""

    def trial(answer: Callable[..., Any]) -> Any:
        fresh = on_device if in_jax else lambda case: [*map(copied, case)]
        results = [answer(*fresh(case)) for case in cases]
        if not parts:
            return results
        if not all(isinstance(got, tuple | list) and len(got) == len(parts) for got in results):
            raise Wrong(f"Return {len(parts)} things: {', '.join(parts)}.")
        return Parts(zip(parts, zip(*results, strict=True), strict=True))

    return trial


def copied(value: Any) -> Any:
    return value.copy() if isinstance(value, np.ndarray) else value


def compiled(arguments: Sequence[Any]) -> Trial:
    def trial(answer: Callable[..., Any]) -> Any:
        function, arrays = of_arrays(answer, arguments)
        try:
            return Parts({"the result under `jit`": jax.jit(function)(arrays)})
        except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
            if isinstance(error, jax.errors.JAXIndexError) or "size argument" in str(error):
                raise Wrong(SHAPE_FROM_DATA) from error
            raise Wrong(NOT_COMPILED.format(type(error).__name__)) from error

    return trial


def differentiated(arguments: Sequence[Any], inputs: Mapping[str, int]) -> Trial:
    """The gradient of a mix of all the results. `inputs` names the arguments, by position."""

    def trial(answer: Callable[..., Any]) -> Any:
        def mixed(varied: dict[str, Any]) -> jax.Array:
            given = on_device(arguments)
            for name, place in inputs.items():
                given[place] = varied[name]
            results = jax.tree.leaves(answer(*given))
            return jnp.stack([jnp.sum(x * some(*jnp.shape(x), seed=9)) for x in results]).sum()

        start = {name: on_device(arguments)[place] for name, place in inputs.items()}
        slopes = jax.jit(jax.grad(mixed))(start)
        return Parts({f"the gradient with respect to {name}": slopes[name] for name in inputs})

    return trial


def jax_exercise(
    right: Callable[..., Any],
    cases: Sequence[Sequence[Any]],
    mistakes: Mapping[str, Any],
    parts: Sequence[str] = (),
    gradients: Mapping[str, int] | None = None,
    **options: Any,
) -> Exercise:
    """A function that must give the right values, compile, and pass the right gradients back."""
    then = [compiled(cases[0]), *([differentiated(cases[0], gradients)] if gradients else [])]
    then += options.pop("then", [])
    options = {"rtol": 1e-3, "atol": 1e-5} | options
    return Exercise(right, mistakes, called(cases, parts), then, **options)


def with_known_weights(module: Any, layers: Sequence[tuple[int, int]], *inputs: Any) -> Any:
    """Apply a Flax module of dense layers, whose weights depend on their shapes and on their turn.

    So the layers may have any names, lie in any sub-modules, and be made in any order.
    """
    shapes: list[tuple[int, int]] = []
    places: dict[tuple[str, ...], int] = {}  # by a layer's path, since one may be used twice

    def known(call: Any, args: Any, kwargs: Any, context: Any) -> Any:
        if not isinstance(context.module, nn.Dense) or context.method_name != "__call__":
            return call(*args, **kwargs)
        x = args[0] if args else kwargs["inputs"]
        shape = x.shape[-1], context.module.features
        if context.module.path not in places:
            places[context.module.path] = shapes.count(shape)
            shapes.append(shape)
        seed = places[context.module.path]
        kernel = some(*shape, low=-1, seed=seed) * 2.5 / shape[0] ** 0.5
        bias = some(*shape, low=-0.4, high=0.6, seed=seed + 50)[0]
        return x @ kernel + context.module.use_bias * bias

    with nn.intercept_methods(known):
        results, _ = module.init_with_output(jax.random.key(0), *on_device(inputs))
    if sorted(shapes) != sorted(layers):
        sizes = {name: getattr(module, name) for name in ("depth", "width")}
        given = " and ".join(f"of shape {np.shape(array)}" for array in inputs)
        raise Wrong(
            f"With {sizes}, and inputs {given}, the `nn.Dense` layers' (inputs, outputs) should be "
            f"{list(layers)}. Yours are {shapes}."
        )
    return results


def check_memory(fn: Callable[..., jax.Array], inputs: Any, rows: int) -> None:
    """`fn(weights, inputs)` has a layer of `weights`. Its gradient mustn't keep it all."""
    # This is only compiled. It is wide, so that cuBLAS's workspace of 32 MiB is small beside it.
    weights = jax.ShapeDtypeStruct((3, 2**14), np.float32)
    activations = rows * weights.shape[-1]
    kept = jax.eval_shape(lambda w, x: jax.vjp(lambda w: fn(w, x), w)[1], weights, inputs)
    if sum(np.size(leaf) for leaf in jax.tree.leaves(kept)) >= activations:
        raise Wrong(KEEPS_ALL)
    gradient = jax.jit(jax.grad(lambda w, x: fn(w, x).sum()))
    if len(jax.make_jaxpr(fn)(weights, inputs).eqns) > 500:
        raise Wrong(UNROLLED)
    memory = gradient.lower(weights, inputs).compile().memory_analysis()
    if memory and memory.temp_size_in_bytes >= 4 * activations:
        raise Wrong(REDOES_ALL)
