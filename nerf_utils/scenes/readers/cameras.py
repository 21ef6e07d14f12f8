"""A file's cameras alone, as a path to render. Their pictures need not exist."""

import warnings
from collections import Counter
from contextlib import suppress
from pathlib import Path

from PIL import Image

from ...core.cameras import Camera
from ...errors import NerfError, os_errors, warn
from ..loading import checked_header, unpacked
from ..scene import SceneRecord
from .formats import read_listing
from .transforms import SPLITS, camera_entries, number, read_json, to_camera, to_lens


def read_cameras(path: Path, scene: SceneRecord) -> list[Camera]:
    """Cameras like the scene's photos are shrunk as those were. Any others keep their size."""
    with os_errors(f"Can't read the cameras in {path}"):
        path.stat()
        if path.suffix.lower() != ".json":
            return with_pictures(path, scene)
        if path.name.lower().startswith("transforms"):
            with suppress(NerfError):
                return with_pictures(path, scene)
        return as_listed(path, scene)


def with_pictures(path: Path, scene: SceneRecord) -> list[Camera]:
    """In the order, and at the size, that `load_scene` gives them."""
    with unpacked(path) as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore", Image.DecompressionBombWarning)
        listing = read_listing(folder, bool(scene.plain_reading))
        named = [split for split in SPLITS if path.name.lower() == f"transforms_{split}.json"]
        frames = [
            f for f in listing.frames if listing.format != "Blender" or f.split in (named or SPLITS)
        ]
        if not frames:
            raise NerfError(f"None of the pictures that {path} lists was found.")
        sizes = [[side * listing.shrunk for side in checked_header(f).size] for f in frames]
    if path.suffix.lower() == ".json" and (unused := len(read_json(path)["frames"]) - len(frames)):
        advice = "To render them all, rename the file to cameras.json"
        warn(f"{unused} of the cameras in {path} are left out, for want of a picture. {advice}")
    return [like_photos(f.camera.resized(*s), scene) for f, s in zip(frames, sizes, strict=True)]


def as_listed(path: Path, scene: SceneRecord) -> list[Camera]:
    """In the file's order. Blender's files give no size, and then it is that of the photos."""
    top = read_json(path, needs="transform_matrix")
    if not top["frames"]:
        raise NerfError(f"{path} lists no cameras.")
    (width, height), _ = Counter((c.width, c.height) for c in scene.cameras).most_common(1)[0]
    cameras = []
    for index, frame in enumerate(top["frames"]):
        where = f"{path}, frame {index}"
        entries = camera_entries(top, frame)
        scale = number(where, entries, "w", width * scene.downscale) / width
        scale = number(where, entries, "h", height * scale) / height
        entries = {"w": width * scale, "h": height * scale} | entries
        camera = to_camera(
            where, entries, path, 1, to_lens(where, entries, bool(scene.plain_reading))
        )
        cameras.append(like_photos(camera, scene))
    return cameras


def like_photos(camera: Camera, scene: SceneRecord) -> Camera:
    shrunk = camera.width // scene.downscale, camera.height // scene.downscale
    is_alike = any((photo.width, photo.height) == shrunk for photo in scene.cameras)
    return camera.resized(*shrunk) if is_alike else camera
