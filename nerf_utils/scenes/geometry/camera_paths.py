"""Loops among a set of cameras, for a video. A NeRF is only good near its photos.

Each is a function of a phase that runs from 0 to 2 pi, in the unit frame.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.interpolate import make_interp_spline
from scipy.ndimage import gaussian_filter1d
from scipy.special import softmax

from .poses import Points, Poses, Vector, frame_around, unit

Angles = Float[np.ndarray, "n"]
Y, Z = np.eye(3)[1:]
WIDEST_GAP = np.radians(75)  # between the photos of a full lap
NARROWEST_ARC = np.radians(20)
CLOSE_UP = 0.9  # a close-up is nearer than this share of the wider shots' distance
SPIRAL_FOCUS = 3.0  # the depth that stays still. The nearest things are at about 1.


class Track(NamedTuple):
    positions: Points
    targets: Points  # what each camera looks at
    ups: Points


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


def up_vectors(poses: Poses) -> Points:
    """Each camera's up: its y axis, unless its picture is stored on its side or on its head."""
    x, y = poses[:, :3, 0], poses[:, :3, 1]
    top = np.where(np.abs(x[:, 2:]) > np.abs(y[:, 2:]), x, y)
    return np.where(np.abs(top[:, 2:]) > 0.3, top * np.sign(top[:, 2:]), y)


def orbit_axes(poses: Poses, target: Vector) -> Float[np.ndarray, "3 3"]:
    """If the cameras make a flat ring, z is at right angles to it. Otherwise z is up."""
    offsets = poses[:, :3, 3] - target
    middle = offsets.mean(axis=0)
    variances, vectors = np.linalg.eigh((offsets - middle).T @ (offsets - middle))
    normal = vectors[:, 0]
    axes = frame_around(normal * np.copysign(1, np.sum(up_vectors(poses) @ normal)), poses)
    is_flat = variances[0] < 0.03 * variances[1]
    # Photos of one side are nearly flat too, but their plane faces the subject.
    encircles = np.linalg.norm(middle) < 0.87 * np.linalg.norm(offsets, axis=-1).mean()
    is_ring = is_flat and is_lap(offsets @ axes) and (encircles or abs(axes[2, 2]) > 0.9)
    return axes if is_ring else np.eye(3)


def close_up_penalty(offsets: Points) -> Float[np.ndarray, "n"]:
    """A log-weight: 0 for the wider shots, and far less for close-ups, which crop the subject."""
    away = np.linalg.norm(offsets, axis=-1)
    return 16 * np.log(np.clip(away / (CLOSE_UP * np.quantile(away, 0.75)), 1e-3, 1))


def orbit(poses: Poses, target: Vector, phase: Angles, circular: bool) -> Track:
    """Around the subject: a lap if the photos go all the way, or else there and back."""
    axes = orbit_axes(poses, target)
    offsets = (poses[:, :3, 3] - target) @ axes
    seen_from = np.arctan2(offsets[:, 1], offsets[:, 0])
    places = np.stack([np.hypot(offsets[:, 0], offsets[:, 1]), offsets[:, 2]], axis=-1)
    start, arc = coverage(offsets)
    if arc < NARROWEST_ARC:
        return walk(poses, phase)
    lap = is_lap(offsets)
    angles = seen_from[0] + phase if lap else start + arc * (0.5 + 0.42 * np.sin(phase))

    # At each angle, the mean radius and height of the photos taken near it.
    scores = (np.cos(angles[:, None] - seen_from) - 1) / (arc * max(0.08, 1 / len(poses))) ** 2
    weights = softmax(scores if lap else scores + close_up_penalty(offsets), axis=1)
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
    stops = np.concatenate([poses[:, :3, 3], -poses[:, :3, 2], up_vectors(poses)], axis=-1)
    stops = min(stops, nearest_first(stops), key=lambda order: distance_along(order)[-1])
    length = distance_along(stops)
    moved = np.diff(length, prepend=-1) > 1e-9
    if moved.sum() < 2:
        position, ahead, up = np.split(stops[0], 3)
        return Track(np.tile(position, (len(phase), 1)), position + ahead, up)
    evenly = np.linspace(0, 1, 16 * moved.sum())
    route = make_interp_spline(length[moved] / length[-1], stops[moved], k=1)(evenly)
    route = gaussian_filter1d(route, 16, axis=0, mode="nearest")
    there_and_back = np.sin(phase / 2) ** 2
    positions, ahead, ups = np.split(make_interp_spline(evenly, route)(there_and_back), 3, axis=1)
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
