"""transforms.json, in its three dialects: Blender, instant-ngp and nerfstudio."""

import json
import math
import os
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from typing import Any, get_args

import numpy as np

from ...core.cameras import Camera
from ...core.lenses import Lens
from ...errors import NerfError
from . import limits
from .colmap import MODELS, unsupported
from .files import Finder, in_any_case, natural_order, some, split_path, without_image_suffix
from .image_search import search
from .images import Size, image_size
from .listing import Frame, Listing, Split, absent_images, checked_camera, optional_points
from .ply import read_ply

Json = dict[str, Any]
SPLITS: tuple[Split, ...] = get_args(Split)
FOCAL_KEYS = ("x_fov", "y_fov", "fl_x", "fl_y", "camera_angle_x", "camera_angle_y")
DISTORTION_KEYS = ("k1", "k2", "k3", "k4", "p1", "p2")  # in the order of `distortion_params`
DENOMINATOR = {"k4": "d1", "k5": "d2", "k6": "d3"}  # of OpenCV's rational model
# What calibration programs call the terms of a lens, whether or not we have them.
LENS_TERM = re.compile(
    r"(k|p|b|s[xy]?)\d|tau_?[xy]|skew|xi|omega|dist(ortion|_?coef).*|rolling_shutter", re.I
)
CAMERA_KEYS = (*FOCAL_KEYS, *DISTORTION_KEYS, "k5", "k6", "cx", "cy", "w", "h", "distortion_params")
OTHER_LENSES = ("latlong", "equirectangular", "orthographic", "ftheta_p0")
NERFSTUDIO_KEYS = ("camera_model", "applied_transform", "ply_file_path", "train_filenames")

# An unclosed string or comment runs to the end, so that no text is scanned twice.
STRING = r'"(?:[^"\\]|\\.)*+"?'
COMMENT = r"//[^\n]*|/\*.*?(?:\*/|\Z)"
TRAILING_COMMA = r",(?=\s*[]}])"


def blank_out(pattern: str, text: str) -> str:
    """Replace matches outside strings by spaces, so that errors keep their line and column."""
    return re.sub(
        f"({STRING})|{pattern}", lambda m: m[1] or re.sub(r"\S", " ", m[0]), text, flags=re.DOTALL
    )


def read_json(path: Path) -> Json:
    """JSON with comments and trailing commas, which instant-ngp and hand editing leave in it."""
    limits.check(path, path.stat().st_size, limits.JSON_BYTES, "bytes")
    data = path.read_bytes()
    try:
        text = blank_out(COMMENT, data.decode(json.detect_encoding(data)))
        brackets = re.findall(r"[][{}]", re.sub(STRING, "", text, flags=re.DOTALL))
        nesting = max(accumulate(1 if bracket in "[{" else -1 for bracket in brackets), default=0)
        limits.check(path, nesting, limits.JSON_NESTING, "levels of nesting")
        top = json.loads(blank_out(TRAILING_COMMA, text), object_hook=without_nulls)
    except UnicodeError as error:
        raise NerfError(f"{path} is not UTF-8 text. Save it as UTF-8. ({error})") from error
    except ValueError as error:
        raise NerfError(f"{path} is not valid JSON: {error}") from error
    frames = top.get("frames") if isinstance(top, dict) else None
    if not isinstance(frames, list) or not all(isinstance(frame, dict) for frame in frames):
        raise NerfError(f'{path} needs a list named "frames", with an object for each frame.')
    limits.check(path, len(frames), limits.VIEWS, "views")
    return top


def without_nulls(entries: Json) -> Json:
    return {key: value for key, value in entries.items() if value is not None}


def image_names(path: Path, top: Json) -> list[str]:
    for i, frame in enumerate(top["frames"]):
        if not isinstance(frame.get("file_path"), str):
            raise NerfError(f'{path}: frame {i} has no "file_path".')
    return [frame["file_path"] for frame in top["frames"]]


def numbers(where: str, entries: Json, key: str) -> np.ndarray:
    """An array of any shape. Its numbers may be written as text."""
    if key not in entries:
        raise NerfError(f'{where} has no "{key}".')
    try:
        return np.array(entries[key], np.float64)
    except (ValueError, TypeError, OverflowError) as error:
        raise NerfError(f'{where}: "{key}" is not made of numbers: {entries[key]!r:.80}') from error


def number(where: str, entries: Json, key: str, default: float = math.nan) -> float:
    if key not in entries:
        return default
    value = numbers(where, entries, key)
    if value.ndim or not np.isfinite(value):
        raise NerfError(f'{where}: "{key}" should be a number, not {entries[key]!r:.80}.')
    return float(value)


def is_set(value: object) -> bool:
    return str(value).strip().lower() not in ("none", "false", "0", "0.0", "no")


