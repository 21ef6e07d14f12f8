"""`train`: check everything, then start a run or resume it."""

import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np

from ..errors import LostHost, NerfError, warn
from ..methods.choice import make_method
from ..methods.custom.checking import Model
from ..runs.checkpoints import Checkpoint, latest_checkpoint
from ..runs.locking import claimed, foreign_files
from ..runs.record import FILE, Record, read_record
from ..runs.resuming import resumed_record
from ..runs.run import Run
from ..runs.schedule import Position, is_finished
from ..scenes.diagnosis import blank_pictures
from ..scenes.loading import WHITE
from ..scenes.scene import Scene
from ..settings.config import Config
from ..storage import full_path
from .batches import background_of
from .clock import Clock
from .continuing import Start, name_of, open_start, starting_from, with_more_budget
from .devices import describe, from_every_host, is_leader, make_mesh, uncached_on_cpu_hosts
from .hardware import relative_speed
from .interrupts import deferred_signals
from .job import Job
from .loop import Callback, Loop
from .losses import Losses

LOST_HOST = ("Gloo", "NCCL", "UNAVAILABLE", "DEADLINE_EXCEEDED")  # in the messages of XLA
DRIVE = "/content/drive"  # where Colab mounts Google Drive
UPLOADING = (
    "Google Drive uploads files some time after they are written. Before the runtime ends, run "
    "google.colab.drive.flush_and_unmount(), which waits until the last checkpoint is there"
)


def train(
    scene: Scene | str | os.PathLike[str],
    config: Config,
    out: str | os.PathLike[str],
    model: Model | None = None,
    callback: Callback | None = None,
    losses: Losses | None = None,
    start_from: Start | None = None,
) -> Run:
    """Train into the folder `out`, or resume the run that is there.

    `model` is a Flax module of your own, or "my_field.py:MyField", to take the preset's place.
    `losses` are added to the method's: {name: function}, or "my_losses.py:NAME". `callback` is
    given a `Progress` about once a second. Ctrl-C, SIGTERM and SIGHUP save the run, and then raise
    KeyboardInterrupt or SystemExit. A new run begins with what the run `start_from` has learned,
    which is left as it is.
    """
    if callback is not None and not callable(callback):
        raise NerfError(f"callback must be a function, not {callback!r:.80}")
    # Unless JAX has started, or it is told otherwise, it now takes a GPU's memory only as needed.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    folder = full_path("out", out)
    job = Job(scene, config, model, losses, folder)
    if config.steps is None and config.seconds is None:
        raise NerfError("Give steps or seconds")
    if start_from is not None:
        job.record = replace(job.record, started_from=name_of(start_from, folder))
    if (blank := blank_pictures(job.scene.train)) and blank not in job.scene.notes:
        warn(blank)

    job.warn_of_idle_settings(record_for(folder, job).config)  # refuse before there is a lock file
    lock = claimed(folder) if is_leader() else nullcontext()
    with lock, deferred_signals() as signals, uncached_on_cpu_hosts():
        record, checkpoint = record_for(folder, job), latest_checkpoint(folder)
        position = checkpoint.position if checkpoint else Position()
        record = record.at(position.step)
        check_hosts_agree(folder, record, position)
        if checkpoint and (job.module or is_finished(position, record.config)):
            stored = Run(folder, record, checkpoint, job.module)  # which checks the model's answers
            if is_finished(position, record.config):
                if is_leader():
                    job.claim_programs(folder)
                return stored

        clock = Clock(position.seconds, record.config.seconds)
        with explained_failures(None), clock.compiling():
            record, checkpoint = beginning(folder, job, record, checkpoint, start_from)
            if is_leader() and (announce := getattr(callback, "compiling", None)):
                announce(describe(make_mesh(config.device)))
            loop = Loop(folder, job, record, checkpoint, clock)
        with explained_failures(loop):
            loop.run(callback, signals)
    if is_leader() and folder.is_relative_to(DRIVE):
        warn(UPLOADING)
    return Run(folder, record, loop.checkpoint(), job.module)


def speed_of(job: Job) -> float:
    return relative_speed(make_mesh(job.config.device).devices.flat[0])


def beginning(
    folder: Path, job: Job, record: Record, checkpoint: Checkpoint | None, start_from: Start | None
) -> tuple[Record, Checkpoint | None]:
    """What training begins with: a checkpoint, what another run has learned, or nothing."""
    if checkpoint:
        return with_more_budget(record, checkpoint, job, speed_of(job))
    if record.started_from and start_from is None:
        raise NerfError(
            f"{folder} has no checkpoint yet, so give --from {record.started_from} again"
        )
    record = new_record(job)  # any that is stored may have been sized for another budget
    if start_from is None:
        return record, None
    return starting_from(open_start(start_from, job), record, job, speed_of(job))


def record_for(folder: Path, job: Job) -> Record:
    """A new record with its sizes chosen, or the folder's own if it is of the same run."""
    if os.path.exists(folder / FILE):
        return resumed_record(folder, read_record(folder), job.record)
    if others := foreign_files(folder):
        raise NerfError(f"{folder} is not a run, and holds {others[0]}. Choose another folder")
    return new_record(job)


def new_record(job: Job) -> Record:
    method = make_method(job.suited_to_scene(), job.record.scene, job.module, speed_of(job))
    scene = job.record.scene
    if scene.background == WHITE and not job.scene.has_alpha:
        # Among photos, the few rays that meet nothing would show as white specks.
        scene = replace(scene, background=background_of(job.scene).color)
    return replace(job.record, config=method.config, scene=scene)


def check_hosts_agree(folder: Path, record: Record, position: Position) -> None:
    job = repr((record.config, record.scene.fingerprint, record.model, list(record.losses)))
    jobs_differ, steps_differ = np.ptp(from_every_host(zlib.crc32(job.encode()), position.step), 0)
    if jobs_differ:
        raise NerfError("The hosts have different settings or scenes: give all the same command")
    if steps_differ:
        raise NerfError(f"The hosts find different checkpoints: they must all share {folder}")


@contextmanager
def explained_failures(loop: Loop | None) -> Iterator[None]:
    """Say what to do when memory runs out or a host is lost. Before training there is no loop."""
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError, MemoryError) as error:
        when = f"after step {loop.position.step}" if loop else "before training"
        kept = loop.what_is_kept() if loop else "The folder is unchanged"
        if isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in str(error):
            advice = f"Set chunk below {loop.program.chunk}" if loop else "Raise downscale"
            raise NerfError(f"Out of memory {when}. {advice}, or give memory. {kept}") from error
        if jax.process_count() > 1 and any(sign in str(error) for sign in LOST_HOST):
            raise LostHost(f"Lost touch with another host {when}. {kept}") from error
        raise
