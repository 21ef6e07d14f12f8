"""From a folder of numbered PNG frames to an MP4, through ffmpeg."""

import re
import shutil
import subprocess
from pathlib import Path

# Players want H.264 with colour at half resolution, which needs even sizes. So repeat the last row
# or column, where scaling would stretch the picture.
TO_EVEN = "pad=ceil(iw/2)*2:ceil(ih/2)*2,fillborders=right={}:bottom={}:mode=smear,"
TO_YUV = "scale=out_color_matrix=bt709,format=yuv420p"
ENCODING = ("-c:v", "libx264", "-crf", "22", "-colorspace", "bt709")
# The encoder holds some fifty frames, to plan ahead. Past LARGE pixels it is told to hold two or
# three, and past HUGE it is given one at a time.
LARGE, HUGE = 1920 * 1200, 20_000_000
FRUGAL = ("-threads", "1", "-preset", "ultrafast", "-tune", "zerolatency")


def find_ffmpeg() -> str | None:
    try:
        import imageio_ffmpeg

        return imageio_ffmpeg.get_ffmpeg_exe()
    except (ImportError, RuntimeError):
        return shutil.which("ffmpeg")


def encode_mp4(ffmpeg: str, folder: Path, draft: Path, fps: float, size: tuple[int, int]) -> str:
    """Returns what went wrong, if anything did. `draft` lies beside `folder`."""

    def run(*arguments: str) -> bytes:
        # Relative names of our own: to ffmpeg, a % or a : in the user's would mean something.
        command = [ffmpeg, "-nostdin", "-v", "error", "-threads", "1", *arguments]
        done = subprocess.run(command, cwd=folder, capture_output=True)
        said = " ".join(done.stderr.decode(errors="replace").split())
        # Some versions of ffmpeg exit with 0 when the disk fills up, and only say so.
        if done.returncode or re.search("Error (writing|closing)|No space left", said):
            raise OSError(said[-300:] or f"exit status {done.returncode}")
        return done.stdout

    odd, pixels = (size[0] % 2, size[1] % 2), size[0] * size[1]
    encoding = ["-vf", TO_EVEN.format(*odd) * any(odd) + TO_YUV, *ENCODING]
    encoding += FRUGAL if pixels > LARGE else ()
    target = "-movflags", "+faststart", f"../{draft.name}"
    try:
        if pixels <= HUGE:
            run("-framerate", str(fps), "-i", "%05d.png", *encoding, *target)
            return ""
        with open(draft.with_name("frames.h264"), "wb") as stream:
            for frame in sorted(folder.iterdir()):
                stream.write(run("-r", str(fps), "-i", frame.name, *encoding, "-f", "h264", "-"))
        run("-r", str(fps), "-i", "../frames.h264", "-c", "copy", *target)
    except OSError as error:
        return f"ffmpeg failed ({error.strerror or error})"
    return ""
