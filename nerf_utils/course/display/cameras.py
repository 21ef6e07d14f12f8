"""Pictures of where a scene's cameras and bounds are."""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure
from mpl_toolkits.mplot3d.art3d import Line3DCollection
from numpy.typing import ArrayLike
from scipy.spatial import ConvexHull

from ...core.cameras import Camera
from ...scenes.geometry.poses import guess_distance, poses_of
from ...scenes.geometry.stereo import surface_points
from ...scenes.scene import Scene
from .plots import BLUE, COLORS, GREEN, GREY, ORANGE, PAGE_WIDTH, PURPLE

FAR = 4  # how much of an unbounded scene is drawn, in the unit frame


def outline(camera: Camera, size: float) -> np.ndarray:
    """A line around a pyramid from the camera to its image, with a peak on the image's top edge."""
    positions = np.array([(0, 0), (1, 0), (1, 1), (0, 1), (0.5, -0.35)])
    x, y = ((positions * (camera.width, camera.height) - camera.center) / camera.focal).T
    in_camera = np.vstack([np.stack([x, -y, -np.ones(5)], axis=-1), np.zeros(3)]) * size
    corners = in_camera @ camera.world_from_camera[:3, :3].T + camera.position
    return corners[[5, 0, 1, 5, 2, 3, 5, 1, 2, 3, 0, 4, 1]]


def show_cameras(
    cameras: Mapping[str, Sequence[Camera]],
    points: ArrayLike | None = None,
    colors: ArrayLike | None = None,
) -> None:
    """Draw named groups of cameras in 3D, with z up, and any coloured points of the scene."""
    positions = np.array([camera.position for group in cameras.values() for camera in group])
    size = 0.07 * (np.ptp(positions, axis=0).max() or 1.0)
    figure = plt.figure(figsize=(7.5, 4.8), layout="none")
    ax: Any = figure.add_axes((0, 0, 1, 1), projection="3d", computed_zorder=False)
    drawn = []
    for index, (name, group) in enumerate(cameras.items()):
        lines = [outline(camera, size) for camera in group]
        look = {"color": COLORS[index % len(COLORS)], "linewidth": 1.4 if index else 0.5}
        ax.add_collection3d(Line3DCollection(lines, label=f"{name} ({len(group)})", **look))
        drawn += lines
    if points is not None:
        points = np.asarray(points)
        ax.scatter(*points.T, c=colors, s=1.5, linewidths=0, depthshade=False, zorder=3)
        drawn.append(points)
    low = np.vstack(drawn).min(axis=0)
    high = np.vstack(drawn).max(axis=0)
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), zlim=(low[2], high[2]))
    ax.set(xlabel="x", ylabel="y", zlabel="z")
    ax.locator_params(nbins=4)
    ax.set_box_aspect(high - low, zoom=1.08)
    ax.view_init(elev=22, azim=-65)
    ax.legend(loc="upper left")
    plt.show()


def draw_capture(figure: Figure, scene: Scene) -> None:
    """A plan and a side view, along the axes of the bounds and in the file's units."""
    bounds = scene.bounds
    distance = guess_distance(poses_of([view.camera for view in scene.train]))
    points = (surface_points(scene.train, distance) - bounds.center) @ bounds.axes
    points = points[np.abs(points).max(axis=-1) < FAR * bounds.radius]
    axes = dict(zip(("across", "ahead", "up"), bounds.upright, strict=True))
    panels = ("From above", "across", "ahead"), ("From the side", "ahead", "up")
    splits = [("train", BLUE, "o"), ("val", PURPLE, "^"), ("test", ORANGE, "s")]
    for ax, (title, x, y) in zip(figure.subplots(1, 2), panels, strict=True):
        flatten = np.transpose([axes[x], axes[y]])
        ax.scatter(*(points @ flatten).T, s=0.6, c=GREY, lw=0, alpha=0.5)
        edge = bounds.radius * bounds.corners() @ flatten
        edge = edge[ConvexHull(edge).vertices]
        ax.fill(*edge.T, fill=False, ec=GREEN, lw=1.5, label=f"bounds ({bounds.kind})")
        for split, color, marker in splits:
            if views := getattr(scene, split):
                poses = bounds.poses(view.camera for view in views)
                at = bounds.radius * poses[:, :3, 3] @ flatten
                looking = -poses[:, :3, 2] @ flatten
                sight_lines = np.stack([at, at + 0.15 * distance * looking])
                ax.plot(*sight_lines.transpose(2, 0, 1), c=color, lw=0.8)
                ax.plot(*at.T, marker, c=color, ms=3.5, label=f"{split} ({len(views)})")
        ax.set(title=title, xlabel=f"{x} (the file's units)", ylabel=y)
        ax.set_aspect("equal", adjustable="datalim")
    figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=4)


def show_capture(scene: Scene) -> None:
    """Draw a scene's cameras, its bounds and, in grey, points on which neighbouring views agree."""
    draw_capture(plt.figure(figsize=(PAGE_WIDTH, 4.6), layout="constrained"), scene)
    plt.show()
