"""Time and memory of `load_scene` as the number of views grows: python benchmarks/loading.py

The scene is the bundled toy, enlarged to 800 x 800 and repeated. Each load has its own process.
"""

import json
import os
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

from nerf_utils import load_scene
from nerf_utils.files.bundled import bundled

SIDE = 800
CASES = [(100, 1), (300, 1), (1000, 1), (1000, 4)]  # views, downscale


def write_scene(folder: Path, views: int) -> None:
    toy = bundled("data") / "toy"
    contents = json.loads((toy / "transforms_train.json").read_text())
    originals, contents["frames"] = contents["frames"], []
    for i in range(views):
        frame, path = originals[i % len(originals)], folder / f"{i}.png"
        if not path.exists() and i < len(originals):
            with Image.open(toy / f"{frame['file_path']}.png") as image:
                image.resize((SIDE, SIDE)).save(path, compress_level=1)
        elif not path.exists():
            os.link(folder / f"{i % len(originals)}.png", path)
        contents["frames"].append({**frame, "file_path": path.name})
    (folder / "transforms.json").write_text(json.dumps(contents))


def peak_megabytes() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def measure(folder: Path, downscale: int) -> str:
    memory, start, cpu = peak_megabytes(), time.perf_counter(), time.process_time()
    scene = load_scene(folder, downscale)
    seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
    views = [*scene.train, *scene.test]
    pixels = sum(view.image.nbytes for view in views) / 1e6
    return (
        f"{len(views):5} views, downscale {downscale}: {seconds:5.1f} s, {cpu:5.1f} CPU s, "
        f"{pixels:5.0f} MB of pixels, peak memory up by {peak_megabytes() - memory:5.0f} MB"
    )


if __name__ == "__main__":
    with TemporaryDirectory() as temporary:
        for views, downscale in CASES:
            write_scene(Path(temporary), views)
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                print(process.submit(measure, Path(temporary), downscale).result(), flush=True)
