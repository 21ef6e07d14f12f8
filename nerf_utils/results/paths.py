"""Camera paths for a video. A NeRF is only good near its photos, so a path stays among them.

Every path is a closed loop in the unit frame: a function of a phase that runs from 0 to 2 pi.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.interpolate import make_interp_spline
from scipy.ndimage import gaussian_filter1d
from scipy.special import softmax

from ..cameras import Camera
from ..scenes.geometry import Poses, Vector, frame_around, poses_of, subject, unit
from ..scenes.scene import Bounds

Points = Float[np.ndarray, "n 3"]
Angles = Float[np.ndarray, "n"]
Y, Z = np.eye(3)[1:]
WIDEST_GAP = np.radians(75)  # between the photos of a full lap
NARROWEST_ARC = np.radians(20)
CLOSE_UP = 0.9  # a photo that is nearer than this share of the wider shots' distance is one
SPIRAL_FOCUS = 3.0  # the depth that stays still. The nearest things are at about 1.
LONGEST_SIDE = 640  # of a picture, unless a size is given


class Track(NamedTuple):
    positions: Points
    targets: Points  # what each camera looks at
    ups: Points


def make_track(cameras: Sequence[Camera], bounds: Bounds, frames: int) -> Track:
    poses = poses_of([bounds.to_unit(camera) for camera in cameras])
    phase = 2 * np.pi * np.arange(frames) / frames
    target = subject(poses)
    if bounds.kind == "object" and (target is None or np.any(np.abs(target) > bounds.extent)):
        target = np.zeros(3)
    if bounds.kind == "forward":
        track = spiral(poses, phase)
    else:
        around = None if target is None else orbit(poses, target, phase, bounds.kind == "object")
        track = around or walk(poses, phase)
    return Track(*np.broadcast_arrays(*track))


def spiral(poses: Poses, phase: Angles) -> Track:
    """Two small turns, along the directions in which the cameras are spread."""
    positions = poses[:, :3, 3]
    middle = positions.mean(axis=0)
    variances, axes = np.linalg.eigh((positions - middle).T @ (positions - middle) / len(poses))
    size = 0.8 + 0.2 * np.cos(phase)
    curve = np.stack([np.sin(phase) / 2, size * np.sin(2 * phase), size * np.cos(2 * phase)], -1)
    return Track(middle + curve * np.sqrt(variances.clip(0)) @ axes.T, middle - SPIRAL_FOCUS * Z, Y)


def coverage(offsets: Points) -> tuple[float, float]:
    """The angle about z at which the points begin, and how much further they go."""
    angles = np.sort(np.arctan2(offsets[:, 1], offsets[:, 0]))
    gaps = np.diff(angles, prepend=angles[-1] - 2 * np.pi)
    return angles[gaps.argmax()], 2 * np.pi - gaps.max()


def is_lap(offsets: Points) -> bool:
    # A few photos that are evenly spread make a lap too, though their gaps are wide.
    return 2 * np.pi - coverage(offsets)[1] < max(WIDEST_GAP, min(3 * np.pi / len(offsets), 2.2))


def orbit_axes(poses: Poses, target: Vector) -> Float[np.ndarray, "3 3"]:
    """If the cameras make a flat ring, z is at right angles to it. Otherwise z is up."""
    offsets = poses[:, :3, 3] - target
    middle = offsets.mean(axis=0)
    variances, vectors = np.linalg.eigh((offsets - middle).T @ (offsets - middle))
    normal = vectors[:, 0]
    axes = frame_around(normal * np.copysign(1, np.sum(poses[:, :3, 1] @ normal)), poses)
    is_flat = variances[0] < 0.03 * variances[1]
    # Photos of one side are nearly flat too, but their plane faces the subject.
    encircles = np.linalg.norm(middle) < 0.87 * np.linalg.norm(offsets, axis=-1).mean()
    is_ring = is_flat and is_lap(offsets @ axes) and (encircles or abs(axes[2, 2]) > 0.9)
    return axes if is_ring else np.eye(3)


def wideness(offsets: Points) -> Float[np.ndarray, "n"]:
    """0 for the wider shots, and well below for close-ups, from where the subject is cropped."""
    away = np.linalg.norm(offsets, axis=-1)
    return 16 * np.log(np.clip(away / (CLOSE_UP * np.quantile(away, 0.75)), 1e-3, 1))


def orbit(poses: Poses, target: Vector, phase: Angles, circular: bool) -> Track | None:
    """Around the subject: a lap if the photos go all the way, or else there and back."""
    axes = orbit_axes(poses, target)
    offsets = (poses[:, :3, 3] - target) @ axes
    seen_from = np.arctan2(offsets[:, 1], offsets[:, 0])
    places = np.stack([np.hypot(offsets[:, 0], offsets[:, 1]), offsets[:, 2]], axis=-1)
    start, arc = coverage(offsets)
    if arc < NARROWEST_ARC:
        return None
    lap = is_lap(offsets)
    angles = seen_from[0] + phase if lap else start + arc * (0.5 + 0.42 * np.sin(phase))

    # At each angle, the mean radius and height of the photos taken near it.
    scores = (np.cos(angles[:, None] - seen_from) - 1) / (arc * max(0.08, 1 / len(poses))) ** 2
    weights = softmax(scores if lap else scores + wideness(offsets), axis=1)
    radius, height = (weights @ places).T
    aim = target
    if lap and circular:
        radius, height = np.broadcast_to(np.median(places, axis=0), (len(phase), 2)).T
    elif not lap:  # go by the higher photos, come back by the lower ones, and look where they look
        scatter = np.sqrt(np.sum(weights * (places[:, 1] - height[:, None]) ** 2, axis=1))
        height = height + 0.5 * scatter * np.cos(phase)
        away = np.linalg.norm(offsets, axis=-1, keepdims=True)
        aim = weights @ (poses[:, :3, 3] - away * poses[:, :3, 2])
    around = np.stack([radius * np.cos(angles), radius * np.sin(angles), height], axis=-1)
    return Track(target + around @ axes.T, aim, axes[:, 2])


def walk(poses: Poses, phase: Angles) -> Track:
    """With no one subject, retrace the photographer's steps, smoothed, and come back."""
    stops = np.concatenate([poses[:, :3, 3], -poses[:, :3, 2], poses[:, :3, 1]], axis=-1)
    stops = min(stops, nearest_first(stops), key=lambda order: distance_along(order)[-1])
    length = distance_along(stops)
    moved = np.diff(length, prepend=-1) > 1e-9
    if moved.sum() < 2:
        return Track(
            np.tile(stops[0, :3], (len(phase), 1)), stops[0, :3] + stops[0, 3:6], stops[0, 6:]
        )
    evenly = np.linspace(0, 1, 16 * moved.sum())
    route = make_interp_spline(length[moved] / length[-1], stops[moved], k=1)(evenly)
    route = gaussian_filter1d(route, 16, axis=0, mode="nearest")
    positions, ahead, ups = np.split(
        make_interp_spline(evenly, route)(np.sin(phase / 2) ** 2), 3, 1
    )
    return Track(positions, positions + unit(ahead), ups)


