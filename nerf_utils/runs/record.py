"""run.json: what a run was asked to do, and all that it needs to know of its scene.

docs/runs.md describes the format. Any change to it needs a new FORMAT, and a migration here.
"""

import json
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..cameras import Camera
from ..errors import NerfError
from ..lenses import Lens
from ..scenes.scene import Bounds, Color, Scene
from ..storage import write_atomically
from ..training.config import FREE_TO_CHANGE, Config

FORMAT = 1
FILE = "run.json"
MODEL_PARTS = ("name", "attributes", "source")


@dataclass(frozen=True, eq=False)
class SceneRecord:
    """A scene without its images."""

    name: str
    source: str
    downscale: int
    fingerprint: str
    background: Color
    bounds: Bounds = field(repr=False)
    cameras: tuple[Camera, ...] = field(repr=False)  # of the training views

    @staticmethod
    def of(scene: Scene) -> "SceneRecord":
        cameras = tuple(view.camera for view in scene.train)
        shared = scene.name, scene.source, scene.downscale, scene.fingerprint, scene.background
        return SceneRecord(*shared, scene.bounds, cameras)


@dataclass(frozen=True, eq=False)
class Record:
    config: Config  # with the sizes that were chosen automatically filled in
    scene: SceneRecord
    model: dict[str, str] | None  # a description of the learner's own model, if there is one


def write_record(folder: Path, record: Record) -> None:
    content = {"format": FORMAT, **asdict(record)}
    text = json.dumps(content, indent=1, default=lambda array: np.asarray(array).tolist())
    write_atomically(folder / FILE, text + "\n")


def read_record(folder: Path) -> Record:
    path = folder / FILE
    try:
        data = path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        raise NerfError(f"{folder} is not a run folder: it has no {FILE}") from None
    except OSError as error:
        raise NerfError(f"Can't read {path}: {error.strerror}") from error
    try:
        content = json.loads(data)
        if content["format"] > FORMAT:
            raise NerfError(
                f"{folder} has format {content['format']}, and this version of nerf_utils reads up "
                f"to format {FORMAT}. Upgrade nerf_utils to open it"
            )
        try:
            config = Config(**content["config"])
        except NerfError as error:
            raise ValueError(str(error)) from error
        model = content["model"] and {key: content["model"][key] for key in MODEL_PARTS}
        return Record(config, scene_from_json(content["scene"]), model)
    except (ValueError, TypeError, LookupError, OverflowError, RecursionError) as error:
        raise NerfError(f"{path} is damaged: {error!r}") from error


def scene_from_json(scene: dict[str, Any]) -> SceneRecord:
    def numbers(values: Any, *shape: int) -> Any:
        array = np.array(values, np.float64).reshape(shape)
        if not np.isfinite(array).all():
            raise ValueError(f"{values} is not finite")
        return array

    def few(values: Any, count: int) -> Any:
        return tuple(numbers(values, count).tolist())

    def camera(c: dict[str, Any]) -> Camera:
        pose, size = numbers(c["world_from_camera"], 4, 4), (int(c["width"]), int(c["height"]))
        lens = c["lens"] and Lens(*few(c["lens"][:6], 6))._replace(fisheye=bool(c["lens"][6]))
        return Camera(pose, *size, few(c["focal"], 2), few(c["center"], 2), lens)

    b = scene["bounds"]
    if b["kind"] not in ("object", "surround", "forward"):
        raise ValueError(f"unknown kind of bounds: {b['kind']}")
    if not 0 < float(b["radius"]) < np.inf:
        raise ValueError(f"the radius is {b['radius']}")
    frame = numbers(b["center"], 3), numbers(b["axes"], 3, 3), float(b["radius"])
    return SceneRecord(
        str(scene["name"]),
        str(scene["source"]),
        int(scene["downscale"]),
        str(scene["fingerprint"]),
        few(scene["background"], 3),
        Bounds(b["kind"], *frame, few(b["extent"], 3)),
        tuple(camera(c) for c in scene["cameras"]),
    )


def model_difference(stored: dict[str, str] | None, given: dict[str, str] | None) -> str | None:
    """All but an edit to its code, which `check_unchanged` finds with the checkpoint's help."""
    if stored is None or given is None:
        was, now = (model["name"] if model else "the preset's own" for model in (stored, given))
        return None if stored is given else f"the model was {was}, and is now {now}"
    if stored["attributes"] != given["attributes"]:
        return f"the model was {stored['attributes']}, and is now {given['attributes']}"
    return None


def resumed_record(folder: Path, stored: Record, asked: Record, chosen: tuple[str, ...]) -> Record:
    """The record to go on with. The settings in `chosen` are the stored ones if none were given."""
    reused = {key: getattr(stored.config, key) for key in chosen}
    config = replace(
        asked.config, **{k: v for k, v in reused.items() if getattr(asked.config, k) is None}
    )
    differences = []
    for key in (spec.name for spec in fields(Config) if spec.name not in FREE_TO_CHANGE):
        was, now = getattr(stored.config, key), getattr(config, key)
        if was != now:
            differences.append(f"{key.removesuffix('_name')} was {was!r}, and is now {now!r}")
    if stored.config.preset_name != config.preset_name:
        differences = differences[:1]  # the others follow from it
    old, new = stored.scene, asked.scene
    if old.downscale == new.downscale and old.fingerprint != new.fingerprint:
        differences.append(f"the scene was {old.source}, and {new.source} has other training views")
    if difference := model_difference(stored.model, asked.model):
        differences.append(difference)
    if differences:
        raise NerfError(
            f"{folder} holds a different run: {'; '.join(differences)}. "
            "Change that back to resume it, or choose another folder"
        )
    return Record(config, replace(old, source=new.source), stored.model)
