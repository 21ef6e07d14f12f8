"""Score a run on its scene's test views, and save the scores and the pictures in RUN/eval."""

import argparse

from . import FORCE, add_own_code


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="the run folder")
    parser.add_argument("--scene", help="where its scene is, if that has moved")
    parser.add_argument(
        "--lpips",
        nargs="?",
        const=True,
        default=False,
        metavar="FOLDER",
        help="add LPIPS, whose network (553 MB) is read from this folder, or else downloaded",
    )
    add_own_code(parser)
    parser.add_argument("--force", action="store_true", help=FORCE)


def run(args: argparse.Namespace) -> None:
    from ..course.display.progress import Bar
    from ..results.scores.evaluation import evaluate
    from ..runs.run import load_run

    trained = load_run(args.run, args.model, args.method)
    with Bar() as bar:
        count = bar.counter("Scoring")
        result = evaluate(
            trained, args.scene, save=True, callback=count, force=args.force, lpips=args.lpips
        )
    sizes = " and ".join(f"{width} x {height}" for width, height in result.protocol["sizes"][:3])
    lpips = "" if result.lpips is None else f", LPIPS {result.lpips:.4f}"
    print(f"PSNR {result.psnr:.2f} dB, SSIM {result.ssim:.4f}{lpips}", end=" ")
    print(f"at step {result.step}, on {len(result.views)} test views of {sizes}")
    print(f"The scores and the pictures are in {trained.path / 'eval'}")
