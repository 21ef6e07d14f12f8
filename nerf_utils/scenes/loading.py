"""From a name or a path to a Scene: find the files, decode the pictures, choose the bounds."""

import math
import os
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np
from PIL import Image

from ..core.lenses import Lens
from ..errors import NerfError, NerfWarning, warn, whole
from ..files.bundled import bundled
from ..files.storage import full_path
from .diagnosis import diagnose
from .geometry.bounds import find_bounds
from .geometry.hull import plain_background
from .geometry.upright import upright
from .readers import images, limits
from .readers.downloads import DOWNLOADS, download
from .readers.files import some
from .readers.formats import open_listing, scenes_in
from .readers.images import Size
from .readers.listing import LARGEST_NUMBER, Frame, Listing
from .scene import HOLDOUT_EVERY, Points, Scene, SceneRecord, View, views_needed

BUNDLED = ("toy", "room")
WHITE = (1.0, 1.0, 1.0)


def load_scene(source: str | os.PathLike[str], downscale: int | None = None) -> Scene:
    """Load a bundled or downloadable scene by name, or a folder, file or zip in any known format.

    `downscale` divides the width and height. By default it is 1, or more for a large capture.
    Whatever was odd about the files is in `scene.notes`, and is also raised as a NerfWarning.
    """
    downscale = None if downscale is None else whole("downscale", downscale)
    full_path("The scene", source)
    scene = read_scene(os.fspath(source), downscale)
    for note in scene.notes:
        warnings.warn(note, NerfWarning, stacklevel=2)
    return scene


def read_scene(source: str, downscale: int | None, plain: bool = False) -> Scene:
    """A `plain` reading is for runs in earlier formats. It has no masks but those that the file
    names, no colour profiles, no HEIC files and no rational lens, and prefers LLFF to COLMAP."""
    try:
        path, known_name = locate(source)
        with open_listing(path, plain) as listing:
            scene = assemble(path, listing, downscale, plain)
    except OSError as error:
        raise NerfError(f"Can't read the scene {source}: {error}") from error
    return replace(scene, name=known_name, source=known_name) if known_name else scene


def load_as_trained(
    source: Scene | str | os.PathLike[str], record: SceneRecord, downscale: int | None
) -> Scene:
    """A scene as a stored run read it, which may have been with a plain reading."""
    if plain := plain_twin(source, record, downscale):
        warn(
            f"An earlier release began this run, so {plain.name} is used as that release read it: "
            f"as {plain.format}, without the masks, lens or colours that are now found in it. To "
            "use those, train into a new folder"
        )
        return plain
    return source if isinstance(source, Scene) else load_scene(source, downscale)


def plain_twin(
    source: Scene | str | os.PathLike[str], record: SceneRecord, downscale: int | None
) -> Scene | None:
    """The plain reading of a scene's files, if a run was trained on that and not the usual one."""
    if record.plain_reading is False:
        return None
    loaded = None
    if isinstance(source, Scene):
        if source.fingerprint == record.fingerprint:
            return None
        downscale = source.downscale
        loaded = source.fingerprint if downscale == record.downscale else None
        source = source.source
    path = os.fspath(source)
    with suppress(NerfError):
        usual = read_scene(path, record.downscale).fingerprint
        # A program may have edited the views since it loaded them, which is a real change.
        if usual == record.fingerprint or loaded not in (None, usual):
            return None
    with suppress(NerfError):
        if read_scene(path, record.downscale, plain=True).fingerprint == record.fingerprint:
            return read_scene(path, downscale or record.downscale, plain=True)
    return None


def locate(source: str) -> tuple[Path, str | None]:
    """A source's path, and its name if we know it. A scene on disk wins over one of that name."""
    path = Path(os.path.abspath(os.path.expanduser(source)))
    if source in (*BUNDLED, *DOWNLOADS) and not scenes_in(path):
        return bundled("data") / source if source in BUNDLED else download(source), source
    if not source or not os.path.exists(path):
        raise NerfError(
            f"There is no file or folder {source!r}, and no scene of that name. "
            f"Bundled: {', '.join(BUNDLED)}. To download: {', '.join(DOWNLOADS)}."
        )
    return path, None


