"""The settings that are left at None, chosen from the images, the budget and the device."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ..fast.lattice import Lattice
from ..fast.marching import SEGMENT
from ..methods.spans import half_box
from ..scenes.scene import Scene
from .config import EVEN_SAMPLES, Config

# Photos have no outline to say where space is empty, so their shape needs more channels, and more
# persuading.
FOR_OBJECTS = {"density_rank": 8, "color_rank": 16, "smoothness": 0.001, "compactness": 0.0}
FOR_CAPTURES = {"density_rank": 16, "color_rank": 8, "smoothness": 0.06, "compactness": 0.01}
# Stored with the run, and reused when it resumes.
CHOSEN = ("downscale", "rays_per_step", "resolution", "samples", *FOR_OBJECTS)
# Round figures, and not measurements, so that the same command always makes the same model.
RAYS_PER_SECOND = {"cpu": 8e4, "gpu": 3e6, "tpu": 1e6}
# The resolution that a budget can afford, over the cube root of its rays. An object fills its box,
# while a capture's cameras each see only a part of theirs.
DETAIL = {"object": 0.75, "surround": 1.2, "forward": 1.7}
FINEST = {"object": 512, "surround": 512, "forward": 1024}  # the baked volume is then under 1 GB


def pixels_across(scene: Scene) -> float:
    """How many pixels of a typical view span a side of the grid."""
    cameras = [scene.bounds.to_unit(view.camera) for view in scene.train]
    x, y, z = half_box(scene.bounds)
    if scene.bounds.kind == "forward":
        return 2 * np.sqrt(x * y) * np.median([camera.focal[0] for camera in cameras])
    per_unit = [camera.focal[0] / max(math.hypot(*camera.position), 0.5) for camera in cameras]
    return 2 * np.cbrt(x * y * z) * np.median(per_unit)


def grid_sizes(config: Config, scene: Scene, platform: str) -> dict[str, Any]:
    kind, in_time = scene.bounds.kind, (config.seconds or 0) * RAYS_PER_SECOND.get(platform, 1e6)
    in_time = min(in_time, 1e18)
    # About as many rays in a step as there are steps. Larger steps share out Adam's cost.
    batch = 2 ** round(math.log2(config.steps or max(math.sqrt(in_time), 1)))
    least, most = (2048, 8192) if platform == "cpu" else (8192, 32768)
    batch = config.rays_per_step or min(max(batch, least), most)

    # Cells much finer than a pixel can't be seen, and each cell of a plane needs its rays.
    affordable = DETAIL[kind] * np.cbrt(in_time or (config.steps or 0) * batch)
    resolution = int(np.clip(min(1.6 * pixels_across(scene), affordable), 16, FINEST[kind]))
    # A finer grid has more samples on a ray, but it also knows better where they aren't needed.
    longest = Lattice(scene.bounds, config.resolution or resolution).most_samples
    return {
        "rays_per_step": batch,
        "resolution": resolution,
        "samples": SEGMENT * math.ceil((0.48 if kind == "object" else 0.62) * math.sqrt(longest)),
        **(FOR_OBJECTS if kind == "object" else FOR_CAPTURES),
    }


def with_sizes(config: Config, scene: Scene, platform: str, own_model: bool) -> Config:
    sizes = {"downscale": scene.downscale, "rays_per_step": 1024, "samples": EVEN_SAMPLES}
    if config.field == "grid" and not own_model:
        sizes |= grid_sizes(config, scene, platform)
    chosen: dict[str, Any] = {k: v for k, v in sizes.items() if getattr(config, k) is None}
    return replace(config, **chosen)
