"""The report of lesson 8: the settings, views beside their truth, and a mesh."""

import os
from collections.abc import Mapping
from dataclasses import asdict, fields
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from jaxtyping import Float
from PIL import Image, ImageDraw

from ...core.cameras import Camera
from ...results.paths import camera_path
from ...results.scores.metrics import to_8_bit
from ...runs.run import Run
from ...scenes.scene import View
from ...training.idle import idle_settings
from .plots import PAGE_WIDTH, color_bar, legible, show_images, show_table

WORST_ERROR = 0.25  # the top of the error's colour bar, the same in every report
LIGHT = np.array([-0.4, 0.5, 0.77])  # in the camera's frame: from over the left shoulder


def in_words(value: object) -> str:
    if isinstance(value, Mapping):
        pairs = [f"{key} {in_words(item)}" for key, item in value.items() if item is not None]
        return ", ".join(pairs)
    if isinstance(value, list | tuple):
        separator = "; " if any(isinstance(item, Mapping) for item in value) else ", "
        return separator.join(map(in_words, value))
    if isinstance(value, bool) or value is None:
        return {True: "yes", False: "no", None: "none"}[value]
    return f"{value:g}" if isinstance(value, float) else str(value)


def show_settings(settings: Run | Mapping[str, Any]) -> None:
    """A table of the settings that a run used, or of any others, such as a score's protocol."""
    if not isinstance(settings, Run):
        rows = [(name.replace("_", " "), in_words(value)) for name, value in settings.items()]
        return show_table(["choice", "here"], rows)
    values = asdict(settings.config)
    idle = idle_settings(settings.model.method, "")
    table = [
        (spec.name, in_words(values[spec.name]), spec.metadata["meaning"])
        for spec in fields(settings.config)
        if spec.name not in idle and values[spec.name] not in (None, (), {})
    ]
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


def draw_faces(camera: Camera, mesh: Any, colors: Float[np.ndarray, "faces 3"]) -> np.ndarray:
    """The painter's algorithm: the farthest triangles first, so that nearer ones cover them."""
    corners = camera.project(mesh.vertices)[mesh.faces].reshape(-1, 6)
    offsets = mesh.triangles_center - camera.position
    is_seen = np.isfinite(corners).all(axis=-1) & (np.sum(offsets * mesh.face_normals, axis=-1) < 0)
    order = np.argsort(-np.linalg.norm(offsets, axis=-1))
    order = order[is_seen[order]]  # those that are in front of the camera, and face it
    image = Image.new("RGB", (camera.width, camera.height), "white")
    draw = ImageDraw.Draw(image)
    for xy, color in zip(corners[order].tolist(), to_8_bit(colors[order]).tolist(), strict=True):
        draw.polygon(xy, tuple(color))
    return np.asarray(image)


def show_mesh(run: Run, path: str | os.PathLike[str], side: int = 280) -> None:
    """Draw a run's exported mesh from two sides, in its colours and as bare shape."""
    import trimesh  # slow to import, and seldom needed

    scene: Any = trimesh.load(os.fspath(path), force="scene", process=False)
    pose, name = scene.graph[scene.graph.nodes_geometry[0]]
    # A GLB's node turns the mesh upright. We want it as it lies in the scene.
    mesh = scene.geometry[name].apply_translation(pose[:3, 3] @ pose[:3, :3])
    cameras = camera_path(run.scene.cameras, run.scene.bounds, 3, longest=side)
    cameras = [c.resized(side, round(side * c.height / c.width)) for c in cameras[:2]]
    has_material = hasattr(mesh.visual, "material")
    stored = mesh.visual.vertex_attributes["color"] if has_material else mesh.visual.vertex_colors
    colors = stored[mesh.faces, :3].mean(axis=1) / np.iinfo(stored.dtype).max
    if os.fspath(path).lower().endswith(".glb"):  # whose colours are linear
        colors = colors ** (1 / 2.2)
    images = {}
    for number, camera in enumerate(cameras, start=1):
        light = camera.world_from_camera[:3, :3] @ LIGHT
        lit = 0.2 + 0.7 * np.clip(mesh.face_normals @ light, 0, 1)
        images[f"Colour, view {number}"] = draw_faces(camera, mesh, colors)
        images[f"Shape, view {number}"] = draw_faces(camera, mesh, np.outer(lit, np.ones(3)))
    show_images(images)
