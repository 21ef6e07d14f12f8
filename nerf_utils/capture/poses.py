"""From photos or a video to a scene: COLMAP finds where each picture was taken from."""

import os
import signal
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from ..errors import NerfError, import_extra, os_errors, whole
from ..files.storage import full_path, scratch_beside
from ..scenes.geometry.poses import frame_around, subject, upward
from ..scenes.readers import limits
from ..scenes.readers.files import children
from .footage import copy_frames
from .photos import Progress, copy_photos
from .placing import FEW_FEATURES, place

PHOTOS_FOR_FULL_LENS = 20
CAMERA_DISTANCE = 4.0  # from the subject, as in the Blender scenes
ADVICE = (
    "Walk around the subject, and don't just turn on the spot. Take small steps, so that each "
    "photo shares two thirds with the one before. Keep things still, sharp and evenly lit, and "
    "put something patterned under a plain or shiny subject."
)


@dataclass(frozen=True)
class Placement:
    """How `find_poses` went."""

    placed: tuple[str, ...]
    unplaced: dict[str, str]  # why each was not placed, and what to do about it
    unreadable: tuple[str, ...]
    points: int
    error: float  # the mean distance, in pixels, between a point's projection and its feature

    def __str__(self) -> str:
        lines = [
            f"Placed {len(self.placed)} of {len(self.placed) + len(self.unplaced)} pictures, by "
            f"{self.points:,} points that they agree on to {self.error:.2f} pixels.",
            *self.unreadable,
        ]
        for reason in dict.fromkeys(self.unplaced.values()):
            labels = [label for label in self.unplaced if self.unplaced[label] == reason]
            lines += [f"Not placed: {', '.join(labels)}.", f"  {reason}"]
        if len(self.placed) < 20:
            lines.append("That is few for a NeRF, which does best with 40 or more.")
        return "\n".join(lines)


def find_poses(
    source: str | os.PathLike[str],
    out: str | os.PathLike[str],
    frames: int = 80,
    progress: Progress | None = None,
) -> Placement:
    """Make the scene `out`, a COLMAP project, from a folder of photos or from a video.

    Of a video, about `frames` frames are kept. The scene has z up and its subject at the origin.
    `progress(stage, done, total)` is called as the work goes on.
    """
    source = full_path("The photos", source)
    out = full_path("out", out)
    frames = whole("frames", frames, at_least=0)
    if not os.path.exists(source):
        raise NerfError(f"There is no file or folder {source}.")
    if not 3 <= frames <= limits.PHOTOS:
        raise NerfError(f"frames must be from 3 to {limits.PHOTOS:,}, not {frames}.")
    colmap = import_colmap()
    with os_errors(f"Can't make the scene {out}"):
        if out.exists() and (out.is_file() or any(out.iterdir())):
            raise NerfError(f"{out} is already there. Choose a new folder, or remove that one.")
        # Built to one side and then moved, so that a failure leaves no half-made scene.
        with scratch_beside(out) as work, quiet(colmap):
            placement = build(colmap, source, work, frames, progress or (lambda *_: None))
            out.mkdir(exist_ok=True)
            for part in children(work / "scene"):
                part.rename(out / part.name)
    return placement


def import_colmap() -> ModuleType:
    """Importing pycolmap replaces the handler of SIGTERM, so Python's is put back."""
    colmap = import_extra("pycolmap", "pycolmap", "Finding poses")
    handler = signal.getsignal(signal.SIGTERM)
    if handler is not None and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, handler)
    return colmap


@contextmanager
def quiet(colmap: Any) -> Iterator[None]:
    level = colmap.logging.minloglevel
    colmap.logging.minloglevel = int(colmap.logging.FATAL)
    try:
        yield
    finally:
        colmap.logging.minloglevel = level


def build(colmap: Any, source: Path, work: Path, frames: int, progress: Progress) -> Placement:
    images = work / "scene" / "images"
    images.mkdir(parents=True)
    if source.is_dir():
        photos, unreadable = copy_photos(source, images, progress)
    else:
        photos = copy_frames(source, images, frames, progress)
        unreadable = []
    if len(photos) < 3:
        reasons = f"Left out: {len(unreadable)}. {unreadable[0]}" if unreadable else ""
        raise NerfError(
            f"{source} gave {len(photos)} different pictures. Poses need at least 3, and a NeRF "
            f"about 40: give a folder of JPEG, PNG or HEIC photos, or a video. {reasons}"
        )
    attempt = place(colmap, images, work, photos, progress)
    if not attempt.models:
        raise NerfError(f"None of the {len(photos)} pictures of {source} could be placed. {ADVICE}")

    groups = attempt.groups
    unplaced = {}
    for photo in photos:
        if photo.name not in groups[0]:
            in_another_group = any(photo.name in group for group in groups)
            unplaced[photo.label] = why_unplaced(attempt.features[photo.name], in_another_group)
            (images / photo.name).unlink()
    model = attempt.models[0]
    folder = work / "scene" / "sparse" / "0"
    refine_lenses(colmap, model)
    stand_upright(colmap, model)
    folder.mkdir(parents=True)
    model.write(folder)
    placed = tuple(photo.label for photo in photos if photo.name in groups[0])
    error = model.compute_mean_reprojection_error()
    return Placement(placed, unplaced, tuple(unreadable), model.num_points3D(), error)


def why_unplaced(features: int, in_another_group: bool) -> str:
    if in_another_group:
        return "These fit each other, but not the rest. Add photos that bridge the gap."
    if features < FEW_FEATURES:
        return "Too little detail: blurred, dark or plain. Take them again, steadier and brighter."
    return "Too little in common with the rest. Add photos between these and their neighbours."


def refine_lenses(colmap: Any, model: Any) -> None:
    """A lens with two numbers is safe to start from. Many placed photos can pin down eight."""
    uses = Counter(model.images[i].camera_id for i in model.reg_image_ids())
    if min(uses.values()) < PHOTOS_FOR_FULL_LENS:
        return
    for number in uses:
        camera = model.cameras[number]
        focal, cx, cy, k1 = camera.params
        camera.model = "OPENCV"
        camera.params = [focal, focal, cx, cy, k1, 0, 0, 0]
    options = colmap.BundleAdjustmentOptions(refine_principal_point=True, print_summary=False)
    options.ceres.loss_function_type = colmap.LossFunctionType.SOFT_L1
    options.ceres.solver_options.max_num_iterations = 25
    config = colmap.BundleAdjustmentConfig()
    for number in model.reg_image_ids():
        config.add_image(number)
    config.fix_gauge(colmap.BundleAdjustmentGauge.TWO_CAMS_FROM_WORLD)
    colmap.create_default_bundle_adjuster(options, config, model).solve()
    model.update_point_3d_errors()


def stand_upright(colmap: Any, model: Any) -> None:
    """COLMAP's world is turned and scaled at random. Make z up, and centre it on the subject."""
    inverses = [model.images[i].cam_from_world().inverse() for i in sorted(model.reg_image_ids())]
    poses = np.stack([inverse.matrix() * [1, -1, -1, 1] for inverse in inverses])
    center = subject(poses)
    if center is None:
        center = np.median([point.xyz for point in model.points3D.values()], axis=0)
    turn = frame_around(upward(poses), poses).T
    scale = CAMERA_DISTANCE / np.linalg.norm(poses[:, :, 3] - center, axis=-1).mean()
    model.transform(colmap.Sim3d(scale, colmap.Rotation3d(turn), -scale * turn @ center))
