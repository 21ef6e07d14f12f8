"""A folder for each run, named after its settings."""

import os
import re
from pathlib import Path

from ..methods.custom.checking import Model
from ..scenes.scene import Scene
from ..settings.config import Config, identity
from ..settings.presets import FIRST
from ..training.job import Job
from ..training.losses import Losses

LONGEST = 70  # characters before the digest; Windows allows a whole path only 260


def run_folder(
    scene: Scene,
    config: Config,
    model: Model | None = None,
    parent: str | os.PathLike[str] = "runs",
    losses: Losses | None = None,
) -> Path:
    """Such as runs/toy-quick-seed=1-5f0c2a91. The same job always gets the same folder.

    The last part is a digest of the settings, the scene's pictures, the model and the losses.
    """
    job = Job(scene, config, model, losses)
    usual = vars(
        Config(preset_name=config.preset_name, downscale=1, **FIRST.get(config.preset_name, {}))
    )
    words = [
        scene.name,
        config.preset_name,
        *[type(job.module).__name__] * bool(job.module),
        *job.losses,
    ]
    for key, value in identity(job.config).items():
        if value not in (usual[key], None):
            short = f"{value:g}" if isinstance(value, float) else value
            words.append(key if isinstance(value, tuple | bool | dict) else f"{key}={short}")
    return job.released_folder(Path(parent)) or Path(parent) / job_name("-".join(words), job)


def job_name(words: str, job: Job) -> str:
    """The words, made fit for a file's name on any system, and the job's digest."""
    plain = re.sub(r"[^\w.=-]+", "_", words, flags=re.ASCII)[:LONGEST].strip(".-")
    return f"{plain}-{job.digest()}"
