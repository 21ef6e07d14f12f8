"""The user's own losses and regularizers: what they are given, and how they are named."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from ..core.rendering import Field
from ..errors import NerfError
from ..files.importing import import_named
from ..methods.base import Method, Variables
from ..methods.tracing import NO_VIEW, for_each

# The columns of the history, and the losses, that the package's own methods have.
OURS = (
    *("step", "seconds", "loss", "contrast", "psnr", "psnr_coarse", "color", "color_coarse"),
    *("distortion", "occlusion", "total_variation", "point_depth"),
    *("splat_l1", "splat_dssim", "splat_depth", "splat_opacity"),
)


class Batch(NamedTuple):
    """Some rays of a step, as they were rendered. Distances are in the file's units.

    With the setting `patch`, each array has (patches, side, side) in the place of its rays.
    """

    rgb: Float[Array, "rays 3"]  # in front of the same background as the target
    target: Float[Array, "rays 3"]
    depth: Float[Array, "rays"]
    opacity: Float[Array, "rays"]
    # For splats, these two are None.
    weights: Float[Array, "rays samples"] | Any  # they add up to the opacity; many may be zero
    distances: Float[Array, "rays samples"] | Any  # from near to far
    progress: Float[Array, ""]  # from 0 to 1 over the budget
    extras: dict[str, Float[Array, "rays samples ..."]]  # whatever else the field returned


Loss = Callable[[Batch], Float[Array, "rays"]]
Regularizer = Callable[[Field, PyTree, PRNGKeyArray], Float[Array, ""]]
Functions = Mapping[str, Callable] | Callable | str | Sequence[Callable | str]


def named_functions(given: Functions | None, kind: str) -> list[tuple[str, Any]]:
    """From a dict, a function, "FILE.py:NAME" for either of those, or a list of them."""
    if isinstance(given, str):
        found: Any = import_named(given, kind, "my_losses.py:entropy")
        given = {given.rpartition(":")[2]: found} if callable(found) else found
    if given is None:
        return []
    if isinstance(given, list | tuple):
        return [pair for each in given for pair in named_functions(each, kind)]
    if callable(given):
        return [(getattr(given, "__name__", ""), given)]
    if isinstance(given, Mapping) and all(map(callable, given.values())):
        return list(given.items())
    raise NerfError(f"Give each {kind} in a dict from names to functions, not as {given!r:.80}")


def check_loss_names(names: Sequence[Any], of_method: Iterable[str] = ()) -> None:
    """Each becomes a column of the history, which a spreadsheet may save in another case."""
    taken = [str(name).lower() for name in (*names, *OURS, *of_method)]
    for name in names:
        if not isinstance(name, str) or not re.fullmatch(r"\w[\w.-]*", name):
            raise NerfError(f'Name each loss in one word, as in {{"entropy": f}}, not {name!r}')
        if taken.count(name.lower()) > 1:
            raise NerfError(f"The name {name!r} is taken. Give that loss another")


def field_for_regularizer(method: Method, variables: Variables) -> Field:
    """In the unit frame. `view` and `time` are one value for all the points, or one for each."""

    def field(points: Array, directions: Array, view: Any = NO_VIEW, time: Any = None) -> Any:
        inputs = for_each(len(points), method.inputs_at(view, time))
        return method.field(variables)(points, directions, **inputs)

    return field