def focal_length(where: str, entries: Json, axis: str, pixels: float) -> float | None:
    """Along the axis "x" or "y", on which the picture has so many pixels."""
    if f"fl_{axis}" in entries:
        return number(where, entries, f"fl_{axis}")
    angles = (f"{axis}_fov", "degrees", 180), (f"camera_angle_{axis}", "radians", math.pi)
    for key, unit, half_turn in angles:
        if key in entries:
            angle = number(where, entries, key)
            if not 1e-9 < angle < half_turn:
                raise NerfError(f'{where}: "{key}", {angle}, is no field of view in {unit}.')
            return pixels / 2 / math.tan(angle / half_turn * math.pi / 2)
    return None


def lens_model(entries: Json) -> str:
    """k4 multiplies r^8 for nerfstudio. For OpenCV it begins a denominator, with k5 and k6."""
    model = str(entries.get("camera_model", "OPENCV")).strip().upper()
    if is_set(entries.get("is_fisheye")) and MODELS.get(model):
        return "FISHEYE"
    is_rational = "FISHEYE" not in model and ("k5" in entries or "k6" in entries)
    return "FULL_OPENCV" if is_rational and MODELS.get(model) else model


def unused_terms(entries: Json) -> Iterator[str]:
    """The lens terms that are not zero, and that `Lens` has no place for."""
    known = {*DISTORTION_KEYS, "distortion_params"}
    known.update(DENOMINATOR if lens_model(entries) == "FULL_OPENCV" else ())
    for key, value in entries.items():
        if key not in known and LENS_TERM.fullmatch(key):
            values = value.values() if isinstance(value, dict) else value
            if any(map(is_set, values if isinstance(value, dict | list) else [value])):
                yield key


def to_lens(where: str, entries: Json, plain: bool) -> Lens:
    model = lens_model(entries)
    if not MODELS.get(model):
        raise unsupported(where, model)
    for key in OTHER_LENSES:
        if entries.get(key, False) is not False:
            raise unsupported(where, key)
    if "distortion_params" in entries:
        values = numbers(where, entries, "distortion_params")
        if values.shape != (6,):
            raise NerfError(f'{where}: "distortion_params" should be {DISTORTION_KEYS}.')
        entries = entries | dict(zip(DISTORTION_KEYS, values.tolist(), strict=True))
    distortion = {key: number(where, entries, key, 0.0) for key in DISTORTION_KEYS}
    if model == "FULL_OPENCV" and not plain:
        distortion |= {term: number(where, entries, key, 0.0) for key, term in DENOMINATOR.items()}
        del distortion["k4"]
    return Lens(**distortion, fisheye="FISHEYE" in model)


def to_camera(where: str, entries: Json, default_size: Size, plain: bool) -> Camera:
    """If the entries give only one of "w" and "h", the other keeps the shape of `default_size`."""
    lens = to_lens(where, entries, plain)
    width, height = default_size
    scale = number(where, entries, "w", width) / width
    scale = number(where, entries, "h", height * scale) / height
    size = number(where, entries, "w", width * scale), number(where, entries, "h", height * scale)
    lengths = [focal_length(where, entries, *axis) for axis in zip("xy", size, strict=True)]
    focal = [length for length in lengths if length is not None]
    if not focal:
        raise NerfError(f'{where} has no focal length: it needs "fl_x" or "camera_angle_x".')
    center = number(where, entries, "cx", size[0] / 2), number(where, entries, "cy", size[1] / 2)
    pose = numbers(where, entries, "transform_matrix")
    pose = pose.reshape(-1, 4) if pose.shape in ((12,), (16,)) else pose
    camera = checked_camera(where, pose, size, (focal[0], focal[-1]), center, lens)
    with suppress(NerfError):  # a date or the like is no time that a field could use
        if "time" in entries:
            return replace(camera, time=number(where, entries, "time"))
    return camera


def dialect(top: Json) -> str:
    if "aabb_scale" not in top and any(key in top for key in NERFSTUDIO_KEYS):
        return "nerfstudio"
    return "instant-ngp"


def camera_entries(top: Json, frame: Json) -> Json:
    """Where both give a value, nerfstudio takes the file's, and the others take the frame's."""
    if dialect(top) == "nerfstudio":
        return top | frame | {key: top[key] for key in CAMERA_KEYS if key in top}
    if any(key in frame for key in FOCAL_KEYS):
        top = {key: value for key, value in top.items() if key not in FOCAL_KEYS}
    return top | frame


def listed_splits(path: Path, top: Json) -> list[Split | None]:
    """Each frame's split by nerfstudio's lists. None is a frame that the lists leave out."""

    def normalized(name: object) -> str:
        return without_image_suffix("/".join(split_path(unicodedata.normalize("NFC", str(name)))))

    names = [normalized(frame["file_path"]) for frame in top["frames"]]
    default: Split | None = None if "train_filenames" in top else "train"
    splits: dict[str, Split | None] = dict.fromkeys(names, default)
    for split in SPLITS:  # test comes last, so that a view to score is used for nothing else
        listed = top.get(f"{split}_filenames", [])
        if not isinstance(listed, list):
            raise NerfError(f'{path}: "{split}_filenames" should be a list of names.')
        if unknown := [name for name in listed if normalized(name) not in splits]:
            raise NerfError(f'{path}: "{split}_filenames" names no frame by {some(unknown)}.')
        splits |= dict.fromkeys(map(normalized, listed), split)
    return [splits[name] for name in names]


