"""Write the lessons into a folder."""

import argparse
import re
import warnings
from pathlib import Path

from ..course.lessons import (
    Notebook,
    lesson_files,
    notebook_bytes,
    read_notebook,
    source,
    student_copy,
)
from ..errors import NerfError, NerfWarning
from ..storage import full_path

LINK_OUT = re.compile(r"\[([^\]]+)\]\(\.\./([^)#]+)[^)]*\)")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", type=Path, help="Files already there are kept.")
    parser.add_argument("--student", action="store_true", help="Leave out the solutions.")


def run(args: argparse.Namespace) -> None:
    folder = full_path("DIR", args.folder)
    lessons = {master.name: handout(master, args.student) for master in lesson_files()}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, contents in lessons.items():
            print(f"{name}: {write_if_absent(folder / name, contents)}")
            if args.student and b"BEGIN SOLUTION" in (folder / name).read_bytes():
                message = f"{folder / name} was there already, and holds the solutions"
                warnings.warn(message, NerfWarning, stacklevel=1)
    except OSError as error:
        raise NerfError(f"Can't write the lessons into {folder}: {error}") from error
    print(f"To begin, start `jupyter lab` in {folder}")


def handout(master: Path, for_students: bool) -> bytes:
    try:
        notebook = read_notebook(master)
        unlink_repository(notebook)
        return notebook_bytes(student_copy(notebook) if for_students else notebook)
    except (NerfError, OSError, ValueError, LookupError) as error:
        raise NerfError(f"{master}: {error}. Nothing was written") from error


def unlink_repository(notebook: Notebook) -> None:
    """Links to the manual would lead nowhere from a copy, so say where each page is."""
    for cell in notebook["cells"]:
        if cell["cell_type"] == "markdown":
            text = LINK_OUT.sub(r"\1 (`\2` in the course's repository)", source(cell))
            cell["source"] = text.splitlines(keepends=True)


def write_if_absent(path: Path, contents: bytes) -> str:
    """Whatever is there already may hold a learner's work. Returns what was done, in words."""
    try:
        file = path.open("xb")
    except FileExistsError:
        if path.is_file() and path.read_bytes() == contents:
            return "already there"
        return "kept, as yours is different. For a fresh copy, rename it and run this again"
    try:
        with file:
            file.write(contents)
    except BaseException:
        path.unlink()  # or the next run would take half a file for the learner's work
        raise
    return "written"
