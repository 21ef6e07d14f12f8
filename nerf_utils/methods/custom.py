"""A learner's own field: finding it, checking its shapes, and telling whether it has changed."""

import hashlib
import importlib.util
import inspect
import re
import sys
from pathlib import Path
from types import CodeType, FunctionType

import flax.linen as nn
import jax
import jax.numpy as jnp

from ..errors import NerfError
from .uniform import SOME_POINTS

Model = nn.Module | type[nn.Module] | str


def import_model(reference: str) -> object:
    """Run the file named in "my_field.py:MyField", and return what it calls MyField."""
    file, _, name = reference.rpartition(":")
    spec = importlib.util.spec_from_file_location(f"_field_{Path(file).stem}", file)
    if not name.isidentifier() or spec is None:
        raise NerfError(f"model must look like my_field.py:MyField, not {reference!r}")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    try:
        # Not through the loader, whose cache can miss an edit made within the same second.
        exec(compile(Path(file).read_bytes(), file, "exec"), vars(module))
    except Exception as error:
        raise NerfError(f"Can't load the model in {file}: {error!r}") from error
    if not hasattr(module, name):
        raise NerfError(f"{file} defines no {name}")
    return getattr(module, name)


def checked_model(model: Model) -> nn.Module:
    """The module, once it has been seen to give a density and a colour for each point."""
    found = import_model(model) if isinstance(model, str) else model
    if not issubclass(found if isinstance(found, type) else type(found), nn.Module):
        raise NerfError(f"model must be a flax.linen.Module, not {found!r}")
    points = jnp.zeros(SOME_POINTS)
    promise = "take (points, directions) of shape (n, 3), and return (density, rgb)"
    try:
        module = found() if isinstance(found, type) else found
        assert isinstance(module, nn.Module)
        key = jax.random.key(0)
        outputs, variables = jax.eval_shape(module.init_with_output, key, points, points)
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


def own_code(module: nn.Module) -> list[CodeType]:
    """The module's methods, and the functions and modules beside it that they call by name."""
    home, pending, found = type(module).__module__, [type(module)], dict[object, None]()
    code = []
    while pending:
        thing = pending.pop()
        if thing in found:
            continue
        found[thing] = None
        if isinstance(thing, type):
            members = [*thing.__bases__, *vars(thing).values()]
        else:
            code.append(thing.__code__)
            members = [thing.__globals__.get(name) for name in thing.__code__.co_names]
        for member in members:
            if isinstance(member, FunctionType):
                member = inspect.unwrap(member)
            is_own = isinstance(member, type | FunctionType) and member.__module__ == home
            # Dataclasses make their methods from text, and Flax copies some of its own.
            if is_own and not getattr(member, "__name__", "").startswith(GENERATED):
                pending.append(member)
    return code


GENERATED = ("__init__", "__repr__", "__eq__", "__hash__", "__replace__", "__annotate")


def describe_model(module: nn.Module) -> dict[str, str]:
    """What a run folder keeps of a model, so as to refuse a different one later."""
    digest = hashlib.sha256()
    for code in own_code(module):
        try:
            digest.update("".join(inspect.getsource(code).split()).encode())
        except OSError:  # typed at a prompt, which keeps no source
            digest.update(code.co_code)
    attributes = re.sub(r" at 0x[0-9a-fA-F]+", "", " ".join(repr(module).split()))
    return {"name": type(module).__name__, "attributes": attributes, "source": digest.hexdigest()}
