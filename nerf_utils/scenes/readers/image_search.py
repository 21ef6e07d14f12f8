"""Finds the images that a file names, when they are not in the folder where they should be."""

from collections.abc import Sequence
from pathlib import Path

from ...errors import NerfError
from .files import Finder, by_product, folders_below, some
from .images import image_size


def search(
    root: Path, names: Sequence[str], camera_sizes: Sequence[tuple], finder: Finder
) -> list[Path | None]:
    """Each name's file, from the best folder below `root`, and from any that hold only the rest."""
    candidates = []
    for folder in folders_below(root):
        files = [] if by_product(folder.relative_to(root)) else finder.images(folder, names)
        found = list(
            {name: file for name, file in zip(names, files, strict=False) if file}.values()
        )
        # Without their folders, the names a/1.jpg and b/1.jpg would lead to one file.
        if found and len(set(found)) == len(found):
            size = image_size(found[0])
            # Gaussian splatting keeps the originals in input, and undistorted copies in images.
            name = folder.name.lower()
            rank = len(found), size in camera_sizes, size[0], name == "input", name == "images"
            candidates.append((rank, folder, files))

    # A folder and its parent may offer the very same files. The better rank comes last, and stays.
    offers = {tuple(files): (rank, folder) for rank, folder, files in sorted(candidates)}
    chosen: list[Path | None] = [None] * len(names)
    used: dict[tuple, Path] = {}
    for offer, (rank, folder) in sorted(offers.items(), key=lambda item: item[1], reverse=True):
        if not any(old and new for old, new in zip(chosen, offer, strict=True)):
            chosen = [old or new for old, new in zip(chosen, offer, strict=True)]
            used[rank] = folder
        elif rank in used:
            raise NerfError(
                f"The images of {root} could be those in any of {some([folder, used[rank]])}. "
                "Keep one of these folders there, or rename the right one to images."
            )
    return chosen
