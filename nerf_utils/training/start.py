"""`train`: check everything, then start a run or resume it.

From here a step is three files away. loop.py keeps the time and saves, compiling.py compiles
several steps into one call, and step.py is the step itself.
"""

import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np

from ..errors import LostHost, NerfError, warn
from ..files.storage import full_path
from ..methods.custom.checking import Model, OwnMethod
from ..runs.checkpoints import latest_checkpoint
from ..runs.locking import claimed, foreign_files
from ..runs.record import FILE, Record, read_record
from ..runs.resuming import resumed_record
from ..runs.run import Run, restored_model
from ..runs.schedule import is_finished
from ..scenes.diagnosis import blank_pictures
from ..scenes.scene import Scene
from ..settings.config import Config
from .clock import Clock
from .continuing import Beginning, Start, name_of, open_start, starting_from, with_more_budget
from .devices import describe, from_every_host, is_leader, make_mesh, uncached_on_cpu_hosts
from .hardware import relative_speed
from .idle import check_all_is_used
from .interrupts import deferred_signals
from .job import Job
from .loop import Callback, Loop
from .losses import Functions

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
    losses: Functions | None = None,
    start_from: Start | None = None,
    regularizers: Functions | None = None,
    method: OwnMethod | None = None,
) -> Run:
    """Train into the folder `out`, or resume the run that is there.

    `callback` is given a `Progress` about once a second. Ctrl-C, SIGTERM and SIGHUP save the run,
    and then raise KeyboardInterrupt or SystemExit. A new run begins with what the run `start_from`
    has learned, which is left as it is.

    The rest is code of your own, given as itself or as "FILE.py:NAME". docs/extending.md has more.

    - `model`: a Flax module, which takes the place of the preset's field.
    - `losses`: {name: function of a batch of rendered rays}.
    - `regularizers`: {name: function of (field, params, key)}, each called once a step.
    - `method`: a subclass of `Method` or `SplatMethod`, which takes the place of the preset's.
    """
    if callback is not None and not callable(callback):
        raise NerfError(f"callback must be a function, not {callback!r:.80}")
    # Unless JAX has started, or it is told otherwise, it now takes a GPU's memory only as needed.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    folder = full_path("out", out)
    job = Job(scene, config, model, losses, regularizers, method, folder)
    if config.steps is None and config.seconds is None:
        raise NerfError("Give steps or seconds")
    if start_from is not None:
        job.record = replace(job.record, started_from=name_of(start_from, folder))
    if (blank := blank_pictures(job.scene.train)) and blank not in job.scene.notes:
        warn(blank)

    stored_record(folder, job)  # refuse the wrong folder before a lock file is left in it

    lock = claimed(folder) if is_leader() else nullcontext()
    with lock, deferred_signals() as signals, uncached_on_cpu_hosts():
        record = stored_record(folder, job)
        checkpoint = latest_checkpoint(folder)
        clock = Clock(checkpoint.position.seconds if checkpoint else 0, config.seconds)
        with explained_failures(None), clock.compiling():
            if record and checkpoint:
                record = record.at(checkpoint.position.step)
                beginning = Beginning(record, job.method(record.config, record.scene), checkpoint)
                if is_finished(checkpoint.position, record.config):
                    finished = Run(folder, record, checkpoint, beginning.method)
                    check_hosts_agree(folder, beginning)
                    if is_leader():
                        job.claim_programs(folder)
                    return finished
                if job.module or job.own_method:  # refuse it, if it no longer fits the checkpoint
                    restored_model(folder, record, checkpoint, beginning.method)
                beginning = with_more_budget(beginning, job, speed_of(job))
            else:
                beginning = new_beginning(folder, job, record, start_from)
            check_all_is_used(job, beginning.method, is_new=checkpoint is None)
            check_hosts_agree(folder, beginning)
            if is_leader() and (announce := getattr(callback, "compiling", None)):
                announce(describe(make_mesh(config.device)))
            loop = Loop(folder, job, beginning, clock)
        with explained_failures(loop):
            loop.run(callback, signals)

    if is_leader() and folder.is_relative_to(DRIVE):
        warn(UPLOADING)
    return Run(folder, beginning.record, loop.checkpoint(), beginning.method)


def speed_of(job: Job) -> float:
    return relative_speed(make_mesh(job.config.device).devices.flat[0])


def stored_record(folder: Path, job: Job) -> Record | None:
    """The folder's own, if it is of the same run. None if there is no run in it yet."""
    if os.path.exists(folder / FILE):
        return resumed_record(folder, read_record(folder), job.record)
    if others := foreign_files(folder):
        raise NerfError(f"{folder} is not a run, and holds {others[0]}. Choose another folder")
    return None


def new_beginning(
    folder: Path, job: Job, stored: Record | None, start_from: Start | None
) -> Beginning:
    """For a run with no checkpoint. Any `stored` record may have been sized for another budget."""
    if stored and stored.started_from and start_from is None:
        raise NerfError(
            f"{folder} has no checkpoint yet, so give --from {stored.started_from} again"
        )
    record, method = job.new_run(speed_of(job))
    if start_from is None:
        return Beginning(record, method, None)
    return starting_from(open_start(start_from, job), record, job, speed_of(job))


def check_hosts_agree(folder: Path, beginning: Beginning) -> None:
    record, _, checkpoint = beginning
    code = record.model, record.method, record.losses, record.regularizers
    job = zlib.crc32(repr((record.config, record.scene.fingerprint, code)).encode())
    step = checkpoint.position.step if checkpoint else 0
    jobs_differ, steps_differ = np.ptp(from_every_host(job, step), axis=0)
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
            advice = f"Set chunk below {loop.executable.chunk}" if loop else "Raise downscale"
            raise NerfError(f"Out of memory {when}. {advice}, or give memory. {kept}") from error
        if jax.process_count() > 1 and any(sign in str(error) for sign in LOST_HOST):
            raise LostHost(f"Lost touch with another host {when}. {kept}") from error
        raise
