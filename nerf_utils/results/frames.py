"""The frames of a video: which cameras, what each shows, and a folder of them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from jaxtyping import ArrayLike, Float
from PIL import Image

from ..core.cameras import Camera
from ..core.rendering import Rendered
from ..errors import NerfError
from ..files.ownership import Numbered, writing
from ..files.storage import full_path
from ..runs.renderer import bands
from ..runs.run import Run
from ..scenes.readers.cameras import read_cameras
from .depth import color_depth, depth_normals, depth_range
from .options import LARGEST, Frames, OnFrame, Video
from .paths import camera_path, framing, sized
from .scores.metrics import to_8_bit
from .subject import find_subject

Look = Callable[[Rendered], ArrayLike]  # what to show of a render: its colour, or its depth
NUMBERED = [Numbered(5 * "[0-9]" + end) for end in (".png", "-depth.npy", "-normals.npy")]


def video_path(run: Run, options: Video) -> list[Camera]:
    scene = run.scene
    size = (options.width, options.height)
    if options.cameras is None:
        loop = camera_path(scene.cameras, scene.bounds, options.frames, *size)
        if options.box == "subject":
            loop = framing(loop, find_subject(run))
        first, last = scene.times or (0, 0)
        times = np.linspace(first, last, len(loop)).tolist()
        return [replace(camera, time=time) for camera, time in zip(loop, times, strict=True)]
    path = [sized(c, *size) for c in read_cameras(full_path("cameras", options.cameras), scene)]
    if (longest := max(max(camera.width, camera.height) for camera in path)) > LARGEST:
        raise NerfError(
            f"{options.cameras} asks for frames {longest} pixels long, and the most is {LARGEST}. "
            "Give a smaller width or height"
        )
    # The page of a faraway scene saves its cameras about the local origin.
    positions = np.array([camera.position for camera in path])
    shift = np.zeros((4, 4))
    shift[:3, 3] = scene.bounds.origin_of(positions.min(axis=0), positions.max(axis=0))
    return [replace(camera, world_from_camera=camera.world_from_camera + shift) for camera in path]


def with_alpha(rgb: ArrayLike, seen: Rendered) -> Float[np.ndarray, "height width 4"]:
    """From a picture on black. Files hold a colour that is not yet multiplied by its alpha."""
    opacity = np.asarray(seen.opacity)[..., None]
    return np.dstack([np.asarray(rgb) / np.maximum(opacity, 1e-4), opacity])


def color_look(options: Frames) -> Look:
    return lambda seen: with_alpha(seen.rgb, seen) if options.is_transparent else seen.rgb


def video_look(run: Run, options: Video, path: list[Camera]) -> Look:
    if not options.depth:
        return color_look(options)
    limits = depth_range(run, path)
    behind = np.array(run.scene.background) if options.background else np.zeros(3)

    def look(seen: Rendered) -> ArrayLike:
        rgb = color_depth(seen, *limits) + (1 - np.asarray(seen.opacity))[..., None] * behind
        return with_alpha(rgb, seen) if options.is_transparent else rgb

    return look


def render_frames(
    run: Run, path: list[Camera], looks: Sequence[Look], callback: OnFrame | None
) -> Iterator[Image.Image]:
    """What each camera sees, in each of the looks in turn, in 8 bits."""
    for done, camera in enumerate(path, start=1):
        images: list[Image.Image] = []
        for rows, band in bands(camera):  # a huge picture's floats would fill RAM
            seen = run.render(band)
            parts = [Image.fromarray(to_8_bit(look(seen))) for look in looks]
            images = images or [Image.new(p.mode, (camera.width, camera.height)) for p in parts]
            for image, part in zip(images, parts, strict=True):
                image.paste(part, (0, rows.start))
        yield from images
        if callback:
            callback(done, len(path))


def write_frames(
    run: Run, options: Video, folder: Path, callback: OnFrame | None, force: bool
) -> None:
    """All the frames of an earlier export go, or they would play on as the end of this one."""
    path = video_path(run, options)
    with writing(folder, NUMBERED, force) as drafts:
        look = video_look(run, options, path)
        for index, camera in enumerate(path):
            seen = run.render(camera)
            stem = drafts / f"{index:05}"
            Image.fromarray(to_8_bit(look(seen))).save(f"{stem}.png")
            if options.arrays:
                np.save(f"{stem}-depth.npy", np.where(seen.opacity > 0.5, seen.depth, np.nan))
                np.save(f"{stem}-normals.npy", depth_normals(camera, seen))
            if callback:
                callback(index + 1, len(path))
