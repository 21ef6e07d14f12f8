"""Where the page's camera starts, what it turns about, and how far it may go: for orbit.js."""

from typing import Any

import numpy as np
from jaxtyping import Float
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist

from ...core.cameras import Camera
from ...runs.run import Run
from ...scenes.geometry.poses import Points, at_most, depths, unit
from ..paths import make_track
from ..subject import Subject, in_frame

MOST_PHOTOS = 200
WIDEST_TOLERANCE = 0.15  # from the nearest photo, as a share of its distance from the subject
WIDE_SCREEN = 16 / 9


def near_photos(photos: Points, track: Points, leeway: float) -> tuple[Points, float]:
    """The places from which the subject may be seen, and by how much a view may miss them.

    They are those of the photos and the video, and the shortest bridges that join them all up.
    All are relative to the subject, and a miss is a share of the distance from it.
    """
    stops = np.vstack([photos, track])
    away = np.linalg.norm(stops, axis=-1).clip(min=0.1)
    apart = cdist(stops, stops) / np.minimum(away[:, None], away)
    count = len(photos)
    gaps = (apart[:count, :count] + 2 * np.eye(count)).min(axis=1)
    tolerance = float(np.clip(np.median(gaps), leeway, WIDEST_TOLERANCE))
    bridges = minimum_spanning_tree(apart + 1e-6).tocoo()  # a 0 would be no bridge
    between = [
        np.linspace(stops[a], stops[b], int(2 * length / tolerance) + 2)[1:-1]
        for a, b, length in zip(bridges.row, bridges.col, bridges.data, strict=True)
    ]
    return np.vstack([stops, *between]), tolerance


def extent_of(camera: Camera) -> Float[np.ndarray, "2"]:
    """The width and height of what it sees, at a distance of 1."""
    return np.array([camera.width, camera.height]) / camera.focal


def aspects(run: Run, first: Camera, subject: Subject) -> tuple[Float[np.ndarray, "2"], list]:
    """The extent that a capture's photos saw, and the least and the greatest aspect ratio at which
    a view that stays within it still holds the subject."""
    seen = extent_of(first)
    if run.scene.bounds.is_encircled(run.scene.cameras):  # other photos saw what is to each side
        seen[0] = max(seen[0], WIDE_SCREEN * seen[1])
    pixels = first.project(subject.points)
    needed = 2 * np.nanquantile(np.abs(pixels - np.nanmedian(pixels, axis=0)), 0.95, axis=0)
    width, height = np.fmin(needed / first.focal, extent_of(first)).clip(min=1e-3)
    return seen, [width / seen[1], seen[0] / height]


def orbit_settings(run: Run, first: Camera, subject: Subject) -> dict[str, Any]:
    """In the unit frame. It starts at `first`, as the turntable does."""
    bounds = run.scene.bounds
    is_cropped = bounds.crop is not None
    track = make_track(run.scene.cameras, bounds, 48)
    _, home, up = (part[0] for part in track)
    position = bounds.points_to_unit(first.position)
    if is_cropped or (bounds.has_surroundings and in_frame(first, subject.center[None], 1).all()):
        home = bounds.points_to_unit(subject.center)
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
        "extent": extent_of(first),
        "speed": np.pi,
        "limits": None,
        "aspects": None,
    }
    if not bounds.has_surroundings:
        return settings

    offsets = places - home, track.positions - home
    if is_cropped:  # there is no fog around a cut-out, so only the direction matters
        offsets = distance * unit(offsets[0]), distance * unit(offsets[1])
    else:
        settings["extent"], settings["aspects"] = aspects(run, first, subject)
    stops, tolerance = near_photos(*offsets, bounds.leeway)
    settings["limits"] = {"stops": (home + stops).round(5), "tolerance": tolerance}
    widest = np.arccos((unit(stops) @ unit(stops).T).min().clip(-1, 1))
    settings["speed"] = float(np.clip(widest + 2 * tolerance, 0.2, np.pi))
    return settings
