"""A video along a camera path. Frames go to disk as they are made, so none is lost at the end."""

import itertools
import shutil
import subprocess
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from jaxtyping import UInt8
from PIL import Image

from ..cameras import Camera
from ..errors import NerfWarning
from ..runs.run import Run
from .depth import color_depth, depth_range
from .files import OnFrame
from .metrics import to_8_bit

# Players want H.264 with colour at half resolution, which needs even sizes. So repeat the last row
# or column, where scaling would stretch the picture.
FILTERS = (
    "pad=ceil(iw/2)*2:ceil(ih/2)*2,fillborders=right={}:bottom={}:mode=smear,"
    "scale=out_color_matrix=bt709,format=yuv420p"
)
ENCODING = ("-c:v", "libx264", "-crf", "22", "-colorspace", "bt709", "-movflags", "+faststart")


def render_frames(
    run: Run, path: list[Camera], depth: bool, callback: OnFrame | None
) -> Iterator[UInt8[np.ndarray, "height width 3"]]:
    limits = depth_range(run, path) if depth else None
    for done, camera in enumerate(path, start=1):
        seen = run.render(camera)
        yield to_8_bit(color_depth(seen, *limits) if limits else seen.rgb)
        if callback:
            callback(done, len(path))


def find_ffmpeg() -> str | None:
    try:
        import imageio_ffmpeg

        return imageio_ffmpeg.get_ffmpeg_exe()
    except (ImportError, RuntimeError):
        return shutil.which("ffmpeg")


def encode_mp4(folder: Path, draft: Path, fps: float, width: int, height: int) -> str | None:
    """Returns what went wrong, if anything did."""
    ffmpeg = find_ffmpeg()
    if ffmpeg is None:
        return "An MP4 needs ffmpeg"
    source = "-framerate", str(fps), "-i", "%05d.png"
    filters = "-vf", FILTERS.format(width % 2, height % 2)
    # Relative names of our own: to ffmpeg, a % or a : in the user's would mean something.
    command = [ffmpeg, "-nostdin", "-v", "error", *source, *filters, *ENCODING, f"../{draft.name}"]
    try:
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    except OSError as error:
        return f"Can't start {ffmpeg} ({error.strerror})"
    return f"{ffmpeg} failed ({done.stderr.strip()[-300:]})" if done.returncode else None


def encode_gif(folder: Path, draft: Path, fps: float) -> None:
    frames = (Image.open(path) for path in sorted(folder.iterdir()))
    hundredths = max(round(100 / fps), 2)  # a GIF's unit of time. Browsers slow down a 0 or a 1.
    next(frames).save(draft, save_all=True, append_images=frames, duration=10 * hundredths, loop=0)


def write_video(
    frames: Iterator[UInt8[np.ndarray, "height width 3"]], draft: Path, out: Path, fps: float
) -> Path:
    """Returns `out`, or a new folder of PNG frames beside it if they can't be encoded."""
    folder = draft.parent / "frames"
    folder.mkdir()
    for index, frame in enumerate(frames):
        Image.fromarray(frame).save(folder / f"{index:05}.png", compress_level=1)
    if draft.suffix == ".gif":
        encode_gif(folder, draft, fps)
    elif problem := encode_mp4(folder, draft, fps, frame.shape[1], frame.shape[0]):
        names = (f"{out.stem}-frames{f'-{n}' if n > 1 else ''}" for n in itertools.count(1))
        kept = next(path for path in map(out.with_name, names) if not path.exists())
        folder.rename(kept)
        advice = "Run python -m pip install imageio-ffmpeg, or ask for a .gif, which needs nothing"
        warnings.warn(
            f"{problem}, so the frames are in {kept}. {advice}", NerfWarning, stacklevel=4
        )
        return kept
    return draft.replace(out)