def to_frame(
    path: Path, entries: Json, image: Path, split: Split, shrunk: int, finder: Finder
) -> Frame:
    """`shrunk` is N, if the image is from an images_N folder."""
    folder = path.parent
    where = f"{path}, frame {entries['file_path']}"

    def file_at(key: str, start: Path) -> Path | None:
        return finder.images(start, [str(entries[key])])[0] if key in entries else None

    mask = file_at("mask_path", folder) or file_at("mask_path", folder / f"masks_{shrunk}")
    if "mask_path" in entries and mask is None:
        raise NerfError(f"{where}: its mask, {entries['mask_path']}, is missing.")
    # instant-ngp's masks are white where pixels are to be ignored.
    inverted_mask = finder.image(image.parent, [f"dynamic_mask_{image.stem}.png"])
    name = Path(os.path.relpath(image, folder)).as_posix()
    width, height = image_size(image)
    camera = to_camera(where, entries, (width * shrunk, height * shrunk), finder.plain)
    depth = file_at("true_depth_path", folder)
    return Frame(name, camera, image, split, mask or inverted_mask, mask is not None, depth)


def with_lens_notes_and_points(listing: Listing, tops: list[Json]) -> Listing:
    """Adds a note on any lens term that we lack, and the points that the first file names."""
    entries = (camera_entries(top, frame) for top in tops for frame in top["frames"])
    notes = list(listing.notes)
    if terms := sorted({term for each in entries for term in unused_terms(each)}):
        notes.append(f"These lens terms are not modelled, so rays may be off: {some(terms)}.")
    parts = split_path(str(tops[0].get("ply_file_path", "")))[-limits.PATH_PARTS :]
    if not parts:
        return replace(listing, notes=notes)
    # The path may have begun on another machine, so try it without more and more of its start.
    places = [in_any_case(listing.folder.joinpath(*parts[start:])) for start in range(len(parts))]
    ply = next(filter(os.path.isfile, places), places[0])
    # nerfstudio saves its points in the frame of the poses: `applied_transform` is in both already.
    points, problems = optional_points(read_ply, ply)
    return replace(listing, notes=notes + problems, points=points, files=[*listing.files, ply])


def read_transforms(path: Path, finder: Finder) -> Listing:
    """One file, whose frames are put in the order of their names."""
    top = read_json(path)
    shrunk = 1
    names = sorted(image_names(path, top), key=natural_order)
    top["frames"].sort(key=lambda frame: natural_order(frame["file_path"]))
    if not any(images := finder.images(path.parent, names)):
        images, shrunk = finder.shrunken(path.parent, names)
    if not any(images):
        images = search(path.parent, names, [(top.get("w"), top.get("h"))], finder)
    notes = absent_images(path, path.parent, names, images)
    listed = list(zip(top["frames"], images, listed_splits(path, top), strict=True))
    frames = [
        to_frame(path, camera_entries(top, frame), image, split, shrunk, finder)
        for frame, image, split in listed
        if image and split
    ]
    if left_out := [image for _, image, split in listed if image and not split]:
        which = some([image.name for image in left_out])
        notes.append(f"{len(left_out)} frames are in no split's list, and are not used: {which}.")
    shared = [key for key in CAMERA_KEYS if key in top and dialect(top) == "nerfstudio"]
    if overruled := [k for k in shared if any(f.get(k, top[k]) != top[k] for f in top["frames"])]:
        notes.append(f"As in nerfstudio, the file's {some(overruled)} overrule the frames' own.")
    listing = Listing(dialect(top), path.parent, frames, notes, shrunk, files=[path, *left_out])
    return with_lens_notes_and_points(listing, [top])


def read_blender(training_file: Path, finder: Finder) -> Listing:
    """One file for each split, whose frames keep their order. Only the first is needed."""
    folder = training_file.parent
    paths = {split: in_any_case(folder / f"transforms_{split}.json") for split in SPLITS}
    tops = {split: read_json(path) for split, path in paths.items() if path.exists()}
    listed = [(split, frame) for split, top in tops.items() for frame in top["frames"]]
    names = [name for split, top in tops.items() for name in image_names(paths[split], top)]
    images = finder.images(folder, names)
    training = len(tops["train"]["frames"])
    absent_images(
        training_file, folder, names[:training], images[:training]
    )  # an error if none is found
    frames = [
        to_frame(paths[split], camera_entries(tops[split], frame), image, split, 1, finder)
        for (split, frame), image in zip(listed, images, strict=True)
        if image
    ]
    notes = absent_images(training_file, folder, names, images)
    listing = Listing("Blender", folder, frames, notes, files=list(paths.values()))
    return with_lens_notes_and_points(listing, list(tops.values()))
