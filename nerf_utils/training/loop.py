"""The loop around the step: it keeps the time, saves, reports, and stops. There is only one."""

import signal
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby
from pathlib import Path

import jax
import numpy as np
from jax.sharding import Mesh

from ..core.cameras import Camera
from ..core.rendering import Rendered
from ..errors import Diverged, NerfError, os_errors, warn
from ..methods.base import Variables
from ..runs import history
from ..runs.calibration import Calibration
from ..runs.checkpoints import Checkpoint, clear_after, flatten, save_checkpoint
from ..runs.history import History, Table
from ..runs.migrate import read_history
from ..runs.probe import PROBE, answers
from ..runs.record import write_record
from ..runs.renderer import Renderer, camera_of
from ..runs.schedule import Position, anchored, is_finished, next_save, progress_at, share_spent
from .batches import background_of, gather_pixels, tile_shape
from .clock import Clock
from .compiling import MOST_STEPS, Executable, compile_program, step_arguments
from .continuing import Beginning
from .depth_prior import find_depth_prior
from .devices import describe, from_every_host, is_leader, make_mesh
from .interrupts import stop_for
from .job import Job
from .step import State
from .views import training_part
from .window_step import trainer_class

CALL_SECONDS = 0.25  # the host queues steps for about so long before it looks at their results
# But each call asks the system for fresh memory, which can take as long as a step. So slow steps
# go so many to a call, while that keeps a user waiting no longer than this.
CALL_STEPS = 16
LONGEST_CALL = 1.5
BLANK = 1e-3  # with less contrast than this, all rays have one colour
FEWEST_STEPS = 10  # from which to tell that a run has diverged


@dataclass(frozen=True, eq=False)
class Progress:
    """What a callback of `train` is told: before the first step, and about once a second."""

    step: int
    seconds: float
    fraction: float  # of the budget
    device: str
    chunk: int
    history: History = field(repr=False)
    # The picture as training now stands. Call it only inside the callback.
    render: Callable[[Camera], Rendered] = field(repr=False)


Callback = Callable[[Progress], None]


def compile_run(job: Job, beginning: Beginning, mesh: Mesh) -> tuple[Executable, State]:
    """Put the photos and the first state on the devices, and compile the step for them."""
    record, method, checkpoint = beginning
    scene = training_part(job.scene, record)
    trainer = trainer_class(method)(
        method,
        background_of(scene, method.random_from),
        mesh,
        job.losses,
        method.weights([*record.losses, *record.regularizers]),
        Calibration(scene.bounds, [view.camera for view in scene.train]),
        regularizers=job.regularizers,
    )
    prior = None
    if "point_depth" in trainer.loss_weights:
        prior = find_depth_prior(scene, scene.train)
        if prior is None and "point_depth" in job.given:
            warn(f"point_depth has no effect on {scene.name}: no points were found in its views")
    pixels = gather_pixels(scene.train, scene.bounds, prior, job.record.trained)
    seeds = None if checkpoint else method.seeds(scene)
    begin = partial(trainer.start, tile_shape(scene.train, method.config.focus), seeds)
    return compile_program(trainer, pixels, begin, checkpoint)