def assemble(path: Path, listing: Listing, downscale: int | None, plain: bool) -> Scene:
    limits.check(path, len(listing.frames), limits.VIEWS, "views")
    frames = with_test_views(path, listing.frames)
    headers = [images.read_header(f.image, (f.camera.width, f.camera.height)) for f in frames]
    stored = [header.size for header in headers]
    downscale, notes = choose_downscale(stored, listing.shrunk, downscale)
    sizes = [(w * listing.shrunk // downscale, h * listing.shrunk // downscale) for w, h in stored]
    if min(map(min, sizes)) < 1:
        raise NerfError(f"downscale {downscale} leaves no pixels of the images in {path}.")
    pixels = sum(width * height for width, height in sizes)
    limits.check(f"At downscale {downscale}, {path}", pixels, limits.PIXELS_PER_SCENE, "pixels")

    profiles = [None if plain else header.profile for header in headers]
    if odd := [frame.name for frame in compress(frames, map(images.is_unusable, profiles))]:
        notes.append(
            f"These pictures' colour profiles can't be used, so they are read as sRGB: {some(odd)}."
        )
    with ThreadPoolExecutor(limits.threads(max(w * h for w, h in stored))) as pool:
        views = list(pool.map(read_view, frames, sizes, profiles))
    if any(view.camera.lens for view in views):  # a batch mixes all the cameras, so all need one
        views = [replace(v, camera=replace(v.camera, lens=v.camera.lens or Lens())) for v in views]
    train, val, test = (
        tuple(view for view, frame in zip(views, frames, strict=True) if frame.split == split)
        for split in ("train", "val", "test")
    )
    if all(view.mask is not None and not view.mask.any() for view in train):
        raise NerfError(f"The masks in {path} leave no pixel to train on. Black means ignore.")

    background = listing.background or plain_background(train)
    turns = [header.turns for header, f in zip(headers, frames, strict=True) if f.split == "train"]
    positions = listing.points.positions if listing.points else None
    points = training_points(listing.points, frames) if listing.points else None
    if positions is not None and len(positions) and not points:
        notes.append("The points are not used: none has a place that two training views agree on.")
    is_whole_scene = path.suffix.lower() in (".zip", ".npz")
    return Scene(
        name=path.name if path.is_dir() else path.stem if is_whole_scene else path.parent.name,
        source=str(path),
        format=listing.format,
        downscale=downscale,
        train=train,
        val=val,
        test=test,
        background=background or WHITE,
        bounds=find_bounds(upright(train, turns), background, positions, listing.nearest),
        notes=(*listing.notes, *notes, *diagnose(train)),
        points=points,
    )


def training_points(points: Points, frames: list[Frame]) -> Points | None:
    """The points that training may use: those whose place is known from the training views."""
    kept = np.all(np.abs(points.positions) < LARGEST_NUMBER, axis=-1)
    seen = points.seen
    if seen is not None:
        # The last entry is for the index -1, which stands for a picture that is in no frame.
        is_training = np.array([frame.split == "train" for frame in frames] + [False])
        needed = views_needed(seen, len(kept))
        point, frame = seen[is_training[seen[:, 1]]].T
        # Drop repeated pairs, because a track can name a view twice.
        point, frame = np.divmod(np.unique(point * len(frames) + frame), len(frames))
        kept &= np.bincount(point, minlength=len(kept)) >= needed
        # A cumulative sum gives each its index among the kept points, or the training views.
        seen = np.column_stack([np.cumsum(kept)[point], np.cumsum(is_training)[frame]]) - 1
        seen = seen[kept[point]]
    cameras = tuple(frame.camera for frame in frames if frame.split == "train")
    found = Points(points.positions[kept], points.colors[kept], seen, cameras)
    return found if kept.any() else None


def with_test_views(path: Path, frames: list[Frame]) -> list[Frame]:
    """A scene with no test views is scored on its validation views, or else on every 8th view."""
    splits = {frame.split for frame in frames}
    if "train" not in splits:
        raise NerfError(f"{path} has no training views.")
    if "test" in splits or len(frames) == 1:
        return frames
    if "val" in splits:
        return [replace(f, split="test") if f.split == "val" else f for f in frames]
    return [f if i % HOLDOUT_EVERY else replace(f, split="test") for i, f in enumerate(frames)]


def choose_downscale(stored: list[Size], shrunk: int, asked: int | None) -> tuple[int, list[str]]:
    """The factor counts from the full size, even when only an images_N folder is at hand."""
    if asked is not None and 1 < asked < shrunk:
        return shrunk, [f"The largest images are in images_{shrunk}, so downscale is {shrunk}."]
    if asked is not None:
        return max(asked, shrunk), []
    long_side = max(map(max, stored))
    pixels = sum(width * height for width, height in stored)
    factor = math.ceil(long_side / limits.DEFAULT_LONG_SIDE)
    while pixels > factor**2 * limits.DEFAULT_PIXELS_PER_SCENE:
        factor += 1
    factor = min(factor, *map(min, stored))  # a thin picture keeps a pixel across
    note = (
        f"This capture is large, so it is downscaled by {factor * shrunk}, to "
        f"{long_side // factor} pixels on the long side. Set downscale to choose."
    )
    return factor * shrunk, [note] if factor > 1 else []


def read_view(frame: Frame, size: Size, profile: bytes | None) -> View:
    image = images.read_image(frame.image, size)
    image = np.array(images.in_srgb(Image.fromarray(image), profile)) if profile else image
    mask = images.read_mask(frame.mask, size, frame.white_is_used) if frame.mask else None
    depth = images.read_depth(frame.depth, size) if frame.depth else None
    return View(frame.name, frame.camera.resized(*size), image, mask, depth)
