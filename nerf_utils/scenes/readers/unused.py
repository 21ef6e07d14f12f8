"""Notes on what lies in a scene's folder, looks usable, and isn't used."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from .files import PICTURE_SUFFIXES, by_product, children, folders_below, loosely, some
from .listing import Listing

POSE_FILE = re.compile(r"transforms.*\.json|poses_bounds\.npy|images\.(bin|txt)", re.IGNORECASE)
SHRUNKEN = re.compile(r"images_\d+")
FEW = 3  # away from the scene's own pictures, fewer than this are previews and not photos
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


def tidy(path: Path) -> Path:
    return Path(os.path.normpath(path))


def unposed(pictures: list[Path], posed: set[Path], root: Path) -> list[Path]:
    """The pictures that are no copy of another, as those in `input` are of those in `images`."""
    homes = {path.parent for path in posed}
    # Names also repeat where each flight or camera has its own folder, beside the others.
    albums = {home.parent for home in homes if "images" not in home.name} - {root, root.parent}
    near = [p for p in pictures if p.parent in homes or p.parent.parent in albums]
    in_other_format = {(path.parent, stem(path)) for path in posed}
    names = set(map(stem, [*posed, *near]))
    counts = Counter(path.parent for path in pictures)
    far = {stem(p): p for p in pictures if stem(p) not in names and counts[p.parent] >= FEW}
    return [p for p in near if (p.parent, stem(p)) not in in_other_format] + list(far.values())


def unused_files(listing: Listing, given: Path) -> Iterator[str]:
    root = given if given in listing.folder.parents else listing.folder
    images = {frame: tidy(frame.image) for frame in listing.frames if isinstance(frame.image, Path)}
    posed = {*images.values(), *map(tidy, listing.left_out)}
    extras = [path for frame in images for path in (frame.mask, frame.depth) if path]
    used = posed | set(map(tidy, [*listing.files, *extras]))
    masks = {stem(frame.mask) for frame in images if frame.mask}
    homes = {image.parent for image in posed}
    held_out = homes - {image.parent for frame, image in images.items() if frame.split == "train"}

    kinds = defaultdict(list)
    for folder in dict.fromkeys([*folders_below(root), *sorted(homes)]):
        inside = Path(os.path.relpath(folder, root))
        if folder not in homes and any(map(SHRUNKEN.fullmatch, inside.parts)):
            continue
        for path in (path for path in children(folder) if path not in used):
            if POSE_FILE.fullmatch(path.name) and given == root:  # or else the user chose the file
                kinds["poses"].append(path)
            elif path.suffix.lower() == ".ply":
                kinds["cloud"].append(path)
            elif path.suffix.lower() in PICTURE_SUFFIXES:
                kinds[
                    by_product(Path(path.name) if folder in homes else inside / path.name)
                    or "photo"
                ].append(path)
    kinds["photo"] = unposed(kinds["photo"], posed, root)
    kinds["mask"] = [path for path in kinds["mask"] if stem(path) not in masks]  # or another size
    # The Blender scenes come with the depths of their test views, which are only to compare with.
    kinds["depth"] = [path for path in kinds["depth"] if path.parent not in held_out]
    for kind, note in NOTES.items():
        if paths := kinds[kind]:
            names = some([Path(os.path.relpath(path, root)).as_posix() for path in paths], 3)
            counts = {"count": len(paths), "posed": len(posed), "total": len(posed) + len(paths)}
            yield note.format(names=names, **counts)
