"""A lesson may replace the files that it made, and no others."""

import hashlib
import itertools
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..storage import full_path, write_atomically

LEDGER = ".made-by-lessons.json"  # in each folder: a digest of what the lessons have put there


def digest(path: Path) -> str:
    files = sorted(filter(Path.is_file, [path, *path.rglob("*")]))
    each = [(file.name, hashlib.sha256(file.read_bytes()).hexdigest()) for file in files]
    return hashlib.sha256(ascii(each).encode()).hexdigest()


@contextmanager
def own_file(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Where to write a file or a folder: `path`, or name-2 and so on if that is somebody else's."""
    wanted, made = full_path("path", path), {}
    with suppress(OSError, ValueError, TypeError):
        made = dict(json.loads(wanted.with_name(LEDGER).read_bytes()))
    others = (wanted.with_stem(f"{wanted.stem}-{number}") for number in itertools.count(2))
    for chosen in itertools.chain([wanted], others):
        if not os.path.lexists(chosen) or made.get(chosen.name) == digest(chosen):
            break
    yield chosen
    if chosen.exists():
        write_atomically(wanted.with_name(LEDGER), json.dumps(made | {chosen.name: digest(chosen)}))
