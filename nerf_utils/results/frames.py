"""The frames of a video: which cameras, what each shows, and a folder of them."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from jaxtyping import ArrayLike
from PIL import Image, PngImagePlugin

from ..cameras import Camera
from ..errors import NerfError
from ..rendering import Rendered
from ..runs.renderer import bands
from ..runs.run import Run
from ..scenes.files import some
from ..scenes.readers.cameras import read_cameras
from ..storage import full_path, scratch_beside
from .depth import color_depth, depth_normals, depth_range
from .metrics import to_8_bit
from .options import LARGEST, OnFrame, Video
from .paths import camera_path, sized

Look = Callable[[Rendered], ArrayLike]  # what to show of a render: its colour, or its depth
NUMBERED = re.compile(r"(\d{5})(\.png|-depth\.npy|-normals\.npy)")
SIGNATURE = "Software", "nerf_utils"  # in each PNG, so that nobody else's is ever replaced


def video_path(run: Run, options: Video) -> list[Camera]:
    scene, size = run.scene, (options.width, options.height)
    if options.cameras is None:
        return camera_path(scene.cameras, scene.bounds, options.frames, *size)
    path = [sized(c, *size) for c in read_cameras(full_path("cameras", options.cameras), scene)]
    if (longest := max(max(camera.width, camera.height) for camera in path)) > LARGEST:
        raise NerfError(
            f"{options.cameras} asks for frames {longest} pixels long, and the most is {LARGEST}. "
            "Give a smaller width or height"
        )
    return path


def video_look(run: Run, options: Video, path: list[Camera]) -> Look:
    limits = depth_range(run, path) if options.depth else None
    return lambda seen: color_depth(seen, *limits) if limits else seen.rgb


def render_frames(
    run: Run, path: list[Camera], looks: Sequence[Look], callback: OnFrame | None
) -> Iterator[Image.Image]:
    """What each camera sees, in each of the looks in turn, in 8 bits."""
    for done, camera in enumerate(path, start=1):
        images = [Image.new("RGB", (camera.width, camera.height)) for _ in looks]
        for rows, band in bands(camera):  # a huge picture's floats would fill RAM
            seen = run.render(band)
            for image, look in zip(images, looks, strict=True):
                image.paste(Image.fromarray(to_8_bit(look(seen))), (0, rows.start))
        yield from images
        if callback:
            callback(done, len(path))


def is_ours(frame: Path) -> bool:
    with suppress(OSError), Image.open(frame) as image:
        return SIGNATURE in image.info.items()
    return False


def older_frames(folder: Path) -> list[Path]:
    """The files of an earlier export, which a new one replaces: they would play on as its end."""
    named = {file: match for file in folder.glob("*") if (match := NUMBERED.fullmatch(file.name))}
    if others := [f.name for f, match in named.items() if not is_ours(folder / f"{match[1]}.png")]:
        raise NerfError(
            f"{folder} has numbered files that no export made: {some(sorted(others))}. "
            "Give another folder"
        )
    return list(named)


def write_frames(run: Run, options: Video, folder: Path, callback: OnFrame | None) -> None:
    run = run._cropped(options.box)
    path, signed = video_path(run, options), PngImagePlugin.PngInfo()
    signed.add_text(*SIGNATURE)
    with scratch_beside(folder / "00000.png") as scratch:
        older, look = older_frames(folder), video_look(run, options, path)
        for index, camera in enumerate(path):
            seen, stem = run.render(camera), scratch / f"{index:05}"
            Image.fromarray(to_8_bit(look(seen))).save(f"{stem}.png", pnginfo=signed)
            if options.arrays:
                np.save(f"{stem}-depth.npy", np.where(seen.opacity > 0.5, seen.depth, np.nan))
                np.save(f"{stem}-normals.npy", depth_normals(camera, seen))
            if callback:
                callback(index + 1, len(path))
        for file in older:
            file.unlink()
        for file in list(scratch.glob("[0-9]*")):
            file.replace(folder / file.name)
