"""A flat map from names to arrays, in a folder that Orbax writes and reads."""

import logging
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

import jax
import numpy as np
import orbax.checkpoint as ocp

Arrays = dict[str, np.ndarray]
SYSTEM_ERROR = re.compile(r"os_error_code='(\d+)'")  # in the messages of TensorStore, under Orbax
INDEX, OWN_PART = "manifest.ocdbt", "ocdbt.process_0"


def is_plain(path: Path) -> bool:
    """Whether Orbax can be trusted with a path. It takes [ ] for a pattern, and \\ for a slash."""
    text = path.resolve().as_posix()
    return bool(re.fullmatch(r"[\w /:=.-]+", text, re.ASCII)) and ".__lock" not in text


@contextmanager
def plain_place() -> Iterator[Path]:
    """A temporary name for a folder of arrays whose own name is not plain."""
    parent = gettempdir() if is_plain(Path(gettempdir())) or os.name == "nt" else "/tmp"
    with TemporaryDirectory(prefix="nerf-arrays-", dir=parent) as folder:
        yield Path(folder, "arrays")


def checkpointer() -> ocp.Checkpointer:
    """One that waits for no other host: each has all the arrays, and only the first writes."""
    me = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=me, active_processes={me})
    handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=alone)
    return ocp.Checkpointer(handler, multiprocessing_options=alone)


def write_arrays(path: Path, arrays: Arrays) -> None:
    if is_plain(path):
        return save(path, arrays)
    with plain_place() as place:
        save(place, arrays)
        shutil.copytree(place, path, copy_function=shutil.copyfile)


def read_arrays(path: Path) -> Arrays:
    if is_plain(path) and (path / INDEX).exists():
        return restore(path)
    with plain_place() as place:
        shutil.copytree(path, place, copy_function=shutil.copyfile)
        place.chmod(0o700)
        # Version 0.1 left out the index under a path with brackets. All the arrays are there.
        if not (place / INDEX).exists():
            shutil.copytree(path / OWN_PART, place, dirs_exist_ok=True)
        return restore(place)


def save(path: Path, arrays: Arrays) -> None:
    """A full disk is a plain OSError here. Orbax logs pages of traceback and a ValueError."""

    def is_news(record: logging.LogRecord) -> bool:
        return not SYSTEM_ERROR.search(record.getMessage())

    logging.getLogger("absl").addFilter(is_news)
    try:
        with checkpointer() as orbax:
            orbax.save(path.resolve(), arrays)
        for marker in path.glob("commit_success.txt"):
            marker.write_bytes(b"")  # it names this machine's folders, and runs get shared
    except ValueError as error:
        if code := SYSTEM_ERROR.search(str(error)):
            raise OSError(int(code[1]), os.strerror(int(code[1]))) from error
        raise
    finally:
        logging.getLogger("absl").removeFilter(is_news)


def restore(path: Path) -> Arrays:
    with checkpointer() as orbax:
        return {name: np.asarray(array) for name, array in orbax.restore(path.resolve()).items()}
