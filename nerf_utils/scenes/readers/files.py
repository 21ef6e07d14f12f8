"""Finds files by the names that other programs, on other machines, wrote down for them."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from ...errors import NerfError
from . import limits

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".tif", ".tiff", ".bmp")
HEIC_SUFFIXES = (".heic", ".heif")
PICTURE_SUFFIXES = IMAGE_SUFFIXES + HEIC_SUFFIXES
# Pictures that are not photos, by a word in their name or in their folder's.
BY_PRODUCTS = {
    "mask": "mask masks",
    "depth": "depth depths depthmap depthmaps disp disparity",
    "other": "normal normals confidence thumb thumbs thumbnail thumbnails preview previews",
}


def is_clutter(name: str) -> bool:
    """Hidden files, and what macOS adds to folders and archives."""
    return name.startswith(".") or name == "__MACOSX"


def children(folder: Path) -> list[Path]:
    """What a folder holds, in plain sort order. Nothing, if it is not a folder."""
    names = os.listdir(folder) if os.path.isdir(folder) else []
    return [folder / name for name in sorted(names) if not is_clutter(name)]


def folders_below(root: Path) -> list[Path]:
    """The folder and those inside it, the nearest first, without those of training runs."""
    folders = [root]
    for folder in folders:  # the list grows as it is walked
        depth = len(folder.parts) - len(root.parts)
        if len(folders) >= limits.FOLDERS or depth >= limits.FOLDER_DEPTH:
            break
        for path in filter(os.path.isdir, children(folder)):
            may_loop = path.is_symlink() and depth > 0
            is_run = os.path.exists(path / "run.json")
            if os.access(path, os.R_OK | os.X_OK) and not (may_loop or is_run):
                folders.append(path)
    return folders[: limits.FOLDERS]


def by_product(path: Path) -> str | None:
    """Which of the `BY_PRODUCTS` a relative path names. None for a photo."""
    words = set(re.findall("[a-z]+", str(path).lower()))
    return next((kind for kind, names in BY_PRODUCTS.items() if words & set(names.split())), None)


def in_any_case(path: Path) -> Path:
    """The path itself, unless it is absent and one that differs only in case is there."""
    if os.path.exists(path) or not os.path.isdir(path.parent):
        return path
    alike = [name for name in os.listdir(path.parent) if name.lower() == path.name.lower()]
    return path.with_name(min(alike, default=path.name))


def natural_order(name: str) -> list[str]:
    """A sort key that puts 2 before 10, and is the same however a name was spelled."""
    parts = re.split(r"(\d+)", loosely("/".join(split_path(name))))
    return [part.zfill(20) if part.isdigit() else part for part in parts]


def some(names: Sequence[object], count: int = 5) -> str:
    """The start of a list, for a message."""
    rest = f" and {len(names) - count} more" if len(names) > count else ""
    return ", ".join(map(str, names[:count])) + rest


def shrunken_copies(folder: Path) -> list[tuple[int, Path]]:
    """The folders such as images_2 and images_4 that are not empty, the largest pictures first."""
    matches = [(re.fullmatch(r"images_([1-9]\d?)", path.name), path) for path in children(folder)]
    return sorted((int(match[1]), path) for match, path in matches if match and children(path))


def loosely(name: str) -> str:
    """A name without what changes in transit: case, the encoding of accents, and spaces."""
    return unicodedata.normalize("NFC", name).casefold().replace(" ", "_")


def without_image_suffix(name: str, suffixes: Sequence[str] = PICTURE_SUFFIXES) -> str:
    stem, suffix = os.path.splitext(name)
    return stem if suffix.lower() in suffixes else name


def split_path(name: str) -> list[str]:
    """The parts of a path from any system. An absolute one starts with "/"."""
    parts = [part for part in re.split(r"[\\/]", name) if part not in ("", ".")]
    return ["/", *parts] if name.startswith("/") else parts


class Finder:
    """Looks names up. It lists each folder once, so that time grows in step with the files.

    `given` is the path that the user gave. `plain` is as `read_scene` takes it.
    """

    def __init__(self, given: Path, plain: bool = False) -> None:
        self.given = given
        self.plain = plain
        self.suffixes = IMAGE_SUFFIXES if plain else PICTURE_SUFFIXES
        self._folders: dict[Path, dict[str, list[Path]]] = {}

    def _key(self, name: str) -> str:
        return loosely(without_image_suffix(name, self.suffixes))

    def _similar(self, folder: Path, name: str) -> list[Path]:
        if folder not in self._folders:
            self._folders[folder] = defaultdict(list)
            for path in children(folder):
                self._folders[folder][self._key(path.name)].append(path)
        return self._folders[folder].get(self._key(name), [])

    def image(self, folder: Path, parts: Sequence[str]) -> Path | None:
        """The file of that very name, or else the only image that differs in case or extension."""
        if not parts:
            return None
        for part in parts[:-1]:
            if os.path.isdir(folder / part):
                folder /= part
            elif alike := self._similar(folder, part):
                folder = alike[0]
            else:
                return None
        name = parts[-1]
        if os.path.isfile(folder / name):
            return folder / name
        # Of several, prefer the one with the name's extension, and then one that is not HEIC.
        alike = [p for p in self._similar(folder, name) if p.suffix.lower() in self.suffixes]
        alike = [path for path in alike if loosely(path.name) == loosely(name)] or alike
        alike = [p for p in alike if p.suffix.lower() not in HEIC_SUFFIXES] or alike
        if len(alike) > 1:
            raise NerfError(f"{folder / name} could be any of {some([p.name for p in alike])}.")
        return alike[0] if alike else None

    def images(self, folder: Path, names: Sequence[str]) -> list[Path | None]:
        """Each name's file. Until some are found, another folder is dropped from every name."""
        paths = [split_path(name) for name in names]
        for skipped in range(min(max(map(len, paths), default=0), limits.PATH_PARTS)):
            found = [self.image(folder, parts[skipped:]) for parts in paths]
            if any(found):
                return found
        return [None] * len(names)

    def shrunken(self, folder: Path, names: Sequence[str]) -> tuple[list[Path | None], int]:
        """Each name's file in an images_N folder, and that N."""
        for factor, copies in shrunken_copies(folder):
            if any(found := self.images(copies, names)):
                return found, factor
        return [None] * len(names), 1
