"""A video along a camera path. Frames go to disk as they are made, so none is lost at the end."""

import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from PIL import GifImagePlugin, Image

from ...errors import NerfError, warn
from ...files.ownership import writing_file
from ...files.storage import scratch_beside, unused_name
from ...runs.run import Run
from ...scenes.readers.files import some
from ..frames import render_frames, video_look, video_path
from ..options import OnFrame, Video

# Players want H.264 with colour at half resolution, which needs even sizes. So repeat the last row
# or column, where scaling would stretch the picture.
TO_EVEN = "pad=ceil(iw/2)*2:ceil(ih/2)*2,fillborders=right={}:bottom={}:mode=smear,"
TO_YUV = "scale=out_color_matrix=bt709,format="
ENCODINGS = {
    ".mp4": ("-c:v", "libx264", "-crf", "22", "-movflags", "+faststart"),
    ".webm": ("-c:v", "libvpx-vp9", "-crf", "28", "-b:v", "0", "-cpu-used", "4"),
}
# The encoder usually holds some fifty frames. For pictures over LARGE pixels it holds two or three.
LARGE = 1920 * 1200
LOW_MEMORY = {
    ".mp4": ("-threads", "1", "-preset", "ultrafast", "-tune", "zerolatency"),
    ".webm": ("-threads", "1", "-lag-in-frames", "0"),
}
CLEAR = 255  # the entry of a GIF's palette that stands for a transparent pixel


def with_clear_pixels(picture: Image.Image) -> Image.Image:
    """A GIF's pixel is opaque or transparent, and nothing between."""
    is_clear = picture.getchannel("A").point(lambda alpha: 255 * (alpha < 128))
    rgb = picture.convert("RGB")
    rgb.paste("black", mask=is_clear)  # so that those take up only one colour
    frame = rgb.quantize(CLEAR, Image.Quantize.MEDIANCUT)
    frame.putpalette(bytes(frame.getpalette() or []).ljust(3 * 256, b"\0"))
    frame.paste(CLEAR, mask=is_clear)
    return frame


def write_gif(frames: Iterator[Image.Image], path: Path, fps: float) -> None:
    """A frame at a time, where Pillow's `save` would hold them all."""
    duration = 10 * max(round(100 / fps), 2)  # in milliseconds. Browsers slow down any under 20
    with open(path, "wb") as file:
        for picture in frames:
            options = {"duration": duration, "include_color_table": True}
            if picture.mode == "RGBA":
                frame = with_clear_pixels(picture)
                options |= {"transparency": CLEAR, "disposal": 2}  # which wipes the last frame
            else:
                frame = picture.quantize(256, Image.Quantize.MEDIANCUT)
            if not file.tell():
                file.writelines(GifImagePlugin.getheader(frame, info={"loop": 0})[0])
            file.writelines(GifImagePlugin.getdata(frame, (0, 0), **options))
        file.write(b";")


def write_video(run: Run, options: Video, out: Path, callback: OnFrame | None, force: bool) -> Path:
    """Returns `out`, or a new folder of PNG frames beside it if there is no ffmpeg."""
    if options.arrays:
        raise NerfError(f"Arrays are saved beside numbered frames. Give a folder as out, not {out}")
    if options.is_transparent and out.suffix.lower() == ".mp4":
        raise NerfError("An MP4 can't be transparent. Ask for a .webm, a .gif or a folder")
    path = video_path(run, options)
    if len(sizes := {f"{camera.width} x {camera.height}" for camera in path}) > 1:
        raise NerfError(
            f"The cameras in {options.cameras} have different sizes: {some(sorted(sizes))}. "
            "Give a width and a height, or a folder as out"
        )
    frames = render_frames(run, path, [video_look(run, options, path)], callback)
    with writing_file(out, force) as draft, scratch_beside(out) as scratch:
        if out.suffix.lower() == ".gif":
            write_gif(frames, draft, options.fps)
            return out
        folder = scratch / "frames"
        ffmpeg = find_ffmpeg()
        folder.mkdir()
        for index, frame in enumerate(frames):
            frame.save(folder / f"{index:05}.png", compress_level=1)
            frame.close()
        problem = "there is no ffmpeg"
        if ffmpeg:
            problem = encode(ffmpeg, folder, options, out.suffix.lower(), frame.size)
        if not problem:
            (scratch / f"draft{out.suffix.lower()}").rename(draft)
            return out
        kept = folder.rename(unused_name(out.with_name(f"{out.stem}-frames")))

    older = " The file that is there is an older one." if out.exists() else ""
    message = f"{out} was not written: {problem}.{older} The frames are in {kept}"
    if ffmpeg:
        raise NerfError(message)
    advice = "Run python -m pip install imageio-ffmpeg, or ask for a .gif, which needs nothing"
    warn(f"{message}. {advice}", stacklevel=4)
    return kept


def find_ffmpeg() -> str | None:
    try:
        import imageio_ffmpeg

        return imageio_ffmpeg.get_ffmpeg_exe()
    except (ImportError, RuntimeError):
        return shutil.which("ffmpeg")


def encode(ffmpeg: str, folder: Path, options: Video, suffix: str, size: tuple[int, int]) -> str:
    """Make draft.mp4 or draft.webm, beside a folder of PNGs. Returns what went wrong, or ""."""
    odd = size[0] % 2, size[1] % 2
    filters = TO_YUV + ("yuva420p" if options.is_transparent else "yuv420p")
    filters = TO_EVEN.format(*odd) + filters if any(odd) else filters
    # ffmpeg gives a meaning to % and : in a path, so it never sees the user's.
    command = [ffmpeg, "-nostdin", "-v", "error", "-threads", "1", "-framerate", str(options.fps)]
    command += ["-i", "%05d.png", "-vf", filters, "-colorspace", "bt709", *ENCODINGS[suffix]]
    if size[0] * size[1] > LARGE:
        command += LOW_MEMORY[suffix]
    command += [f"../draft{suffix}"]
    try:
        done = subprocess.run(command, cwd=folder, capture_output=True)
    except OSError as error:
        return f"ffmpeg failed ({error.strerror})"
    said = " ".join(done.stderr.decode(errors="replace").split())
    # Some versions of ffmpeg exit with 0 when the disk fills up, and only say so.
    if done.returncode or re.search("Error (writing|closing)|No space left", said):
        return f"ffmpeg failed ({said[-300:] or f'exit status {done.returncode}'})"
    return ""
