"""A mesh's depth map, from exact intersections of rays and triangles."""

import itertools

import numpy as np


def mesh_depth(mesh, camera):
    """The distance to the mesh along each pixel's ray, or infinity. For a camera outside it."""
    corners = np.asarray(mesh.vertices)[mesh.faces] - camera.position
    on_image = camera.project(mesh.vertices)[mesh.faces] - 0.5
    low = np.ceil(on_image.min(axis=1)).astype(int).clip(0)
    high = np.minimum(np.floor(on_image.max(axis=1)), [camera.width - 1, camera.height - 1])
    rays, depth = (
        np.asarray(camera.rays().directions),
        np.full((camera.height, camera.width), np.inf),
    )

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


def depth_errors(mesh, views):
    """Mesh minus true depth where both have one, and how well their outlines overlap."""
    found = np.stack([mesh_depth(mesh, view.camera) for view in views])
    truth = np.stack([view.depth for view in views])
    both, either = np.isfinite(found) & (truth > 0), np.isfinite(found) | (truth > 0)
    return (found - truth)[both], both.sum() / either.sum()
