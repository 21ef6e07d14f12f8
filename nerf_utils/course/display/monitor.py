"""Watches the learner's own training loop: it shows the picture forming, and then turning."""

import base64
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import flax.serialization
import jax
import numpy as np
from jaxtyping import ArrayLike, Float

from ...core.cameras import Camera
from ...errors import NerfError, os_errors
from ...results.paths import camera_path
from ...results.scores.metrics import psnr
from ...scenes.geometry.poses import at_most
from ...scenes.scene import Scene, View
from ..my_nerf.files import read_note, write_note
from ..naming import own_file
from .animations import data_url, encoded, enlarged, panel
from .live import Row, row_of_this_cell
from .plots import show_html

Picture = dict[str, Any]  # "rgb", and whatever else the renderer gives

# When to draw a picture, as fractions of a loop. Most of the change comes early in the first loop.
FIRST_LOOP = 0.005, 0.015, 0.04, 0.08, 0.15, 0.25, 0.4, 0.6, 0.8, 1
LATER_LOOPS = 0.05, 0.15, 0.35, 0.65, 1
REFRESH = 1.0  # seconds
HEIGHT = 200  # on the screen, in pixels
TURNING_HEIGHT = 300
LAP = 4000  # milliseconds


class Snapshot(NamedTuple):
    step: int
    seconds: float
    params: Any
    rgb: Float[np.ndarray, "height width 3"] | None


