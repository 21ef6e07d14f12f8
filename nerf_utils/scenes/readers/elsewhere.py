"""Finds the images that a file names, when they are not in the folder where they should be."""

from collections.abc import Sequence
from pathlib import Path

from ...errors import NerfError
from .files import Finder, by_product, folders_below, some
from .images import image_size

USUAL = ("input", "images")  # the originals, and then what Gaussian splatting makes of them


def search(
    root: Path, names: Sequence[str], calibrated: Sequence[tuple], finder: Finder
) -> list[Path | None]:
    """Each name's file, from the folders below `root`. `calibrated` has the cameras' sizes."""
    sets: dict[tuple[Path | None, ...], tuple[tuple, Path]] = {}
    for folder in folders_below(root):
        found = [] if by_product(folder.relative_to(root)) else finder.images(folder, names)
        hits = list({name: file for name, file in zip(names, found, strict=False) if file}.values())
        # Without their start, a/1.jpg and b/1.jpg would lead to one file.
        if hits and len(set(hits)) == len(hits):
            size = image_size(hits[0])
            usual = [folder.name.lower() == name for name in USUAL]
            merit = len(hits), size in calibrated, size[0], *usual
            sets[tuple(found)] = max(sets.get(tuple(found), ((), folder)), (merit, folder))
    files: list[Path | None] = [None] * len(names)
    taken: dict[tuple, Path] = {}
    for offered, (merit, folder) in sorted(sets.items(), key=lambda item: item[1], reverse=True):
        if not any(old and new for old, new in zip(files, offered, strict=True)):
            files = [old or new for old, new in zip(files, offered, strict=True)]
            taken[merit] = folder
        elif merit in taken:
            raise NerfError(
                f"The images of {root} could be those in any of {some([folder, taken[merit]])}. "
                "Keep one of these folders there, or rename the right one to images."
            )
    return files
