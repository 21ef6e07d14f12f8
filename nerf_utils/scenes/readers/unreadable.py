"""Files that we can't read but can recognise, and what to tell their owner."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from .files import children, folders_below, some

LFS_POINTER = b"version https://git-lfs"
LFS_ADVICE = "Install Git LFS and run `git lfs pull`, or download the files themselves."
# Each program's files: a pattern for the name, and some bytes near the start.
PROGRAMS = {
    "Agisoft Metashape": {"*.psx": b"", "*.psz": b"", "*.xml": b"<chunk"},
    "RealityScan (RealityCapture)": {
        "*.r[cs]proj": b"",
        "*.csv": b"name,x,y,",
        "*.xmp": b"capturingreality",
    },
    "Meshroom": {"*.mg": b"", "*.sfm": b""},
    "OpenMVG": {"sfm_data*": b""},
    "OpenSfM (OpenDroneMap)": {"reconstruction*.json": b""},
    "VisualSfM": {"*.nvm": b""},
    "Bundler": {"*.out": b"Bundle file"},
    "Pix4D": {"*.p4[dm]": b"", "*calibrated_camera_parameters.txt": b""},
    "3DF Zephyr": {"*.zep": b""},
    "iTwin Capture (ContextCapture)": {"*.xml": b"<BlocksExchange"},
}
TO_COLMAP = {
    "Agisoft Metashape": "In it, choose File, Export, Export Cameras, and the type COLMAP",
    "RealityScan (RealityCapture)": "In it, export the Registration in COLMAP's format",
    "OpenMVG": "Convert them with openMVG_main_openMVG2Colmap",
    "OpenSfM (OpenDroneMap)": "Convert them with `opensfm export_colmap`",
}


def first_bytes(file: Path) -> bytes:
    with suppress(OSError), open(file, "rb") as opened:
        return opened.read(2048)
    return b""


def files_in(path: Path) -> Iterator[Path]:
    found = [path, *(child for folder in folders_below(path) for child in children(folder))]
    return (file for file in found if file.is_file())


def lfs_message(path: Path) -> str | None:
    """A clone that was made without Git LFS has three lines of text in the place of each file."""
    names = [file.name for file in files_in(path) if first_bytes(file).startswith(LFS_POINTER)]
    if not names:
        return None
    return f"Git LFS has left a pointer in the place of {some(names, 3)}. {LFS_ADVICE}"


def is_from(file: Path, signs: dict[str, bytes]) -> bool:
    name = Path(file.name.lower())
    return any(name.match(pattern) and sign in first_bytes(file) for pattern, sign in signs.items())


def other_program_message(path: Path) -> str | None:
    for file in files_in(path):
        for program, signs in PROGRAMS.items():
            if is_from(file, signs):
                how = TO_COLMAP.get(program, "Export them in COLMAP's format, if it can do that")
                return (
                    f"{file} holds cameras from {program}, whose format we don't read. {how}, "
                    "and load that COLMAP model with the photos beside it. Or run `nerf-utils "
                    "poses` on the photos."
                )
    return None
