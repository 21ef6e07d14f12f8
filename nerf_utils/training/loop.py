"""The training loop. There is one, for every field and any number of devices."""

import signal
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import flax.linen as nn
import numpy as np

from ..cameras import Camera
from ..errors import NerfError, NerfWarning
from ..methods.probe import PROBE, answers
from ..rendering import Rendered
from ..runs import history
from ..runs.checkpoints import Checkpoint, flatten, save_checkpoint
from ..runs.history import History
from ..runs.record import Record
from ..runs.renderer import Renderer
from .devices import from_every_host, is_leader
from .interrupts import stop_for
from .schedule import Position, is_finished, progress_at
from .session import Session
from .step import LONGEST_BURST
from .verdict import divergence

BURST_SECONDS = 0.25  # the host queues steps for about so long before it looks at their results
CHECKPOINT_SECONDS = 30.0
MOSTLY = 0.75  # of a budget
BLANK = 1e-3  # with less contrast than this, all rays have one colour


@dataclass(frozen=True, eq=False)
class Progress:
    """What a callback of `train` is told: before the first step, and a few times a second."""

    step: int
    seconds: float
    fraction: float  # of the budget
    device: str
    chunk: int
    history: History = field(repr=False)
    # The picture as training now stands. Call it only inside the callback.
    render: Callable[[Camera], Rendered] = field(repr=False)


Callback = Callable[[Progress], None]


class Loop:
    def __init__(
        self,
        folder: Path,
        record: Record,
        session: Session,
        position: Position,
        began: float,
        module: nn.Module | None,
    ) -> None:
        """`began` is when the run would have begun, by `time.monotonic`, had it never stopped."""
        self.folder, self.config, self.session = folder, record.config, session
        self.position = self.saved = position
        self.began, self.pace = began, BURST_SECONDS  # the pace is in seconds a step
        self.module, self.columns = module, history.columns(session.method.passes)
        self.rows = history.read_rows(folder, self.columns, position.step)
        self.renderer = Renderer(session.method, record.scene, session.chunk)
        self.contrast, self.warned = 1.0, False

    def run(self, signals: list[int], callback: Callback | None) -> None:
        """Until the budget is spent. Whatever stops it sooner, the steps taken are saved first."""
        first = self.position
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
                raise stop_for(
                    number, f"Stopped at step {self.position.step}. {self.what_is_kept()}"
                )
            self.burst()
            every, waited = self.config.checkpoint_every, self.position.seconds - self.saved.seconds
            if self.position.step % every == 0 if every else waited >= CHECKPOINT_SECONDS:
                self.save()
        self.save()
        self.warn_if_blank()
        self.warn_of_poor_end(first)

    def burst_length(self) -> int:
        config, at = self.config, self.position
        seconds = min(BURST_SECONDS, config.seconds - at.seconds if config.seconds else np.inf)
        limits = [max(round(seconds / self.pace), 1), LONGEST_BURST]
        if config.steps:
            limits.append(config.steps - at.step)
        if config.checkpoint_every:
            limits.append(config.checkpoint_every - at.step % config.checkpoint_every)
        return min(limits)

    def burst(self) -> None:
        """Take some steps. All hosts go by the leader's clock, so all make the same decisions."""
        at, count, started = self.position, self.burst_length(), time.monotonic()
        progress = [
            progress_at(at.anchor, self.config, at.step + i, at.seconds + i * self.pace)
            for i in range(count)
        ]
        figures = self.session.advance(at.step, progress)
        now = time.monotonic()
        seconds, self.pace = from_every_host(now - self.began, (now - started) / count)[0].tolist()

        steps = at.step + 1 + np.arange(count)
        if not np.isfinite(figures).all():
            raise self.diverged(steps[~np.isfinite(figures).all(axis=1)][0], "The loss is")
        times = seconds - self.pace * (steps[-1] - steps)
        self.rows = np.vstack([self.rows, np.column_stack([steps, times, figures[:, 1:]])])
        step, stage = at.step + count, self.session.stage
        reached = progress_at(at.anchor, self.config, step, seconds)
        self.position = replace(at, step=step, seconds=seconds, progress=reached, stage=stage)
        self.contrast = figures[:, 0].max()
        if reached > 0.25 and step > 100:
            self.warn_if_blank()

    def save(self) -> None:
        at = self.position
        if at.step == self.saved.step:
            return
        arrays = flatten(self.session.state)
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise self.diverged(at.step, "Some parameters are")
        if self.module is not None and is_leader():
            arrays[PROBE] = answers(self.module, self.session.local_variables())
        failure = ""
        try:
            if is_leader():
                history.append_rows(self.folder, self.rows[self.rows[:, 0] > self.saved.step])
                save_checkpoint(self.folder, Checkpoint(arrays, at))
                self.saved = at  # even if another host is lost before it hears of this
        except (OSError, ValueError) as error:  # Orbax raises both
            failure = getattr(error, "strerror", None) or str(error)[:300]
        if from_every_host(bool(failure)).any():
            reason = failure or "see the first host"
            raise NerfError(
                f"Can't save step {at.step}: {reason}. Is the disk full? {self.what_is_kept()}"
            )
        self.saved = at

    def report(self) -> Progress:
        at, config = self.position, self.config
        spent = at.step / config.steps if config.steps else at.seconds / (config.seconds or 1)

        def render(camera: Camera) -> Rendered:
            return self.renderer.render(self.session.local_variables(), camera)

        rows, chunk = history.as_history(self.columns, self.rows), self.session.chunk
        return Progress(at.step, at.seconds, min(spent, 1), at.device, chunk, rows, render)

    def what_is_kept(self) -> str:
        if not self.saved.step:
            return "Nothing was saved"
        return f"{self.folder} holds step {self.saved.step}, and training again resumes from there"

    def diverged(self, step: int, what: str) -> NerfError:
        advice = "Try a lower learning_rate, in a new folder"
        return NerfError(f"{what} NaN or infinite at step {step}. {advice}. {self.what_is_kept()}")

    def warn_if_blank(self) -> None:
        if self.contrast < BLANK and not self.warned and is_leader():
            self.warned = True
            message = (
                f"The run has collapsed to a blank image by step {self.position.step}. Try a lower "
                "learning_rate or more warmup_steps, and check the cameras with nerf-utils inspect"
            )
            warnings.warn(message, NerfWarning, stacklevel=2)

    def warn_of_poor_end(self, first: Position) -> None:
        """`first` is where this sitting's first step began."""
        steps, budget = self.position.step - first.step, self.config.seconds
        message = divergence(history.as_history(self.columns, self.rows))
        if budget and not first.step and first.seconds > MOSTLY * budget:
            message = (
                f"Compiling took {first.seconds:.1f} s, of a budget of {budget:g} s, which left "
                f"time for only {steps} step{'s' * (steps > 1)}. Give more seconds, or give steps"
            )
        if message and is_leader():
            warnings.warn(message, NerfWarning, stacklevel=2)
