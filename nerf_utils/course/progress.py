"""A progress bar, for a terminal or a log."""

import sys
from typing import Self

from tqdm import tqdm

from ..training.loop import Progress

LOG_SECONDS = 5.0


def summary(progress: Progress) -> str:
    recent = progress.history["psnr"][-20:]
    score = f", {recent.mean():.1f} dB on the training rays" if len(recent) else ""
    return f"step {progress.step}, {progress.seconds:.0f} s{score}"


def compiling(device: str) -> str:
    return f"Compiling the training step for {device}. This may take a minute"


def greeting(progress: Progress) -> str:
    verb = f"Resuming from step {progress.step}" if progress.step else "Training"
    return f"{verb} on {progress.device}, {progress.chunk} rays at a time"


class ProgressBar:
    """A callback for `train`. Where there is no terminal to redraw, it prints a line at times."""

    def __init__(self) -> None:
        self.started, self.logged = False, 0.0
        self.bar: tqdm | None = None

    def compiling(self, device: str) -> None:
        print(compiling(device), flush=True)

    def __call__(self, progress: Progress) -> None:
        if not self.started:
            self.started, self.logged = True, progress.seconds
            print(greeting(progress), flush=True)
            if sys.stderr.isatty():
                self.bar = tqdm(total=1.0, bar_format="{percentage:3.0f}% |{bar:25}| {desc}")
        if self.bar is not None:
            self.bar.n = progress.fraction
            self.bar.set_description_str(summary(progress))
        elif progress.seconds - self.logged >= LOG_SECONDS:
            self.logged = progress.seconds
            print(f"{progress.fraction:4.0%}  {summary(progress)}", flush=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.bar is not None:
            self.bar.close()
