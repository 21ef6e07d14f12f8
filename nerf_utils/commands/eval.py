"""Score a run on its scene's test views, and save the scores and the pictures in RUN/eval."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="the run folder")
    parser.add_argument("--scene", help="where its scene is, if that has moved")
    parser.add_argument("--model", metavar="FILE.py:NAME", help="your own module, if it had one")


def run(args: argparse.Namespace) -> None:
    from ..course.progress import Bar
    from ..results.evaluation import evaluate
    from ..runs.run import load_run

    trained = load_run(args.run, args.model)
    with Bar() as bar:
        result = evaluate(trained, args.scene, save=True, callback=bar.counter("Scoring"))
    sizes = " and ".join(f"{width} x {height}" for width, height in result.protocol["sizes"][:3])
    print(f"PSNR {result.psnr:.2f} dB, SSIM {result.ssim:.4f}", end=" ")
    print(f"at step {result.step}, on {len(result.views)} test views of {sizes}")
    print(f"The scores and the pictures are in {trained.path / 'eval'}")
