"""One trainer at a time in a run folder, and none in a folder that holds something else."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from ..errors import NerfError
from ..files.ownership import LEDGER
from ..files.storage import LOCK, UNFINISHED

# What operating systems and Jupyter leave, and what `rm *` leaves of ours, in an empty folder.
LITTER = {".DS_Store", "Thumbs.db", "desktop.ini", ".ipynb_checkpoints", LEDGER}


def foreign_files(folder: Path) -> list[str]:
    """What a folder holds, apart from what a trainer that never got started may have left."""
    try:
        names = os.listdir(folder)
    except FileNotFoundError:
        return []
    except (OSError, ValueError) as error:
        raise NerfError(f"Can't use {folder} as a run folder: {error}") from error
    return sorted(n for n in names if n not in {LOCK, *LITTER} and not n.endswith(UNFINISHED))


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Make the folder, and keep other trainers out. The system frees a killed trainer's lock."""
    made = [path for path in (folder, *folder.parents) if not os.path.exists(path)]
    lock = filelock.FileLock(folder / LOCK, timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise NerfError(f"Another trainer is using {folder}. Stop it, or choose another") from None
    except OSError as error:
        raise NerfError(f"Can't write to {folder}: {error.strerror}") from error
    try:
        yield
    finally:
        lock.release()
        if made and not foreign_files(folder):  # refused before its first step
            with suppress(OSError):
                (folder / LOCK).unlink(missing_ok=True)
                for path in made:
                    path.rmdir()
