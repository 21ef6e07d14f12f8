"""Reads a setting as its declared type, whether it came from Python, YAML, papermill or a flag.

papermill passes `-p flag false` as the text "false" and `1e3` as a float, and YAML reads `5e-4` as
text. Each is converted when its meaning is certain, and refused when it isn't.
"""

import difflib
import math
import numbers
import os
import re
import typing
from collections.abc import Iterable, Mapping
from dataclasses import fields, is_dataclass
from typing import Any, Literal

import yaml

from ..errors import NerfError

TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
UNITS = {"": 1, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12}
UNITS |= {"ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}


def convert(name: str, value: Any, kind: Any) -> Any:
    """`value` as a `kind`: bool, int, float, str, a Literal, a dataclass, a tuple, or optional."""
    options = typing.get_args(kind)
    value = value.tolist() if hasattr(value, "tolist") else value  # from NumPy or JAX
    if type(None) in options:
        if value is None or (isinstance(value, str) and value.lower() in ("none", "null")):
            return None
        return convert(name, value, options[0])
    if typing.get_origin(kind) is tuple:
        return tuple(convert(name, item, options[0]) for item in as_list(name, value))
    if typing.get_origin(kind) is Literal:
        if not isinstance(value, str) or value.lower() not in options:
            raise NerfError(f"{name} must be one of {', '.join(options)}, not {value!r}")
        return value.lower()
    if isinstance(kind, type) and is_dataclass(kind):
        return value if isinstance(value, kind) else from_mapping(name, value, kind)
    return {bool: as_bool, int: as_int, float: as_float, str: as_text}[kind](name, value)


def as_bool(name: str, value: Any) -> bool:
    if str(value).lower() not in TRUTHS:
        raise NerfError(f"{name} must be true or false, not {value!r}")
    return TRUTHS[str(value).lower()]


def as_float(name: str, value: Any) -> float:
    try:
        number = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number):
        raise NerfError(f"{name} must be a finite number, not {value!r}")
    return number


def as_int(name: str, value: Any) -> int:
    number = as_float(name, value)
    if not number.is_integer():
        raise NerfError(f"{name} must be a whole number, not {value!r}")
    return int(number)


def as_text(name: str, value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, str | os.PathLike | numbers.Integral):
        raise NerfError(f"{name} must be text, not {value!r}")
    return str(value)


def as_list(name: str, value: Any) -> list[Any]:
    """A list, from a list, from text such as "[a, b]" or "a, b", or from a lone item."""
    if isinstance(value, str):
        is_yaml = value.lstrip().startswith(("[", "{"))
        value = parse_yaml(name, value) if is_yaml else value.replace(",", " ").split()
    items = list(value) if isinstance(value, list | tuple | range) else [value]
    rows = [item.tolist() if hasattr(item, "tolist") else item for item in items]
    # A box may come as its two corners.
    return [each for row in rows for each in (row if isinstance(row, list | tuple) else [row])]


def as_bytes(name: str, text: str) -> int:
    """2GB is 2 * 10^9 bytes, and 2GiB is 2 * 2^30."""
    size = re.fullmatch(r"(\d+(?:\.\d+)?) *((?:[kmgt]i?)?)b?", text.strip().lower())
    if size is None:
        raise NerfError(f"{name} must be a size such as 2GB or 512MiB, not {text!r}")
    return int(float(size[1]) * UNITS[size[2]])


def from_mapping(name: str, value: Any, kind: type) -> Any:
    if not isinstance(value, Mapping):
        raise NerfError(f"each of {name} must be a mapping of names to values, not {value!r}")
    check_names(value, [field.name for field in fields(kind)], f"setting in {name}")
    return kind(**value)


def check_names(given: Iterable[Any], known: Iterable[str], what: str = "setting") -> None:
    """Refuse a mistyped name, and guess what was meant."""
    known = list(known)
    for name in given:
        if name not in known:
            close = difflib.get_close_matches(str(name), known, n=1)
            hint = f"Did you mean {close[0]!r}?" if close else f"Known: {', '.join(known)}."
            raise NerfError(f"Unknown {what}: {name!r}. {hint}")


class StrictLoader(yaml.SafeLoader):
    """YAML lets the last of two equal keys win, and reads 010 as eight. Neither is ever meant."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode)]
        if len(set(keys)) < len(keys):
            raise yaml.YAMLError(f"{max(keys, key=keys.count)!r} is given twice")
        return super().construct_mapping(node, deep)


# Numbers stay text until `convert` knows what they are for.
for tag in ("tag:yaml.org,2002:int", "tag:yaml.org,2002:float"):
    StrictLoader.add_constructor(tag, lambda _, node: node.value)


def parse_yaml(name: str, text: str | bytes) -> Any:
    try:
        return yaml.load(text, StrictLoader)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        reason = re.sub(r'in "<\w+ string>",', "at", " ".join(str(error).split()))
        raise NerfError(f"{name} is not valid YAML: {reason}") from error


def read_yaml_mapping(path: str | os.PathLike[str]) -> dict[str, Any]:
    try:
        with open(os.path.expanduser(path), "rb") as file:
            content = parse_yaml(str(path), file.read())
    except OSError as error:
        raise NerfError(f"Can't read {path}: {error.strerror}") from error
    if not isinstance(content, dict):
        raise NerfError(f"{path} must hold lines of the form `name: value`")
    return content
