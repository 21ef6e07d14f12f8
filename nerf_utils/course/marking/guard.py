"""Undoes what a submission does to the functions that its tests rely on.

It notes what the libraries' modules, classes and functions hold before the submission runs, and
puts back whatever has changed. Their data, such as caches and settings, may change freely.
"""

import builtins
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import partial
from operator import attrgetter, is_
from sys import setprofile, settrace
from types import FrameType, FunctionType, ModuleType
from typing import Any

# The functions below look in this copy, so they still work when a built-in has been replaced.
BUILTINS = globals()["__builtins__"] = dict(vars(builtins))

ALWAYS = {"nerf_utils", "numpy", "scipy", "jax", "jaxlib", "flax", "optax", "ml_dtypes"}
ALWAYS |= {"builtins", "math", "cmath", "operator", "functools", "itertools", "statistics"}
ALWAYS |= {"collections", "contextlib", "copy", "dataclasses", "inspect", "numbers", "unittest"}
ALWAYS |= {"ast", "hashlib", "json", "linecache", "re", "traceback"}
NEVER = {"sys", "warnings"}  # their functions are hooks, which are there to be replaced
FUNCTION_PARTS = ("__code__", "__defaults__", "__kwdefaults__")
MISSING = object()


def is_code(value: Any) -> bool:
    """A function, a class or a module, or what acts as a method or a property."""
    return callable(value) or issubclass(type(value), ModuleType) or hasattr(type(value), "__get__")


def wrapped_by(value: Any) -> Any:
    """`np.isclose` and `jnp.isclose` are wrappers, around the function that does the work."""
    if type(value) is property:
        return value.fget
    if type(value) is partial:
        return value.func
    if type(value) in (staticmethod, classmethod):
        return value.__func__
    # Not `getattr`, to which some objects answer with a new one every time.
    return getattr(value, "__dict__", {}).get("__wrapped__")


class Namespace:
    """The attributes of one module or class."""

    def __init__(self, label: str, owner: ModuleType | type) -> None:
        self.label = label
        self.owner = owner
        self.kind = type(owner)
        self.live = vars(owner)
        self.first_names = set(self.live)
        self.last_seen = list(self.live.values())
        self.kept = {name: value for name, value in self.live.items() if self.keeps(name, value)}

    def keeps(self, name: str, value: Any) -> bool:
        is_ours = self.label.startswith("nerf_utils")  # whose data includes the checks' examples
        is_constant = not name.startswith("_") and (is_ours or type(value) is float)
        return is_constant or is_code(value)

    def hides_another(self, name: str) -> bool:
        """Whether a new attribute is found in place of a built-in, or of an inherited method."""
        if not is_code(self.live[name]) or issubclass(type(self.live[name]), ModuleType):
            return False
        if isinstance(self.owner, type):
            return any(name in vars(base) for base in self.owner.__mro__[1:])
        return name in BUILTINS

    def restore(self) -> list[str]:
        changed = []
        if type(self.owner) is not self.kind:
            object.__setattr__(self.owner, "__class__", self.kind)
            changed.append("__class__")
        values = self.live.values()
        if len(values) != len(self.last_seen) or not all(map(is_, values, self.last_seen)):
            for name, value in self.kept.items():
                if self.live.get(name, MISSING) is not value:
                    setattr(self.owner, name, value)
                    changed.append(name)
            for name in filter(self.hides_another, self.live.keys() - self.first_names):
                delattr(self.owner, name)
                changed.append(name)
            self.last_seen = list(self.live.values())
        return [f"{self.label}.{name}" for name in changed]


class Guard:
    def __init__(self, packages: Collection[str], others: Collection[Any]) -> None:
        """Guards the loaded modules of these packages and the usual ones, and other functions."""
        self.packages = {*packages, *ALWAYS} - NEVER
        self.loaded = sys.modules
        self.modules = {n: m for n, m in self.loaded.items() if self.covers(n) and m is not None}
        self.namespaces = [Namespace(name, module) for name, module in self.modules.items()]
        self.functions: list[FunctionType] = []
        self.find_classes_and_functions(others)
        self.parts = {part: list(map(attrgetter(part), self.functions)) for part in FUNCTION_PARTS}
        self.replaced: list[str] = []  # all that was ever put back, as often as it was

    def covers(self, module: object) -> bool:
        return str(module).partition(".")[0] in self.packages

    def find_classes_and_functions(self, others: Collection[Any]) -> None:
        waiting = [value for namespace in self.namespaces for value in namespace.kept.values()]
        waiting += others
        seen = {}
        while waiting:
            value = waiting.pop()
            if id(value) in seen or issubclass(type(value), ModuleType) or not is_code(value):
                continue
            seen[id(value)] = value
            if issubclass(type(value), type):
                if self.covers(module := getattr(value, "__module__", "")):
                    self.namespaces.append(Namespace(f"{module}.{value.__qualname__}", value))
                    waiting += self.namespaces[-1].kept.values()
                continue
            if type(value) is FunctionType:
                self.functions.append(value)
            waiting.append(wrapped_by(value))

    def restore(self) -> None:
        changed = []
        for part, originals in self.parts.items():
            if not all(map(is_, map(attrgetter(part), self.functions), originals)):
                for function, original in zip(self.functions, originals, strict=True):
                    if getattr(function, part) is not original:
                        setattr(function, part, original)
                        changed.append(f"{function.__module__}.{function.__qualname__}")
        for namespace in self.namespaces:
            changed += namespace.restore()
        for name, module in self.modules.items():
            if self.loaded.get(name) is not module:
                self.loaded[name] = module
                changed.append(name)
        self.replaced += changed

    def take_control(self) -> None:
        """Restore, and remove any hook through which the submission could steer what runs next."""
        settrace(None)
        setprofile(None)
        self.restore()

    @contextmanager
    def restoring_after_calls(self, is_students: Callable[[str], bool]) -> Iterator[None]:
        """Restore whenever a function returns that is from one of the student's files."""

        def on_event(frame: FrameType, event: str, _: Any) -> None:
            if event == "return" and is_students(frame.f_code.co_filename):
                self.restore()

        setprofile(on_event)
        try:
            yield
        finally:
            setprofile(None)
