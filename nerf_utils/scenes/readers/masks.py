"""Masks that a scene's file doesn't name, but that lie where other programs put them."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

from .files import Finder, children
from .listing import Frame, Listing

# As RealityScan, Metashape and others name the mask of NAME.jpg. Black is ignored.
MASK_NAMES = (
    "{name}.mask",
    "{stem}.mask",
    "{stem}_mask",
    "{stem}-mask",
    "{name}_mask",
    "mask_{stem}",
)
FOLDER = re.compile(r"_?masks?(_\d+)?", re.IGNORECASE)


def mask_folders(folder: Path) -> list[str]:
    return [path.name for path in children(folder) if FOLDER.fullmatch(path.name)]


def places(image: Path, root: Path, folders_in: Callable[[Path], list[str]]) -> Iterator[list[str]]:
    """Where below `root` an image's mask may be, the likeliest first."""
    names = [pattern.format(name=image.name, stem=image.stem) for pattern in MASK_NAMES]
    *inside, _ = image.relative_to(root).parts
    yield from ([*inside, f"{name}.png"] for name in (*names, image.name))
    for depth in reversed(range(len(inside) + 1)):
        # A folder of masks stands inside the folder of images or beside it, and has its layout.
        for folder in folders_in(root.joinpath(*inside[:depth])):
            for below in (inside[depth:], inside[depth + 1 :]):
                start = [*inside[:depth], folder, *below]
                yield from ([*start, f"{name}.png"] for name in (image.name, image.stem, *names))


def with_masks(listing: Listing, finder: Finder) -> Listing:
    images = {frame.image for frame in listing.frames if isinstance(frame.image, Path)}
    root = listing.folder
    folders_in = cache(mask_folders)  # or every image would list the same folders again

    def mask_of(frame: Frame) -> Path | None:
        if frame.mask or not (isinstance(frame.image, Path) and root in frame.image.parents):
            return None
        found = (finder.image(root, parts) for parts in places(frame.image, root, folders_in))
        return next((path for path in found if path and path not in images), None)

    masks = [mask_of(frame) for frame in listing.frames]
    # Of flight_1/a.jpg and flight_2/a.jpg, masks/a.png can't be known to belong to either.
    uses = Counter(masks)
    masks = [mask if uses[mask] == 1 else None for mask in masks]
    frames = [
        replace(frame, mask=mask, white_is_used=True) if mask else frame
        for frame, mask in zip(listing.frames, masks, strict=True)
    ]
    found = [mask for mask in masks if mask]
    if not found or listing.format == "COLMAP":  # whose files never name a mask
        return replace(listing, frames=frames)
    note = (
        f"{len(found)} masks, such as {found[0].name}, are used, though the scene's file doesn't "
        "name them. Their black pixels are ignored."
    )
    return replace(listing, frames=frames, notes=[*listing.notes, note])
