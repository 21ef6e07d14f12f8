"""Which pixels of the photos' views show the subject."""

import numpy as np
from jaxtyping import Bool
from scipy import ndimage

from ..methods.base import Silhouette
from ..runs.run import Run
from ..scenes.geometry.envelopes import envelope_of
from .depth import photo_depth_maps
from .subject import Subject

Mask = Bool[np.ndarray, "height width"]
SIDE = 200  # pixels
# As shares of the subject's longest side:
MARGIN = 0.025
BRIDGED = 0.06  # half of the widest gap that is closed


def closed(mask: Mask, radius: float) -> Mask:
    """With its gaps of up to twice this many pixels filled."""
    if not mask.any():
        return mask
    grown = ndimage.distance_transform_edt(~mask) <= radius
    return mask | (ndimage.distance_transform_edt(grown) > radius)


def silhouettes(run: Run, subject: Subject) -> list[Silhouette]:
    """A pixel is the subject's if its ray ends in the subject's hull, and not on the floor."""
    envelope = envelope_of(subject.points, MARGIN)
    size = np.ptp(subject.points, axis=0).max()
    found = []
    for seen in photo_depth_maps(run, SIDE):
        camera = seen.camera
        points = seen.points()
        is_inside = envelope.holds(points)
        mask = is_inside.copy()
        mask[mask] = ~subject.is_floor(points[mask], np.asarray(run.render(camera).rgb)[mask])

        # A part that has the floor's colour is kept if it lies between others, as a leg does.
        size_in_pixels = size * camera.focal[0] / np.linalg.norm(camera.position - subject.center)
        mask = closed(ndimage.median_filter(mask, 3), BRIDGED * size_in_pixels) & is_inside
        mask = ndimage.binary_dilation(ndimage.binary_fill_holes(mask))  # with its soft outline
        found.append((run.scene.bounds.to_unit(camera), mask))
    return found
