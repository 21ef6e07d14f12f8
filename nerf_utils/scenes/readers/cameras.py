"""A file's cameras alone, as a path to render. Their pictures need not exist."""

from collections import Counter
from contextlib import suppress
from pathlib import Path

from ...core.cameras import Camera
from ...errors import NerfError, os_errors, warn
from ..scene import SceneRecord
from .formats import BLENDER_FILES, open_listing
from .images import read_header
from .transforms import camera_entries, read_json, to_camera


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
    cameras = []
    with open_listing(path, bool(scene.plain_reading)) as listing:
        is_one_split = listing.format == "Blender" and path.name.lower() in BLENDER_FILES
        for frame in listing.frames:
            if not is_one_split or path.name.lower() == f"transforms_{frame.split}.json":
                camera = frame.camera
                width, height = read_header(frame.image, (camera.width, camera.height)).size
                cameras.append(camera.resized(width * listing.shrunk, height * listing.shrunk))
    if not cameras:
        raise NerfError(f"None of the pictures that {path} lists was found.")
    if path.suffix.lower() == ".json" and (unused := len(read_json(path)["frames"]) - len(cameras)):
        advice = "To render them all, rename the file to cameras.json"
        warn(f"{unused} of the cameras in {path} are left out, for want of a picture. {advice}")
    return [like_photos(camera, scene) for camera in cameras]


def as_listed(path: Path, scene: SceneRecord) -> list[Camera]:
    """In the file's order. Blender's files give no size, and then it is that of the photos."""
    top = read_json(path)
    if not top["frames"]:
        raise NerfError(f"{path} lists no cameras.")
    (width, height), _ = Counter((c.width, c.height) for c in scene.cameras).most_common(1)[0]
    full_size = width * scene.downscale, height * scene.downscale
    cameras = []
    for index, frame in enumerate(top["frames"]):
        entries = camera_entries(top, frame)
        camera = to_camera(f"{path}, frame {index}", entries, full_size, bool(scene.plain_reading))
        cameras.append(like_photos(camera, scene))
    return cameras


def like_photos(camera: Camera, scene: SceneRecord) -> Camera:
    shrunk = camera.width // scene.downscale, camera.height // scene.downscale
    is_alike = any((photo.width, photo.height) == shrunk for photo in scene.cameras)
    return camera.resized(*shrunk) if is_alike else camera
