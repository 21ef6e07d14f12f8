"""COLMAP's sparse models, in text and binary.

Its poses are world-to-camera, and its cameras have x right, y down and z forward.
"""

import os
import re
import struct
from array import array
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy.spatial.transform import Rotation

from ...core.cameras import Camera
from ...core.lenses import Lens
from ...errors import NerfError
from ..scene import Points
from . import limits
from .files import Finder, children, in_any_case, natural_order, split_path
from .image_search import search
from .listing import (
    GREY,
    LARGEST_NUMBER,
    Frame,
    Listing,
    absent_images,
    checked_camera,
    optional_points,
)
from .ply import read_ply

# In the order of their numbers in binary files, with their parameters if we support them.
MODELS = {
    "SIMPLE_PINHOLE": "f cx cy",
    "PINHOLE": "fx fy cx cy",
    "SIMPLE_RADIAL": "f cx cy k1",
    "RADIAL": "f cx cy k1 k2",
    "OPENCV": "fx fy cx cy k1 k2 p1 p2",
    "OPENCV_FISHEYE": "fx fy cx cy k1 k2 k3 k4",
    "FULL_OPENCV": "fx fy cx cy k1 k2 p1 p2 k3 d1 d2 d3",
    "FOV": None,
    "SIMPLE_RADIAL_FISHEYE": "f cx cy k1",
    "RADIAL_FISHEYE": "f cx cy k1 k2",
    "THIN_PRISM_FISHEYE": None,
    "RAD_TAN_THIN_PRISM_FISHEYE": None,
    "SIMPLE_DIVISION": None,
    "DIVISION": None,
    "SIMPLE_FISHEYE": "f cx cy",
    "FISHEYE": "fx fy cx cy",
    "EUCM": None,
    "EQUIRECTANGULAR": None,
}
STAGES = ("distorted", "sfm", "model", "reconstruction")  # these folders are inside a project
NUMBER = re.compile(r"[-+.\d]+(?:[eE][-+]?\d+)?")
T = TypeVar("T")


class Calibration(NamedTuple):
    model: str
    size: tuple[int, int]
    parameters: Sequence[float]


class PosedImage(NamedTuple):
    name: str
    camera_from_world: Sequence[float]  # a quaternion, w first, and a translation
    camera_id: int
    image_id: int | None  # by which the points' tracks name it


def unsupported(where: object, model: str) -> NerfError:
    return NerfError(
        f"{where}: the lens model {model} is not supported. Convert the images to a pinhole, "
        "radial, OPENCV or OPENCV_FISHEYE lens, or run `nerf-utils poses` on them."
    )


def parameter_names(where: object, model: str) -> list[str]:
    if not (names := MODELS.get(model)):
        raise unsupported(where, model)
    return names.split()


def to_camera(where: str, image: PosedImage, calibration: Calibration) -> Camera:
    model, size, parameters = calibration
    names = parameter_names(where, model)
    if len(names) != len(parameters):
        raise NerfError(f"{where}: {model} has {len(names)} parameters, not {len(parameters)}.")
    values: dict[str, Any] = dict(zip(names, parameters, strict=True))
    distortion = {name: values[name] for name in Lens._fields if name in values}
    lens = Lens(**distortion, fisheye="FISHEYE" in model)
    focal = [values["f"]] * 2 if "f" in values else [values["fx"], values["fy"]]

    w, x, y, z, *translation = image.camera_from_world
    is_finite = np.all(np.abs(image.camera_from_world) < LARGEST_NUMBER)
    if not is_finite or np.hypot.reduce([w, x, y, z]) <= 1e-6:
        raise NerfError(f"{where}: the pose holds NaN or a huge number, or has no rotation.")
    axes = Rotation.from_quat([x, y, z, w]).as_matrix().T
    pose = np.column_stack([axes * [1, -1, -1], -axes @ translation])
    return checked_camera(where, pose, size, focal, (values["cx"], values["cy"]), lens)