class Monitor:
    """`target` is the scene or the picture that is being learned. Without one, it only counts.

    A scene is watched and scored from its validation views, or if it has none from training views.
    """

    def __init__(self, target: Scene | ArrayLike | None = None, title: str = "your model") -> None:
        self.title = title
        self.params: Any = None
        self.losses: list[float] = []
        self.history: list[Snapshot] = []
        self.seconds = 0.0  # of training and compiling, without the time spent on pictures
        self.memory = 0  # the most temporary bytes that a measured step needs
        self._stage = 0  # how many loops have begun
        self._draw: Callable[..., Any] | None = None
        self._pending_loss: Any = None
        self._picture_url: str | None = None
        if isinstance(target, Scene):
            self.scene = target
            self.views = target.val or target.train[:4]
            self._truth: Any = self.views[0].rgb(target.background)
            self._truth_title = "a validation view" if target.val else "a training view"
        else:
            self.views = ()
            self._truth = target
            self._truth_title = "the picture"

    def follow(self, draw: Callable[..., Any]) -> None:
        """`draw(params, camera)` gives a dict with "rgb". A flat picture has no camera."""
        self._draw = draw

    def count(self, steps: int) -> Iterator[int]:
        """`range(steps)`, for a loop that calls `update` in each turn."""
        if steps < 1:
            raise NerfError(f"Training needs at least one step, and was given {steps}")
        self._stage += 1
        stage = f"stage {self._stage}, " if self._stage > 1 else ""
        shares = LATER_LOOPS if self.history else FIRST_LOOP
        snapshots = {max(round(share * steps), 1) for share in shares}
        row = row_of_this_cell()
        shown = time.monotonic()
        if self._truth is not None and not row.panels:
            row.show("truth", panel(data_url([self._truth]), HEIGHT, self._truth_title), "")
        self._show(row, "compiling")
        for number in range(steps):
            began = time.monotonic()
            yield number
            if number + 1 in snapshots:
                self._record_loss()
            self.seconds += time.monotonic() - began
            if number + 1 in snapshots:
                self._take_snapshot()
            if time.monotonic() > shown + REFRESH:
                self._show(row, f"{stage}step {number + 1:,} of {steps:,}")
                shown = time.monotonic()
        if frames := [snapshot.rgb for snapshot in self.history if snapshot.rgb is not None]:
            frames = at_most(10, frames[::-1])[::-1]  # counted from the end, to keep the last
            self._picture_url = data_url(frames, [300] * (len(frames) - 1) + [2000], HEIGHT)
        self._show(row, f"{len(self.losses):,} steps", is_final=True)

    def update(self, params: Any, loss: ArrayLike) -> None:
        """Record a step. Its loss is read a step later, so that the device is never left idle."""
        self._record_loss()
        self.params = params
        self._pending_loss = loss

    def measure(self, step: Any, *arguments: Any) -> None:
        """Note the temporary memory that the compiler planned for a jitted step."""
        if plan := step.lower(*arguments).compile().memory_analysis():
            self.memory = max(self.memory, plan.temp_size_in_bytes)

    def picture(self, camera: Camera | None = None) -> Picture:
        """What the latest parameters show: by default, from the view that is being watched."""
        if self._draw is None or self.params is None:
            raise NerfError("There is nothing to draw yet. Run the cell that trains the model")
        # Onto one device, or each of those that have a copy would draw the same picture.
        params = jax.device_put(jax.device_get(self.params))
        cameras = [camera or self.views[0].camera] if self.views else []
        drawn = jax.device_get(self._draw(params, *cameras))
        drawn = drawn if isinstance(drawn, dict) else {"rgb": drawn}
        return drawn | {"rgb": np.clip(np.nan_to_num(drawn["rgb"]), 0, 1)}

    def score(self, views: Sequence[View] | None = None) -> float:
        """The mean PSNR of some views, by default the validation views, or of the flat picture."""
        if not self.views:
            return psnr(self.picture()["rgb"], self._truth)
        scores = [
            psnr(self.picture(view.camera)["rgb"], view.rgb(self.scene.background), view.mask)
            for view in (self.views if views is None else views)
            if view.mask is None or view.mask.any()
        ]
        return float(np.mean(scores))

    def show_turning(
        self, frames: int = 24, width: int | None = None, beside: "Monitor | None" = None
    ) -> None:
        """Show the model from a camera that goes round the scene, and another in step with it."""
        monitors = [self, beside] if beside else [self]
        laps = [monitor._turning(frames, width) for monitor in monitors]
        pictures = [enlarged(picture, HEIGHT) for picture in np.concatenate(laps, axis=2)]
        url = data_url(pictures, LAP // frames)
        title = ", and on the right, ".join(monitor.title for monitor in monitors)
        show_html(panel(url, TURNING_HEIGHT, title), f"Turning: {title}")

    def save_turning(self, path: str | os.PathLike[str], frames: int = 40) -> Path:
        """Save the turning model as a .webp or a .gif, and never over a file of the user's."""
        kind = "gif" if Path(path).suffix.lower() == ".gif" else "webp"
        contents = encoded(self._turning(frames, None), LAP // frames, kind)
        with os_errors(f"Can't write {path}"), own_file(Path(path).with_suffix(f".{kind}")) as file:
            file.write_bytes(contents)
        return file

    def remember(self, name: str) -> None:
        """Store the parameters for a later lesson, with a score by which `recall` checks them."""
        packed = base64.b64encode(flax.serialization.to_bytes(self.params)).decode()
        with suppress(OSError):  # the later lesson will then train again
            write_note(name, {"params": packed, "score": self.score(self.views[:1])})

    def recall(self, name: str) -> Any:
        """The stored parameters, or None if there are none or the model has changed since."""
        note = read_note(name)
        with suppress(Exception):  # a model that has been edited may fail on them in any way
            self.params = flax.serialization.msgpack_restore(base64.b64decode(note["params"]))
            if abs(self.score(self.views[:1]) - note["score"]) < 0.5:
                return self.params
        self.params = None
        return None

    def _record_loss(self) -> None:
        if self._pending_loss is not None:
            self.losses.append(float(self._pending_loss))
            self._pending_loss = None

    def _take_snapshot(self) -> None:
        rgb = self.picture()["rgb"] if self._draw else None
        self.history.append(Snapshot(len(self.losses), self.seconds, self.params, rgb))
        self._picture_url = None if rgb is None else data_url([rgb], height=HEIGHT)

    def _show(self, row: Row, progress: str, is_final: bool = False) -> None:
        lines = [self.title, f"{progress}, {self.seconds:.0f} s"]
        if self.history and self.history[-1].rgb is not None:
            score = psnr(self.history[-1].rgb, self._truth)
            lines.append(f"{score:.1f} dB" + (" on one view" if self.views else ""))
        row.show(self, panel(self._picture_url, HEIGHT, *lines), ", ".join(lines), is_final)

    def _turning(self, frames: int, width: int | None) -> list[np.ndarray]:
        cameras = [view.camera for view in self.scene.train]
        path = camera_path(cameras, self.scene.bounds, frames, width)
        row = Row()
        pictures = []
        for number, camera in enumerate(path, start=1):
            pictures.append(self.picture(camera)["rgb"])
            text = f"Rendering frame {number} of {frames}"
            row.show(self, text, text)
        row.show(self, "", "")
        return pictures
