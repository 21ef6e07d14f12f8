"""Show what is read from a scene: views, lens, bounds, warnings and a verdict on the capture."""

import argparse
import warnings
from pathlib import Path

from ..errors import NerfError, NerfWarning
from ..files.ownership import writing_file
from ..files.storage import full_path
from . import FORCE


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("scene", metavar="SCENE", help="a name, folder, file or zip")
    parser.add_argument("--downscale", type=int, metavar="N", help="divide width and height by N")
    parser.add_argument(
        "--picture", type=Path, metavar="FILE", help="draw the cameras into a PNG, SVG or PDF"
    )
    parser.add_argument("--force", action="store_true", help=FORCE)


def run(args: argparse.Namespace) -> None:
    from ..capture.verdict import verdict
    from ..scenes.loading import load_scene
    from ..scenes.summary import summary

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?!Downloading)", NerfWarning)  # the summary has them
        scene = load_scene(args.scene, args.downscale)
    print(summary(scene))
    print(verdict(scene))
    if args.picture:
        from matplotlib.figure import Figure

        from ..course.display.cameras import draw_capture

        figure = Figure(figsize=(11, 5.6), layout="constrained")
        draw_capture(figure, scene)
        try:
            with writing_file(full_path("--picture", args.picture), args.force) as draft:
                figure.savefig(draft, format=draft.suffix[1:] or "png")
        except ValueError as error:
            raise NerfError(f"Can't write {args.picture}: {error}") from error
        print(f"{'Picture:':<12}{args.picture}")
