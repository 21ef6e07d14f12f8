"""A picture of where a capture's cameras and bounds are."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure
from scipy.spatial import ConvexHull

from ..scenes.bounds import guess_distance
from ..scenes.geometry import poses_of
from ..scenes.scene import Scene
from ..scenes.stereo import surface_points
from .plots import BLUE, GREEN, GREY, ORANGE, PAGE_WIDTH, PURPLE

FAR = 4  # how much of an unbounded scene is drawn, in the unit frame


def draw_capture(figure: Figure, scene: Scene) -> None:
    """A plan and a side view, along the axes of the bounds and in the file's units."""
    bounds = scene.bounds
    reach = guess_distance(poses_of([view.camera for view in scene.train]))
    points = (surface_points(scene.train, reach) - bounds.center) @ bounds.axes
    points = points[np.abs(points).max(axis=-1) < FAR * bounds.radius]
    across, ahead, up = bounds.upright
    panels = {
        "From above": ("across", "ahead", [across, ahead]),
        "From the side": ("ahead", "up", [ahead, up]),
    }
    splits = [("train", BLUE, "o"), ("val", PURPLE, "^"), ("test", ORANGE, "s")]
    for ax, (title, (x, y, rows)) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        flatten = np.transpose(rows)
        ax.scatter(*(points @ flatten).T, s=0.6, c=GREY, lw=0, alpha=0.5)
        outline = bounds.radius * bounds.corners() @ flatten
        outline = outline[ConvexHull(outline).vertices]
        ax.fill(*outline.T, fill=False, ec=GREEN, lw=1.5, label=f"bounds ({bounds.kind})")
        for split, color, marker in splits:
            if views := getattr(scene, split):
                poses = bounds.poses(view.camera for view in views)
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
