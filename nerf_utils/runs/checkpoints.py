"""Checkpoints: a flat map from our own names to arrays, the history, and where training stood.

A checkpoint is written under another name, read back, and then renamed, so it is there whole or not
at all. Its checksum catches whatever happens to it afterwards.
"""

import json
import os
import shutil
import zlib
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import PyTree

from ..errors import NerfError, os_errors, warn
from ..files.storage import UNFINISHED, remove_abandoned, unused_name, write_atomically
from .history import Table
from .migrate import read_orbax
from .schedule import Anchor, Position

FOLDER = "checkpoints"
KEPT = 2
ARRAYS = "arrays.npz"
ROWS = "history/rows"  # the history's names among the arrays
COLUMNS = "history/columns"
Arrays = dict[str, np.ndarray]
# Our names for what optimizers remember, by Optax's names. Its nesting isn't stored: it may change.
SLOTS = {
    "mu": "mean",
    "nu": "mean_square",
    "trace": "momentum",
    "sum_of_squares": "sum_of_squares",
    "count": "count",
}


@dataclass(frozen=True, eq=False)
class Checkpoint:
    arrays: Arrays
    position: Position
    history: Table | None = None  # formats 1 and 2 have it only in history.csv
    is_partial: bool = False  # made for a model that has grown: what it lacks starts afresh


def array_name(path: jax.tree_util.KeyPath) -> str:
    """Such as "params/Dense_0/kernel", "optimizer/rest/mean/Dense_0/kernel" or "errors"."""
    parts = [jax.tree_util.keystr((key,), simple=True) for key in path]
    if parts[0] == "optimizer":
        slot = next(index for index, part in enumerate(parts) if part in SLOTS)
        parts = ["optimizer", parts[2], SLOTS[parts[slot]], *parts[slot + 1 :]]
    return "/".join(parts[1:] if parts[0] == "variables" else parts)


def flatten(tree: PyTree) -> Arrays:
    # Every device has a whole copy, so the first will do, also when there are several hosts.
    leaves = jax.tree.leaves_with_path(tree)
    return {array_name(path): np.asarray(leaf.addressable_data(0)) for path, leaf in leaves}


def unflatten(arrays: Arrays, like: PyTree) -> PyTree:
    def stored(path: jax.tree_util.KeyPath, wanted: jax.ShapeDtypeStruct) -> np.ndarray:
        name = array_name(path)
        if name not in arrays or arrays[name].shape != wanted.shape:
            raise NerfError(f"The checkpoint doesn't fit the model: no {name} of {wanted.shape}")
        return arrays[name].astype(wanted.dtype, copy=False)

    return jax.tree.map_with_path(stored, like)


def checksum(path: Path, files: list[str], position: dict[str, Any]) -> int:
    """Of the files as they lie on disk."""
    value = zlib.crc32(json.dumps(position, sort_keys=True).encode())
    for name in files:
        value = zlib.crc32((path / name).read_bytes(), value)
    return value


def saved(folder: Path) -> list[Path]:
    """Newest first."""
    found = []
    with os_errors(f"Can't read {folder / FOLDER}"), suppress(FileNotFoundError):
        found = [path for path in (folder / FOLDER).iterdir() if path.name.isdecimal()]
    return sorted(found, key=lambda path: int(path.name), reverse=True)


def is_numpys(dtype: np.dtype) -> bool:
    return dtype.type.__module__ == "numpy"


def write_arrays(path: Path, checkpoint: Checkpoint) -> None:
    # NumPy's files have no bfloat16 and the like, whose every value a float32 holds exactly.
    arrays = {
        name: array if is_numpys(array.dtype) else array.astype(np.float32)
        for name, array in checkpoint.arrays.items()
    }
    if checkpoint.history is not None:
        arrays[COLUMNS] = np.array(checkpoint.history.columns)
        arrays[ROWS] = checkpoint.history.rows
    with open(path, "wb") as file:
        np.savez(file, **arrays)  # type: ignore[arg-type]
        file.flush()
        os.fsync(file.fileno())


def save_checkpoint(folder: Path, checkpoint: Checkpoint) -> None:
    path = folder / FOLDER / f"{checkpoint.position.step:09}"
    draft = path.with_name(path.name + UNFINISHED)
    position = asdict(checkpoint.position)
    try:
        draft.mkdir(parents=True)
        write_arrays(draft / ARRAYS, checkpoint)
        check = checksum(draft, [ARRAYS], position)
        content = {"position": position, "files": [ARRAYS], "checksum": check}
        write_atomically(draft / "state.json", json.dumps(content, indent=1) + "\n")
        check_readable(draft, checkpoint.arrays)
        draft.rename(path)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    for old in saved(folder)[KEPT:]:
        shutil.rmtree(old, ignore_errors=True)


def check_readable(path: Path, arrays: Arrays) -> None:
    """The older checkpoints may go only once the new one is known to give its arrays back."""
    try:
        found = read_checkpoint(path).arrays
    except MemoryError:
        raise
    except Exception as error:  # a damaged zip raises many kinds
        raise ValueError(f"what was written can't be read back ({error!s:.100})") from error
    if not all(np.array_equal(found.get(name, np.nan), array) for name, array in arrays.items()):
        raise ValueError("what was written reads back differently")


def read_checkpoint(path: Path) -> Checkpoint:
    content = json.loads((path / "state.json").read_bytes())
    position = content["position"]
    if checksum(path, content["files"], position) != content["checksum"]:
        raise ValueError("its checksum is wrong")
    at = Position(**position | {"anchor": Anchor(**position["anchor"])})
    if ARRAYS not in content["files"]:
        return Checkpoint(read_orbax(path / "arrays"), at)
    with np.load(path / ARRAYS) as file:
        arrays = dict(file)
    history = Table(arrays.pop(COLUMNS).tolist(), arrays.pop(ROWS)) if ROWS in arrays else None
    return Checkpoint(arrays, at, history)


def latest_checkpoint(folder: Path) -> Checkpoint | None:
    """The newest that can be read. None if none was ever saved."""
    damaged = []
    for path in saved(folder):
        try:
            checkpoint = read_checkpoint(path)
        except MemoryError:
            raise
        except PermissionError as error:  # no damage, and no reason to go back to an older one
            raise NerfError(f"Can't read {path}: {error.strerror}") from error
        except Exception as error:
            reason = getattr(error, "strerror", None) or str(error)[:100] or type(error).__name__
            damaged.append(f"{path} is damaged ({reason})")
            continue
        if damaged:
            warn(f"{damaged[0]}. Using the checkpoint of step {checkpoint.position.step}")
        return checkpoint
    if damaged:
        raise NerfError(f"No checkpoint can be read: {'; '.join(damaged)}")
    return None


def clear_after(folder: Path, step: int) -> None:
    """Remove half-written checkpoints, and set aside the damaged ones that training will pass."""
    remove_abandoned(folder)
    for path in (folder / FOLDER).glob(f"*{UNFINISHED}"):
        shutil.rmtree(path)
    for path in saved(folder):
        if int(path.name) > step:
            path.rename(unused_name(path.with_name(f"{path.name}.damaged")))
