"""Structure from motion, by COLMAP: features, matches between photos, and then the cameras."""

import itertools
import os
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..scenes.geometry.bounds import ENOUGH_POINTS
from ..scenes.readers import limits
from .pairing import likely_pairs
from .photos import LONG_SIDE, Device, Photo, Progress

FEW_FEATURES = 150  # a photo with fewer has too little detail to be placed
BATCH = 8  # photos or pairs for each core, between two reports of progress


class Effort(NamedTuple):
    stage: str  # what the reports of progress begin with
    features: int  # for each photo
    side: int  # the long side at which they are found
    lookalikes: int  # that a photo is compared with
    worth_it: float = 0  # it is tried only if more than this share of the photos is left over
    # Accept fainter features and less clear matches, and hold them to a stricter geometry.
    is_lenient: bool = False


# Most captures need only the first, which is the quickest.
EFFORTS = (
    Effort("", 2048, 800, 7),
    Effort("Again, with more pairs. ", 2048, 800, 40),
    Effort("Again, with more detail. ", 4096, LONG_SIDE, 70, worth_it=0.05, is_lenient=True),
)


class Attempt(NamedTuple):
    models: list[Any]  # one for each group of photos that fit together, the largest first
    features: dict[str, int]  # how many each photo has

    @property
    def groups(self) -> list[set[str]]:
        return [{model.images[i].name for i in model.reg_image_ids()} for model in self.models]

    @property
    def placed(self) -> set[str]:
        return self.groups[0] if self.models else set()


def place(colmap: Any, images: Path, work: Path, photos: list[Photo], report: Progress) -> Attempt:
    """Tries harder for as long as photos are left over, and returns the best attempt."""
    best = Attempt([], {photo.name: FEW_FEATURES for photo in photos})
    for effort in EFFORTS:

        def progress(stage: str, done: int, total: int, effort: Effort = effort) -> None:
            report(effort.stage + stage, done, total)

        database = work / f"{effort.features}.db"
        left_over = best.features.keys() - best.placed
        if database.exists():  # more pairs are no help to a photo that has nothing to match
            left_over = {name for name in left_over if best.features[name] >= FEW_FEATURES}
        if len(left_over) <= effort.worth_it * len(photos):
            continue
        lookalikes = [effort.lookalikes] * len(photos)
        if database.exists():  # those that were placed have enough pairs
            lookalikes = [effort.lookalikes * (photo.name in left_over) for photo in photos]
        else:
            find_features(colmap, database, images, photos, effort, progress)
        features = match_features(colmap, database, photos, lookalikes, effort, progress)
        models = place_cameras(colmap, database, images, len(photos), effort, progress)
        attempt = Attempt(models, features)
        if len(attempt.placed) > len(best.placed) or not best.models:
            best = attempt
    return best


def batches(items: list[Any]) -> list[list[Any]]:
    size = BATCH * min(limits.THREADS, os.cpu_count() or 1)
    return [items[start : start + size] for start in range(0, len(items), size)]


def find_features(
    colmap: Any,
    database: Path,
    images: Path,
    photos: list[Photo],
    effort: Effort,
    progress: Progress,
) -> None:
    options = colmap.FeatureExtractionOptions(max_image_size=effort.side)
    options.sift.max_num_features = effort.features
    if effort.is_lenient:
        options.sift.peak_threshold = 0.002
    names_by_device: dict[Device, list[str]] = defaultdict(list)
    for photo in photos:
        names_by_device[photo.device].append(photo.name)
    done = 0
    progress("Finding features", done, len(photos))
    for ((width, height), _, focal), names in names_by_device.items():
        guess = focal or 0.9 * max(width, height)  # about a phone's main camera
        params = [guess, width / 2, height / 2, 0]
        camera = colmap.Camera(model="SIMPLE_RADIAL", width=width, height=height, params=params)
        camera.has_prior_focal_length = focal is not None
        with colmap.Database.open(database) as opened:
            reader = colmap.ImageReaderOptions(existing_camera_id=opened.write_camera(camera))
        for batch in batches(names):
            colmap.extract_features(database, images, batch, "SINGLE", reader, options)
            done += len(batch)
            progress("Finding features", done, len(photos))


def match_features(
    colmap: Any,
    database: Path,
    photos: list[Photo],
    lookalikes: list[int],
    effort: Effort,
    progress: Progress,
) -> dict[str, int]:
    """Returns how many features each photo has. COLMAP skips a pair that it has already matched."""
    with colmap.Database.open(database) as opened:
        ids = [opened.read_image_with_name(photo.name).image_id for photo in photos]
        pairs = likely_pairs(lookalikes, lambda i: np.array(opened.read_descriptors(ids[i]).data))
        counts = [opened.num_keypoints_for_image(number) for number in ids]
    listing = database.with_name("pairs.txt")
    done = 0
    verification = colmap.TwoViewGeometryOptions()
    verification.ransac.random_seed = 0
    matching = colmap.FeatureMatchingOptions()
    if effort.is_lenient:
        matching.sift.max_ratio = 0.9
        verification.ransac.max_error = 2
        verification.ransac.min_inlier_ratio = 0.15
        verification.ransac.max_num_trials = 3000
    for batch in batches(pairs):
        lines = "".join(f"{photos[i].name} {photos[j].name}\n" for i, j in batch)
        listing.write_text(lines, encoding="utf-8")
        pairing = colmap.ImportedPairingOptions(match_list_path=listing)
        colmap.match_image_pairs(
            database,
            matching_options=matching,
            pairing_options=pairing,
            verification_options=verification,
        )
        done += len(batch)
        progress("Matching pairs", done, len(pairs))
    return {photo.name: count for photo, count in zip(photos, counts, strict=True)}


def place_cameras(
    colmap: Any, database: Path, images: Path, count: int, effort: Effort, progress: Progress
) -> list[Any]:
    options = colmap.IncrementalPipelineOptions(
        random_seed=0,
        min_model_size=3,
        # COLMAP's defaults adjust the whole model far more often than a hundred photos need.
        ba_global_frames_ratio=1.4,
        ba_global_points_ratio=1.4,
        ba_global_max_refinements=2,
        ba_global_function_tolerance=1e-6,
        ba_local_function_tolerance=1e-4,
    )
    if effort.is_lenient:
        options.mapper.abs_pose_min_num_inliers = 15
        options.mapper.abs_pose_min_inlier_ratio = 0.1
        options.mapper.abs_pose_max_error = 6
    placed = itertools.count(3)  # COLMAP starts from a pair

    def placed_one() -> None:
        progress("Placing cameras", min(next(placed), count), count)

    progress("Placing cameras", 0, count)
    models = colmap.incremental_mapping(
        database, images, database.with_name("models"), options, next_image_callback=placed_one
    ).values()
    usable = [m for m in models if m.num_reg_images() >= 3 and m.num_points3D() >= ENOUGH_POINTS]
    return sorted(usable, key=lambda model: -model.num_reg_images())
