"""A mesh's depth map, from exact intersections of rays and triangles."""

import itertools
from typing import Any

import numpy as np
from jaxtyping import Float

from ..core.cameras import Camera


def mesh_depth(mesh: Any, camera: Camera) -> Float[np.ndarray, "height width"]:
    """The distance to a mesh along each pixel's ray, or infinity.

    `mesh` has `vertices` and `faces`, as trimesh's do. All of it lies in front of the camera.
    """
    corners = np.asarray(mesh.vertices)[mesh.faces] - camera.position
    on_image = camera.project(mesh.vertices)[mesh.faces] - 0.5
    low = np.ceil(on_image.min(axis=1)).astype(int).clip(0)
    high = np.minimum(np.floor(on_image.max(axis=1)), [camera.width - 1, camera.height - 1])
    rays = np.asarray(camera.rays().directions)
    depth = np.full((camera.height, camera.width), np.inf)

    # Each triangle is tried against the pixels of its bounding box, all triangles at once.
    for offset in itertools.product(range(int((high - low).max()) + 1), repeat=2):
        faces = (low + offset <= high).all(axis=1)
        x, y = (low[faces] + offset).T
        a, b, c = corners[faces].transpose(1, 0, 2)
        # The ray is a sum of the three corners. It meets the face if their shares have one sign.
        volumes = np.stack([np.cross(b, c), np.cross(c, a), np.cross(a, b)])
        shares = np.sum(volumes * rays[y, x], axis=-1)
        hit = (shares > 0).all(axis=0) | (shares < 0).all(axis=0)
        distance = np.sum(a * volumes[0], axis=-1)[hit] / shares.sum(axis=0)[hit]
        np.minimum.at(depth, (y[hit], x[hit]), distance)
    return depth
