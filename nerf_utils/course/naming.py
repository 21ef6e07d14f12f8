"""A folder for each run, named after its settings."""

import hashlib
import os
import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ..methods.custom import Model, checked_model, describe_model
from ..scenes.scene import Scene
from ..training.config import BUDGET, FREE_TO_CHANGE, PRESETS, Config

MACHINE = set(FREE_TO_CHANGE) - set(BUDGET)  # these don't change what is learned
LONGEST = 70  # characters before the digest; Windows allows a whole path only 260


def run_folder(
    scene: Scene,
    config: Config,
    model: Model | None = None,
    parent: str | os.PathLike[str] = "runs",
) -> Path:
    """Such as runs/toy-quick-seed=1-5f0c2a91. The same job always gets the same folder.

    The last part is a digest of the settings, the scene's pictures and the model's source.
    """
    module = None if model is None else checked_model(model)
    preset = Config.preset(config.preset_name) if config.preset_name in PRESETS else Config()
    usual = asdict(preset) | {"preset_name": config.preset_name, "downscale": 1}
    words = [scene.name, config.preset_name, *([] if module is None else [type(module).__name__])]
    for key, value in settings_of(scene, config).items():
        if value not in (usual[key], None):
            short = f"{value:g}" if isinstance(value, float) else value
            words.append(key if isinstance(value, tuple | bool) else f"{key}={short}")
    return Path(parent) / job_name("-".join(words), scene, config, module)


def job_name(words: str, scene: Scene, config: Config, model: Model | None) -> str:
    """The words, made fit for a file's name on any system, and the job's digest."""
    described = describe_model(None if model is None else checked_model(model))
    job = repr((settings_of(scene, config), scene.fingerprint, described))
    plain = re.sub(r"[^\w.=-]+", "_", words, flags=re.ASCII)[:LONGEST].strip(".-")
    return f"{plain}-{hashlib.sha256(job.encode()).hexdigest()[:8]}"


def settings_of(scene: Scene, config: Config) -> dict[str, Any]:
    """Those that decide the result. `downscale` is the same whether it was asked for or chosen."""
    settings = {key: value for key, value in asdict(config).items() if key not in MACHINE}
    return settings | {"downscale": scene.downscale}
