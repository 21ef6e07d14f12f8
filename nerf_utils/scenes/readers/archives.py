"""Zip files: checked for size, then unpacked into a folder that they cannot leave."""

import lzma
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import BadZipFile, ZipFile, ZipInfo

from ...errors import NerfError
from . import limits
from .files import PICTURE_SUFFIXES, is_clutter, split_path

SCENE_SUFFIXES = (*PICTURE_SUFFIXES, ".json", ".npy", ".npz", ".bin", ".txt", ".ply")
# What zipfile raises for a damaged, encrypted or exotic archive.
ZIP_ERRORS = (BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, RuntimeError, ValueError)
UTF8_FLAG = 0x800


def check_size(path: Path, members: list[ZipInfo]) -> None:
    """zipfile never gives more than the size that a member declares, so these sizes hold."""
    size = sum(member.file_size for member in members)
    limits.check(path, len(members), limits.UNPACKED_FILES, "files")
    plausible = max(limits.SWELLING_FROM_BYTES, limits.SWELLING * path.stat().st_size)
    limits.check(path, size, min(plausible, limits.UNPACKED_BYTES), "bytes when unpacked")


def member_name(member: ZipInfo) -> str:
    if not member.flag_bits & UTF8_FLAG:
        with suppress(UnicodeError):  # macOS writes UTF-8 names without saying so
            return member.filename.encode("cp437").decode()
    return member.filename


def unpack(path: Path, folder: Path) -> None:
    """Unpack the files that a scene can use. Links become plain files, so they lead nowhere."""
    try:
        with ZipFile(path) as archive:
            check_size(path, archive.infolist())
            for member in archive.infolist():
                name = member_name(member)
                parts = split_path(name)
                target = folder.joinpath(*parts)
                if ".." in parts or not target.is_relative_to(folder):
                    raise NerfError(f"{path} holds {name!r}, which points outside the archive.")
                if name.lower().endswith(SCENE_SUFFIXES) and not any(map(is_clutter, parts)):
                    target.parent.mkdir(parents=True, exist_ok=True)
                    with archive.open(member) as packed, target.open("wb") as file:
                        shutil.copyfileobj(packed, file)
    except ZIP_ERRORS as error:
        raise NerfError(f"Can't unpack {path}: {error}") from error


@contextmanager
def unpacked(path: Path) -> Iterator[Path]:
    """The path itself, or for a zip a folder that lasts as long as the `with` block."""
    if path.is_dir() or path.suffix.lower() != ".zip":
        yield path
        return
    with TemporaryDirectory(prefix="nerf-scene-") as folder:
        unpack(path, Path(folder))
        try:
            yield Path(folder)
        except NerfError as error:
            raise NerfError(str(error).replace(folder, str(path))) from error
