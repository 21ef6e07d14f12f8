"""Run each notebook in a folder, and mark it. This runs students' code, with your permissions."""

import argparse

from ..errors import NerfError
from ..settings.values import convert
from ..storage import full_path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="FOLDER", help="the submissions")
    parser.add_argument("--out", metavar="FILE.csv", default="grades.csv", help="a row for each")
    parser.add_argument(
        "--master", metavar="NOTEBOOK", help="whose checks count; by default, the lesson's own"
    )
    parser.add_argument("--timeout", metavar="SECONDS", default="600", help="for each; 600")
    parser.add_argument("--scene", help="the capstone's, with its test views; by default, toy")


def run(args: argparse.Namespace) -> None:
    if (timeout := convert("--timeout", args.timeout, float)) <= 0:
        raise NerfError(f"--timeout must be above 0, not {args.timeout}")

    from ..course.grading import grade

    master = None if args.master is None else full_path("--master", args.master)
    out = full_path("--out", args.out)
    grade(full_path("FOLDER", args.folder), out, master, timeout, args.scene)
    print(f"Wrote {out}")
