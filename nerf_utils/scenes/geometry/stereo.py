"""Rough points on a scene's surfaces, for formats that store none: a plane sweep on thumbnails.

For each pixel of a view, try many depths, and keep the one at which the neighbouring views show
the same pattern. The points are good enough to size a box and to start training, and no more.
"""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float
from scipy.ndimage import map_coordinates, uniform_filter

from ...core.cameras import Camera
from ..readers.images import area_mean
from ..scene import View
from .poses import at_most, poses_of

REFERENCES = 8
NEIGHBOURS = 2
DEPTHS = 64
LONG_SIDE = 96  # of a thumbnail, in pixels
WINDOW = 7  # the side of the pattern that is compared
AGREEMENT = 0.8  # the least correlation that counts as the same pattern


def thumbnail(view: View) -> tuple[Camera, Float[np.ndarray, "h w"]]:
    """In grey. Pixels under a mask are blank, and so match nothing."""
    camera = view.camera
    scale = min(1, LONG_SIDE / max(camera.width, camera.height))
    size = max(1, round(camera.width * scale)), max(1, round(camera.height * scale))
    green = view.image[..., 1] * (view.image[..., 3] > 0)
    return camera.resized(*size), area_mean(green if view.mask is None else green * view.mask, size)


def local_mean(images: Float[np.ndarray, "*n h w"]) -> Float[np.ndarray, "*n h w"]:
    return uniform_filter(images, WINDOW, axes=(-2, -1))


def correlation(a: Float[np.ndarray, "h w"], b: Float[np.ndarray, "n h w"]) -> np.ndarray:
    """Of the windows around each pixel. It ignores exposure, and is near 0 for a plain window."""
    mean_a, mean_b = local_mean(a), local_mean(b)
    variances = (local_mean(a * a) - mean_a**2 + 2) * (local_mean(b * b) - mean_b**2 + 2)
    return (local_mean(a * b) - mean_a * mean_b) / np.sqrt(variances)


def epipolar_pixels(
    camera: Camera,
    along: Float[np.ndarray, "h w 3"],
    other: Camera,
    inverse_depths: Float[np.ndarray, "depths"],
) -> Float[np.ndarray, "2 depths h w"]:
    """The rows and columns at which `other` sees the points `camera.position + depth * along`."""
    axes = other.world_from_camera[:3, :3]
    # Dividing a point by its depth leaves its projection as it is, and allows for infinity.
    offsets = inverse_depths[:, None, None, None] * ((camera.position - other.position) @ axes)
    right, up, back = np.moveaxis(along @ axes + offsets, -1, 0)
    depth = np.maximum(-back, 1e-6)
    rows = other.center[1] - 0.5 - other.focal[1] * up / depth
    columns = other.center[0] - 0.5 + other.focal[0] * right / depth
    return np.stack([rows, columns])


def sweep(view: View, others: Sequence[View]) -> Float[np.ndarray, "n 3"]:
    """Lens distortion is left out: at this size it moves a pixel little, or else breaks a match."""
    camera, grey = thumbnail(view)
    x, y = np.meshgrid(np.arange(camera.width) + 0.5, np.arange(camera.height) + 0.5)
    seen = (np.stack([x, y], axis=-1) - camera.center) / camera.focal
    along = np.dstack([seen * [1, -1], -np.ones_like(x)]) @ camera.world_from_camera[:3, :3].T
    baseline = max(np.linalg.norm(other.camera.position - camera.position) for other in others)
    # Equal steps in 1 / depth are equal steps in the other picture.
    inverse_depths = np.linspace(0, 0.4, DEPTHS) / baseline

    score = np.ones((DEPTHS, *grey.shape))
    for other, picture in map(thumbnail, others):
        pixels = epipolar_pixels(camera, along, other, inverse_depths)
        warped = map_coordinates(picture, pixels, order=1)
        score = np.minimum(score, correlation(grey, warped))

    best = score.argmax(axis=0).clip(1, DEPTHS - 2)
    before, peak, after = np.take_along_axis(score, best + np.array([-1, 0, 1])[:, None, None], 0)
    # An edge that runs along the baseline matches at every depth, and says nothing.
    sharp = np.sum(score > peak - 0.1, axis=0) < DEPTHS / 8
    found = (peak > AGREEMENT) & (peak > np.maximum(before, after)) & sharp & (grey > 0)
    # Between two steps, the best depth is at the top of the parabola through the three scores.
    step = best[found] + (after - before)[found] / (4 * peak - 2 * before - 2 * after)[found]
    return camera.position + along[found] / (step * inverse_depths[1])[:, None]


def points_by_view(
    views: Sequence[View], distance: float, most: int
) -> dict[int, Float[np.ndarray, "n 3"]]:
    """What each of up to `most` views sees. `distance` is a guess at the distance to the scene."""
    poses = poses_of([view.camera for view in views])
    points = {}
    for i in at_most(most, range(len(views))):
        baselines = np.linalg.norm(poses[:, :3, 3] - poses[i, :3, 3], axis=-1) / distance
        usable = np.flatnonzero((baselines > 0.01) & (poses[:, :3, 2] @ poses[i, :3, 2] > 0.8))
        # Nearer neighbours tell depths baselines poorly, and further ones look too different.
        badness = np.abs(np.log(baselines[usable] / 0.15)).round(6)
        chosen = usable[np.argsort(badness, kind="stable")[:NEIGHBOURS]]
        if len(chosen):
            points[int(i)] = sweep(views[i], [views[j] for j in chosen])
    return points


def surface_points(views: Sequence[View], distance: float) -> Float[np.ndarray, "n 3"]:
    return np.concatenate([np.empty((0, 3)), *points_by_view(views, distance, REFERENCES).values()])
