"""Finds the notebooks among what was handed in, whose each one is, and the files that it uses."""

import re
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from ...errors import NerfError, os_errors
from ...files.ownership import is_listed
from ..capstone import FILE
from ..lessons import code_cells
from .archives import (
    UNREADABLE,
    Files,
    Name,
    Unpacker,
    files_in,
    is_archive,
    is_notebook,
    with_archives_opened,
)
from .schemes import exercises_in

# What course platforms put before the name of a student's file or folder. The groups say whose.
PLATFORMS = (
    re.compile(r"(.+_\d+)_assignsubmission_[a-z]+_?"),  # Moodle
    re.compile(r"(.+)_attempt_\d{4}(?:-\d\d){5}_?"),  # Blackboard
    re.compile(r"(\d+-\d+) - .+? - .+?(?: - |$)"),  # Brightspace
    re.compile(r"([^_]+)(?:_LATE|_late)?(_\d+)_\d{3,}_"),  # Canvas
)
UPLOADED_AGAIN = re.compile(r"(-\d+| ?\(\d+\))(?=\.py$)")  # helpers-1.py, or helpers (1).py
MOST_VERSIONS = 3  # of one assignment. A folder with more holds a class, and not one student's work
MOST_HELPER_BYTES = 50_000_000


@dataclass
class Submission:
    name: str  # of its row
    owner: Name  # the same for all of one student's
    path: Path | None = None  # None if there is no notebook that can be read
    cells: dict[int, str] = field(default_factory=dict)
    problem: str = ""  # why there is none
    helpers: dict[str, Path] = field(default_factory=dict)  # by their paths from the notebook


def split_prefix(part: str) -> tuple[str, str]:
    """Whose a platform says that a file or folder is, or nothing. And the student's name for it."""
    for platform in PLATFORMS:
        if found := platform.match(part):
            return "".join(found.groups()), part[found.end() :]
    return "", part


def platform_owner(name: Name) -> Name | None:
    for depth, part in enumerate(name):
        if student := split_prefix(part)[0]:
            return (*name[:depth], student)
    return None


def class_folders(notebooks: dict[Name, dict[int, str]]) -> set[Name]:
    """The folders that hold several students' work, such as the one that a zip unpacks into."""
    entries: dict[tuple[Name, str], set[tuple[str, bool]]] = defaultdict(set)
    for name, cells in notebooks.items():
        assignment = min(exercises_in(cells.values()), default="")
        for depth in range(len(name)):
            is_folder = depth < len(name) - 1
            entries[name[:depth], assignment].add((name[depth], is_folder))
    classes: set[Name] = {()}
    for (folder, _), holders in entries.items():
        if len(holders) > MOST_VERSIONS or sum(is_folder for _, is_folder in holders) > 1:
            classes |= {folder[:depth] for depth in range(len(folder) + 1)}
    return classes


def owner_of(name: Name, classes: set[Name]) -> Name:
    folders = (name[:depth] for depth in range(1, len(name)))
    return platform_owner(name) or next((f for f in folders if f not in classes), name)


def helpers_of(notebook: Name, cells: dict[int, str], others: Files) -> dict[str, Path]:
    """Those of a student's other files that the notebook names, or that such a module names."""
    folder = notebook[:-1]
    offered = {}
    for name, path in others.items():
        is_below = name[: len(folder)] == folder
        *folders, file = name[len(folder) :] if is_below else name[-1:]
        place = "/".join([*folders, UPLOADED_AGAIN.sub("", split_prefix(file)[1])])
        # The lessons name `runs`, and would resume the student's training in place of doing it.
        if path.is_file() and place and folders[:1] != ["runs"]:
            offered[place] = path

    code = "\n".join(cells.values())
    helpers = {}
    bytes_left = MOST_HELPER_BYTES
    while named := [place for place in offered if is_named(place, code)]:
        for place in sorted(named, key=lambda place: offered[place].stat().st_size):
            path = offered.pop(place)
            if path.stat().st_size <= bytes_left:
                bytes_left -= path.stat().st_size
                helpers[place] = path
                code += "\n" + path.read_text("utf-8", "replace") if place.endswith(".py") else ""
    return helpers


