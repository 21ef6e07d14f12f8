"""Score, time and memory of a run, as a user gets them. Other flags go to `nerf-utils train`.

    python benchmarks/training.py toy --preset quick --seeds 0 1 2

Each run has a process of its own and no compilation cache. Run nothing else meanwhile.
"""

import argparse
import os
import platform
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import jax
import numpy as np

import nerf_utils as nu


def train(arguments: list[str]) -> float:
    """Run the command to its end, and return its peak resident memory in bytes."""
    command = [sys.executable, "-m", "nerf_utils", "train", *arguments]
    environment = os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "false"}
    process = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("Training failed")
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def report(folder: Path, memory: float) -> float:
    run = nu.load_run(folder)
    scores = nu.evaluate(run)
    frames = []
    for view in scores.views[:5]:  # compiled and baked by now
        began = time.perf_counter()
        run.render(view.camera)
        frames.append(time.perf_counter() - began)
    config, camera, seconds = run.config, scores.views[0].camera, run.history["seconds"]
    size = f"resolution {config.resolution}, {config.samples} samples"
    size = f"{config.splats} splats" if config.field == "splats" else size
    print(
        f"seed {config.seed}: {scores.psnr:.2f} dB, SSIM {scores.ssim:.3f} on {len(scores.views)}"
        f" views of {camera.width} x {camera.height}, {median(frames):.2f} s a frame\n"
        f"  {run.step} steps of {config.rays_per_step} rays in {run.seconds:.1f} s on {run.device}:"
        f" {seconds[0]:.1f} s to the first, then {1e3 * np.median(np.diff(seconds)):.1f} ms each\n"
        f"  {size}, peak {memory / 1e9:.2f} GB",
        flush=True,
    )
    return scores.psnr


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("scene")
    parser.add_argument("--seeds", nargs="+", default=["0"])
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the runs")
    args, flags = parser.parse_known_args()
    with TemporaryDirectory() as temporary:
        folders = {seed: (args.keep or Path(temporary)) / seed for seed in args.seeds}
        if any(folder.exists() for folder in folders.values()):
            sys.exit(f"{args.keep} holds runs already, and they would only be resumed")
        # All training comes first: once JAX has started here, it would hold on to the accelerator.
        peaks = {
            folder: train([args.scene, *flags, "--seed", seed, "--out", str(folder)])
            for seed, folder in folders.items()
        }
        print(f"{platform.machine()}, {os.cpu_count()} cores, jax {jax.__version__}")
        print(f"median: {median([report(*run) for run in peaks.items()]):.2f} dB")
