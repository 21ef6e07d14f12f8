"""Displays for a capture: where its cameras and bounds are, and how finding poses is going."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product

import matplotlib.pyplot as plt
import numpy as np
from jaxtyping import Float
from matplotlib.figure import Figure
from scipy.spatial import ConvexHull
from tqdm import tqdm

from ..scenes.bounds import guess_distance
from ..scenes.geometry import poses_of
from ..scenes.photos import Progress
from ..scenes.scene import Bounds, Scene
from ..scenes.stereo import surface_points
from .plots import BLUE, GREEN, GREY, ORANGE, PAGE_WIDTH, PURPLE

FAR = 4  # how much of an unbounded scene is drawn, in the unit frame


def corners(bounds: Bounds) -> Float[np.ndarray, "8 3"]:
    """Of the box, or of the near part of a forward-facing scene's pyramid."""
    box = np.array(list(product([-1, 1], repeat=3))) * bounds.extent
    if bounds.kind != "forward":
        return box
    return np.column_stack([box[:, :2], -np.ones(8)]) * np.where(box[:, 2:] > 0, 1, FAR)


def draw_capture(figure: Figure, scene: Scene) -> None:
    """A plan and a side view, along the axes of the bounds and in the file's units."""
    bounds = scene.bounds
    reach = guess_distance(poses_of([view.camera for view in scene.train]))
    points = (surface_points(scene.train, reach) - bounds.center) @ bounds.axes
    points = points[np.abs(points).max(axis=-1) < FAR * bounds.radius]
    # Each row picks a coordinate, so that the second view of either kind has up at the top.
    across, ahead, up = np.array(
        [[1, 0, 0], [0, 0, -1], [0, 1, 0]] if bounds.kind == "forward" else np.eye(3)
    )
    panels = {
        "From above": ("across", "ahead", [across, ahead]),
        "From the side": ("ahead", "up", [ahead, up]),
    }
    splits = [("train", BLUE, "o"), ("val", PURPLE, "^"), ("test", ORANGE, "s")]
    for ax, (title, (x, y, rows)) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        flatten = np.transpose(rows)
        ax.scatter(*(points @ flatten).T, s=0.6, c=GREY, lw=0, alpha=0.5)
        outline = bounds.radius * corners(bounds) @ flatten
        outline = outline[ConvexHull(outline).vertices]
        ax.fill(*outline.T, fill=False, ec=GREEN, lw=1.5, label=f"bounds ({bounds.kind})")
        for split, color, marker in splits:
            if views := getattr(scene, split):
                poses = poses_of([bounds.to_unit(view.camera) for view in views])
                at, looking = bounds.radius * poses[:, :3, 3] @ flatten, -poses[:, :3, 2] @ flatten
                ax.plot(
                    *np.stack([at, at + 0.15 * reach * looking]).transpose(2, 0, 1), c=color, lw=0.8
                )
                ax.plot(*at.T, marker, c=color, ms=3.5, label=f"{split} ({len(views)})")
        ax.set(title=title, xlabel=f"{x} (the file's units)", ylabel=y)
        ax.set_aspect("equal", adjustable="datalim")
    figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=4)


def show_capture(scene: Scene) -> None:
    """Draw a scene's cameras, its bounds and, in grey, points on which neighbouring views agree."""
    draw_capture(plt.figure(figsize=(PAGE_WIDTH, 4.6), layout="constrained"), scene)
    plt.show()


@contextmanager
def stage_bars() -> Iterator[Progress]:
    """A `progress` for `find_poses` that draws one bar for each stage."""
    bars: dict[str, tqdm] = {}

    def close() -> None:
        for bar in bars.values():
            bar.close()

    def progress(stage: str, done: int, total: int) -> None:
        if stage not in bars:
            close()
            layout = "{desc:<17}{bar:30} {n}/{total} [{elapsed}]"
            bars[stage] = tqdm(desc=stage, total=total, bar_format=layout, mininterval=1)
        bars[stage].total = total
        bars[stage].update(done - bars[stage].n)

    try:
        yield progress
    finally:
        close()
