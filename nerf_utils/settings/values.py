"""Reads a setting as its declared type, whether it came from Python, YAML, papermill or a flag.

papermill passes `-p flag false` as the text "false" and `1e3` as a float, and YAML reads `5e-4` as
text. Each is converted when its meaning is certain, and refused when it isn't.
"""

import difflib
import os
import re
import typing
from collections.abc import Iterable, Mapping
from dataclasses import fields, is_dataclass
from typing import Any, Literal

import yaml
from pydantic import ConfigDict, TypeAdapter, ValidationError

from ..errors import NerfError, os_errors

WANTED = {bool: "true or false", float: "a finite number", int: "a whole number", str: "text"}
RULES = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True)
READERS: dict[type, Any] = {kind: TypeAdapter(kind, config=RULES) for kind in WANTED}
UNITS = {"": 1, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12}
UNITS |= {"ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}


def convert(name: str, value: Any, kind: Any) -> Any:
    """`value` as a `kind`: a scalar, a Literal, a dataclass, a tuple, a dict, or optional."""
    origin = typing.get_origin(kind)
    options = typing.get_args(kind)
    value = value.tolist() if hasattr(value, "tolist") else value  # from NumPy or JAX
    if type(None) in options:
        return None if str(value).lower() in ("none", "null") else convert(name, value, options[0])
    if origin is tuple:
        return tuple(convert(name, item, options[0]) for item in as_list(name, value))
    if origin is dict:
        items = [item for part in as_list(name, value) for item in as_list(name, part)]
        pairs = [pair for item in items for pair in as_dict(name, item).items()]
        return {str(key): convert(f"{name}.{key}", item, options[1]) for key, item in pairs}
    if origin is Literal:
        if not isinstance(value, str) or value.lower() not in options:
            raise NerfError(f"{name} must be one of {', '.join(options)}, not {value!r}")
        return value.lower()
    if isinstance(kind, type) and is_dataclass(kind):
        given = vars(value) if isinstance(value, kind) else as_dict(name, value)
        check_names(given, [field.name for field in fields(kind)], f"setting in {name}")
        return kind(**given)
    plain = str(value) if isinstance(value, os.PathLike) else value
    plain = convert(name, value, float) if kind is int else plain  # so that "1e3" is 1000
    try:
        return READERS[kind].validate_python(plain, strict=isinstance(value, bool))
    except ValidationError:
        raise NerfError(f"{name} must be {WANTED[kind]}, not {value!r}") from None


def as_list(name: str, value: Any) -> list[Any]:
    """A list, from a list, from text such as "[a, b]" or "a, b", or from a lone item."""
    if isinstance(value, str):
        is_yaml = value.lstrip().startswith(("[", "{"))
        value = parse_yaml(name, value) if is_yaml else value.replace(",", " ").split()
    value = value.tolist() if hasattr(value, "tolist") else value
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


def as_dict(name: str, item: Any) -> Mapping[Any, Any]:
    """A mapping, or text such as "a=1"."""
    if isinstance(item, str) and item.count("=") == 1:
        return dict([item.split("=")])
    if not isinstance(item, Mapping):
        raise NerfError(f"each of {name} must be a mapping of names to values, not {item!r}")
    return item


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
    with os_errors(f"Can't read {path}"), open(os.path.expanduser(path), "rb") as file:
        content = parse_yaml(str(path), file.read())
    if not isinstance(content, dict):
        raise NerfError(f"{path} must hold lines of the form `name: value`")
    return content
