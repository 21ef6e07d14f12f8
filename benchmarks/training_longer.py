"""A run that is given more steps, against one that had them from the start. And `--from`.

    python benchmarks/training_longer.py SCENE PRESET [extended | preview]

Scores are on views that are kept back from training. `preview` takes seconds, so run it alone.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import nerf_utils as nu

FIRST, WHOLE = 200, 800  # steps
PREVIEW, FURTHER = 30, 40  # seconds


def config(preset: str, **budget: int) -> nu.Config:
    return nu.Config.preset(preset, holdout=True, **budget)


def score(run: nu.Run, scene: nu.Scene) -> str:
    return f"{nu.evaluate(run, scene, 'val', at_most=8).psnr:.2f} dB at step {run.step}"


def extended(scene: nu.Scene, preset: str, folder: Path) -> None:
    whole = nu.train(scene, config(preset, steps=WHOLE), folder / "whole")
    nu.train(scene, config(preset, steps=FIRST), folder / "parts")
    parts = nu.train(scene, config(preset, steps=WHOLE), folder / "parts")
    print(f"{FIRST} steps, then {WHOLE}: {score(parts, scene)}. In one go: {score(whole, scene)}")


def preview(scene: nu.Scene, preset: str, folder: Path) -> None:
    def train(name: str, seconds: int, *flags: str) -> nu.Run:
        """In a process of its own, so that none finds another's compiled code."""
        command = [sys.executable, "-m", "nerf_utils", "train", scene.source, "--holdout"]
        command += [f"--preset={preset}", f"--seconds={seconds}", f"--out={folder / name}"]
        subprocess.run([*command, *flags], check=True, stdout=subprocess.DEVNULL)
        return nu.load_run(folder / name)

    first = train("preview", PREVIEW, f"--downscale={4 * scene.downscale}")
    continued, fresh = train("from", FURTHER, f"--from={first.path}"), train("fresh", FURTHER)
    print(f"{FURTHER} s from a preview: {score(continued, scene)}. Afresh: {score(fresh, scene)}")


if __name__ == "__main__":
    source, preset, *chosen = sys.argv[1:]
    for compare in (extended, preview):
        if compare.__name__ in chosen or not chosen:
            with tempfile.TemporaryDirectory() as folder:
                compare(nu.load_scene(source), preset, Path(folder))
