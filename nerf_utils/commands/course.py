"""Write the lessons into a folder."""

import argparse
import re
from pathlib import Path

from ..course.lessons import handout, lesson_files, lessons_by_number, one_page
from ..errors import NerfError, os_errors, warn
from ..files.storage import full_path

SECRET = re.compile(rb"BEGIN (SOLUTION|HIDDEN)")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", type=Path, help="Files already there are kept.")
    parser.add_argument("--student", action="store_true", help="Leave out the solutions.")
    parser.add_argument(
        "--lessons", metavar="N", type=int, nargs="+", help="Only these lessons, by number."
    )
    parser.add_argument(
        "--master",
        metavar="NOTEBOOK",
        help="With --student: your own, and only the lessons that --lessons names.",
    )
    parser.add_argument("--scene", help="For the capstone. Its test views are not written.")


def numbered(numbers: list[int]) -> list[Path]:
    lessons = lessons_by_number()
    if unknown := [number for number in numbers if number not in lessons]:
        raise NerfError(f"There is no lesson {unknown[0]}. They are numbered 0 to {max(lessons)}")
    return [path for number, path in lessons.items() if number in numbers]


def own_handout(master: Path) -> bytes:
    contents = handout(master, for_students=True, is_ours=False)
    if not re.search(rb"(?i)#[^\n]*solution|\"solution\"", master.read_bytes()):
        warn(f"Nothing in {master} is marked as a solution, so students get all of its code")
    return contents


def run(args: argparse.Namespace) -> None:
    folder = full_path("DIR", args.folder)
    if args.master is not None and not args.student:
        raise NerfError("--master makes the student's copy of your notebook, so it needs --student")
    is_whole = args.master is None and args.lessons is None
    chosen = lesson_files() if is_whole else numbered(args.lessons or [])
    lessons = {path.name: handout(path, args.student) for path in chosen}
    if is_whole:
        lessons[one_page().name] = handout(one_page(), for_students=False)
    master = None if args.master is None else full_path("--master", args.master)
    if master:
        lessons[master.name] = own_handout(master)
    if args.scene is not None:
        from ..course.capstone import FILE, packed, views_of

        lessons[FILE] = packed(*views_of(args.scene)[:2])
    with os_errors(f"Can't write the lessons into {folder}"):
        folder.mkdir(parents=True, exist_ok=True)
        for name, contents in lessons.items():
            done = write_if_absent(folder / name, contents)
            is_teachers = name.endswith(".npz") or (master and name == master.name)
            if done.startswith("kept") and is_teachers:
                raise NerfError(f"{folder / name} is there already. To make it anew, delete it")
            print(f"{name}: {done}")
            if args.student and SECRET.search((folder / name).read_bytes()):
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
