"""A training step of the grid on a CPU, with its kernels and in plain JAX, taken in turn.

    python benchmarks/grid_step.py toy --steps 300

Both have the sizes of a run of `--seconds`. Run nothing else meanwhile.
"""

import argparse
from tempfile import TemporaryDirectory

import numpy as np

import nerf_utils as nu
from nerf_utils.methods.grid import method
from nerf_utils.scenes.scene import SceneRecord


def report(name: str, scene: nu.Scene, config: nu.Config) -> None:
    with TemporaryDirectory() as folder:
        history = nu.train(scene, config, folder).history
    late = slice(len(history["step"]) // 2, None)  # the lattice has its full size by then
    step = np.median(np.diff(history["seconds"][late]))
    psnr = history["psnr"][late].mean()
    print(f"{name}: {1e3 * step:.1f} ms a step, {psnr:.2f} dB on the training rays", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scene")
    parser.add_argument("--downscale", type=int)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--steps", type=int, default=300)
    args = parser.parse_args()

    scene = nu.load_scene(args.scene, args.downscale)
    budget = nu.Config.preset("quick", seconds=args.seconds)
    sizes = method.GridMethod.sizes(budget, SceneRecord.of(scene), speed=1)
    config = nu.Config.preset("quick", steps=args.steps, **sizes)
    print(f"resolution {config.resolution}, {config.rays_per_step} rays")
    report("kernels", scene, config)
    method.by_device = lambda kernel, plain: plain()
    report("plain JAX", scene, config)
