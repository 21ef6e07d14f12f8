"""A learner's own field: finding it, checking its shapes, and telling whether it has changed.

Its code may be spread over any number of files, so its text alone can't tell. A checkpoint keeps
the model's answers at some fixed points, and whoever opens the checkpoint asks for them again.
"""

import ast
import dis
import hashlib
import inspect
import re
from dataclasses import fields
from functools import partial
from types import CodeType, FunctionType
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
FLAX_MEMBERS = set(dir(nn.Module))
Answers = Float[np.ndarray, "points 4"]
PROBE = "probe"  # the name of the answers, among a checkpoint's arrays
POINTS = 512
# How far answers may differ, as a share of their deviation: another machine rounds differently.
ROUNDING, ROUNDING_IF_EDITED = 0.01, 0.001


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


def globals_used(code: CodeType) -> list[str]:
    """The global names that a function reads, also in its lambdas and comprehensions."""
    names = [step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"]
    inner = [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    return names + [name for nested in inner for name in globals_used(nested)]


def is_constant(value: object) -> bool:
    if isinstance(value, tuple | list):
        return all(map(is_constant, value))
    return isinstance(value, int | float | str | np.generic | np.ndarray | jax.Array)


def ingredients(module: nn.Module) -> set[str]:
    """The text of a module's methods, and of the functions, classes and constants that they name.

    Only what is defined in the module's own file or notebook counts. Being a set of texts, the
    result is the same under any version of Python or Flax, and after a move to another file.
    """
    home, texts, seen = type(module).__module__, set(), set()
    pending: list[tuple[str, Any]] = [("", type(module)), *attributes(module).items()]
    while pending:
        name, thing = pending.pop()
        if is_constant(thing):
            texts.add(f"{name}={spelled(thing)}")
            continue
        thing = type(thing) if isinstance(thing, nn.Module) else thing
        thing = inspect.unwrap(thing) if callable(thing) else thing  # from jax.jit and the like
        if not isinstance(thing, type | FunctionType) or thing.__module__ != home or thing in seen:
            continue
        seen.add(thing)
        if isinstance(thing, type):
            members = [item for item in vars(thing).items() if is_written(*item)]
            pending += [*members, *(("", base) for base in thing.__bases__)]
            continue
        pending += [(used, thing.__globals__.get(used)) for used in globals_used(thing.__code__)]
        try:
            texts.add("".join(inspect.getsource(thing).split()))
        except OSError:  # typed at a prompt, which keeps no source
            texts.add(f"{thing.__code__.co_code.hex()} {thing.__code__.co_names}")
    return texts


def is_written(name: str, member: object) -> bool:
    """Whether a member of a class is its author's, and not one that Python or Flax adds."""
    hidden = name.startswith("__" if callable(member) else "_")
    return name in ("__call__", "setup") or not (hidden or name in FLAX_MEMBERS)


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
    """What a run folder keeps of a model, so as to refuse a different one later."""
    if module is None:
        return None
    source = hashlib.sha256("\n".join(sorted(ingredients(module))).encode()).hexdigest()
    return {"name": type(module).__name__, "attributes": spelled(module), "source": source}


def answers(module: nn.Module, variables: dict) -> Answers:
    """Colour and density, at points that are the same for ever: multiples of irrational numbers."""
    spread = np.arange(1, POINTS + 1)[:, None] * np.sqrt([2, 3, 5, 7, 11, 13]) % 1 * 2 - 1
    points, directions = np.split(spread.astype(np.float32), 2, axis=-1)
    directions /= np.linalg.norm(directions, axis=-1, keepdims=True)
    with jax.default_matmul_precision("highest"):
        apply = jax.jit(lambda *inputs: module.apply(*inputs, mutable="constants")[0])
        density, rgb = apply(without_occupancy(variables), points, directions)
    found = np.column_stack([np.asarray(rgb, np.float32), np.asarray(density, np.float32)])
    return np.arcsinh(np.nan_to_num(found))  # so that one huge density doesn't decide


def check_unchanged(
    where: object, module: nn.Module, variables: dict, stored: Answers | None, text_is_same: bool
) -> None:
    """A checkpoint of version 0.1 has no `stored` answers, so its model's text has to decide."""
    is_same = text_is_same
    if stored is not None:
        allowed = (ROUNDING if text_is_same else ROUNDING_IF_EDITED) * stored.std(axis=0) + 1e-5
        is_same = bool(np.all(np.abs(answers(module, variables) - stored).mean(axis=0) <= allowed))
    if not is_same:
        raise NerfError(
            f"{where} holds a different run: the source of the model {type(module).__name__} has "
            "changed, or something that it imports. Change that back, or train in another folder"
        )
