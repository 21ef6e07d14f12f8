"""Which of a scene's photos a run trains on. Nothing of the others may reach its steps."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..errors import NerfError
from ..runs.record import Record
from ..scenes.scene import Points, Scene, View, split_views, views_needed
from ..settings.config import Config


def choose_views(scene: Scene, config: Config) -> tuple[int, ...]:
    """Their places in `scene.train`."""
    kept = set(split_views(scene, config.holdout)[0])
    places = [index for index, view in enumerate(scene.train) if view in kept]
    narrowest = min(min(view.camera.width, view.camera.height) for view in kept)
    if (config.patch or 1) > narrowest:
        raise NerfError(f"patch is {config.patch}, but a picture is only {narrowest} pixels across")
    if config.train_views is None:
        return tuple(places)
    if config.train_views > len(places):
        raise NerfError(
            f"train_views is {config.train_views}, but {scene.name} has {len(places)} to train on"
        )
    # From the first to the last, as RegNeRF and FreeNeRF choose among LLFF's.
    chosen = np.linspace(0, len(places) - 1, config.train_views).round().astype(int)
    return tuple(places[index] for index in chosen)


def training_part(scene: Scene, record: Record) -> Scene:
    """With only those photos, in the space and before the background that the record has."""
    views = [scene.train[index] for index in choose_views(scene, record.config)]
    points = scene.points
    if points is not None and record.config.train_views is not None:
        points = points_of(points, views)
    stored = record.scene
    return replace(
        scene, train=views, points=points, bounds=stored.bounds, background=stored.background
    )


def points_of(points: Points, views: Sequence[View]) -> Points | None:
    """Those that these views place. If the file doesn't say who saw them, there are none."""
    if points.seen is None:
        return None
    positions = {tuple(view.camera.position) for view in views}
    is_used = np.array([tuple(camera.position) in positions for camera in points.cameras])
    seen = points.seen[is_used[points.seen[:, 1]]]
    count = len(points.positions)
    kept = np.bincount(seen[:, 0], minlength=count) >= views_needed(points.seen, count)
    if not kept.any():
        return None
    point, camera = seen[kept[seen[:, 0]]].T
    renumbered = np.column_stack([np.cumsum(kept)[point] - 1, camera])
    return Points(points.positions[kept], points.colors[kept], renumbered, points.cameras)