class Binary:
    """Reads a file front to back: little-endian, with the same sizes on every system."""

    def __init__(self, path: Path) -> None:
        self.data = path.read_bytes()
        self.offset = 0

    def read(self, layout: str) -> tuple[Any, ...]:
        values = struct.unpack_from(f"<{layout}", self.data, self.offset)
        self.offset += struct.calcsize(f"<{layout}")
        return values

    def name(self) -> str:
        start = self.offset
        self.offset = self.data.index(0, self.offset) + 1
        return self.data[start : self.offset - 1].decode()

    def items(self, item_bytes: int) -> bytes:
        """A count, and then so many items."""
        (count,) = self.read("Q")
        start = self.offset
        self.offset += count * item_bytes
        if self.offset > len(self.data):
            raise ValueError("it ends early")
        return self.data[start : self.offset]

    def records(self) -> range:
        return range(self.read("Q")[0])


def text_lines(path: Path) -> Iterator[str]:
    lines = map(str.strip, path.read_text(encoding="utf-8-sig").split("\n"))
    return (line for line in lines if not line.startswith("#"))


def whole(text: str) -> int:
    """Scripts that write these files often give 3 as 3.0."""
    if not float(text).is_integer():
        raise ValueError(f"{text} should be a whole number")
    return int(float(text))


def is_keypoints(line: str) -> bool:
    """Triples of numbers. An image's line has ten entries, or more if its name has spaces."""
    entries = line.split()
    return len(entries) % 3 == 0 and all(map(NUMBER.fullmatch, entries[9:12] or entries))


def read_calibrations(path: Path) -> Iterator[tuple[int, Calibration]]:
    if path.suffix.lower() == ".txt":
        for number, model, width, height, *rest in map(str.split, filter(None, text_lines(path))):
            size = int(float(width)), int(float(height))
            yield whole(number), Calibration(model.upper(), size, [float(value) for value in rest])
        return
    file = Binary(path)
    for _ in file.records():
        number, kind, width, height = file.read("IiQQ")
        model = dict(enumerate(MODELS)).get(kind, f"number {kind}")
        parameters = file.read(f"{len(parameter_names(path, model))}d")
        yield number, Calibration(model, (width, height), parameters)


def read_posed_images(path: Path) -> Iterator[PosedImage]:
    if path.suffix.lower() == ".txt":
        # Each image has a second line, of keypoints, which may be empty or even have been removed.
        for line in filter(None, text_lines(path)):
            if not is_keypoints(line):
                first, *entries, camera_id, name = line.split(maxsplit=9)
                if len(entries) != 7:
                    raise ValueError(f"the line {line[:80]!r} should have 10 entries")
                image_id = whole(first) if re.fullmatch(r"\d+(\.0*)?", first) else None
                yield PosedImage(name, list(map(float, entries)), whole(camera_id), image_id)
        return
    file = Binary(path)
    for _ in file.records():
        image_id, *pose, camera_id = file.read("I7dI")
        yield PosedImage(file.name(), pose, camera_id, image_id)
        file.items(24)  # skip the keypoints


def point_records(path: Path) -> Iterator[tuple[Sequence[float], list[int]]]:
    """Each point's position and colour, and its track: the numbers of the images that saw it."""
    if path.suffix.lower() == ".txt":
        for entries in map(str.split, filter(None, text_lines(path))):
            color = [str(GREY)] * 3 if len(entries) == 4 else entries[4:7]
            x, y, z, red, green, blue = map(float, entries[1:4] + color)
            yield (x, y, z, red, green, blue), [whole(entry) for entry in entries[8::2]]
        return
    file = Binary(path)
    for _ in file.records():
        values = file.read("Q3d3Bd")[1:7]  # without the point's id and error
        yield values, [number for number, _ in struct.iter_unpack("<II", file.items(8))]


def read_points(path: Path, frame_of: dict[int | None, int]) -> Points:
    rows = array("d")
    lengths = array("q")
    frames = array("q")
    for values, track in point_records(path):
        rows.extend(values)
        lengths.append(len(track))
        frames.extend(frame_of.get(number, -1) for number in track)
        limits.check(path, len(lengths), limits.POINTS, "points")
    positions, colors = np.hsplit(np.reshape(rows, (-1, 6)), 2)
    seen = np.column_stack([np.repeat(np.arange(len(lengths)), lengths), frames])
    colors = np.nan_to_num(colors).clip(0, 255).astype(np.uint8)
    return Points(positions, colors, seen if frames else None)


