"""The report of lesson 8: the settings, views beside their truth, and a mesh."""

import os
from collections.abc import Mapping
from dataclasses import asdict, fields
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from jaxtyping import Float

from ...core.cameras import Camera
from ...results.paths import camera_path
from ...runs.run import Run
from ...scenes.geometry.poses import Points
from ...scenes.scene import View
from ...training.idle import idle_settings
from .plots import PAGE_WIDTH, color_bar, legible, show_images, show_table

WORST_ERROR = 0.25  # the top of the error's colour bar, the same in every report
LIGHT = np.array([-0.4, 0.5, 0.77])  # in the camera's frame: from over the left shoulder


def in_words(value: object) -> str:
    if isinstance(value, Mapping):
        return ", ".join(
            f"{key} {in_words(item)}" for key, item in value.items() if item is not None
        )
    if isinstance(value, list | tuple):
        return ("; " if any(isinstance(v, Mapping) for v in value) else ", ").join(
            map(in_words, value)
        )
    if isinstance(value, bool) or value is None:
        return {True: "yes", False: "no", None: "none"}[value]
    return f"{value:g}" if isinstance(value, float) else str(value)


def show_settings(settings: Run | Mapping[str, Any]) -> None:
    """A table of the settings that a run used, or of any others, such as a score's protocol."""
    if not isinstance(run := settings, Run):
        rows = [(name.replace("_", " "), in_words(value)) for name, value in run.items()]
        return show_table(["choice", "here"], rows)
    values = asdict(run.config)
    idle = idle_settings(run.model.method, "")
    used = [
        f for f in fields(run.config) if f.name not in idle and values[f.name] not in (None, (), {})
    ]
    table = [(spec.name, in_words(values[spec.name]), spec.metadata["meaning"]) for spec in used]
    show_table(["setting", "value", "meaning"], table)


def show_report(run: Run, views: Mapping[str, View]) -> None:
    """A row for each labelled view: the truth, the render, the error and the depth."""
    aspect = max(view.camera.height / view.camera.width for view in views.values())
    size = PAGE_WIDTH, len(views) * (PAGE_WIDTH / 4.2 * aspect + 0.1) + 0.9
    _, axes = plt.subplots(len(views), 4, figsize=size, squeeze=False, layout="constrained")
    renders = [run.render(view) for view in views.values()]
    depths = np.concatenate([seen.depth[seen.opacity > 0.5] for seen in renders])
    near, far = np.quantile(depths, [0.01, 0.99]) if depths.size else (0, 1)

    for row, label, view, seen in zip(axes, legible(views), views.values(), renders, strict=True):
        truth = view.rgb(run.scene.background)
        error = np.abs(seen.rgb - truth).mean(axis=-1)
        error = error if view.mask is None else np.where(view.mask, error, np.nan)
        row[0].imshow(truth.clip(0, 1))
        row[1].imshow(seen.rgb)
        errors = row[2].imshow(error, cmap="magma", vmin=0, vmax=WORST_ERROR)
        depth = np.where(seen.opacity > 0.5, seen.depth, np.nan)
        distances = row[3].imshow(depth, cmap="viridis_r", vmin=near, vmax=far)
        row[0].set_ylabel(label, parse_math=False)
    for ax in axes.flat:
        ax.set(xticks=[], yticks=[], frame_on=False)
    for ax, title in zip(axes[0], ("Truth", "Render", "Error", "Depth"), strict=True):
        ax.set_title(title)
    color_bar(axes[-1, 2], errors, "mean |render - truth|")
    color_bar(axes[-1, 3], distances, "distance (scene units)")
    plt.show()


def draw_points(camera: Camera, points: Points, colors: Points) -> Float[np.ndarray, "h w 3"]:
    """Each pixel shows the nearest point that falls in it."""
    x, y = np.nan_to_num(camera.project(points), nan=-1).T
    order = np.argsort(np.linalg.norm(points - camera.position, axis=-1))
    order = order[((x >= 0) & (x < camera.width) & (y >= 0) & (y < camera.height))[order]]
    pixels = y[order].astype(int) * camera.width + x[order].astype(int)
    pixels, nearest = np.unique(pixels, return_index=True)
    image = np.ones((camera.height * camera.width, 3))
    image[pixels] = colors[order[nearest]]
    return image.reshape(camera.height, camera.width, 3)


def show_mesh(run: Run, path: str | os.PathLike[str], side: int = 280) -> None:
    """Draw a run's exported mesh from two sides, in its colours and as bare shape."""
    import trimesh  # slow to import, and seldom needed

    scene: Any = trimesh.load(os.fspath(path), force="scene", process=False)
    pose, name = scene.graph[scene.graph.nodes_geometry[0]]
    # A GLB's node turns the mesh upright. We want it as it lies in the scene.
    mesh = scene.geometry[name].apply_translation(pose[:3, 3] @ pose[:3, :3])
    cameras = camera_path(run.scene.cameras, run.scene.bounds, 3, longest=side)
    cameras = [c.resized(side, round(side * c.height / c.width)) for c in cameras[:2]]
    # Triangles are about as small as pixels, so a few points of each are enough to draw it.
    pixel = np.median(np.linalg.norm(mesh.vertices - cameras[0].position, axis=-1))
    pixel /= cameras[0].focal[0]
    steps = int(np.clip(np.ceil(2 * np.sqrt(2 * mesh.area / len(mesh.faces)) / pixel), 2, 12))
    shares = [(i, j, steps - i - j) for i in range(steps) for j in range(steps - i)]

    def spread(values: Float[np.ndarray, "vertices 3"]) -> Float[np.ndarray, "n 3"]:
        return (np.array(shares) / steps @ np.asarray(values)[mesh.faces]).reshape(-1, 3)

    points = spread(mesh.vertices)
    normals = spread(mesh.vertex_normals)
    has_material = hasattr(mesh.visual, "material")
    stored = mesh.visual.vertex_attributes["color"] if has_material else mesh.visual.vertex_colors
    colors = spread(stored[:, :3] / np.iinfo(stored.dtype).max)
    colors = colors ** (1 / 2.2) if os.fspath(path).lower().endswith(".glb") else colors
    images = {}
    for number, camera in enumerate(cameras, start=1):
        lit = 0.2 + 0.7 * np.clip(normals @ camera.world_from_camera[:3, :3] @ LIGHT, 0, 1)
        images[f"Colour, view {number}"] = draw_points(camera, points, colors)
        images[f"Shape, view {number}"] = draw_points(camera, points, lit[:, None])
    show_images(images)
