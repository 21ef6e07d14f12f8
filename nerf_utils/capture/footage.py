"""Picks the sharpest frame of each interval of a video."""

import logging
import os
from collections.abc import Generator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import UInt8
from PIL import Image
from scipy.ndimage import laplace

from ..errors import NerfError, import_extra
from ..scenes.readers.unreadable import lfs_message
from .photos import LONG_SIDE, Device, Photo, Progress, save
from .unsuitable import PANORAMA, is_panorama

JUDGED_AT = 640  # pixels on the long side
# Phones record high dynamic range by default. Read as ordinary video, it looks washed out.
HDR_CURVES = ("arib-std-b67", "smpte2084")
TONE_MAP = (
    "zscale=t=linear:npl=203,format=gbrpf32le,zscale=p=bt709,tonemap=mobius:param=0.6:desat=0,"
    "zscale=t=iec61966-2-1"
)


def fit_within(side: int) -> str:
    """An ffmpeg filter that makes pixels square, and shrinks but never enlarges."""
    return (
        f"scale='trunc(iw*sar*min(1,{side}/max(iw*sar,ih))/2)*2'"
        f":'trunc(ih*min(1,{side}/max(iw*sar,ih))/2)*2':flags=area"
    )


def decode(video: Path, filters: list[str], pixels: str, bits: int) -> Generator[Any, None, None]:
    """ffmpeg's description of the video, then its frames, upright, as bytes."""
    ffmpeg = import_extra("imageio_ffmpeg", "imageio-ffmpeg", "Reading a video")
    logging.getLogger("imageio_ffmpeg").setLevel(logging.ERROR)  # it warns of every resize
    # Otherwise it forks, which JAX dislikes.
    os.environ.setdefault("IMAGEIO_FFMPEG_NO_PREVENT_SIGINT", "1")
    # Retimed to one frame a second, so that a varying frame rate neither drops nor repeats any.
    options = ["-vf", ",".join([*filters, "setpts=N/TB"]), "-r", "1"]
    try:
        yield from ffmpeg.read_frames(video, pixels, output_params=options, bits_per_pixel=bits)
    except (OSError, RuntimeError) as error:
        reason = lfs_message(video) or str(error).strip().splitlines()[-1]
        raise NerfError(f"Can't read {video} as a video: {reason}") from error


def sharpness(grey: UInt8[np.ndarray, "h w"]) -> float:
    """Blur takes away second derivatives."""
    return float(laplace(grey.astype(np.float32)).var())


def choose(scores: list[float], thumbnails: list[np.ndarray], count: int) -> list[int]:
    """The best frame of each interval, unless the camera has not moved since the last choice."""
    chosen: list[int] = []
    for interval in np.array_split(np.arange(len(scores)), min(count, len(scores))):
        best = int(max(interval, key=scores.__getitem__))
        if not chosen or np.abs(thumbnails[best].astype(int) - thumbnails[chosen[-1]]).mean() > 1:
            chosen.append(best)
    return chosen


def any_of(frames: list[int]) -> str:
    """An ffmpeg expression. It is a balanced tree, because ffmpeg refuses a long chain."""
    if len(frames) == 1:
        return f"eq(n,{frames[0]})"
    return f"({any_of(frames[::2])}+{any_of(frames[1::2])})"


def copy_frames(video: Path, folder: Path, count: int, progress: Progress) -> list[Photo]:
    """Decodes twice: all the frames, small, to judge them, and then the chosen ones in full."""
    scores, thumbnails, panoramas = [], [], []
    with closing(decode(video, [fit_within(JUDGED_AT)], "gray", 8)) as frames:
        about = next(frames)
        expected = round(about["duration"] * about["fps"])
        for frame in frames:
            image = Image.frombytes("L", about["size"], frame)
            scores.append(sharpness(np.asarray(image)))
            thumbnails.append(np.asarray(image.resize((32, 32), Image.Resampling.BOX)))
            panoramas.append(is_panorama(image))
            progress("Judging frames", len(scores), max(expected, len(scores)))
    if not scores:
        raise NerfError(f"{video} has no frames.")
    if np.mean(panoramas) > 0.5:
        raise NerfError(f"{video} {PANORAMA}")

    chosen = choose(scores, thumbnails, count)
    filters = [f"select='{any_of(chosen)}'", fit_within(LONG_SIDE)]
    if any(curve in about.get("pix_fmt", "") for curve in HDR_CURVES):
        filters.append(TONE_MAP)
    photos = []
    with closing(decode(video, filters, "rgb24", 24)) as frames:
        size = next(frames)["size"]
        for number, frame in zip(chosen, frames, strict=False):
            name = f"frame_{number:05}.jpg"
            save(Image.frombytes("RGB", size, frame), folder / name)
            seconds = number / len(scores) * about["duration"]
            photos.append(Photo(f"the frame at {seconds:.1f} s", name, Device(size)))
            progress("Saving frames", len(photos), len(chosen))
    return photos
