"""Make a video, a mesh, a web page or a splat file from a run. Its scene isn't needed."""

import argparse
from dataclasses import fields

from ..results.options import KINDS
from . import FORCE, add_own_code

METAVARS = {"cameras": "FILE", "background": "COLOUR", "frame": "upright|scene"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="the run folder")
    kinds = parser.add_subparsers(dest="kind", required=True)
    for name, options in KINDS.items():
        about = options.__doc__
        kind = kinds.add_parser(name, help=about, description=about, allow_abbrev=False)
        endings = options.endings()
        kind.add_argument("--out", metavar="FILE", help=f"{endings}; by default it goes into RUN")
        add_own_code(kind)
        kind.add_argument("--force", action="store_true", help=FORCE)
        for spec in fields(options):
            # Values stay text here. The options convert them.
            flag = f"--{spec.name}"
            meaning = spec.metadata["meaning"]
            if spec.default:
                meaning += f" The default is {spec.default}."
            if spec.type is bool:
                kind.add_argument(flag, action="store_true", help=meaning)
            else:
                metavar = METAVARS.get(spec.name, "X")
                count = "+" if spec.name == "box" else None
                kind.add_argument(flag, metavar=metavar, nargs=count, help=meaning)


def run(args: argparse.Namespace) -> None:
    given = {spec.name: getattr(args, spec.name) for spec in fields(KINDS[args.kind])}
    options = {name: value for name, value in given.items() if value is not None}

    from ..course.display.progress import Bar
    from ..results.exports.exporting import export
    from ..runs.run import load_run

    trained = load_run(args.run, args.model, args.method)
    with Bar() as bar:
        count = bar.counter("Rendering")
        path = export(trained, args.kind, args.out, callback=count, force=args.force, **options)
    size = f" ({path.stat().st_size / 1e6:.1f} MB)" if path.is_file() else ""
    print(f"Wrote {path}{size}")
