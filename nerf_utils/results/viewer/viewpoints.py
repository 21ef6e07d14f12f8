"""Where the page's camera starts, what it turns about, and how far it may go: for orbit.js."""

from typing import Any

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist

from ...runs.run import Run
from ...scenes.geometry.poses import Points, Vector, at_most, depths, unit
from ..paths import camera_path, make_track
from ..subject import in_frame

MOST_PHOTOS = 200
WIDEST_TOLERANCE = 0.15  # from the nearest photo, in radians


def near_photos(photos: Points, track: Points, leeway: float) -> tuple[Points, float]:
    """The directions from which the subject may be seen, and by what angle a view may miss them.

    They are those of the photos and the video, and the shortest bridges that join them all up.
    """
    apart = cdist(photos, photos) + 2 * np.eye(len(photos))
    tolerance = float(np.clip(np.median(apart.min(axis=1)), leeway, WIDEST_TOLERANCE))
    stops = np.vstack([photos, track])
    bridges = minimum_spanning_tree(cdist(stops, stops) + 1e-6).tocoo()  # a 0 would be no bridge
    between = [
        np.linspace(stops[a], stops[b], int(2 * length / tolerance) + 2)[1:-1]
        for a, b, length in zip(bridges.row, bridges.col, bridges.data, strict=True)
    ]
    return unit(np.vstack([stops, *between])), tolerance


def orbit_settings(run: Run, subject: Vector) -> dict[str, Any]:
    """In the unit frame. It starts where the video does, and `subject` is in the file's frame."""
    bounds = run.scene.bounds
    track = make_track(run.scene.cameras, bounds, 48)
    position, home, up = (part[0] for part in track)
    [first] = camera_path(run.scene.cameras, bounds, 1)
    if bounds.has_surroundings and in_frame(first, subject[None], 1).all():
        home = bounds.points_to_unit(subject)
    right = unit(np.cross(up, position - home))

    poses = bounds.poses(run.cameras)
    poses = poses[at_most(MOST_PHOTOS, range(len(poses)))]
    places = poses[:, :3, 3]
    distance = np.linalg.norm(position - home)
    # A photo turns about the point on its own axis that is as far away as the subject.
    pivots = places - np.maximum(depths(poses, home), 0.3 * distance)[:, None] * poses[:, :3, 2]
    settings = {
        "axes": np.stack([np.cross(right, unit(up)), right, unit(up)]),  # a yaw of 0 is the first
        "first": {"position": position, "pivot": home},
        "photos": [{"position": a, "pivot": b} for a, b in zip(places, pivots, strict=True)],
        "extent": np.array([first.width, first.height]) / first.focal,
        "speed": np.pi,
        "limits": None,
    }
    if bounds.has_surroundings:
        offsets = places - home, track.positions - home
        directions, tolerance = near_photos(unit(offsets[0]), unit(offsets[1]), bounds.leeway)
        away = np.linalg.norm(np.vstack(offsets), axis=-1)
        distances = [0.8 * away.min(), 1.2 * away.max()]
        limits = dict(directions=directions.round(5), tolerance=tolerance, distances=distances)
        settings["limits"] = limits
        widest = np.arccos((directions @ directions.T).min().clip(-1, 1))
        settings["speed"] = float(np.clip(widest + 2 * tolerance, 0.2, np.pi))
    return settings
