"""A learner's own field: finding it, checking its shapes, and telling whether it has changed.

A run folder holds no code. So a checkpoint keeps the model's answers at some fixed points, and
whoever opens the checkpoint asks for them again.
"""

import ast
import re
from dataclasses import fields
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from ...errors import NerfError
from ...importing import import_named
from ...settings.values import check_names
from ..mlp import SOME_POINTS
from .method import without_occupancy

Model = nn.Module | type[nn.Module] | str
EXAMPLE = "my_field.py:MyField"
Answers = Float[np.ndarray, "points 4"]
PROBE = "probe"  # the name of the answers, among a checkpoint's arrays
POINTS = 512
# How far answers may differ, as a share of their deviation: another machine rounds differently.
ROUNDING = 0.01


def load_model(reference: str) -> tuple[Any, dict[str, Any]]:
    """From "FILE.py:NAME" or "FILE.py:NAME(levels=8)": what has that name, and the attributes."""
    call = re.fullmatch(r"(.*:\w+)\((.*)\)", reference)
    found = import_named(call[1] if call else reference, "model", EXAMPLE)
    try:
        given: Any = ast.parse(f"f(_=0, {call[2] if call else ''})", mode="eval").body
        changes = {word.arg: ast.literal_eval(word.value) for word in given.keywords[1:]}
    except (SyntaxError, ValueError, AttributeError):
        raise NerfError(f"Give attributes as in {EXAMPLE}(width=8), not {reference}") from None
    check_names(changes, getattr(found, "__dataclass_fields__", ()), "attribute of the model")
    return found, changes


def checked_model(model: Model) -> nn.Module:
    """The module, once it has been seen to give a density and a colour for each point."""
    found, changes = load_model(model) if isinstance(model, str) else (model, {})
    if not issubclass(found if isinstance(found, type) else type(found), nn.Module):
        raise NerfError(f"model must be a flax.linen.Module, not {found!r}")
    points = jnp.zeros(SOME_POINTS)
    promise = "take (points, directions) of shape (n, 3), and return (density, rgb)"
    try:
        module: nn.Module = found(**changes) if isinstance(found, type) else found.clone(**changes)
        variables = jax.eval_shape(module.init, jax.random.key(0), points, points)
        # As training calls it: with no random key, and with nothing mutable but the constants.
        apply = partial(module.apply, mutable="constants")
        outputs, _ = jax.eval_shape(apply, variables, points, points)
    except Exception as error:
        raise NerfError(f"The model must {promise}, but it raised {error!r}") from error
    shapes = [leaf.shape for leaf in jax.tree.leaves(outputs)]
    if not isinstance(outputs, tuple | list) or shapes != [SOME_POINTS[:1], SOME_POINTS]:
        raise NerfError(
            f"The model must {promise} of shapes (n,) and (n, 3). "
            f"For n = {len(points)} it returned {' and '.join(map(str, shapes))}"
        )
    if not variables.get("params"):
        raise NerfError("The model has no parameters to train")
    return module


def attributes(module: nn.Module) -> dict[str, Any]:
    names = [spec.name for spec in fields(module) if spec.name not in ("parent", "name")]
    return {name: getattr(module, name) for name in names}


def spelled(value: Any) -> str:
    """Like `repr`, but the same in every process and under every version of Flax."""
    if isinstance(value, nn.Module):
        inside = ", ".join(f"{name}={spelled(item)}" for name, item in attributes(value).items())
        return f"{type(value).__name__}({inside})"
    if isinstance(value, tuple | list):
        return f"({', '.join(map(spelled, value))})"
    if isinstance(value, np.generic | np.ndarray | jax.Array):  # its last bits vary by machine
        return f"array{value.shape} of norm {np.linalg.norm(np.ravel(value).astype(float)):.4g}"
    return getattr(value, "__name__", None) or re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))


def describe_model(module: nn.Module | None) -> dict[str, str] | None:
    if module is None:
        return None
    return {"name": type(module).__name__, "attributes": spelled(module)}


def fixed_points() -> tuple[Float[np.ndarray, "points 3"], Float[np.ndarray, "points 3"]]:
    """Points and directions that are the same for ever: multiples of irrational numbers."""
    spread = np.arange(1, POINTS + 1)[:, None] * np.sqrt([2, 3, 5, 7, 11, 13]) % 1 * 2 - 1
    points, directions = np.split(spread.astype(np.float32), 2, axis=-1)
    return points, directions / np.linalg.norm(directions, axis=-1, keepdims=True)


def answers(module: nn.Module, variables: dict) -> Answers:
    """Colour and density, at the fixed points."""
    with jax.default_matmul_precision("highest"):
        apply = jax.jit(lambda *inputs: module.apply(*inputs, mutable="constants")[0])
        density, rgb = apply(without_occupancy(variables), *fixed_points())
    found = np.column_stack([np.asarray(rgb, np.float32), np.asarray(density, np.float32)])
    return np.arcsinh(np.nan_to_num(found))  # so that one huge density doesn't decide


def answers_alike(module: nn.Module, variables: dict, arrays: dict[str, np.ndarray]) -> bool:
    """Whether a model answers as it did when a checkpoint was saved. Format 1 doesn't say."""
    if PROBE not in arrays:
        return True
    errors = np.abs(answers(module, variables) - arrays[PROBE]).mean(axis=0)
    return bool(np.all(errors <= ROUNDING * arrays[PROBE].std(axis=0) + 1e-5))


def edited_model(name: str) -> str:
    return f"the source of the model {name} has changed, or something that it imports"


def changed_model(where: object, module: nn.Module) -> NerfError:
    return NerfError(
        f"{where} holds a different run: {edited_model(type(module).__name__)}. "
        "Change that back, or train in another folder"
    )
