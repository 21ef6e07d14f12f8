"""Score a run on its scene's test views, and save the scores and the pictures in RUN/eval."""

import argparse

from . import FORCE


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="the run folder")
    parser.add_argument("--scene", help="where its scene is, if that has moved")
    parser.add_argument("--model", metavar="FILE.py:NAME", help="your own module, if it had one")
    parser.add_argument("--force", action="store_true", help=FORCE)


def run(args: argparse.Namespace) -> None:
    from ..course.progress import Bar
    from ..results.evaluation import evaluate
    from ..runs.run import load_run

    trained = load_run(args.run, args.model)
    with Bar() as bar:
        count = bar.counter("Scoring")
        result = evaluate(trained, args.scene, save=True, callback=count, force=args.force)
    sizes = " and ".join(f"{width} x {height}" for width, height in result.protocol["sizes"][:3])
    print(f"PSNR {result.psnr:.2f} dB, SSIM {result.ssim:.4f}", end=" ")
    print(f"at step {result.step}, on {len(result.views)} test views of {sizes}")
    print(f"The scores and the pictures are in {trained.path / 'eval'}")
