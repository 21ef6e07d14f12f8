"""Finds the photos of one capture, in a folder and in the folders inside it."""

from collections import defaultdict
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
from jaxtyping import Float
from PIL import ImageOps

from ..errors import NerfError, warn
from ..scenes.geometry.poses import at_most, unit
from ..scenes.readers import limits
from ..scenes.readers.files import (
    PICTURE_SUFFIXES,
    by_product,
    children,
    folders_below,
    natural_order,
    some,
)
from ..scenes.readers.images import eight_bit, opened

ALIKE = 0.95  # the correlation between thumbnails of the same photo
FEWEST_PHOTOS = 3  # that can be a capture


def thumbnail(file: Path) -> Float[np.ndarray, "pixels"]:
    """With mean 0 and length 1, so that a dot product is a correlation."""
    with suppress(NerfError), opened(file) as image:  # a damaged one is reported when it is copied
        image.draft("L", (32, 32))
        small = eight_bit(ImageOps.exif_transpose(image)).convert("F").resize((32, 32))
        grey = np.asarray(small, np.float64).ravel()
        return unit(grey - grey.mean())
    return np.zeros(32 * 32)


def photos_by_folder(source: Path) -> dict[Path, list[Path]]:
    """Each folder's photos, without the masks, depth maps and previews that apps export."""
    files = [path for folder in folders_below(source) for path in children(folder)]
    pictures = [path for path in files if path.suffix.lower() in PICTURE_SUFFIXES]
    # If all have such names, they are photos after all: of a carnival mask, say.
    photos = [path for path in pictures if not by_product(path.relative_to(source))] or pictures
    in_images = [path for path in photos if source / "images" in path.parents]
    if in_images and sum(path.parent == source for path in photos) < FEWEST_PHOTOS:
        photos = in_images  # a project, whose other folders hold what was made from them
    if others := [path.relative_to(source) for path in sorted(set(pictures) - set(photos))]:
        warn(f"Not taken for photos of the capture: {some(others, 3)}.")
    by_folder = defaultdict(list)
    for path in sorted(photos, key=lambda path: natural_order(path.relative_to(source).as_posix())):
        by_folder[path.parent].append(path)
    return by_folder


def photo_files(source: Path) -> list[Path]:
    """Names may repeat between folders, so the pictures say whether two hold the same photos."""
    by_folder = photos_by_folder(source)
    small = cache(thumbnail)
    limits.check(source, len(by_folder), limits.PHOTO_FOLDERS, "folders of photos")

    def are_same(first: Path, second: Path) -> bool:
        by_name = {path.stem: path for path in by_folder[first]}
        pairs = [(by_name[path.stem], path) for path in by_folder[second] if path.stem in by_name]
        if not pairs and len(by_folder[first]) == len(by_folder[second]):
            pairs = list(zip(by_folder[first], by_folder[second], strict=True))
        return bool(pairs) and all(small(a) @ small(b) > ALIKE for a, b in at_most(3, pairs))

    usual = (source, source / "images")  # where the originals of any copies are
    original = next((f for f in usual if len(by_folder.get(f, ())) >= FEWEST_PHOTOS), None)
    folders: list[Path] = []
    for folder in sorted(by_folder, key=lambda folder: folder != original):
        twin = next((other for other in folders if are_same(other, folder)), None)
        if twin is None:
            folders.append(folder)
        elif twin == original:
            warn(f"{folder} is left out: it has the same photos as {twin}.")
        else:
            raise NerfError(
                f"{source} has the same photos more than once. Give one of these folders: "
                f"{some([twin, folder])}."
            )
    return [file for folder in folders for file in by_folder[folder]]
