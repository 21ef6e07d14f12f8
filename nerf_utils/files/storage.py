"""Writing files in such a way that a crash, at any moment, loses nothing."""

import csv
import io
import itertools
import os
import re
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import filelock

from ..errors import NerfError

LOCK = ".lock"
# A cell that a spreadsheet would run: it starts with = + @ or -, and is not a negative number.
FORMULA = re.compile(r"^(?=\s*[=+@-])(?!-[\d.]*(e[-+]?\d+)?$)")
OTHER_SEPARATOR = re.compile(r"[;\t]")  # at which a spreadsheet in some countries splits a line
INNER_FORMULA = re.compile(r"(?<=[;\t\r\n])(?=[ \"]*[=+@-])")
UNFINISHED = ".unfinished"  # ends the name of anything that is still being written
ABANDONED_AFTER = 3600  # seconds, for a scratch folder that has no lock to ask


def full_path(name: str, value: object) -> Path:
    """A user's path, which from now on doesn't depend on the working directory."""
    if not isinstance(value, str | os.PathLike) or "\0" in str(value):
        raise NerfError(f"{name} must be a path, not {value!r:.80}")
    return Path(os.path.expanduser(value)).absolute()


def unused_name(path: Path, may_replace: Callable[[Path], bool] = lambda _: False) -> Path:
    """The path itself, or else the first of name-2, name-3, ... that is free."""
    others = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))
    names = itertools.chain([path], others)
    return next(name for name in names if not os.path.lexists(name) or may_replace(name))


def write_atomically(path: Path, text: str) -> None:
    """Afterwards the file holds the old text or the new one, and never a part."""
    draft = path.with_name(path.name + UNFINISHED)
    try:
        with open(draft, "w", encoding="utf-8", errors="backslashreplace", newline="\n") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def scratch_beside(target: Path) -> Iterator[Path]:
    """A folder on the same disk as `target`. Making it first finds a bad path before the work."""
    missing = [folder for folder in target.parents if not os.path.exists(folder)]
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileNotFoundError):
            target.lstat()  # fails now if the name is too long
        remove_abandoned(target.parent)
        with (
            TemporaryDirectory(UNFINISHED, ".", target.parent) as scratch,
            filelock.FileLock(Path(scratch, LOCK)),
        ):
            yield Path(scratch)
    except OSError as error:
        raise NerfError(f"Can't write {target}: {error.strerror or error}") from error
    finally:
        with suppress(OSError):  # they go only if nothing was put in them
            for folder in missing:
                folder.rmdir()


def remove_abandoned(folder: Path) -> None:
    """Remove the scratch folders of processes that were killed. The system frees their locks."""
    for scratch in folder.glob(f".????????{UNFINISHED}"):
        with suppress(OSError):  # which a lock that is in use also raises
            if (scratch / LOCK).exists() or time.time() - scratch.stat().st_mtime > ABANDONED_AFTER:
                with filelock.FileLock(scratch / LOCK, timeout=0):
                    pass  # let go of it first, because Windows deletes no file that is open
                shutil.rmtree(scratch)


def as_text_cells(row: Iterable[object]) -> list[str]:
    """An apostrophe keeps a spreadsheet from running a cell's text as a formula.

    One that splits at semicolons heeds the quotes of only the first cell, so in the others a
    formula could also begin after a semicolon.
    """
    first, *others = (FORMULA.sub("'", str(cell)) for cell in row)
    return [first, *(INNER_FORMULA.sub("'", cell) for cell in others)]


def as_csv(rows: Iterable[Sequence[str]], delimiter: str = ",") -> str:
    text = io.StringIO()
    for row in rows:
        quoting = csv.QUOTE_ALL if any(map(OTHER_SEPARATOR.search, row)) else csv.QUOTE_MINIMAL
        csv.writer(text, delimiter=delimiter, quoting=quoting).writerow(row)  # type: ignore[arg-type]
    return text.getvalue()


def write_table(path: Path, rows: Iterable[Iterable[object]]) -> None:
    path.write_bytes(as_csv(map(as_text_cells, rows)).encode(errors="backslashreplace"))