def distance_along(stops: Float[np.ndarray, "n 9"]) -> Float[np.ndarray, "n"]:
    return np.cumsum(np.linalg.norm(np.diff(stops, axis=0, prepend=stops[:1]), axis=-1))


def nearest_first(stops: Float[np.ndarray, "n 9"]) -> Float[np.ndarray, "n 9"]:
    """An order for photos that are listed in none: from one end, always to the nearest next."""
    order = [np.linalg.norm(stops - stops.mean(axis=0), axis=-1).argmax()]
    for _ in stops[1:]:
        distances = np.linalg.norm(stops - stops[order[-1]], axis=-1)
        distances[order] = np.inf
        order.append(distances.argmin())
    return stops[order]


def typical_camera(
    cameras: Sequence[Camera],
    bounds: Bounds,
    width: int | None,
    height: int | None,
    longest: int = LONGEST_SIDE,
) -> Camera:
    """A pinhole like most of the cameras, with square pixels whatever the picture's shape."""
    (w, h), _ = Counter((camera.width, camera.height) for camera in cameras).most_common(1)[0]
    focal = np.median([c.focal for c in cameras if (c.width, c.height) == (w, h)], axis=0)
    slopes = np.array([w, h]) / focal  # what the photos span, at a distance of 1
    if width is None and height is None:
        width = max(round(w * min(1, longest / max(w, h))), 1)
    aspect = slopes[0] / slopes[1]
    width = width or max(round(height * aspect), 1)
    height = height or max(round(width / aspect), 1)
    # An object stays whole. A capture is cropped, because nothing is known beyond the photos.
    fits = np.array([width, height]) / slopes
    f = float(
        {"object": fits.min(), "surround": fits.max(), "forward": 1.1 * fits.max()}[bounds.kind]
    )
    return Camera(np.eye(4), width, height, (f, f), (width / 2, height / 2))


def camera_path(
    cameras: Sequence[Camera],
    bounds: Bounds,
    frames: int,
    width: int | None = None,
    height: int | None = None,
    longest: int = LONGEST_SIDE,
) -> list[Camera]:
    """A loop of cameras, in the file's frame."""
    positions, targets, ups = make_track(cameras, bounds, frames)
    back = unit(positions - targets)
    right = unit(np.cross(ups, back))
    poses = np.tile(np.eye(4), (frames, 1, 1))
    poses[:, :3, :3] = bounds.axes @ np.stack([right, np.cross(back, right), back], axis=-1)
    poses[:, :3, 3] = bounds.from_unit(positions)
    like = typical_camera(cameras, bounds, width, height, longest)
    return [Camera(pose, like.width, like.height, like.focal, like.center) for pose in poses]
