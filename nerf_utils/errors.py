"""The errors and warnings that a user can cause, and can mend."""

import importlib
from types import ModuleType


class NerfError(Exception):
    """Bad input or a bad set-up. The message names the file or the setting at fault."""


class LostHost(NerfError):
    """Another process of a run on several hosts has died."""


class NerfWarning(UserWarning):
    """Something that the user should know about, but that doesn't stop the work."""


def import_extra(module: str, package: str, purpose: str) -> ModuleType:
    """Import an optional library, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise NerfError(f"{purpose} needs {package}: python -m pip install {package}") from error
