"""Run each new or changed notebook that was handed in, in a container, and mark it."""

import argparse

from ..errors import NerfError, import_extra
from ..files.storage import full_path
from ..settings.values import as_bytes, convert


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source", metavar="FOLDER|NOTEBOOK", help="the submissions, a zip of them, or just one"
    )
    parser.add_argument(
        "--out", metavar="FILE.csv", default="grades.csv", help="a row for each; your edits stay"
    )
    parser.add_argument(
        "--master",
        metavar="NOTEBOOK",
        action="append",
        default=[],
        help="your own, with its tests; give it once for each. The lessons need none",
    )
    parser.add_argument("--feedback", metavar="DIR", help="write a page for each student there")
    parser.add_argument("--timeout", metavar="SECONDS", default="600", help="for each; 600")
    parser.add_argument(
        "--cell-timeout", metavar="SECONDS", help="for a cell; by default, half of the time left"
    )
    parser.add_argument("--memory", metavar="SIZE", default="4GB", help="for each; 4GB")
    parser.add_argument("--scene", help="the capstone's, with its test views; by default, toy")
    parser.add_argument(
        "--trust", action="store_true", help="use no container: they can do all that you can"
    )
    parser.add_argument(
        "--force", action="store_true", help="mark all anew, and replace the table and your edits"
    )


def as_seconds(flag: str, value: str) -> float:
    if (seconds := convert(flag, value, float)) <= 0:
        raise NerfError(f"{flag} must be above 0, not {value}")
    return seconds


def run(args: argparse.Namespace) -> None:
    seconds = as_seconds("--timeout", args.timeout)
    cell_seconds = as_seconds("--cell-timeout", args.cell_timeout) if args.cell_timeout else None
    if (memory := as_bytes("--memory", args.memory)) < 1e9:
        raise NerfError(f"--memory must be at least 1GB, which JAX needs, not {args.memory}")
    import_extra("IPython", "ipython", "Marking")
    import_extra("psutil", "psutil", "Marking")

    from ..course.marking.grading import Options, grade
    from ..course.marking.supervising import Limits

    options = Options(
        out=full_path("--out", args.out),
        masters=[full_path("--master", master) for master in args.master],
        feedback=None if args.feedback is None else full_path("--feedback", args.feedback),
        scene=args.scene,
        limits=Limits(seconds, cell_seconds, memory),
        trust=args.trust,
        force=args.force,
    )
    grade(full_path("FOLDER", args.source), options)
