"""Pictures of where things are: cameras in a scene, and rows of an array on devices."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import matplotlib.pyplot as plt
import numpy as np
from mpl_toolkits.mplot3d.art3d import Line3DCollection
from numpy.typing import ArrayLike

from ..cameras import Camera
from .plots import BLUE, COLORS, ORANGE, PAGE_WIDTH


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
    low, high = np.vstack(drawn).min(axis=0), np.vstack(drawn).max(axis=0)
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), zlim=(low[2], high[2]))
    ax.set(xlabel="x", ylabel="y", zlabel="z")
    ax.locator_params(nbins=4)
    ax.set_box_aspect(high - low, zoom=1.08)
    ax.view_init(elev=22, azim=-65)
    ax.legend(loc="upper left")
    plt.show()


def show_shards(images: Mapping[str, jax.Array], shape: tuple[int, int]) -> None:
    """Show what each device holds of arrays of colours, each a flattened image of this shape."""
    count = max(len(image.addressable_shards) for image in images.values())
    height = len(images) * (min(PAGE_WIDTH / count, 2) * shape[0] / shape[1] + 0.55)
    figure = plt.figure(figsize=(PAGE_WIDTH, height), layout="constrained")
    panels = figure.subfigures(len(images), squeeze=False)[:, 0]
    for panel, (title, image), color in zip(
        panels, images.items(), (BLUE, ORANGE) * len(images), strict=False
    ):
        panel.suptitle(title, x=0.005, ha="left", fontsize=11)
        axes = panel.subplots(1, count, squeeze=False)[0]
        for ax in axes:
            ax.set_axis_off()
        for ax, shard in zip(axes, image.addressable_shards, strict=False):
            held = np.full(image.shape, 0.35)
            held[shard.index] = np.asarray(shard.data)
            ax.imshow(held.reshape(*shape, 3).clip(0, 1))
            ax.add_patch(
                plt.Rectangle((0, 0), 1, 1, transform=ax.transAxes, fill=False, ec=color, lw=2)
            )
            ax.set_title(f"device {shard.device.id}", fontsize=9, pad=3)
    plt.show()
