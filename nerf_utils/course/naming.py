"""Where lessons put things: each run in a folder named after it, and never over a user's file."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import NerfError
from ..files.ownership import is_ours, remember
from ..files.storage import full_path, unused_name
from ..methods.custom.checking import Model, OwnMethod
from ..runs.checkpoints import saved
from ..runs.record import Record, records_in
from ..runs.resuming import is_same_job
from ..runs.run import load_run
from ..scenes.loading import plain_twin
from ..scenes.scene import Scene
from ..settings.config import Config, unlike_preset
from ..training.job import Job
from ..training.losses import Functions

LONGEST = 70  # characters before the digest; Windows allows a whole path only 260
JOB_NAME = re.compile(r".*-[0-9a-f]{8}(-\d+)?")  # a folder that the user named is theirs
LESSON = "lesson"  # in the ledger


def run_folder(
    scene: Scene,
    config: Config,
    model: Model | None = None,
    parent: str | os.PathLike[str] = "runs",
    losses: Functions | None = None,
    regularizers: Functions | None = None,
    method: OwnMethod | None = None,
) -> Path:
    """Such as runs/toy-quick-seed=1-5f0c2a91. The same job always gets the same folder.

    A run that is there is known by its record. A new one is named by a digest of the settings, the
    scene's pictures and your own code.
    """
    job = Job(scene, config, model, losses, regularizers, method)
    own = [code["name"] for code in (job.record.model, job.record.method) if code]
    words = [scene.name, config.preset_name, *own, *job.names]
    for key, value in unlike_preset(job.record.job).items():
        if key == "preset_name" or value is None or (key, value) == ("downscale", 1):
            continue
        short = f"{value:g}" if isinstance(value, float) else value
        words.append(key if isinstance(value, tuple | bool | dict) else f"{key}={short}")
    records = records_in(Path(parent))
    return stored_folder(job, records) or new_folder(job, Path(parent), "-".join(words), records)


def job_digest(job: Job) -> str:
    record = job.record
    settings = sorted(unlike_preset(record.job).items())
    times = [camera.time for camera in record.scene.cameras]
    code = sorted((name, program.traced) for name, program in record.programs.items())
    text = repr((settings, record.scene.fingerprint, times, record.model, record.method, code))
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def new_folder(job: Job, parent: Path, words: str, records: dict[Path, Record]) -> Path:
    """The words, made fit for a file's name on any system, and the job's digest."""
    plain = re.sub(r"[^\w.=-]+", "_", words, flags=re.ASCII)[:LONGEST].strip(".-")
    name = f"{plain}-{job_digest(job)}"
    # Another job has this name only if a preset has changed since it ran.
    names = (name if number == 1 else f"{name}-{number}" for number in range(1, len(records) + 2))
    return next(parent / each for each in names if parent / each not in records)


def stored_folder(job: Job, records: dict[Path, Record]) -> Path | None:
    """The folder whose record is of this job. Its name may have another digest."""
    for folder, record in records.items():
        is_candidate = JOB_NAME.fullmatch(folder.name) and is_same_job(record, job.record)
        if is_candidate and has_views_of(job, record) and has_model_of(job, folder, record):
            return folder
    return None


def has_views_of(job: Job, record: Record) -> bool:
    if job.scene.fingerprint == record.scene.fingerprint:
        return True
    return plain_twin(job.scene, record.scene, None) is not None


def has_model_of(job: Job, folder: Path, record: Record) -> bool:
    """If the record has no program for its model, only a checkpoint can tell."""
    if job.module is None or "model" in record.programs or not saved(folder):
        return True
    try:
        load_run(folder, job.module)
    except NerfError:
        return False
    return True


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
