"""From a name or a path to a Scene: find the files, decode the pictures, choose the bounds."""

import os
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import compress
from pathlib import Path
from tempfile import TemporaryDirectory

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
from .readers import limits
from .readers.archives import unpack
from .readers.downloads import DOWNLOADS, download
from .readers.files import some
from .readers.formats import read_listing, scenes_in
from .readers.images import (
    Header,
    Size,
    in_srgb,
    read_depth,
    read_header,
    read_image,
    read_mask,
    same_shape,
    to_srgb,
)
from .readers.listing import LARGEST_NUMBER, Frame, Listing
from .scene import Points, Scene, SceneRecord, View

BUNDLED = ("toy", "room")
HOLD_OUT_EVERY = 8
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
    """A `plain` reading has no masks but those that the file names, no colour profiles, no HEIC
    files and no rational lens, and takes LLFF's poses before COLMAP's."""
    try:
        path, known_name = locate(source)
        with unpacked(path) as folder, warnings.catch_warnings():
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)  # we have our own limit
            warnings.filterwarnings("ignore", module="PIL.TiffImagePlugin")  # of damaged EXIF
            scene = assemble(path, read_listing(folder, plain), downscale, plain)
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
    """The plain reading of a scene's files, if a run has its views and not the usual reading's."""
    if record.plain_reading is False:
        return None
    if isinstance(source, Scene) and source.fingerprint == record.fingerprint:
        return None
    path = source.source if isinstance(source, Scene) else os.fspath(source)
    with suppress(NerfError):
        usual = read_scene(path, record.downscale)
        # A program may have edited the views since it loaded them, which is a real change.
        is_loaded = isinstance(source, Scene) and source.downscale == record.downscale
        is_edited = is_loaded and source.fingerprint != usual.fingerprint  # type: ignore[union-attr]
        if is_edited or usual.fingerprint == record.fingerprint:
            return None
    with suppress(NerfError):
        if read_scene(path, record.downscale, plain=True).fingerprint == record.fingerprint:
            wanted = source.downscale if isinstance(source, Scene) else downscale
            return read_scene(path, wanted or record.downscale, plain=True)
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


@contextmanager
def unpacked(path: Path) -> Iterator[Path]:
    """The path itself, or for a zip a folder that lasts as long as the `with` block."""
    if path.is_dir() or path.suffix.lower() != ".zip":
        yield path
        return
    with TemporaryDirectory(prefix="nerf-scene-") as folder:
        unpack(path, Path(folder))
        try:
            yield Path(folder)
        except NerfError as error:
            raise NerfError(str(error).replace(folder, str(path))) from error


