"""Which row of the table is a submission's, when it may have been handed in before."""

import os
from collections.abc import Sequence
from pathlib import Path

from .gradebook import Gradebook, exercises_among
from .schemes import Scheme
from .submissions import Submission, platform_owner


def path_of(submission: Submission, source: Path) -> Path:
    """Where it was handed in, as if archives were folders."""
    return source if source == submission.path else source / submission.name


def place_of(path: Path, book: Gradebook) -> str:
    """Relative to the table, so that the two can move together."""
    return os.path.relpath(path.resolve(), book.path.resolve().parent)


def name_alone(submission: Submission, source: Path, book: Gradebook) -> str:
    """The row of a notebook that is marked by itself. Another student's may have its file name."""
    path = path_of(submission, source)
    lengths = range(len(submission.name.split("/")), len(path.parts))
    names = ["/".join(path.parts[-length:]) for length in lengths]
    places = {name: book.marked.get(name, {}).get("place") for name in names}
    own = [name for name in names if places[name] == place_of(path, book)]
    return (own or [name for name in names if not places[name]] or [str(path)])[0]


def earlier_row(
    submission: Submission, scheme: Scheme, book: Gradebook, current: set[str]
) -> str | None:
    """The row of what the same student handed in before, if this has taken its place."""
    owner = submission.owner
    found = []
    for name, entry in book.marked.items():
        parts = tuple(name.split("/"))
        # A folder or an archive has a row under its own name while it holds no notebook.
        is_theirs = owner == platform_owner(parts) or (
            owner == parts and submission.name.startswith(f"{name}/")
        )
        is_alike = not scheme.points.keys().isdisjoint(exercises_among(entry["marked"]))
        if is_theirs and is_alike and name not in current:
            found.append(name)
    return found[0] if len(found) == 1 else None


def find_rows(
    matched: Sequence[tuple[Submission, Scheme | None]], source: Path, book: Gradebook
) -> None:
    """Let each submission keep the row that it had, even under another name."""
    if source.is_file() and len(matched) == 1:
        matched[0][0].name = name_alone(matched[0][0], source, book)
    current = {submission.name for submission, _ in matched}
    for submission, scheme in matched:
        if scheme and (earlier := earlier_row(submission, scheme, book, current)):
            book.rename(earlier, submission.name)
