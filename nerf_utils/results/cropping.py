"""The part of a scene that an export keeps: a box that the user gives, or the subject."""

from dataclasses import replace

import numpy as np

from ..errors import warn
from ..runs.run import Run, with_scene
from ..scenes.geometry.boxes import Crop
from ..scenes.geometry.spaces import Space
from .depth import photo_depth_maps
from .options import Box
from .silhouettes import silhouettes
from .subject import FILE_AXES, Subject, find_subject

MARGIN = 0.05  # around the subject, as a share of its longest side
JOINED = 4.0  # in pixels' widths: neighbouring points that are nearer lie on one surface
# Slices of a picture that pair each pixel with the one below, above, to the right and to the left.
NEIGHBORS = (
    (np.s_[:-1], np.s_[1:]),
    (np.s_[1:], np.s_[:-1]),
    (np.s_[:, :-1], np.s_[:, 1:]),
    (np.s_[:, 1:], np.s_[:, :-1]),
)
SIDES = tuple(f"{end} {axis}" for end in ("lowest", "highest") for axis in "xyz")


def cropped(run: Run, box: Box) -> Run:
    if box != "subject":
        return run.cropped(box)
    space = run.scene.bounds
    subject = find_subject(run)
    method = run.model.method
    if not method.rasterizes:  # a field can only be cut by planes
        return with_scene(run, bounds=replace(space, crop=subject_crop(space, subject)))
    surface = space.points_to_unit(subject.points)
    variables = method.trimmed(run.model.variables, surface, silhouettes(run, subject))
    crop = subject_crop(space, subject._replace(backdrop=None))
    run = with_scene(run, bounds=replace(space, crop=crop))
    run.model = replace(run.model, variables=variables)
    return run


def subject_crop(space: Space, subject: Subject) -> Crop:
    """A box close around the subject. Its bottom is parallel to the floor, and just clear of it."""
    backdrop = subject.backdrop
    points = space.points_to_unit(subject.points)
    up = space.upright[2] if backdrop is None else backdrop.normal @ space.axes
    level = points - np.outer(points @ up, up)
    longest = np.linalg.svd(level - level.mean(axis=0), full_matrices=False)[2][0]
    axes = np.stack([longest, np.cross(up, longest), up])
    low, high = np.quantile(points @ axes.T, [0.002, 0.998], axis=0)
    margin = MARGIN * np.max(high - low)
    low, high = low - margin, high + margin
    if backdrop is not None:
        floor = space.points_to_unit(backdrop.point) @ up
        low[2] = floor + backdrop.roughness / space.radius
    return Crop(axes, low, high)


def warn_of_cuts(run: Run, box: tuple[float, ...]) -> None:
    """Say where a surface runs on through a side of a box. A floor does so at every side, so a side
    counts only if it is tighter than that of the box which the viewer suggests."""
    low, high = np.reshape(box, (2, 3))
    crossings = np.zeros(6)
    kept = 0
    for seen in photo_depth_maps(run):
        points = seen.points()
        widest_gap = JOINED * seen.depth / seen.camera.focal[0]
        inside = ((points >= low) & (points <= high)).all(axis=-1)
        beyond = np.dstack([points < low, points > high])
        kept += inside.sum()
        for here, there in NEIGHBORS:
            joined = np.linalg.norm(points[here] - points[there], axis=-1) < widest_gap[here]
            crossings += beyond[there][inside[here] & joined].sum(axis=0)

    least, most = find_subject(run).box(FILE_AXES)
    is_tighter = np.concatenate([low - least, most - high]) > 0.01 * np.max(most - least)
    is_cut = is_tighter & (crossings > 2 + kept / 2000)
    if not kept:
        warn("No surface that the photos show is inside the box", stacklevel=3)
    elif is_cut.any():
        sides = ", ".join(np.array(SIDES)[is_cut])
        advice = "To choose another box by eye, export html and press Crop"
        warn(f"The box cuts through a surface at its {sides}. {advice}", stacklevel=3)
