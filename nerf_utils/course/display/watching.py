"""A progress bar and a live preview for a notebook. They need no widgets, so they work anywhere."""

import base64
import io
import sys
import time
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ...runs.history import History
from ...scenes.scene import Scene
from ...training.loop import Progress
from .plots import plot_lines
from .progress import Bar, greeting, summary

BAR = 25  # characters
SIDE = 100  # of a preview, in pixels, at most
LAST_SIDE = 200  # the last preview may be larger, since no training waits for it
PREVIEW_SHARE = 0.05  # of the time. The rest is for training
SHORTEST_WAIT = 2.0  # seconds between two updates of the bar
LONGEST_WAIT = 30.0
CURVE_POINTS = 150


class Watcher:
    """A callback for `train` that shows a bar, one view of `scene` as it is learned, and the loss.

    The view is a validation view if there is one, and never a test view.
    """

    def __init__(self, scene: Scene) -> None:
        view = (scene.val or scene.train)[0]
        self.camera = view.camera
        self.truth = view.rgb(scene.background)
        self.title = "a validation view" if scene.val else "a training view"
        self.started = False
        self.next_bar = 0.0
        self.next_preview = 0.0
        self.previews = 0
        self.output: Any = None

    compiling = staticmethod(Bar.compiling)

    def __call__(self, progress: Progress) -> None:
        now = progress.seconds
        is_last = progress.fraction >= 1 and progress.step > 0
        if not self.started:
            self.started = True
            self.next_preview = now + SHORTEST_WAIT
            print(greeting(progress), flush=True)
            # Take a place in the cell's output, so that the preview doesn't cut the bar in two.
            if "IPython" in sys.modules:
                from IPython.display import display

                self.output = display({"text/plain": ""}, raw=True, display_id=True)
        if now >= self.next_bar or is_last:
            self.next_bar = now + np.clip(now / 20, SHORTEST_WAIT, LONGEST_WAIT)
            done = int(BAR * progress.fraction)
            bar = f"{progress.fraction:4.0%} [{'#' * done:<{BAR}}] {summary(progress)}"
            # A notebook draws this over the last bar. papermill's log gets a line for each.
            print(f"\r{bar:<90}", end="\n" if is_last else "", flush=True)
        if progress.step and (now >= self.next_preview or is_last):
            began = time.monotonic()
            self.preview(progress, LAST_SIDE if is_last else SIDE)
            cost = time.monotonic() - began
            self.previews += 1
            # The first preview's cost is mostly compiling, which the next won't repeat.
            wait = cost if self.previews == 1 else cost / PREVIEW_SHARE
            self.next_preview = now + cost + max(wait, SHORTEST_WAIT)

    def preview(self, progress: Progress, side: int) -> None:
        size = self.camera.width, self.camera.height
        scale = min(side / max(size), 1)
        seen = progress.render(self.camera.resized(*(max(round(n * scale), 1) for n in size))).rgb

        figure = Figure(figsize=(9, 2.8), layout="constrained")
        left, middle, right = figure.subplots(1, 3, width_ratios=(1, 1, 1.6))
        for ax, image, title in ((left, self.truth, self.title), (middle, seen, "the model")):
            ax.imshow(image)
            ax.set_title(title)
            ax.set_axis_off()
        plot_lines(loss_curves(progress.history), "step", "loss", log="y", ax=right)
        right.set_title(f"step {progress.step:,}, after {progress.seconds:.0f} s")

        file = io.BytesIO()
        figure.savefig(file, format="png")
        if self.output is not None:  # outside IPython there is nowhere to show it
            picture = base64.b64encode(file.getvalue()).decode()
            self.output.update({"image/png": picture, "text/plain": summary(progress)}, raw=True)


def loss_curves(history: History) -> dict[str, tuple[list[float], list[float]]]:
    """Each loss, before its weight. Means over stretches of steps: one step's are mostly noise."""

    def means(values: np.ndarray) -> list[float]:
        return [part.mean() for part in np.array_split(values, min(CURVE_POINTS, len(values)))]

    # The columns begin with step, seconds and the total loss.
    names = [name for name in list(history)[3:] if not name.startswith("psnr")] or ["loss"]
    return {name: (means(history["step"]), means(history[name])) for name in names}
