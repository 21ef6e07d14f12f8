"""Where the time of a step of splats goes, on a CPU, and how busy that keeps the cores.

    python benchmarks/splat_step.py toy --seconds 60

It trains, and times the kernels after the last densification. Run nothing else meanwhile.
"""

import argparse
import time
from collections import Counter
from collections.abc import Callable
from tempfile import TemporaryDirectory
from typing import Any

import nerf_utils as nu
from nerf_utils.methods.cpu.threads import CORES, on_all_cores
from nerf_utils.methods.splats.kernels import binning, calls

spent: Counter[str] = Counter()
marks: list[Counter[str]] = []


def timed(kernel: Callable, *arguments: Any) -> None:
    began = time.perf_counter()
    on_all_cores(kernel, *arguments)
    name = f"{kernel.__module__.rpartition('.')[2]}.{kernel.__name__}"
    spent[name] += time.perf_counter() - began


def mark(progress: nu.Progress) -> None:
    if progress.fraction > nu.SplatMethod.tuning.settled_by + 0.02:
        totals = Counter(steps=progress.step, wall=time.perf_counter(), cpu=time.process_time())
        marks.append(spent + totals)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scene")
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--downscale", type=int)
    parser.add_argument("--splats", type=int)
    settings = vars(parser.parse_args())
    scene = settings.pop("scene")

    calls.on_all_cores = binning.on_all_cores = timed
    with TemporaryDirectory() as folder:
        run = nu.train(scene, nu.Config.preset("splats", **settings), folder, callback=mark)

    parts = marks[-1] - marks[0]
    steps, wall, cpu = (parts.pop(name) for name in ("steps", "wall", "cpu"))
    parts["all else, in XLA"] = wall - parts.total()
    print(f"{run.config.splats} splats, {run.config.rays_per_step} pixels, {steps} steps")
    for name, seconds in [*parts.items(), ("a step", wall)]:
        print(f"{name:20} {1e3 * seconds / steps:6.1f} ms")
    print(f"{CORES} cores were {cpu / wall / CORES:.0%} busy")
