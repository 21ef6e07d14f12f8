"""Tells which format a folder or file is in, and calls its reader."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from PIL import Image

from ...errors import NerfError
from .archives import unpacked
from .arrays import read_llff, read_tiny
from .colmap import models_in, read_colmap
from .files import PICTURE_SUFFIXES, Finder, children, in_any_case, some
from .listing import Listing
from .masks import with_masks
from .transforms import read_blender, read_transforms
from .unreadable import files_in, lfs_message, other_program_message
from .unused import unused_files

Found = tuple[Callable[[Path, Finder], Listing], Path]  # a reader, and what to give it
WRAPPING_FOLDERS = 3  # how deep inside the given folder a scene may be
BLENDER_FILES = ("transforms_train.json", "transforms_val.json", "transforms_test.json")


def read_llff_or_colmap(path: Path, finder: Finder) -> Listing:
    """LLFF's file lacks the lens and points of its COLMAP model, so that wins if it is whole."""
    if finder.plain or not models_in(path.parent):
        return read_llff(path, finder)
    try:
        model = read_colmap(path.parent, finder)
    except NerfError as error:
        llff = read_llff(path, finder)
        return replace(llff, notes=[f"{path.name} is used, and not the COLMAP model. {error}"])
    with suppress(NerfError):
        if len((llff := read_llff(path, finder)).frames) > len(model.frames):
            return llff
    return model


# Where a folder holds several of these, the first wins.
MARKERS = {
    "transforms_train.json": read_blender,
    "transforms.json": read_transforms,
    "poses_bounds.npy": read_llff_or_colmap,
}
KNOWN = f"{', '.join(MARKERS)}, a COLMAP model (sparse/0) or a tiny NeRF .npz"


def from_file(path: Path) -> list[Found]:
    training_file = in_any_case(path.with_name("transforms_train.json"))
    if path.name.lower() in BLENDER_FILES and training_file.exists():
        return [(read_blender, training_file)]
    if path.stem in ("cameras", "images", "points3D") and models_in(path.parent):
        return [(read_colmap, path.parent)]
    readers = {".json": read_transforms, ".npy": read_llff, ".npz": read_tiny}
    return [(readers[path.suffix.lower()], path)] if path.suffix.lower() in readers else []


def from_folder(folder: Path) -> list[Found]:
    for name, reader in MARKERS.items():
        if (file := in_any_case(folder / name)).is_file():
            return [(reader, file)]
    if models_in(folder):
        return [(read_colmap, folder)]
    return [(read_tiny, path) for path in children(folder) if path.suffix.lower() == ".npz"]


def scenes_in(path: Path) -> list[Found]:
    """The scenes at a path, or else those in the nearest level of folders inside it."""
    if path.is_file():
        return from_file(path)
    level = [path]
    for _ in range(WRAPPING_FOLDERS + 1):
        if found := [scene for folder in level for scene in from_folder(folder)]:
            return found
        level = [child for folder in level for child in children(folder) if child.is_dir()]
    return []


def read_listing(path: Path, plain: bool) -> Listing:
    found = scenes_in(path)
    if len(found) > 1:
        places = [
            place if read in (read_tiny, read_colmap) else place.parent for read, place in found
        ]
        inside = some([place.relative_to(path).as_posix() for place in places])
        raise NerfError(f"{path} holds {len(found)} scenes: {inside}. Load one of them.")
    if not found:
        footage = (*PICTURE_SUFFIXES, ".mov", ".mp4")
        unposed = any(file.suffix.lower() in footage for file in files_in(path))
        advice = " To make a scene from photos or a video, run `nerf-utils poses`."
        raise NerfError(f"{path} is not a scene. A scene has {KNOWN}.{advice if unposed else ''}")
    reader, place = found[0]
    finder = Finder(path, plain)
    listing = reader(place, finder)
    if plain or reader is read_tiny:
        return listing
    # A Blender scene's masks would be silhouettes, and hide the empty space that it has to learn.
    listing = listing if reader is read_blender else with_masks(listing, finder)
    return replace(listing, notes=[*listing.notes, *unused_files(listing, path)])


@contextmanager
def open_listing(path: Path, plain: bool) -> Iterator[Listing]:
    """The listing of a folder, file or zip. Its pictures can be read inside the `with` block."""
    with unpacked(path) as place, warnings.catch_warnings():
        warnings.simplefilter("ignore", Image.DecompressionBombWarning)  # we have our own limit
        warnings.filterwarnings("ignore", module="PIL.TiffImagePlugin")  # of damaged EXIF
        try:
            listing = read_listing(place, plain)
        except NerfError as error:
            if likely_cause := lfs_message(place) or other_program_message(place):
                raise NerfError(f"{likely_cause}\n{error}") from error
            raise
        yield listing
