"""Write the lessons into a folder."""

import argparse
import re
from pathlib import Path

from ..course.lessons import (
    Notebook,
    lesson_files,
    notebook_bytes,
    read_notebook,
    source,
    student_copy,
)
from ..errors import NerfError

LINK_OUT = re.compile(r"\[([^\]]+)\]\(\.\./([^)#]+)[^)]*\)")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", type=Path, help="Files already there are kept.")
    parser.add_argument("--student", action="store_true", help="Leave out the solutions.")


def run(args: argparse.Namespace) -> None:
    folder = args.folder.expanduser()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for master in lesson_files():
            notebook = read_notebook(master)
            unlink_repository(notebook)
            contents = notebook_bytes(student_copy(notebook) if args.student else notebook)
            print(f"{master.name}: {write_if_absent(folder / master.name, contents)}")
    except OSError as error:
        raise NerfError(f"Can't write the lessons into {folder}: {error}") from error
    print(f"To begin, start `jupyter lab` in {folder}")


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
