"""Notes on what lies in a scene's folder, looks usable, and isn't used."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from .files import PICTURE_SUFFIXES, by_product, children, folders_below, loosely, some
from .listing import Listing

POSE_FILE = re.compile(r"transforms.*\.json|poses_bounds\.npy|images\.(bin|txt)", re.IGNORECASE)
SHRUNKEN = re.compile(r"images_\d+")
FEWEST_PHOTOS = 3  # in a folder away from the scene's images. Fewer are taken for previews
NOTES = {
    "poses": "Other poses are not used: {names}. To use one of these files, load it by its path.",
    "photo": (
        "Only {posed} of the {total} pictures have a pose. The other {count} are not used: "
        "{names}. To place them all, try `nerf-utils poses`."
    ),
    "mask": "{count} masks are not used, as no view is known to be theirs: {names}.",
    "depth": "{count} depth maps are not used: {names}.",
    "cloud": 'These are not used, as no transforms.json has them as "ply_file_path": {names}.',
}


def stem(path: Path) -> str:
    return loosely(path.stem)


def without_copies(pictures: list[Path], known: set[Path], root: Path) -> list[Path]:
    """A picture with another's name is a copy, as those in `input` are of those in `images`."""
    folders = {path.parent for path in known}
    # But names also repeat where each flight or camera has its own folder, beside the others.
    parents = {each.parent for each in folders if "images" not in each.name} - {root, root.parent}
    near = [path for path in pictures if path.parent in folders or path.parent.parent in parents]
    names = set(map(stem, [*known, *near]))
    counts = Counter(path.parent for path in pictures)
    far = {
        stem(p): p for p in pictures if stem(p) not in names and counts[p.parent] >= FEWEST_PHOTOS
    }
    twins = {(path.parent, stem(path)) for path in known}  # which differ only in their extension
    return [path for path in near if (path.parent, stem(path)) not in twins] + list(far.values())


def unused_files(listing: Listing, given: Path) -> Iterator[str]:
    """`given` is the path that the user gave."""

    def normalized(paths: Iterable[Any]) -> set[Path]:
        return {Path(os.path.normpath(path)) for path in paths if path}

    root = given if given in listing.folder.parents else listing.folder
    files = normalized(listing.files)
    posed = normalized(frame.image for frame in listing.frames)
    posed |= {path for path in files if path.suffix.lower() in PICTURE_SUFFIXES}
    masks = normalized(frame.mask for frame in listing.frames)
    used = files | posed | masks | normalized(frame.depth for frame in listing.frames)
    image_folders = {image.parent for image in posed}

    unused = defaultdict(list)
    for folder in dict.fromkeys([*folders_below(root), *sorted(image_folders)]):
        # A word such as "depth" in a folder's name counts, unless the scene's images are there.
        inside = Path() if folder in image_folders else Path(os.path.relpath(folder, root))
        if any(map(SHRUNKEN.fullmatch, inside.parts)):
            continue
        for path in (path for path in children(folder) if path not in used):
            if POSE_FILE.fullmatch(path.name) and given == root:  # or else the user chose the file
                unused["poses"].append(path)
            elif path.suffix.lower() == ".ply":
                unused["cloud"].append(path)
            elif path.suffix.lower() in PICTURE_SUFFIXES:
                unused[by_product(inside / path.name) or "photo"].append(path)

    unused["photo"] = without_copies(unused["photo"], posed, root)
    mask_names = set(map(stem, masks))  # a mask may also be there in another size
    unused["mask"] = [path for path in unused["mask"] if stem(path) not in mask_names]
    # The Blender scenes come with the depths of their test views, which are only to compare with.
    training = normalized(frame.image for frame in listing.frames if frame.split == "train")
    test_folders = image_folders - {image.parent for image in training}
    unused["depth"] = [path for path in unused["depth"] if path.parent not in test_folders]
    for kind, note in NOTES.items():
        if paths := unused[kind]:
            names = some([Path(os.path.relpath(path, root)).as_posix() for path in paths], 3)
            counts = {"count": len(paths), "posed": len(posed), "total": len(posed) + len(paths)}
            yield note.format(names=names, **counts)
