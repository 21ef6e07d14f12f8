"""Where lessons put things: each run in a folder named after it, and never over a user's file."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..methods.custom.checking import Model
from ..ownership import is_ours, remember
from ..runs.record import records_in
from ..scenes.scene import Scene
from ..settings.config import Config, identity
from ..settings.presets import FIRST
from ..storage import full_path, unused_name
from ..training.job import Job
from ..training.losses import Losses

LONGEST = 70  # characters before the digest; Windows allows a whole path only 260
LESSON = "lesson"  # in the ledger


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
    preset = config.preset_name
    usual = vars(Config(preset_name=preset, downscale=1, **FIRST.get(preset, {})))
    module = [type(job.module).__name__] if job.module else []
    words = [scene.name, preset, *module, *job.losses]
    for key, value in identity(job.config).items():
        if value not in (usual[key], None):
            short = f"{value:g}" if isinstance(value, float) else value
            words.append(key if isinstance(value, tuple | bool | dict) else f"{key}={short}")
    found = job.folder_among(records_in(Path(parent)))
    return found or Path(parent) / job_name("-".join(words), job)


def job_name(words: str, job: Job) -> str:
    """The words, made fit for a file's name on any system, and the job's digest."""
    plain = re.sub(r"[^\w.=-]+", "_", words, flags=re.ASCII)[:LONGEST].strip(".-")
    return f"{plain}-{job.digest()}"


@contextmanager
def own_file(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Where to write a file or a folder: `path`, or name-2 and so on if that is somebody else's.

    Here even an export of the user's own counts as theirs: a lesson's is only a small example.
    """
    wanted = full_path("path", path)
    chosen = unused_name(wanted, may_replace=lambda file: is_ours(file.parent, file.name, LESSON))
    yield chosen
    if chosen.exists():
        remember(chosen.parent, chosen.name, chosen, LESSON)
