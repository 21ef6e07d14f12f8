"""A notebook's parameters, which papermill passes on unchecked, mistyped names and all."""

import ast
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from ..errors import NerfError
from ..settings.config import Config
from ..settings.values import check_names, convert

SETTINGS = {spec.name: spec.type for spec in fields(Config) if spec.name != "preset_name"}


def read_parameters(
    namespace: Mapping[str, Any], kinds: Mapping[str, Any], *, settings: bool = False
) -> dict[str, Any]:
    """The values in a notebook's `globals()`, each as its kind: `{"run": str | None, ...}`.

    With `settings`, the result also has each setting of `Config` that isn't None. A name that is
    neither is refused, if it is in the latest cell that starts with "# Parameters". Start the
    notebook's own cell like that: the one that papermill adds after it does too.
    """
    known = [*kinds, *(SETTINGS if settings else ())]
    check_names(names_given(namespace.get("In", [])), known, "parameter")
    values = {name: read(name, namespace.get(name), kind) for name, kind in kinds.items()}
    return (settings_in(namespace) if settings else {}) | values


def settings_in(namespace: Mapping[str, Any]) -> dict[str, Any]:
    """The settings of `Config` that are given. None, however it is spelled, is not giving one."""
    given = [name for name in SETTINGS if namespace.get(name) is not None]
    values = {name: read(name, namespace[name], SETTINGS[name]) for name in given}
    return {name: value for name, value in values.items() if value is not None}


def read(name: str, value: Any, kind: Any) -> Any:
    # By now 007 has become 7, and 1e3 has become 1000.0. What was typed can't be recovered.
    if kind in (str, str | None) and type(value) in (int, float):
        raise NerfError(f"{name} must be text, not the number {value}. Pass it with -r, not -p")
    return convert(name, value, kind)


def names_given(cells: list[str]) -> list[str]:
    """The names that the latest cell of parameters assigns to."""
    latest = next((cell for cell in reversed(cells) if cell.startswith("# Parameters")), "")
    names = [node for node in ast.walk(ast.parse(latest)) if isinstance(node, ast.Name)]
    return [name.id for name in names if isinstance(name.ctx, ast.Store)]
