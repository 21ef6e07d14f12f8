"""The two formats that are NumPy files: the tiny NeRF .npz, and LLFF's poses_bounds.npy."""

import tokenize
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from jaxtyping import Shaped, UInt8

from ...errors import NerfError
from . import limits
from .archives import ZIP_ERRORS, check_size
from .files import IMAGE_SUFFIXES, PICTURE_SUFFIXES, Finder, by_product, children, shrunken_copies
from .listing import LARGEST_NUMBER, Frame, Listing, Split, checked_camera

TINY_TRAINING_VIEWS = 100
# NumPy reads an array's header as Python text, so a damaged one fails in many ways.
ARRAY_ERRORS = (*ZIP_ERRORS, SyntaxError, tokenize.TokenError, TypeError, MemoryError)


def read_npz(path: Path, keys: tuple[str, ...]) -> list[np.ndarray]:
    try:
        with zipfile.ZipFile(path) as archive:
            check_size(path, archive.infolist())
        with np.load(path, allow_pickle=False) as arrays:
            if absent := [key for key in keys if key not in arrays]:
                raise NerfError(f"{path} has no array named {absent[0]!r}. It needs {keys}.")
            return [numeric(f"{path}: {key!r}", arrays[key]) for key in keys]
    except ARRAY_ERRORS as error:
        raise NerfError(f"Can't read {path}: {error}") from error


def numeric(where: object, array: object) -> np.ndarray:
    if not isinstance(array, np.ndarray) or array.dtype.kind not in "fiu":
        raise NerfError(f"{where} is not an array of numbers.")
    return array


def rgba(where: str, image: Shaped[np.ndarray, "h w channels"]) -> UInt8[np.ndarray, "h w 4"]:
    """Whole numbers run from 0 to 255, and others from 0 to 1."""
    white = 1 if image.dtype.kind == "f" else 255
    if not np.all((image >= -0.01) & (image <= 1.01 * white)):
        raise NerfError(f"{where}: the image has values that are not from 0 to {white}.")
    pixels = np.full((*image.shape[:2], 4), 255, np.uint8)
    pixels[..., : image.shape[2]] = np.rint(image * (255 / white)).clip(0, 255)
    return pixels


def read_tiny(path: Path, _: Finder) -> Listing:
    """Arrays `images`, `poses` and `focal`. As in the original, views after the 100th are tests."""
    images, poses, focal = read_npz(path, ("images", "poses", "focal"))
    if images.ndim != 4 or images.shape[3] not in (3, 4) or not images.size:
        raise NerfError(f"{path}: 'images' has shape {images.shape}, not (n, height, width, 3).")
    if poses.shape[:1] != images.shape[:1]:
        raise NerfError(f"{path} has {len(images)} images, but 'poses' has shape {poses.shape}.")
    if focal.size != 1:
        raise NerfError(f"{path}: 'focal' has shape {focal.shape}, but should be one number.")
    limits.check(path, len(images), limits.VIEWS, "views")
    frames = []
    for i, (image, pose) in enumerate(zip(images, poses, strict=True)):
        where = f"{path}, view {i}"
        camera = checked_camera(where, pose, image.shape[1::-1], [focal.item()] * 2)
        split: Split = "train" if i < TINY_TRAINING_VIEWS else "test"
        frames.append(Frame(f"{i:03}", camera, rgba(where, image), split))
    return Listing("tiny npz", path, frames, background=(0.0, 0.0, 0.0))


def read_llff(path: Path, _: Finder) -> Listing:
    """Each row is a 3 x 5 matrix, then the nearest and farthest depth that the view sees.

    The matrix's columns are down, right, back, position and (height, width, focal length).
    """
    try:
        with path.open("rb") as stream:
            rows = numeric(path, np.lib.format.read_array(stream, allow_pickle=False))
    except ARRAY_ERRORS as error:
        raise NerfError(f"Can't read {path}: {error}") from error
    if rows.ndim != 2 or rows.shape[1] != 17:
        raise NerfError(f"{path} has shape {rows.shape}, not (views, 17).")
    limits.check(path, len(rows), limits.VIEWS, "views")
    shrunk, files = llff_images(path, len(rows))
    frames = []
    for row, file in zip(rows.astype(np.float64), files, strict=True):
        down, right, back, position, (height, width, focal) = row[:15].reshape(3, 5).T
        pose = np.stack([right, -down, back, position], axis=-1)
        camera = checked_camera(f"{path}, {file.name}", pose, (width, height), (focal, focal))
        frames.append(Frame(file.name, camera, file))
    nearest = float(rows[:, 15].min())
    listing = Listing("LLFF", path.parent, frames, shrunk=shrunk, files=[path])
    return replace(listing, nearest=nearest) if 0 < nearest < LARGEST_NUMBER else listing


def llff_images(path: Path, count: int) -> tuple[int, list[Path]]:
    """The file names no images: row k belongs to the k-th in plain sort order (1, 10, 2)."""
    for shrunk, folder in [(1, path.parent / "images"), *shrunken_copies(path.parent)]:
        pictures = [file for file in children(folder) if file.suffix.lower() in PICTURE_SUFFIXES]
        files = [file for file in pictures if file.suffix.lower() in IMAGE_SUFFIXES]
        # Masks may lie among the photos, which may be HEIC, or lie beside their HEIC originals.
        photos = [file for file in pictures if not by_product(Path(file.name))]
        choices = files, [file for file in photos if file.suffix.lower() in IMAGE_SUFFIXES], photos
        files = next((choice for choice in choices if len(choice) == count), files or pictures)
        if files and len(files) != count:
            raise NerfError(
                f"{path} has {count} poses, but {folder} has {len(files)} images, so they can't "
                "be paired. Remove the images that COLMAP did not place, or load its sparse folder."
            )
        if files:
            return shrunk, files
    raise NerfError(f"There are no images beside {path}, in a folder named images or images_N.")
