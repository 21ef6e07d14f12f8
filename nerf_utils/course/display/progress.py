"""Progress, as a bar on a terminal, or else as a line in the log from time to time."""

import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

import jax
from tqdm import tqdm

from ...training.loop import Progress

LOG_SECONDS = 5.0
BAR_FORMAT = "{percentage:3.0f}% |{bar:25}| {desc}"


def summary(progress: Progress) -> str:
    recent = progress.history["psnr"][-20:]
    score = f", {recent.mean():.1f} dB on the training rays" if len(recent) else ""
    return f"step {progress.step}, {progress.seconds:.0f} s{score}"


def greeting(progress: Progress) -> str:
    verb = f"Resuming from step {progress.step}" if progress.step else "Training"
    return f"{verb} on {progress.device}, {progress.chunk} rays at a time"


class Bar(ExitStack):
    """A callback for `train`. For other work, such as finding poses, the callback is `count`."""

    def __init__(self) -> None:
        super().__init__()
        self.started = False
        self.stage = ""
        self.logged = 0.0
        self.bar: tqdm | None = None

    @staticmethod
    def compiling(device: str) -> None:
        print(f"Compiling the training step for {device}. This may take a minute", flush=True)

    def __call__(self, progress: Progress) -> None:
        if not self.started:
            self.started = True
            self.logged = time.monotonic()
            print(greeting(progress), flush=True)
        self.show(progress.fraction, summary(progress))

    def count(self, stage: str, done: int, total: int) -> None:
        if stage != self.stage:
            self.stage = stage
            self.logged = -LOG_SECONDS
        self.show(done / max(total, 1), f"{stage}: {done} of {total}")

    def counter(self, verb: str) -> Callable[[int, int], None]:
        """A callback for `evaluate` and `export`."""
        return partial(self.count, f"{verb} on {jax.local_devices()[0].device_kind}")

    def show(self, fraction: float, text: str) -> None:
        if sys.stderr.isatty():
            self.bar = self.bar or self.enter_context(tqdm(total=1.0, bar_format=BAR_FORMAT))
            self.bar.n = fraction
            self.bar.set_description_str(text)
        elif time.monotonic() - self.logged >= LOG_SECONDS:
            self.logged = time.monotonic()
            print(f"{fraction:4.0%}  {text}", flush=True)
