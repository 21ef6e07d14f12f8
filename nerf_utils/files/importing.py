"""Runs a file of the user's, as Python would run a script: it can import what lies beside it."""

import importlib.util
import os
import sys
from pathlib import Path

from ..errors import NerfError

USER_MODULES: set[str] = set()  # those that the last file imported from beside it


def import_named(reference: str, what: str, example: str) -> object:
    """Run the file in "FILE.py:NAME", and return what it calls NAME."""
    file, _, name = reference.rpartition(":")
    path = Path(os.path.expanduser(file)).absolute()
    spec = importlib.util.spec_from_file_location(f"_field_{path.stem}", path)
    if not name.isidentifier() or spec is None:
        raise NerfError(f"{what} must look like {example}, not {reference!r}")

    # Those modules may have been edited since, or this folder may have others of their names.
    for imported in USER_MODULES:
        sys.modules.pop(imported, None)
    USER_MODULES.clear()
    importlib.invalidate_caches()
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    folders = [str(path.parent), os.getcwd()]
    known = set(sys.modules)
    # The folders stay, last of all, for a function that imports something when it is called.
    sys.path += [folder for folder in dict.fromkeys(folders) if folder not in sys.path]
    sys.path.insert(0, folders[0])
    # Python's cache of bytecode can miss an edit that is made within the same second.
    caching = sys.dont_write_bytecode
    sys.dont_write_bytecode = True
    try:
        exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
    except Exception as error:
        raise NerfError(f"Can't load the {what} in {file}: {error!r}") from error
    finally:
        sys.path.remove(folders[0])
        sys.dont_write_bytecode = caching
        USER_MODULES.update(new for new in sys.modules.keys() - known if lies_in(new, folders))
    if not hasattr(module, name):
        raise NerfError(f"{file} defines no {name}")
    return getattr(module, name)


def lies_in(module: str, folders: list[str]) -> bool:
    """Whether a module, or the package that it is part of, is directly in one of the folders."""
    top = module.partition(".")[0]
    found = Path(getattr(sys.modules[module], "__file__", None) or "")
    places = [Path(folder, top) for folder in folders if top != "nerf_utils"]
    return any(found == at.with_suffix(".py") or found.is_relative_to(at) for at in places)
