"""What every reader returns: the cameras in our convention, and where their pictures are."""

import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np
from jaxtyping import ArrayLike, Float, UInt8

from ...core.cameras import Camera
from ...core.lenses import Lens
from ...errors import NerfError
from ..scene import Color, Points
from . import limits
from .files import some
from .unreadable import lfs_message

Split = Literal["train", "val", "test"]
LARGEST_NUMBER = 1e12  # anything larger in a camera is damage
GREY = 128  # for points that have no colour


@dataclass(frozen=True, eq=False)
class Frame:
    """A view whose picture has not been decoded yet."""

    name: str
    camera: Camera  # at the size it was calibrated at, which the picture may no longer have
    image: Path | UInt8[np.ndarray, "height width 4"]
    split: Split = "train"
    mask: Path | None = None
    white_is_used: bool = True  # in the mask
    depth: Path | None = None


@dataclass(frozen=True, eq=False)
class Listing:
    format: str
    folder: Path  # the scene's own
    frames: list[Frame]
    notes: list[str] = field(default_factory=list)
    shrunk: int = 1  # N, if the pictures come from an images_N folder
    points: Points | None = None  # here `seen` counts in `frames`, and -1 is any other picture
    nearest: float | None = None  # the least depth of anything in any view
    background: Color | None = None
    files: Sequence[Path] = ()  # other files that were read, or that have a note already


def checked_pose(where: str, matrix: ArrayLike) -> Float[np.ndarray, "4 4"]:
    """A rigid pose from a 3 x 4 or 4 x 4 matrix. Blender leaves the camera's scale in it."""
    matrix = np.asarray(matrix, np.float64)
    if matrix.shape not in ((3, 4), (4, 4)):
        raise NerfError(f"{where}: the pose has shape {matrix.shape}, not 4 x 4 or 3 x 4.")
    if not np.all(np.abs(matrix) < LARGEST_NUMBER):
        raise NerfError(f"{where}: the pose holds NaN, infinity or a huge number.")
    if np.any(np.abs(matrix[3:, :3]) > 1e-4):
        raise NerfError(f"{where}: the pose's last row is not 0 0 0 1. Is the matrix transposed?")
    axes = matrix[:3, :3] / np.maximum(np.linalg.norm(matrix[:3, :3], axis=0), 1e-12)
    left, stretch, right = np.linalg.svd(axes)  # the nearest rotation is left @ right
    if np.abs(stretch - 1).max() > 0.02:
        raise NerfError(f"{where}: the pose's first three columns are not a rotation.")
    if np.linalg.det(axes) < 0:
        raise NerfError(f"{where}: the pose is mirrored. Its axes must be x right, y up, z back.")
    pose = np.eye(4)
    pose[:3, :3] = left @ right
    pose[:3, 3] = matrix[:3, 3]
    return pose


def checked_camera(
    where: str,
    matrix: ArrayLike,
    size: Sequence[float],
    focal: Sequence[float],
    center: Sequence[float] | None = None,
    lens: Lens | None = None,
) -> Camera:
    """A camera from a file's numbers. The principal point is the middle unless it is given."""
    if not all(1 <= side < LARGEST_NUMBER for side in size):
        raise NerfError(f"{where}: the image size, {size[0]} x {size[1]}, is impossible.")
    if not all(1e-3 < length < LARGEST_NUMBER for length in focal):
        raise NerfError(f"{where}: the focal length, {focal[0]:g} x {focal[1]:g}, is impossible.")
    cx, cy = (size[0] / 2, size[1] / 2) if center is None else center
    if not np.all(np.abs(np.array([cx, cy, *(lens or ())], np.float64)) < LARGEST_NUMBER):
        raise NerfError(f"{where}: the principal point or distortion holds NaN or a huge number.")
    return Camera(
        checked_pose(where, matrix),
        width=round(size[0]),
        height=round(size[1]),
        focal=(float(focal[0]), float(focal[1])),
        center=(float(cx), float(cy)),
        lens=None if lens == Lens() else lens,
    )


def optional_points(
    reader: Callable[[Path], Points], path: Path
) -> tuple[Points | None, list[str]]:
    """A scene can do without its points, so whatever is wrong with them is only a note."""
    try:
        limits.check(path, path.stat().st_size, limits.POINTS_BYTES, "bytes")
        return reader(path), []
    except (NerfError, OSError, ValueError, TypeError, OverflowError, struct.error) as error:
        reason = error.strerror if isinstance(error, OSError) else str(error).rstrip(".")
        reason = lfs_message(path) or f"{reason}."
        return None, [f"Can't read {path.name}, so its points are not used: {reason}"]


def absent_images(
    source: Path, folder: Path, names: Sequence[str], found: Sequence[Path | None]
) -> list[str]:
    """A note on the images that are listed but not there. If all are, that is an error."""
    if not names:
        raise NerfError(f"{source} lists no images.")
    absent = [name for name, path in zip(names, found, strict=True) if path is None]
    if len(absent) == len(names):
        raise NerfError(
            f"None of the {len(names)} images that {source} lists was found. "
            f"The first should be at {folder / names[0]}."
        )
    note = f"{len(absent)} of the {len(names)} listed images are missing, and are left out: "
    return [f"{note}{some(absent)}."] if absent else []