def model_file(model: Path, stem: str) -> Path:
    """Binary wins where there are both."""
    binary = in_any_case(model / f"{stem}.bin")
    return binary if os.path.isfile(binary) else in_any_case(model / f"{stem}.txt")


def read(reader: Callable[[Path], Iterator[T]], path: Path) -> list[T]:
    try:
        return list(reader(path))
    except (OSError, ValueError, OverflowError, struct.error) as error:
        raise NerfError(f"Can't read {path}, which may be damaged or cut short: {error}") from error


def models_in(folder: Path) -> list[Path]:
    """`folder` may be a project, its sparse folder, or a model itself."""
    parents = [folder, folder / "sparse", folder / "colmap" / "sparse"]
    numbered = [child for parent in parents for child in children(parent) if child.name.isdigit()]
    return [model for model in parents + numbered if os.path.isfile(model_file(model, "cameras"))]


def find_images(
    model: Path, names: list[str], finder: Finder
) -> tuple[Path, list[Path | None], int]:
    """The project's folder, each name's file, and by what factor those were shrunk."""
    for project in [model, *model.parents][:4]:  # up through colmap/sparse/0
        for folder in (project / "images", project):
            if any(found := finder.images(folder, names)):
                return project, found, 1
        found, shrunk = finder.shrunken(project, names)
        if any(found):
            return project, found, shrunk
        if project.name not in ("sparse", "colmap") and not project.name.isdigit():
            break
    return project, found, 1


def read_colmap(folder: Path, finder: Finder) -> Listing:
    images_of = {
        model: read(read_posed_images, model_file(model, "images")) for model in models_in(folder)
    }
    model = max(images_of, key=lambda model: len(images_of[model]))
    images = sorted(images_of[model], key=lambda image: natural_order(image.name))
    limits.check(model, len(images), limits.VIEWS, "views")
    calibrations = dict(read(read_calibrations, model_file(model, "cameras")))

    names = [image.name for image in images]
    project, files, shrunk = find_images(model, names, finder)
    if not any(files):
        # Look no higher than the user's folder, or the images might be another scene's.
        if finder.given in project.parents:
            project = finder.given
        elif project.name.lower() in STAGES:
            project = project.parent
        files = search(project, names, [c.size for c in calibrations.values()], finder)
    notes = absent_images(model_file(model, "images"), project / "images", names, files)
    if len(images_of) > 1:
        used = model.relative_to(folder).as_posix()
        notes.append(f"Of {len(images_of)} COLMAP models, {used} has the most images, and is used.")

    frames = list[Frame]()
    frame_of = {}
    for image, file in zip(images, files, strict=True):
        where = f"{model}, {image.name}"
        if image.camera_id not in calibrations:
            raise NerfError(f"{where}: there is no camera {image.camera_id} in the cameras file.")
        if file:
            camera = to_camera(where, image, calibrations[image.camera_id])
            masks = (["masks", *split_path(image.name + suffix)] for suffix in (".png", ""))
            mask = next(filter(None, (finder.image(project, parts) for parts in masks)), None)
            frame_of[image.image_id] = len(frames)
            frames.append(Frame("/".join(split_path(image.name)), camera, file, mask=mask))
    points = None
    problems = list[str]()
    if (path := model_file(model, "points3D")).is_file():
        points, problems = optional_points(partial(read_points, frame_of=frame_of), path)
    elif (path := in_any_case(model / "points3D.ply")).is_file():
        points, problems = optional_points(read_ply, path)
    stems = ("images", "points3d")  # with any extension: Gaussian splatting adds a points3D.ply
    known = [file for each in images_of for file in children(each) if file.stem.lower() in stems]
    return Listing("COLMAP", project, frames, notes + problems, shrunk, points, files=known)