def is_named(place: str, code: str) -> bool:
    word = place.partition("/")[0].removesuffix(".py")
    return bool(re.search(rf"(?<!\w){re.escape(word)}(?!\w)", code))


def read_submission(name: Name, path: Path) -> Submission:
    try:
        return Submission("/".join(name), name, path, code_cells(path))
    except (OSError, ValueError) as error:
        return Submission("/".join(name), name, problem=str(getattr(error, "strerror", error)))


def without_notebook(owner: Name, files: Files) -> Submission:
    """A row for a student whose work can't be marked, so that nobody is missed."""
    name, path = next(iter(files.items()))
    if len(name) > len(owner) or path.is_dir():
        problem = "there is no notebook in it"
    elif name[-1].lower().endswith((".zip", ".gz", ".tar", ".tgz", ".7z", ".rar")):
        problem = "no notebook can be unpacked from it. Try to unpack it yourself"
    elif name[-1].endswith(".py"):
        problem = "it is not a Jupyter notebook. If one imports it, put the two in a folder"
    else:
        problem = "it is not a Jupyter notebook, or is damaged"
    return Submission("/".join(name[: len(owner)]), owner, problem=problem)


def submissions_among(files: Files) -> list[Submission]:
    """One for each notebook, and one for each student who handed in none."""
    notebooks = {n: read_submission(n, path) for n, path in files.items() if is_notebook(n, path)}
    classes = class_folders({name: found.cells for name, found in notebooks.items()})
    others: dict[Name, Files] = defaultdict(dict)
    for name, path in files.items():
        if name not in notebooks and not any(part.startswith(".") for part in name):
            others[owner_of(name, classes)][name] = path

    # A module that lies loose among notebooks could be anyone's, unless there is only one.
    loose = {name: files[name] for name in others if name in files and name[-1].endswith(".py")}
    for name, found in notebooks.items():
        found.owner = owner_of(name, classes)
        is_alone = len(notebooks) == 1 and len(name) == 1
        offered = others.get(found.owner, {}) | (loose if is_alone else {})
        found.helpers = helpers_of(name, found.cells, offered)

    owners = {found.owner for found in notebooks.values()}
    used = {path for found in notebooks.values() for path in found.helpers.values()}
    rest = [
        without_notebook(owner, theirs)
        for owner, theirs in others.items()
        if owner not in owners and used.isdisjoint(theirs.values())
    ]
    return sorted([*notebooks.values(), *rest], key=lambda found: found.name.split("/"))


def is_teachers(path: Path, outputs: Collection[Path]) -> bool:
    """Our table and pages may lie among the submissions, and so may the capstone's photos."""
    is_page = path.suffix == ".html" and is_listed(path.parent, path.name)
    return is_page or path.name == FILE or path.resolve() in outputs


def one_notebook(path: Path) -> Submission:
    """The folder around it may be the teacher's own, so it gets only modules from there."""
    found = read_submission((path.name,), path)
    if found.path is None:
        raise NerfError(f"Can't mark {path}: {found.problem}")
    owner = platform_owner((path.name,))
    modules: Files = {}
    with suppress(PermissionError):
        modules = {(file.name,): file for file in sorted(path.parent.glob("*.py"))}
    theirs = {n: f for n, f in modules.items() if platform_owner(n) == owner and not f.is_symlink()}
    found.owner = owner or found.owner
    found.helpers = helpers_of((path.name,), found.cells, theirs)
    return found


def find_submissions(source: Path, scratch: Path, outputs: Collection[Path]) -> list[Submission]:
    """Those in a folder or an archive, or the one notebook. Archives unpack into `scratch`."""
    with os_errors(f"Can't read the submissions in {source}"):
        if is_archive(source):
            try:
                files = Unpacker(scratch, source).unpack(source)
            except UNREADABLE as error:
                raise NerfError(f"Can't unpack {source}: {error}") from error
        elif source.is_file():
            return [one_notebook(source)]
        else:
            files = {n: p for n, p in files_in(source).items() if not is_teachers(p, outputs)}
            files = with_archives_opened(files, scratch)
        if not (found := submissions_among(files)):
            raise NerfError(f"{source} has no submissions")
    return found