def assemble(path: Path, listing: Listing, downscale: int | None, plain: bool) -> Scene:
    limits.check(path, len(listing.frames), limits.VIEWS, "views")
    frames = with_test_views(path, listing.frames)
    if any(frame.camera.lens for frame in frames):  # a batch of rays mixes all the cameras
        frames = [
            replace(f, camera=replace(f.camera, lens=f.camera.lens or Lens())) for f in frames
        ]

    headers = {frame: checked_header(frame) for frame in frames}
    stored = [header.size for header in headers.values()]
    downscale, notes = choose_downscale(stored, listing.shrunk, downscale)
    sizes = [(w * listing.shrunk // downscale, h * listing.shrunk // downscale) for w, h in stored]
    if min(map(min, sizes)) < 1:
        raise NerfError(f"downscale {downscale} leaves no pixels of the images in {path}.")
    pixels = sum(width * height for width, height in sizes)
    limits.check(f"At downscale {downscale}, {path}", pixels, limits.PIXELS_PER_SCENE, "pixels")

    profiles = [None if plain else header.profile for header in headers.values()]
    # A grey picture's profile has no colours to correct.
    is_odd = [bool(icc) and icc[16:20] != b"GRAY" and not to_srgb(icc) for icc in profiles]  # type: ignore[index]
    if odd := [frame.name for frame in compress(frames, is_odd)]:
        notes.append(
            f"These pictures' colour profiles can't be used, so they are read as sRGB: {some(odd)}."
        )
    with ThreadPoolExecutor(limits.threads(max(w * h for w, h in stored))) as pool:
        views = list(pool.map(read_view, frames, sizes, profiles))
    train, val, test = (
        tuple(view for view, frame in zip(views, frames, strict=True) if frame.split == split)
        for split in ("train", "val", "test")
    )
    if all(view.mask is not None and not view.mask.any() for view in train):
        raise NerfError(f"The masks in {path} leave no pixel to train on. Black means ignore.")

    backdrop = listing.background or plain_background(train)
    turns = [header.turns for frame, header in headers.items() if frame.split == "train"]
    positions = listing.points.positions if listing.points else None
    points = training_points(listing.points, frames) if listing.points else None
    if positions is not None and len(positions) and not points:
        notes.append("The points are not used: none has a place that two training views agree on.")
    is_inner_file = path.is_file() and path.suffix.lower() not in (".zip", ".npz")
    return Scene(
        name=path.parent.name if is_inner_file else path.name if path.is_dir() else path.stem,
        source=str(path),
        format=listing.format,
        downscale=downscale,
        train=train,
        val=val,
        test=test,
        background=backdrop or WHITE,
        bounds=find_bounds(upright(train, turns), backdrop, positions, listing.nearest),
        notes=(*listing.notes, *notes, *diagnose(train)),
        points=points,
    )


def training_points(points: Points, frames: list[Frame]) -> Points | None:
    """The points that training may use: a point's place is known once two views have seen it."""
    kept = np.all(np.abs(points.positions) < LARGEST_NUMBER, axis=-1)
    seen = points.seen
    if seen is not None:
        trains = np.array([frame.split == "train" for frame in frames] + [False])  # -1 doesn't
        point, frame = seen[trains[seen[:, 1]]].T
        # A track can name a view twice.
        point, frame = np.divmod(np.unique(point * len(frames) + frame), len(frames))
        kept &= np.bincount(point, minlength=len(kept)) >= 2
        seen = np.column_stack([np.cumsum(kept)[point], np.cumsum(trains)[frame]])[kept[point]] - 1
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
    return [f if i % HOLD_OUT_EVERY else replace(f, split="test") for i, f in enumerate(frames)]


def checked_header(frame: Frame) -> Header:
    """A picture may have been resized since its camera was calibrated, but not reshaped."""
    calibrated = frame.camera.width, frame.camera.height
    header = (
        read_header(frame.image, calibrated)
        if isinstance(frame.image, Path)
        else Header(calibrated)
    )
    if not same_shape(size := header.size, calibrated):
        cause = "Was it cropped, or is it from another camera?"
        if same_shape(size[::-1], calibrated):
            cause = (
                "One of them was turned by the EXIF orientation. Cameras must describe the pixels "
                "as stored: save the images the way the cameras see them."
            )
        raise NerfError(
            f"{frame.image} is {size[0]} x {size[1]}, but its camera is "
            f"{calibrated[0]} x {calibrated[1]}. {cause}"
        )
    return header


def choose_downscale(stored: list[Size], shrunk: int, asked: int | None) -> tuple[int, list[str]]:
    """The factor counts from the full size, even when only an images_N folder is at hand."""
    if asked is not None and 1 < asked < shrunk:
        return shrunk, [f"The largest images are in images_{shrunk}, so downscale is {shrunk}."]
    if asked is not None:
        return max(int(asked), shrunk), []
    long_side = max(map(max, stored))
    pixels = sum(width * height for width, height in stored)
    factor = -(-long_side // limits.DEFAULT_LONG_SIDE)
    while pixels > factor**2 * limits.DEFAULT_PIXELS_PER_SCENE:
        factor += 1
    factor = min(factor, *map(min, stored))  # a thin picture keeps a pixel across
    note = (
        f"This capture is large, so it is downscaled by {factor * shrunk}, to "
        f"{long_side // factor} pixels on the long side. Set downscale to choose."
    )
    return factor * shrunk, [note] if factor > 1 else []


def read_view(frame: Frame, size: Size, profile: bytes | None) -> View:
    image = read_image(frame.image, size)
    image = np.array(in_srgb(Image.fromarray(image), profile)) if profile else image
    mask = read_mask(frame.mask, size, white_is_used=frame.white_is_used) if frame.mask else None
    depth = read_depth(frame.depth, size) if frame.depth else None
    return View(frame.name, frame.camera.resized(*size), image, mask, depth)
