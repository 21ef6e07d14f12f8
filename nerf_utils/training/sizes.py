"""The settings that are left at None, chosen from the images, the budget and the device."""

from dataclasses import replace

import numpy as np

from ..methods.spans import half_box
from ..scenes.scene import Scene
from .config import EVEN_SAMPLES, Config

# Stored with the run, and reused when it resumes.
CHOSEN = ("downscale", "rays_per_step", "resolution", "samples", "smoothness", "compactness")
# Round figures, and not measurements, so that the same command always makes the same model.
RAYS_PER_SECOND = {"cpu": 1.5e5, "gpu": 3e6, "tpu": 1e6}


def pixels_across(scene: Scene) -> float:
    """How many pixels of a typical view span a side of the grid."""
    cameras = [scene.bounds.to_unit(view.camera) for view in scene.train]
    x, y, z = half_box(scene.bounds)
    if scene.bounds.kind == "forward":
        return 2 * np.sqrt(x * y) * np.median([camera.focal[0] for camera in cameras])
    per_unit = [camera.focal[0] / max(np.linalg.norm(camera.position), 0.5) for camera in cameras]
    return 2 * np.cbrt(x * y * z) * np.median(per_unit)


def with_sizes(config: Config, scene: Scene, platform: str, own_model: bool) -> Config:
    sizes: dict[str, float] = {"downscale": scene.downscale, "rays_per_step": 1024}
    sizes["samples"] = EVEN_SAMPLES
    if config.field == "grid" and not own_model:
        batch = config.rays_per_step or (4096 if platform == "cpu" else 16384)
        rays = (config.seconds or 0) * RAYS_PER_SECOND.get(platform, 1e6)
        rays += (config.steps or 0) * batch
        # Cells finer than half a pixel can't be seen, and each cell of a plane needs its rays.
        resolution = min(2 * pixels_across(scene), 0.7 * np.cbrt(rays))
        is_capture = scene.bounds.kind != "object"
        sizes |= {
            "rays_per_step": batch,
            "resolution": int(np.clip(resolution, 16, 512)),
            "samples": 48,
            "smoothness": 0.03 if is_capture else 0.001,
            "compactness": 0.01 if is_capture else 0.0,
        }
    return replace(config, **{k: v for k, v in sizes.items() if getattr(config, k) is None})  # type: ignore[arg-type]
