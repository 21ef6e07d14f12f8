"""Loads a user's own field or method, and explains what is wrong with one before training."""

import ast
import inspect
import re
from contextlib import suppress
from dataclasses import fields
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from ...errors import NerfError
from ...files.importing import import_named
from ...settings.values import check_names
from ..base import Method
from ..splats.method import SplatMethod
from .module import apply_module, fixed_arguments, init_module

Model = nn.Module | type[nn.Module] | str
OwnMethod = type[Method] | str
EXAMPLE = "my_field.py:MyField"
POINTS = 7  # that a field is tried on. No other axis is likely to be as long
PROMISE = "The model must take (points, directions) of shape (n, 3), and return (density, rgb)"
# What decides how splats look. A subclass that leaves these alone changes only their training.
DRAWING = ("trace", "project", "bake", "field", "inputs", "splat_table")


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
    try:
        module: nn.Module = found(**changes) if isinstance(found, type) else found.clone(**changes)
        variables = jax.eval_shape(partial(init_module, module), jax.random.key(0))
        outputs = output_shapes(module, variables)
    except Exception as error:
        raise NerfError(f"{PROMISE}, but it raised {error!r}") from error

    check_outputs(outputs)
    if not variables.get("params"):
        raise NerfError("The model has no parameters to train")
    return module


def output_shapes(module: nn.Module, variables: dict[str, Any]) -> Any:
    """As training calls it: with no random key, and with nothing mutable but the constants."""
    where, inputs = fixed_arguments(module, POINTS)
    return jax.eval_shape(partial(apply_module, module), variables, *where, **inputs)


def check_outputs(outputs: Any) -> None:
    is_sequence = isinstance(outputs, tuple | list)
    shapes = [leaf.shape for leaf in jax.tree.leaves(outputs[:2] if is_sequence else outputs)]
    if not is_sequence or shapes != [(POINTS,), (POINTS, 3)]:
        raise NerfError(
            f"{PROMISE} of shapes (n,) and (n, 3). "
            f"For n = {POINTS} it returned {' and '.join(map(str, shapes))}"
        )
    if len(outputs) > 3 or not all(isinstance(extras, dict) for extras in outputs[2:]):
        raise NerfError(f'{PROMISE}. Put anything more into one dict, as in {{"normal": normal}}')
    for name, value in dict(*outputs[2:]).items():
        if getattr(value, "shape", ())[:1] != (POINTS,):
            raise NerfError(
                f"The model's extra {name!r} must be an array with a row for each point"
            )


def sown_collections(module: nn.Module) -> list[str]:
    """Those that the module writes and never reads, as `self.sow` does."""
    where, inputs = fixed_arguments(module, POINTS)
    init = partial(module.init, mutable=True)
    variables = jax.eval_shape(init, jax.random.key(0), *where, **inputs)
    sown = []
    for name in sorted(variables.keys() - {"params", "constants"}):
        with suppress(Exception):  # it does read them, and may fail in any way without
            output_shapes(module, {key: variables[key] for key in variables if key != name})
            sown.append(name)
    return sown


def checked_method(method: OwnMethod) -> type[Method]:
    """The class, from itself or from "FILE.py:NAME"."""
    is_text = isinstance(method, str)
    found = import_named(str(method), "method", "my_method.py:MyMethod") if is_text else method
    if not (isinstance(found, type) and issubclass(found, Method)):
        raise NerfError(f"method must be a subclass of nu.Method or nu.SplatMethod, not {found!r}")
    if inspect.isabstract(found):
        missing = " and ".join(sorted(found.__abstractmethods__))
        raise NerfError(f"The method {found.__name__} must define {missing}")
    return found


def describe_method(own: type[Method] | None) -> dict[str, Any] | None:
    """For the run's record: its name, and whether the run can be drawn only with its code."""
    if own is None:
        return None
    draws_as_ours = all(getattr(own, name) is getattr(SplatMethod, name) for name in DRAWING)
    return {"name": own.__name__, "is_needed": not draws_as_ours}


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
