"""Turns a phone's photos into a folder of upright pictures of a sensible size."""

import math
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps

from ..errors import NerfError, warn
from ..scenes.readers import limits
from ..scenes.readers.files import HEIC_SUFFIXES, loosely, some
from ..scenes.readers.images import Size, eight_bit, image_size, in_srgb, opened, register_heic
from .photo_discovery import photo_files
from .unsuitable import PANORAMA, is_panorama, repeats

Progress = Callable[[str, int, int], None]  # the stage, how much of it is done, and out of how much
LONG_SIDE = 1920
FILM_DIAGONAL = 43.27  # in mm: EXIF gives the focal length that 35 mm film would need


class Device(NamedTuple):
    """Photos that agree in all of this share one calibration."""

    size: Size
    model: str = ""
    focal: float | None = None  # in pixels, if the photo says


class Photo(NamedTuple):
    label: str  # what the user knows it by
    name: str  # of our copy
    device: Device


def save(image: Image.Image, path: Path) -> None:
    """With no EXIF, so that no program turns it again, and no place or time is passed on."""
    Image.fromarray(np.asarray(image)).save(path, quality=95, subsampling=0)


def copy_names(labels: list[str]) -> Iterator[str]:
    """Each photo's own name, but unique, and with no space, at which COLMAP would cut it."""
    taken: set[str] = set()
    for label in labels:
        stem = os.path.splitext(label)[0].encode(errors="replace").decode()
        stem = "_".join(stem.replace("\\", " ").split()).replace("#", "_").replace("/", "_")
        while loosely(stem) in taken:
            stem += "_"
        taken.add(loosely(stem))
        yield f"{stem}.jpg"


def copy_photo(file: Path, label: str, target: Path) -> Photo:
    with opened(file) as stored:
        exif = stored.getexif()
        film_focal = exif.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.FocalLengthIn35mmFilm)
        # Shrunk first, since each step makes a copy. A JPEG is even decoded at a smaller size.
        small = stored if stored.mode in ("RGB", "L") else eight_bit(stored).convert("RGBA")
        small.thumbnail((LONG_SIDE, LONG_SIDE), Image.Resampling.LANCZOS)
        if is_panorama(small):
            raise NerfError(f"{label} {PANORAMA}")
        small.info["exif"] = exif.tobytes()
        upright = (ImageOps.exif_transpose(small) or small).convert("RGBA")
        upright = in_srgb(upright, stored.info.get("icc_profile"))
    on_white = Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright)
    save(on_white.convert("RGB"), target)
    known = isinstance(film_focal, int) and film_focal > 0
    focal = float(film_focal * np.hypot(*upright.size) / FILM_DIAGONAL) if known else None
    model = str(exif.get(ExifTags.Base.Model, ""))
    return Photo(label, target.name, Device(upright.size, model, focal))


def pixels_in(file: Path) -> int:
    try:
        return math.prod(image_size(file))
    except NerfError:  # it is reported when it is copied
        return 1


def copy_photos(source: Path, folder: Path, progress: Progress) -> tuple[list[Photo], list[str]]:
    """The photos that could be read, and why the others could not."""
    files = photo_files(source)
    limits.check(source, len(files), limits.PHOTOS, "photos")
    if any(file.suffix.lower() in HEIC_SUFFIXES for file in files):
        register_heic()  # without the library, stop here and not once for each photo
    top = os.path.commonpath([file.parent for file in files] or [source])
    labels = [file.relative_to(top).as_posix() for file in files]
    targets = [folder / name for name in copy_names(labels)]
    photos = []
    problems = []
    pool = ThreadPoolExecutor(limits.threads(max(map(pixels_in, files), default=1)))
    try:
        copies = [pool.submit(copy_photo, *job) for job in zip(files, labels, targets, strict=True)]
        for done, copy in enumerate(copies, 1):
            try:
                photos.append(copy.result())
            except NerfError as error:
                problems.append(str(error))
            progress("Reading photos", done, len(files))
    finally:
        pool.shutdown(cancel_futures=True)  # so that Ctrl-C doesn't wait for the rest
    return without_repeats(photos, folder), problems


def without_repeats(photos: list[Photo], folder: Path) -> list[Photo]:
    copies = repeats([photo.label for photo in photos], [folder / photo.name for photo in photos])
    for index in copies:
        (folder / photos[index].name).unlink()
    if copies:
        pairs = [f"{photos[copy].label} of {photos[first].label}" for copy, first in copies.items()]
        warn(f"Left out, because they are copies: {some(pairs, 3)}.")
    return [photo for index, photo in enumerate(photos) if index not in copies]
