"""A video along a camera path. Frames go to disk as they are made, so none is lost at the end."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from jaxtyping import ArrayLike
from PIL import GifImagePlugin, Image

from ..cameras import Camera
from ..errors import NerfError, NerfWarning
from ..rendering import Rendered
from ..runs.renderer import bands
from ..runs.run import Run
from ..storage import unused_name
from .depth import color_depth, depth_range
from .metrics import to_8_bit
from .mp4 import encode_mp4, find_ffmpeg
from .options import OnFrame


def pictures(
    run: Run, camera: Camera, looks: Sequence[Callable[[Rendered], ArrayLike]]
) -> list[Image.Image]:
    """What a camera sees, in 8 bits. A band at a time: a huge picture's floats would fill RAM."""
    images = [Image.new("RGB", (camera.width, camera.height)) for _ in looks]
    for rows, band in bands(camera):
        seen = run.render(band)
        for image, look in zip(images, looks, strict=True):
            image.paste(Image.fromarray(to_8_bit(look(seen))), (0, rows.start))
    return images


def render_frames(
    run: Run, path: list[Camera], depth: bool, callback: OnFrame | None
) -> Iterator[Image.Image]:
    limits = depth_range(run, path) if depth else None
    for done, camera in enumerate(path, start=1):
        yield from pictures(run, camera, [lambda s: color_depth(s, *limits) if limits else s.rgb])
        if callback:
            callback(done, len(path))


def write_gif(frames: Iterator[Image.Image], path: Path, fps: float) -> None:
    """A frame at a time, where Pillow's `save` would hold them all."""
    duration = 10 * max(round(100 / fps), 2)  # in hundredths. Browsers slow down a 0 or a 1.
    with open(path, "wb") as file:
        for frame in map(lambda rgb: rgb.quantize(256, Image.Quantize.MEDIANCUT), frames):
            if not file.tell():
                file.writelines(GifImagePlugin.getheader(frame, info={"loop": 0})[0])
            options = {"duration": duration, "include_color_table": True}
            file.writelines(GifImagePlugin.getdata(frame, (0, 0), **options))
        file.write(b";")


def write_video(frames: Iterator[Image.Image], draft: Path, out: Path, fps: float) -> Path:
    """Returns `out`, or a new folder of PNG frames beside it if there is no ffmpeg."""
    if draft.suffix == ".gif":
        write_gif(frames, draft, fps)
        return draft.replace(out)
    folder, ffmpeg = draft.parent / "frames", find_ffmpeg()
    folder.mkdir()
    for index, frame in enumerate(frames):
        frame.save(folder / f"{index:05}.png", compress_level=1)
        frame.close()
    problem = encode_mp4(ffmpeg, folder, draft, fps, frame.size) if ffmpeg else "there is no ffmpeg"
    if not problem:
        return draft.replace(out)

    kept = folder.rename(unused_name(out.with_name(f"{out.stem}-frames")))
    older = " The file that is there is an older one." if out.exists() else ""
    message = f"{out} was not written: {problem}.{older} The frames are in {kept}"
    if ffmpeg:
        raise NerfError(message)
    advice = "Run python -m pip install imageio-ffmpeg, or ask for a .gif, which needs nothing"
    warnings.warn(f"{message}. {advice}", NerfWarning, stacklevel=4)
    return kept
