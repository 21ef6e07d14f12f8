"""Where lessons put things: each run in a folder named after it, and never over a user's file."""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..methods.custom.checking import Model
from ..scenes.scene import Scene
from ..settings.config import Config, identity
from ..settings.presets import FIRST
from ..storage import full_path, unused_name, write_atomically
from ..training.job import Job
from ..training.losses import Losses

LONGEST = 70  # characters before the digest; Windows allows a whole path only 260
LEDGER = ".made-by-lessons.json"  # in each folder: a digest of what the lessons have put there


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
    return job.released_folder(Path(parent)) or Path(parent) / job_name("-".join(words), job)


def job_name(words: str, job: Job) -> str:
    """The words, made fit for a file's name on any system, and the job's digest."""
    plain = re.sub(r"[^\w.=-]+", "_", words, flags=re.ASCII)[:LONGEST].strip(".-")
    return f"{plain}-{job.digest()}"


def digest(path: Path) -> str:
    files = sorted(filter(Path.is_file, [path, *path.rglob("*")]))
    each = [(file.name, hashlib.sha256(file.read_bytes()).hexdigest()) for file in files]
    return hashlib.sha256(ascii(each).encode()).hexdigest()


@contextmanager
def own_file(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Where to write a file or a folder: `path`, or name-2 and so on if that is somebody else's."""
    wanted, made = full_path("path", path), {}
    with suppress(OSError, ValueError, TypeError):
        made = dict(json.loads(wanted.with_name(LEDGER).read_bytes()))
    chosen = unused_name(wanted, may_replace=lambda file: made.get(file.name) == digest(file))
    yield chosen
    if chosen.exists():
        write_atomically(wanted.with_name(LEDGER), json.dumps(made | {chosen.name: digest(chosen)}))
