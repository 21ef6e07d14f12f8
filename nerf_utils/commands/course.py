"""Write the lessons into a folder."""

import argparse
from pathlib import Path

from ..course.lessons import handout, lesson_files
from ..errors import os_errors, warn
from ..storage import full_path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", type=Path, help="Files already there are kept.")
    parser.add_argument("--student", action="store_true", help="Leave out the solutions.")


def run(args: argparse.Namespace) -> None:
    folder = full_path("DIR", args.folder)
    lessons = {master.name: handout(master, args.student) for master in lesson_files()}
    with os_errors(f"Can't write the lessons into {folder}"):
        folder.mkdir(parents=True, exist_ok=True)
        for name, contents in lessons.items():
            print(f"{name}: {write_if_absent(folder / name, contents)}")
            if args.student and b"BEGIN SOLUTION" in (folder / name).read_bytes():
                warn(f"{folder / name} was there already, and holds the solutions")
    print(f"To begin, start `jupyter lab` in {folder}")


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
