"""Make a scene from a folder of photos or a video, by finding where each was taken from."""

import argparse
import warnings

from ..errors import NerfWarning
from . import as_typed


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source", metavar="PHOTOS_OR_VIDEO", help="JPEG, PNG or HEIC photos in a folder, or a video"
    )
    parser.add_argument("--out", required=True, metavar="SCENE", help="a new folder for the scene")
    parser.add_argument(
        "--frames", type=int, default=80, metavar="N", help="to keep of a video (default: 80)"
    )


def run(args: argparse.Namespace) -> None:
    from ..capture.poses import find_poses
    from ..capture.verdict import verdict
    from ..course.display.progress import Bar
    from ..scenes.loading import load_scene

    with Bar() as bar:
        placement = find_poses(args.source, args.out, args.frames, bar.count)
    print(placement)
    with warnings.catch_warnings(action="ignore", category=NerfWarning):  # training gives them
        print(verdict(load_scene(args.out)))
    settings = "--preset", "splats", "--seconds", "300"
    print("Next:", as_typed("nerf-utils", "train", args.out, "--out", "RUN", *settings))
