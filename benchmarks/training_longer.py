"""A run that is given more steps, against one that had them from the start. And `--from`.

    python benchmarks/training_longer.py SCENE PRESET [extended | preview]

Scores are on views that are kept back from training. `preview` takes seconds, so run it alone.
"""

import sys
import tempfile
from pathlib import Path

import nerf_utils as nu

FIRST, WHOLE = 200, 800  # steps
PREVIEW, FURTHER = 30, 40  # seconds


def config(preset: str, **budget: int) -> nu.Config:
    return nu.Config.preset(preset, holdout=True, **budget)


def score(run: nu.Run, scene: nu.Scene) -> str:
    return f"{nu.evaluate(run, scene, 'val', at_most=8).psnr:.2f} dB"


def extended(scene: nu.Scene, preset: str, folder: Path) -> None:
    whole = nu.train(scene, config(preset, steps=WHOLE), folder / "whole")
    nu.train(scene, config(preset, steps=FIRST), folder / "parts")
    parts = nu.train(scene, config(preset, steps=WHOLE), folder / "parts")
    print(f"{FIRST} steps, then {WHOLE}: {score(parts, scene)}. In one go: {score(whole, scene)}")


def preview(scene: nu.Scene, preset: str, folder: Path) -> None:
    small = nu.load_scene(scene.source, 4 * scene.downscale)
    first = nu.train(small, config(preset, seconds=PREVIEW), folder / "preview")
    further = config(preset, seconds=FURTHER)
    continued = nu.train(scene, further, folder / "continued", start_from=first)
    fresh = nu.train(scene, further, folder / "fresh")
    print(f"{FURTHER} s from a preview: {score(continued, scene)}. Afresh: {score(fresh, scene)}")


if __name__ == "__main__":
    source, preset, *chosen = sys.argv[1:]
    for compare in (extended, preview):
        if compare.__name__ in chosen or not chosen:
            with tempfile.TemporaryDirectory() as folder:
                compare(nu.load_scene(source), preset, Path(folder))
