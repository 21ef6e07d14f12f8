"""The rule for every result that we write: replace only a file that we made and nobody has edited.

Each folder that we write into has a hidden ledger, with a line for each file: its name and a hash
of its bytes. A line is added before its file arrives, and none is ever removed, so neither a crash
nor two exports at once can make us forget a file.
"""

import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from ..errors import NerfError, os_errors, warn
from .storage import scratch_beside, unused_name

LEDGER = ".nerf-utils-made"
OLDER = "older"  # the folder in which results are kept that may have been edited


class Numbered(NamedTuple):
    """A family of files, such as the frames of a video."""

    pattern: str  # for `Path.glob`


Results = Sequence[str | Numbered]  # relative to their folder


def files_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file())


def digest(path: Path) -> str:
    """Of a file's bytes, or of the names and bytes of all that is in a folder."""
    if path.is_file():
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    inside = [(file.relative_to(path).as_posix(), digest(file)) for file in files_in(path)]
    return hashlib.sha256(ascii(inside).encode()).hexdigest()


def entry(name: str, content: Path, maker: str) -> str:
    return f"{digest(content)} {json.dumps(name)} {maker}"


def remember(folder: Path, name: str, content: Path, maker: str = "") -> None:
    """Note that we made `folder / name`, which has or will have the bytes of `content`."""
    line = f"{entry(name, content, maker)}\n".encode()
    # In a shared folder the ledger may be another user's. Our file then counts as somebody else's.
    with suppress(PermissionError), open(folder / LEDGER, "a+b") as ledger:
        ledger.seek(0)
        if line not in ledger.read():
            ledger.write(line)


def ledger_of(folder: Path) -> str:
    with suppress(OSError):
        return (folder / LEDGER).read_text(encoding="ascii", errors="replace")
    return ""


def is_listed(folder: Path, name: str) -> bool:
    """Whether we have ever noted a file of that name there."""
    return f" {json.dumps(name)} " in ledger_of(folder)


def is_ours(folder: Path, name: str, maker: str = "") -> bool:
    """Whether `folder / name` is just as we made it. With a `maker`, only its files count."""
    if (folder / name).is_symlink() or not is_listed(folder, name):
        return False
    return entry(name, folder / name, maker) in ledger_of(folder)


def names_in(folder: Path, results: Results) -> list[str]:
    """Those of the results that are there already, even as a link that leads nowhere."""
    found = []
    for result in results:
        if isinstance(result, Numbered):
            found += [path.relative_to(folder).as_posix() for path in folder.glob(result.pattern)]
        elif os.path.lexists(folder / result):
            found.append(result)
    return sorted(found)


def refuse_to_replace(folder: Path, results: Results) -> None:
    """Raise an error if any of these results is there already, and is somebody else's."""
    with os_errors(f"Can't read {folder}"):
        others = [name for name in names_in(folder, results) if not is_ours(folder, name)]
    if others:
        more = f", as are {len(others) - 1} more files" if len(others) > 1 else ""
        raise NerfError(
            f"{folder / others[0]} is in the way{more}. It was not made by this version of "
            "nerf-utils, or has been edited since. Move it, choose another place, or replace it "
            "with --force (force=True in Python)"
        )


def keep_older(folder: Path, names: Sequence[str]) -> None:
    """Move files out of the way, where stopping for them would help nobody."""
    if names:
        older = unused_name(folder / OLDER)
        for name in names:
            (older / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).rename(older / name)
        warn(f"{folder / names[0]} may have been edited, so the older results are kept in {older}")


@contextmanager
def writing(
    folder: Path, results: Results, force: bool = False, keeps_older: bool = False
) -> Iterator[Path]:
    """An empty folder to write in. What is written there then moves into `folder`.

    It takes the place of all the `results` that are there, so that no part of an older result
    is left among the new. If any of that is somebody else's, the work isn't begun, unless `force`
    says to replace it, or `keeps_older` to move it aside. A failure leaves the folder as it was.
    """
    first = results[0] if isinstance(results[0], str) else "frames"  # for the messages
    with scratch_beside(folder / first) as scratch:
        if not (force or keeps_older):
            refuse_to_replace(folder, results)
        drafts = scratch / "drafts"
        drafts.mkdir()
        yield drafts
        made = {file.relative_to(drafts).as_posix(): file for file in files_in(drafts)}
        if not made:
            return

        # Look again, because the work may have taken an hour. A file with the new bytes is no loss.
        there = sorted({*names_in(folder, results), *names_in(folder, list(made))})
        same = [n for n in there if n in made and digest(folder / n) == digest(made[n])]
        at_risk = [name for name in there if name not in same and not is_ours(folder, name)]
        keep_older(folder, [] if force else at_risk)
        for name, draft in made.items():
            remember(folder, name, draft)
        for name in there:
            if name not in made:
                (folder / name).unlink(missing_ok=True)
        # In reverse order, so that metrics.json arrives after the pictures in views/.
        for name, draft in reversed(made.items()):
            (folder / name).parent.mkdir(exist_ok=True)
            draft.replace(folder / name)


@contextmanager
def writing_file(path: Path, force: bool = False) -> Iterator[Path]:
    """`writing`, for one file: the path to write it to."""
    with writing(path.parent, [path.name], force) as drafts:
        yield drafts / path.name
