"""run.json: what a run was asked to do, and all that it needs to know of its scene.

docs/runs.md describes the format. Any change to it needs a new FORMAT, and a migration here.
"""

import json
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..cameras import Camera
from ..errors import NerfError, os_errors, warn
from ..lenses import Lens
from ..scenes.scene import SceneRecord
from ..scenes.space import SPACES
from ..settings.config import BUDGET, MACHINE, Config
from ..storage import write_atomically

FORMAT = 2
FILE = "run.json"
MODEL_PARTS = ("name", "attributes", "source")


@dataclass(frozen=True, eq=False)
class Record:
    config: Config  # with the sizes that were chosen automatically filled in
    scene: SceneRecord
    model: dict[str, str] | None  # a description of the learner's own model, if there is one
    losses: dict[str, float]  # and of their losses
    given: tuple[str, ...]  # the settings that they chose


def write_record(folder: Path, record: Record) -> None:
    content = {"format": FORMAT, **asdict(record)}
    content["scene"]["bounds"]["kind"] = record.scene.bounds.kind
    del content["scene"]["bounds"]["crop"]
    text = json.dumps(content, indent=1, default=lambda array: np.asarray(array).tolist())
    write_atomically(folder / FILE, text + "\n")


def read_record(folder: Path) -> Record:
    path = folder / FILE
    with os_errors(f"Can't read {path}"):
        try:
            data = path.read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            raise NerfError(f"{folder} is not a run folder: it has no {FILE}") from None
    try:
        content = json.loads(data)
        if content["format"] <= FORMAT:
            content = from_format_1(content) if content["format"] == 1 else content
            model = content["model"] and {key: content["model"][key] for key in MODEL_PARTS}
            losses = {name: float(mean) for name, mean in dict(content["losses"]).items()}
            scene, given = scene_from_json(content["scene"]), tuple(map(str, content["given"]))
            return Record(Config(**content["config"]), scene, model, losses, given)
    except (NerfError, ValueError, TypeError, LookupError, OverflowError, RecursionError) as error:
        raise NerfError(f"{path} is damaged: {error!r}") from error
    raise NerfError(
        f"{folder} has format {content['format']}, and this version of nerf_utils reads up "
        f"to format {FORMAT}. Upgrade nerf_utils to open it"
    )


def from_format_1(content: dict[str, Any]) -> dict[str, Any]:
    """Nothing was refined then, and a user's field was always sampled evenly."""
    config = content["config"] | {"refine_poses": False, "refine_exposure": False, "point_depth": 0}
    config |= {"skip_empty": False} if content["model"] else {}
    return content | {"config": config, "losses": {}, "given": []}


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
        terms = c["lens"] and few(c["lens"], max(len(c["lens"]), 7))  # format 1 has only seven
        lens = terms and Lens(*terms)._replace(fisheye=bool(terms[6]))
        return Camera(pose, *size, few(c["focal"], 2), few(c["center"], 2), lens)

    b = scene["bounds"]
    if b["kind"] not in SPACES:
        raise ValueError(f"unknown kind of bounds: {b['kind']}")
    if not 0 < float(b["radius"]) < np.inf:
        raise ValueError(f"the radius is {b['radius']}")
    frame = numbers(b["center"], 3), numbers(b["axes"], 3, 3), float(b["radius"])
    bounds = SPACES[b["kind"]](*frame, few(b["extent"], 3))
    cameras = tuple(map(camera, scene["cameras"]))
    name, source, fingerprint = (str(scene[key]) for key in ("name", "source", "fingerprint"))
    downscale, background = int(scene["downscale"]), few(scene["background"], 3)
    is_old = bool(scene.get("as_released", True))  # which format 1 doesn't say
    return SceneRecord(name, source, downscale, fingerprint, background, bounds, cameras, is_old)


def model_difference(stored: dict[str, str] | None, given: dict[str, str] | None) -> str | None:
    """All but an edit to its code, which `check_unchanged` finds with the checkpoint's help."""
    if stored is None or given is None:
        was, now = (model["name"] if model else "the preset's own" for model in (stored, given))
        return None if stored is given else f"the model was {was}, and is now {now}"
    if stored["attributes"] != given["attributes"]:
        return f"the model was {stored['attributes']}, and is now {given['attributes']}"
    return None


def resumed_record(folder: Path, stored: Record, asked: Record) -> Record:
    """The record to go on with: the stored settings, with the budget and machine that are asked."""
    config, differences, kept = asked.config, [], []
    for key in (spec.name for spec in fields(Config) if spec.name not in BUDGET + MACHINE):
        was, now = getattr(stored.config, key), getattr(config, key)
        if was != now and (key in asked.given or (key in stored.given and now is not None)):
            differences.append(f"{key.removesuffix('_name')} was {was!r}, and is now {now!r}")
        elif was != now and now is not None:
            kept.append(f"{key}={was!r}, where the preset has {now!r}")
    if stored.config.preset_name != config.preset_name:
        differences = differences[:1]  # the others follow from it
    old, new = stored.scene, asked.scene
    if old.downscale == new.downscale and old.fingerprint != new.fingerprint:
        differences.append(f"the scene was {old.source}, and {new.source} has other training views")
    if difference := model_difference(stored.model, asked.model):
        differences.append(difference)
    if stored.losses.keys() != asked.losses.keys():
        differences.append(f"the losses were {[*stored.losses]}, and are now {[*asked.losses]}")
    for name in stored.losses.keys() & asked.losses.keys():
        if not np.isclose(stored.losses[name], asked.losses[name], rtol=1e-3, atol=1e-12):
            differences.append(f"the loss {name!r} has been edited")
    if differences:
        raise NerfError(
            f"{folder} holds a different run: {'; '.join(differences)}. "
            "Change that back to resume it, or choose another folder"
        )
    if kept:
        warn(f"{folder} goes on as it began: {'; '.join(kept)}")
    config = replace(stored.config, **{key: getattr(config, key) for key in BUDGET + MACHINE})
    return replace(stored, config=config, scene=replace(old, source=new.source))
