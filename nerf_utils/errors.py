"""The errors and warnings that a user can cause, and can mend."""

import importlib
import numbers
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType


class NerfError(Exception):
    """Bad input or a bad set-up. The message names the file or the setting at fault."""


class Diverged(NerfError):
    """Training gave NaN or infinity."""


class LostHost(NerfError):
    """Another process of a run on several hosts has died."""


class NerfWarning(UserWarning):
    """Something that the user should know about, but that doesn't stop the work."""


def warn(message: str, stacklevel: int = 2) -> None:
    warnings.warn(message, NerfWarning, stacklevel=stacklevel + 1)


@contextmanager
def os_errors(failure: str) -> Iterator[None]:
    """Turn what the system refuses into a NerfError: `failure`, and then the system's reason."""
    try:
        yield
    except OSError as error:
        raise NerfError(f"{failure}: {error.strerror or error}") from error


def whole(name: str, value: object, at_least: int = 1) -> int:
    """A count as an int. It may come as a NumPy number, or as the float that `width / 2` gives."""
    number = value.item() if getattr(value, "shape", None) == () else value  # type: ignore[attr-defined]
    if isinstance(number, bool) or not isinstance(number, numbers.Real) or number % 1 != 0:
        raise NerfError(f"{name} must be a whole number, not {value!r:.80}")
    if number < at_least:
        raise NerfError(f"{name} must be a whole number, {at_least} or more, not {value}")
    return int(float(number))


def import_extra(module: str, package: str, purpose: str) -> ModuleType:
    """Import an optional library, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise NerfError(f"{purpose} needs {package}: python -m pip install {package}") from error
