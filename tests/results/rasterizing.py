"""A mesh against the true depth."""

import numpy as np

from nerf_utils.course.meshes import mesh_depth


def depth_errors(mesh, views):
    """Mesh minus true depth where both have one, and how well their outlines overlap."""
    found = np.stack([mesh_depth(mesh, view.camera) for view in views])
    truth = np.stack([view.depth for view in views])
    both, either = np.isfinite(found) & (truth > 0), np.isfinite(found) | (truth > 0)
    return (found - truth)[both], both.sum() / either.sum()
