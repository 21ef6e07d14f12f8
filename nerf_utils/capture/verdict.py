"""A verdict on a capture: its blur, its exposure and its coverage, each with what to do.

Alone, a photo of a plain wall seems blurred, and one of a dark corner underexposed. So each photo
is compared with its neighbours, on patches that show the same thing in both.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import compress, islice, repeat
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from PIL import Image
from scipy import ndimage, sparse

from ..core.cameras import Camera
from ..scenes.geometry.camera_paths import orbit_axes
from ..scenes.geometry.poses import directions, guess_distance, poses_of, spread, subject
from ..scenes.geometry.stereo import epipolar_pixels
from ..scenes.readers import limits
from ..scenes.readers.files import some
from ..scenes.scene import Scene, View

JUDGED_AT = 640  # the long side at which blur is measured, in pixels
THUMBNAIL = 64  # and at which photos are matched
PATCH = 5  # the side of what is matched
REBLUR = 2.0  # the deviation of the blur that is added, to see how much that changes
NEIGHBOURS = 3  # each photo is compared with so many others,
PATCHES = 48  # on so many patches,
DEPTHS = 40  # each of which is looked for at so many depths
FEWEST_MATCHES = 6
AGREEMENT = 0.9  # the least likeness that counts as the same patch
SHARP = 0.4  # in pixels. Less blur than this is never a fault
SOFT = 0.8  # more blur than this, in most of the photos, is always a fault
WIDE_GAP = 40  # in degrees
Plane = Float[np.ndarray, "h w"]
PerPhoto = Float[np.ndarray, "photos"]


class Thumbnail(NamedTuple):
    camera: Camera
    grey: Plane  # black where the photo is transparent, and NaN where it is masked
    blur: Plane  # around each pixel
    least_blur: float  # of the photo's sharper parts
    patches: Int[np.ndarray, "n 2"]  # the rows and columns of some places with contrast


def shrink(plane: Plane, side: int, how: int = Image.Resampling.BOX) -> Plane:
    size = [max(1, round(n * min(1, side / max(plane.shape)))) for n in plane.shape[::-1]]
    return np.asarray(Image.fromarray(plane).resize((size[0], size[1]), how))


def local_mean(plane: Plane) -> Plane:
    return ndimage.uniform_filter(shrink(plane, THUMBNAIL), PATCH)


def local_blur(grey: Plane) -> Plane:
    """Blurring again changes a sharp edge much, and a blurred one little (Zhuo and Sim, 2011).

    An edge's squared derivatives add up to a constant over its width, and widths add in squares.
    """

    def squared_derivatives(p: Plane) -> Float[np.ndarray, "4 h w"]:
        """Across, down, and along both diagonals."""
        p = np.pad(p, (0, 1), mode="edge")
        here = p[:-1, :-1]
        steps = here - p[:-1, 1:], here - p[1:, :-1], here - p[1:, 1:], p[:-1, 1:] - p[1:, :-1]
        return np.stack([local_mean(step**2) for step in steps])

    reblurred = ndimage.gaussian_filter(grey, REBLUR, truncate=3)
    # A shaking hand blurs in one direction only, so take the worst of the four.
    ratios = (squared_derivatives(grey) + 0.1) / (squared_derivatives(reblurred) + 0.01)
    return REBLUR / np.sqrt(np.maximum(ratios.min(axis=0) ** 2 - 1, 0.1))


def thumbnail(view: View, side: int) -> Thumbnail:
    full = np.asarray(Image.fromarray(view.image).convert("L"), np.float32)
    full = shrink(full, side, Image.Resampling.HAMMING)
    alpha = shrink(view.image[..., 3], side)
    blur = local_blur(full)
    grey = shrink(full * alpha, THUMBNAIL, Image.Resampling.BILINEAR) / 255
    variance = local_mean(grey**2) - local_mean(grey) ** 2
    has_contrast = variance > max(4, variance.max() / 25)
    least_blur = np.quantile(blur[has_contrast], 0.25) if has_contrast.any() else np.nan
    if view.mask is not None:
        grey[shrink(shrink(view.mask.astype(np.float32), side), THUMBNAIL) < 0.99] = np.nan
    is_whole = ndimage.binary_erosion(np.isfinite(grey), np.ones((PATCH, PATCH)))
    patches = np.random.default_rng(0).permutation(np.argwhere(has_contrast & is_whole))[:PATCHES]
    camera = replace(view.camera.resized(*grey.shape[::-1]), lens=None)  # it matters little here
    return Thumbnail(camera, grey, blur, float(least_blur), patches)


def likeness(
    a: Float[np.ndarray, "n k"], b: Float[np.ndarray, "d n k"]
) -> Float[np.ndarray, "d n"]:
    """1 for patches of k pixels that differ only in exposure, and about 0 for unrelated ones."""
    a, b = (p / (p.mean(axis=-1, keepdims=True) + 1e-3) - 1 for p in (a, b))
    return np.nan_to_num(2 * np.sum(a * b, axis=-1) / np.sum(a * a + b * b, axis=-1))


def compare(a: Thumbnail, b: Thumbnail) -> tuple[float, float] | None:
    """Log2 of a's light and blur over b's. Each patch of a is looked for in b, at many depths."""
    offsets = np.indices((PATCH, PATCH)).reshape(2, 1, -1) - PATCH // 2
    rows, columns = a.patches.T[..., None] + offsets
    along = directions(a.camera, np.stack([columns, rows], axis=-1) + 0.5)
    along = along @ a.camera.world_from_camera[:3, :3].T
    baseline = np.linalg.norm(a.camera.position - b.camera.position) or 1.0
    there = epipolar_pixels(a.camera, along, b.camera, np.linspace(0, 0.7, DEPTHS) / baseline)
    ours = a.grey[rows, columns]
    theirs = ndimage.map_coordinates(b.grey, there, order=1, cval=np.nan)
    score = likeness(ours, theirs)

    found = np.flatnonzero(score.max(axis=0) > AGREEMENT)
    best = score.argmax(axis=0)[found]
    ours = ours[found]
    theirs = theirs[best, found]
    unclipped = (np.minimum(ours, theirs) > 5) & (np.maximum(ours, theirs) < 240)
    if unclipped.any(axis=-1).sum() < FEWEST_MATCHES:
        return None
    stops = 2.2 * np.log2(ours[unclipped] / theirs[unclipped])  # light is a pixel's value ** 2.2
    if np.median(abs(stops - np.median(stops))) > 0.4:  # they disagree, so they match by chance
        return None
    their_blur = ndimage.map_coordinates(b.blur, there[:, best, found, PATCH**2 // 2], order=1)
    return np.median(stops), np.median(np.log2(a.blur[*a.patches[found].T] / their_blur))


def measure(views: Sequence[View]) -> tuple[PerPhoto, PerPhoto, PerPhoto]:
    """Exposure in stops, log2 of the relative blur, and blur in pixels. NaN where unknown."""
    poses = poses_of([view.camera for view in views])
    places = np.hstack([poses[:, :3, 3] / guess_distance(poses), poses[:, :3, 2]])

    def pairs_of(i: int) -> list[tuple[float, ...]]:
        """With the nearest of the earlier photos only, so that the pairs connect all clusters."""
        apart = np.linalg.norm(places[:i] - places[i], axis=-1)
        near = [j for j in apart.argsort()[: 2 * NEIGHBOURS] if apart[j] < 1]
        matched = ((i, j, *ratios) for j in near if (ratios := compare(small[i], small[j])))
        return list(islice(matched, NEIGHBOURS))

    sides = [max(view.image.shape[:2]) for view in views]
    with ThreadPoolExecutor(limits.threads(max(sides) ** 2)) as pool:
        small = list(pool.map(thumbnail, views, repeat(min(JUDGED_AT, *sides))))
        pairs = [pair for found in pool.map(pairs_of, range(len(views))) for pair in found]

    # A value for each photo, whose differences fit those of the pairs by least squares.
    table = np.reshape(pairs, (-1, 4))
    each = sparse.identity(len(views), format="csr")
    first, second = table[:, :2].T.astype(int)
    values = [sparse.linalg.lsqr(each[first] - each[second], d)[0] for d in table[:, 2:].T]
    stops, blur = np.where(np.isin(range(len(views)), [first, second]), values, np.nan)
    return stops, blur, np.array([one.least_blur for one in small])


def judge_blur(names: Sequence[str], relative: PerPhoto, pixels: PerPhoto) -> list[str]:
    """A blurred photo's edges are twice as wide as the sharper photos', by both measures."""
    advice = "Move more slowly, add light, and tap the subject to focus."
    if np.isnan(pixels).all():
        return ["Unknown: the photos show too little detail."]
    if (usual := np.nanquantile(pixels, 0.25)) > SOFT:
        return ["All or most of the photos are blurred. Take them again.", advice]
    if np.isnan(relative).all():
        return ["None overall. Single photos can't be judged: no two have enough in common."]
    blurred = (pixels > max(SHARP, 2 * usual)) & (relative > np.nanquantile(relative, 0.25) + 1)
    if not blurred.any():
        return ["No photo is clearly blurred."]
    which = ", ".join(compress(names, blurred))
    found = f"Blurred, {blurred.sum()} of {len(names)}: {which}."
    return [found, f"Leave out or retake what is blurred. {advice}"]


def judge_exposure(names: Sequence[str], stops: PerPhoto, allowed: float) -> list[str]:
    if np.isnan(stops).all():
        return ["Unknown: no two photos have enough in common."]
    dark = int(np.nanargmin(stops))
    bright = int(np.nanargmax(stops))
    if (wander := stops[bright] - stops[dark]) < allowed:
        return [f"Steady, to within {max(wander, 0.1):.1f} stops."]
    return [
        f"Wanders by {wander:.1f} stops, from {names[dark]} (darkest) to {names[bright]}.",
        "Training corrects moderate drift in photographs (--refine-exposure), but it is better to "
        "lock the exposure before you start.",
    ]


def judge_coverage(scene: Scene, views: Sequence[View]) -> list[str]:
    poses = scene.bounds.poses(view.camera for view in views)
    if not spread(poses):
        return ["One spot only.", "Walk around the subject, and take 40 to 100 photos."]
    target = subject(poses)
    is_forward = scene.bounds.ahead is not None
    target = scene.bounds.ahead if target is None else target
    if target is None:  # as in a walk through a room: go by where the cameras look
        offsets = poses[:, :3, 2]
        what = "of viewing directions"
    else:
        axes = scene.bounds.upright.T if is_forward else orbit_axes(poses, target)
        offsets = (poses[:, :3, 3] - target) @ axes
        what = "around the subject"
    angles = np.degrees(np.arctan2(offsets[:, 1], offsets[:, 0]))
    order = angles.argsort()
    gaps = np.diff(angles[order], prepend=angles.max() - 360)
    widest = [
        f"{gaps[k]:.0f} degrees between {views[order[k - 1]].name} and {views[order[k]].name}"
        for k in np.argsort(-gaps)[: max(1, np.sum(gaps > WIDE_GAP))]
    ]
    if gaps.max() <= WIDE_GAP:
        return [f"All 360 degrees {what}. The widest gap is {widest[0]}."]
    found = f"{360 - gaps.max():.0f} degrees {what}, with a gap of {some(widest, 3)}."
    if is_forward:
        return [found, "That suits views from the front. For other sides, walk around the subject."]
    return [found, "Views from within a gap will be poor. If you want them, add photos there."]


def verdict(scene: Scene) -> str:
    """On all of a scene's photos, held out or not, laid out as `summary` is."""
    views = sorted([*scene.train, *scene.val, *scene.test], key=lambda view: view.name)
    names = [view.name for view in views]
    stops, *blur = measure(views)
    # Shine changes as one goes round, and looks like drift. A lone object shows little else.
    allowed = 0.45 if scene.bounds.has_surroundings else 0.9
    rows = {
        "Blur:": judge_blur(names, *blur),
        "Exposure:": judge_exposure(names, stops, allowed),
        "Coverage:": judge_coverage(scene, views),
    }
    if 0 < len(alone := list(compress(names, np.isnan(stops)))) < len(names):
        rows["Not judged:"] = [f"Too little in common with their neighbours: {some(alone)}."]
    return "\n".join(f"{label:<12}" + f"\n{'':<12}".join(lines) for label, lines in rows.items())
