"""Lists the files that were handed in, and looks into archives as if they were folders."""

import lzma
import os
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import mkstemp
from typing import IO, Any, NamedTuple

from ..lessons import read_notebook

Name = tuple[str, ...]  # the parts of a path within what was handed in
Files = dict[Name, Path]  # where each one's bytes are. An empty folder is listed too

# How the names begin of what Jupyter, editors and operating systems leave in a folder.
LITTER = (
    ".ipynb_checkpoints",
    ".virtual_documents",
    ".jupyter",
    ".history",
    ".git",
    ".venv",
    ".Trash",
    "._",
    "__MACOSX",
    "__pycache__",
    "site-packages",
    ".DS_Store",
    "Thumbs.db",
    "desktop.ini",
)
DEEPEST = 4  # archives within archives
# A small archive can unpack to fill a disk. One may grow by this factor, and by these bytes more.
GROWTH = 50
SPARE_BYTES = 200_000_000
UTF_8_FLAG = 0x800
# What a damaged archive raises. One with a password raises a RuntimeError.
UNREADABLE = (
    OSError,
    EOFError,
    ValueError,
    RuntimeError,
    zipfile.BadZipFile,
    tarfile.TarError,
    zlib.error,
    lzma.LZMAError,
)


class Member(NamedTuple):
    name: str
    size: int
    open: Callable[[], Any] | None  # None for a folder


def is_notebook(name: Name, path: Path) -> bool:
    """Browsers and course platforms rename files, so whatever reads as a notebook is one."""
    if not path.is_file():
        return False
    if name[-1].lower().endswith(".ipynb"):
        return True
    with suppress(OSError, ValueError), open(path, "rb") as file:
        return b"{" in file.read(16) and bool(read_notebook(path))
    return False


def is_archive(path: Path) -> bool:
    with suppress(*UNREADABLE):
        return path.is_file() and (zipfile.is_zipfile(path) or tarfile.is_tarfile(path))
    return False


def files_in(folder: Path, is_top: bool = True) -> Files:
    """Below the top, links are left out: a student's could lead to the teacher's files."""
    found: Files = {}
    for entry in sorted(folder.iterdir()):
        if entry.name.startswith(LITTER) or (entry.is_symlink() and not is_top):
            continue
        inside: Files = {}
        if entry.is_dir():
            with suppress(PermissionError):
                inside = files_in(entry, is_top=False)
        found |= under((entry.name,), inside) or {(entry.name,): entry}
    return found


def under(folder: Name, files: Files) -> Files:
    return {folder + name: path for name, path in files.items()}


def name_in_zip(info: zipfile.ZipInfo) -> str:
    """macOS writes names in UTF-8 without saying so, and Python reads them as code page 437."""
    if not info.flag_bits & UTF_8_FLAG:
        with suppress(UnicodeError):
            return info.filename.encode("cp437").decode()
    return info.filename


def members_of(path: Path) -> Iterator[Member]:
    # A tar file that holds a zip would pass for that zip, so it is asked about first.
    if tarfile.is_tarfile(path):
        with tarfile.open(path) as tar:
            for entry in tar:
                if entry.isfile():
                    yield Member(entry.name, entry.size, partial(tar.extractfile, entry))
    else:
        with zipfile.ZipFile(path) as archive:
            for info in archive.infolist():
                opener = None if info.is_dir() else partial(archive.open, info)
                yield Member(name_in_zip(info), info.file_size, opener)


class Unpacker:
    """Copies an archive's files to a scratch folder, under new names, so none can land outside."""

    def __init__(self, scratch: Path, archive: Path) -> None:
        self.scratch = scratch
        self.bytes_left = GROWTH * archive.stat().st_size + SPARE_BYTES

    def unpack(self, archive: Path, depth: int = 1) -> Files:
        """Raises one of UNREADABLE if it is damaged or too large."""
        files: Files = {}
        folders = []
        for member in members_of(archive):
            parts = member.name.replace("\\", "/").split("/")
            name = tuple(part for part in parts if part not in ("", ".", ".."))
            if not name or any(part.startswith(LITTER) for part in name):
                continue
            if member.open is None:
                folders.append(name)
                continue
            path = self.copy(member.open, member.size)
            files |= self.opened(name, path, depth + 1) if depth < DEEPEST else {name: path}
        filled = {name[:length] for name in files for length in range(len(name) + 1)}
        files |= {name: self.scratch for name in folders if name not in filled}
        return dict(sorted(files.items()))

    def copy(self, open_member: Callable[[], IO[bytes]], size: int) -> Path:
        if size > self.bytes_left:
            raise ValueError("it unpacks to far more than its own size")
        self.bytes_left -= size
        descriptor, path = mkstemp(dir=self.scratch)
        with os.fdopen(descriptor, "wb") as copy, open_member() as member:
            shutil.copyfileobj(member, copy)
        return Path(path)

    def opened(self, name: Name, path: Path, depth: int = 1) -> Files:
        """What is in a file, if it is an archive with a notebook. Otherwise the file itself."""
        if is_archive(path):
            with suppress(*UNREADABLE):
                inside = self.unpack(path, depth)
                if any(is_notebook(*file) for file in inside.items()):
                    return under(name, inside)
        return {name: path}


def with_archives_opened(files: Files, scratch: Path) -> Files:
    found: Files = {}
    for name, path in files.items():
        found |= Unpacker(scratch, path).opened(name, path) if path.is_file() else {name: path}
    return found
