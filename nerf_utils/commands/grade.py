"""Run each new or changed notebook in a folder, in a container, and mark it."""

import argparse

from ..errors import NerfError, import_extra
from ..files.storage import full_path
from ..settings.values import as_bytes, convert


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="FOLDER", help="the submissions")
    parser.add_argument(
        "--out", metavar="FILE.csv", default="grades.csv", help="a row for each; your edits stay"
    )
    parser.add_argument(
        "--master", metavar="NOTEBOOK", help="whose checks count; by default, the lesson's own"
    )
    parser.add_argument("--timeout", metavar="SECONDS", default="600", help="for each; 600")
    parser.add_argument("--memory", metavar="SIZE", default="4GB", help="for each; 4GB")
    parser.add_argument("--scene", help="the capstone's, with its test views; by default, toy")
    parser.add_argument(
        "--trust", action="store_true", help="use no container: they can do all that you can"
    )
    parser.add_argument(
        "--force", action="store_true", help="mark all anew, and replace the table and your edits"
    )


def run(args: argparse.Namespace) -> None:
    if (timeout := convert("--timeout", args.timeout, float)) <= 0:
        raise NerfError(f"--timeout must be above 0, not {args.timeout}")
    if (memory := as_bytes("--memory", args.memory)) < 1e9:
        raise NerfError(f"--memory must be at least 1GB, which JAX needs, not {args.memory}")
    import_extra("IPython", "ipython", "Marking")
    import_extra("psutil", "psutil", "Marking")

    from ..course.marking.grading import grade
    from ..course.marking.supervising import Limits

    master = None if args.master is None else full_path("--master", args.master)
    folder = full_path("FOLDER", args.folder)
    out = full_path("--out", args.out)
    grade(folder, out, master, args.scene, Limits(timeout, memory), args.trust, args.force)
    print(f"Wrote {out}")
