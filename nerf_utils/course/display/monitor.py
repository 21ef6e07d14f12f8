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
from ...scenes.scene import Scene, View
from ..my_nerf.files import read_note, write_note
from ..naming import own_file
from .animations import data_address, encoded, enlarged, panel
from .live import Row
from .plots import show_html

Picture = dict[str, Any]  # "rgb", and whatever else the renderer gives

# The shares of a loop at which a picture is drawn. Most of the change comes early in the first.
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
        self._pending: Any = None
        self._address: str | None = None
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
        row, shown = Row.of_this_cell(), time.monotonic()
        if self._truth is not None and not row.panels:
            row.show("truth", panel(data_address([self._truth]), HEIGHT, self._truth_title), "")
        self._show(row, "compiling")
        for number in range(steps):
            began = time.monotonic()
            yield number
            if number + 1 in snapshots:
                self._collect()
            self.seconds += time.monotonic() - began
            if number + 1 in snapshots:
                self._take_snapshot()
            if time.monotonic() > shown + REFRESH:
                self._show(row, f"{stage}step {number + 1:,} of {steps:,}")
                shown = time.monotonic()
        if frames := [snapshot.rgb for snapshot in self.history if snapshot.rgb is not None]:
            frames = frames[::-1][:: -(-len(frames) // 10)][::-1]  # at most ten, and the last
            self._address = data_address(frames, [300] * (len(frames) - 1) + [2000], HEIGHT)
        self._show(row, f"{len(self.losses):,} steps", is_final=True)

    def update(self, params: Any, loss: ArrayLike) -> None:
        """It waits only for the step before this one, so that the device is never idle."""
        self._collect()
        self.params = params
        self._pending = loss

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
        address = data_address(pictures, LAP // frames)
        title = ", and on the right, ".join(monitor.title for monitor in monitors)
        show_html(panel(address, TURNING_HEIGHT, title), f"Turning: {title}")

    def save_turning(self, path: str | os.PathLike[str], frames: int = 40) -> Path:
        """Write that as a .webp or a .gif, under another name if this one is somebody else's."""
        kind = "gif" if Path(path).suffix.lower() == ".gif" else "webp"
        contents = encoded(self._turning(frames, None), LAP // frames, kind)
        with os_errors(f"Can't write {path}"), own_file(Path(path).with_suffix(f".{kind}")) as file:
            file.write_bytes(contents)
        return file

    def remember(self, name: str) -> None:
        """Store the parameters for a later lesson, with their score to know them by."""
        packed = base64.b64encode(flax.serialization.to_bytes(self.params)).decode()
        with suppress(OSError):  # the later lesson will then train again
            write_note(name, {"params": packed, "score": self.score(self.views[:1])})

    def recall(self, name: str) -> Any:
        """The stored parameters, or None if there are none or the model has changed since."""
        note = read_note(name)
        with suppress(Exception):  # other layers may fail on them in any way
            self.params = flax.serialization.msgpack_restore(base64.b64decode(note["params"]))
            if abs(self.score(self.views[:1]) - note["score"]) < 0.5:
                return self.params
        self.params = None
        return None

    def _collect(self) -> None:
        if self._pending is not None:
            self.losses.append(float(self._pending))
            self._pending = None

    def _take_snapshot(self) -> None:
        rgb = self.picture()["rgb"] if self._draw else None
        self.history.append(Snapshot(len(self.losses), self.seconds, self.params, rgb))
        self._address = None if rgb is None else data_address([rgb], height=HEIGHT)

    def _show(self, row: Row, progress: str, is_final: bool = False) -> None:
        lines = [self.title, f"{progress}, {self.seconds:.0f} s"]
        if self.history and self.history[-1].rgb is not None:
            score = psnr(self.history[-1].rgb, self._truth)
            lines.append(f"{score:.1f} dB" + (" on one view" if self.views else ""))
        row.show(self, panel(self._address, HEIGHT, *lines), ", ".join(lines), is_final)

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