class Loop:
    def __init__(self, folder: Path, job: Job, beginning: Beginning, clock: Clock) -> None:
        """Compile, and only then write to the folder."""
        record, self.method, checkpoint = beginning
        self.folder = folder
        self.config = record.config
        self.clock = clock
        mesh = make_mesh(self.config.device)
        self.executable, self.state = compile_run(job, beginning, mesh)
        self.renderer = Renderer(self.method, self.executable.chunk)

        at = checkpoint.position if checkpoint else Position()
        self.position = replace(at, device=describe(mesh))
        self.first = self.position
        self.saved = self.position
        self.pace = CALL_SECONDS  # in seconds a step
        self.size = sum(array.nbytes for array in jax.tree.leaves(self.state))
        self.own_losses = [*record.losses, *record.regularizers]
        self.needs_probe = bool(record.model or (record.method or {}).get("is_needed"))
        self.contrast = 1.0
        self.warned = False
        self.rendered: set[tuple[int, int]] = set()
        self.columns = self.method.columns(self.own_losses)
        self.rows = np.empty((0, len(self.columns)))
        if checkpoint and at.step:
            self.rows = (checkpoint.history or read_history(folder, self.columns, at.step)).rows
        if is_leader():
            with os_errors(f"Can't write to {folder}"):
                write_record(folder, record)
                clear_after(folder, at.step)
                history.write_copy(folder, self.columns, self.rows)

    def run(self, callback: Callback | None, signals: list[int]) -> None:
        """Until the budget is spent. Whatever stops it sooner, the steps taken are saved first."""
        seconds = float(from_every_host(self.clock.read())[0, 0])  # the leader's
        if self.config.seconds:  # however little is left, take a step
            seconds = min(seconds, np.nextafter(self.config.seconds, 0).item())
        self.position = anchored(replace(self.position, seconds=seconds), self.config)
        self.save_at = next_save(seconds, 0.0, self.size)
        while True:
            try:
                if callback and is_leader():
                    callback(self.report())
            except KeyboardInterrupt:
                signals.append(signal.SIGINT)
            except BaseException:
                self.save()
                raise
            if is_finished(self.position, self.config):
                break
            if number := int(from_every_host(max(signals, default=0)).max()):
                self.save()
                message = f"Stopped at step {self.position.step}. {self.what_is_kept()}"
                raise stop_for(number, message)
            self.take_some_steps()
            at = self.position
            every = self.config.checkpoint_every
            if at.step % every == 0 if every else at.seconds >= self.save_at:
                self.save()
        self.save()
        self.warn_if_blank()
        if is_leader() and (failure := divergence(history.as_history(self.columns, self.rows))):
            warn(failure)

    def take_some_steps(self) -> None:
        """All hosts go by the leader's clock, so all make the same decisions."""
        at = self.position
        config = self.config
        started = time.monotonic()
        seconds = min(max(CALL_SECONDS, CALL_STEPS * self.pace), LONGEST_CALL)
        is_first = at.step == self.first.step
        if is_first:  # the pace isn't known yet, and this makes it one step
            seconds = CALL_SECONDS
        seconds = min(seconds, config.seconds - at.seconds if config.seconds else np.inf)
        ends = [end - at.step % end for end in (config.steps, config.checkpoint_every) if end]
        # Most changes early on, so however fast the device is, a callback hears of that too.
        most = min(max(at.step // 2, 1), MOST_STEPS)
        count = min(max(round(seconds / self.pace), 1), most, *ends)
        planned = [(at.step + i, at.seconds + i * self.pace) for i in range(count)]
        progress = [progress_at(at.anchor, config, *when) for when in planned]
        # Numba compiles a kernel when it is first called, unless it has the code in its cache.
        with self.clock.compiling() if is_first else nullcontext():
            figures, stage = self.advance(progress)
        now = time.monotonic()
        seconds, self.pace = from_every_host(self.clock.read(), (now - started) / count)[0].tolist()

        figures["step"] = at.step + 1 + np.arange(count)
        figures["seconds"] = seconds - self.pace * np.arange(count)[::-1]
        rows = np.column_stack([figures[name] for name in self.columns])
        if not np.isfinite(rows).all():
            row = dict(zip(self.columns, rows[~np.isfinite(rows).all(axis=1)][0], strict=True))
            culprits = [name for name in self.own_losses if not np.isfinite(row[name])]
            which = f" {culprits[0]!r}" if culprits and np.isfinite(row["color"]) else ""
            raise self.diverged(int(row["step"]), f"The loss{which} is")
        self.rows = np.vstack([self.rows, rows])
        self.contrast = figures["contrast"].max()
        step = at.step + count
        reached = progress_at(at.anchor, config, step, seconds)
        self.position = replace(at, step=step, seconds=seconds, progress=reached, stage=stage)
        if reached > 0.25 and step > 100:
            self.warn_if_blank()

    def advance(self, progress: list[float]) -> tuple[History, int]:
        """Take a step for each entry of `progress`. Returns their figures, and the new stage.

        `self.executable.steps` is `Trainer.step` in a loop, compiled. `.grow` is `Trainer.grow`.
        """
        step = self.position.step
        reached = self.position.stage
        parts = []
        pixels = self.executable.pixels

        def phase(progress: float) -> tuple[int, float]:
            return self.method.stage(progress), self.method.shrink(progress)

        for (stage, shrink), group in groupby(progress, phase):
            if self.executable.grow and stage > reached:
                self.state = self.executable.grow(self.state, np.int32(stage))
                reached = stage
            first, shares, count = step_arguments(step, list(group))
            steps = self.executable.steps[shrink]
            self.state, found = steps(self.state, pixels, first, shares, count)
            parts.append({k: np.asarray(v.addressable_data(0))[:count] for k, v in found.items()})
            step += int(count)
        return jax.tree.map(lambda *columns: np.concatenate(columns, dtype=float), *parts), reached

    def variables(self) -> Variables:
        """On this host's first device. They are good until the next step."""
        return jax.tree.map(lambda array: array.addressable_data(0), self.state.variables)

    def checkpoint(self) -> Checkpoint:
        return Checkpoint(flatten(self.state), self.position, Table(self.columns, self.rows))

    def save(self) -> None:
        at = self.position
        failure = ""
        if at.step == self.saved.step:
            return
        started, checkpoint = time.monotonic(), self.checkpoint()
        if not all(np.isfinite(array).all() for array in checkpoint.arrays.values()):
            raise self.diverged(at.step, "Some parameters are")
        if self.needs_probe and is_leader():
            checkpoint.arrays[PROBE] = answers(self.renderer, self.variables())
        try:
            if is_leader():
                history.write_copy(self.folder, self.columns, self.rows)
                save_checkpoint(self.folder, checkpoint)
                self.saved = at  # even if another host is lost before it hears of this
        except (OSError, ValueError) as error:
            failure = getattr(error, "strerror", None) or str(error)[:300]
        if from_every_host(bool(failure)).any():
            problem = f"Can't save step {at.step}: {failure or 'see the first host'}"
            raise NerfError(f"{problem}. Is the disk full? {self.what_is_kept()}")
        now = time.monotonic()
        seconds, took = from_every_host(self.clock.read(), now - started)[0]
        self.saved = at
        self.save_at = next_save(seconds, took, self.size)

    def render(self, camera: Camera) -> Rendered:
        """The first picture of each size may have to be compiled."""
        camera = camera_of(camera)
        size = camera.width, camera.height
        with nullcontext() if size in self.rendered else self.clock.compiling():
            self.rendered.add(size)
            return self.renderer.render(self.variables(), camera)

    def report(self) -> Progress:
        at = self.position
        config = self.config
        chunk = self.executable.chunk
        spent = min(share_spent(at, config), 1)
        rows = history.as_history(self.columns, self.rows)
        return Progress(at.step, at.seconds, spent, at.device, chunk, rows, self.render)

    def what_is_kept(self) -> str:
        if not self.saved.step:
            return "Nothing was saved"
        return f"{self.folder} holds step {self.saved.step}, and training again resumes from there"

    def diverged(self, step: int, what: str) -> Diverged:
        advice = "Try a lower learning_rate, in a new folder"
        if self.own_losses:
            advice += f". And look in {', '.join(self.own_losses)} for a log, root or division of 0"
        return Diverged(f"{what} NaN or infinite at step {step}. {advice}. {self.what_is_kept()}")

    def warn_if_blank(self) -> None:
        if self.contrast < BLANK and not self.warned and is_leader():
            self.warned = True
            warn(
                f"The run has collapsed to a blank image by step {self.position.step}. Try a lower "
                "learning_rate or more warmup_steps, and check the cameras with nerf-utils inspect"
            )


def divergence(history: History) -> str | None:
    """How a run went wrong, if it ends no better than it began and well below its best.

    A loss that becomes NaN stops training. This is for one that blows up, and stays finite.
    """
    psnr = history["psnr"]
    if len(psnr) < FEWEST_STEPS or history["step"][0] != 1:
        return None
    stretches = np.array_split(psnr, min(len(psnr) // 5, 20))
    best = max(psnr[0], *map(np.mean, stretches))
    last = stretches[-1]
    noise = np.diff(psnr[len(psnr) // 2 :]).std() / 2**0.5  # each step has other rays
    if last.mean() > psnr[0] + 1 or best - last.mean() < max(1.5, 4 * noise):
        return None
    return (
        f"The run has diverged: on its training rays it fell from {best:.1f} to "
        f"{last.mean():.1f} dB. Try a lower learning_rate or more warmup_steps, in a new folder"
    )
