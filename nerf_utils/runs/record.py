"""run.json: what a run was asked to do, and all that it needs to know of its scene.

docs/runs.md describes the format. Any change to it needs a new FORMAT, and a step in migrate.py.
"""

import json
import os
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..cameras import Camera
from ..errors import NerfError, os_errors
from ..lenses import Lens
from ..scenes.scene import SceneRecord
from ..scenes.space import SPACES
from ..settings.config import Config
from ..storage import write_atomically
from .migrate import migrated
from .programs import Program

FORMAT = 3
FILE = "run.json"
MODEL_PARTS = ("name", "attributes", "source")


class Sizes(NamedTuple):
    """The sizes that a run had before it was given more budget, and the last step with them."""

    step: int
    sizes: dict[str, int | None]


@dataclass(frozen=True, eq=False)
class Record:
    config: Config  # with the sizes that were chosen automatically filled in
    scene: SceneRecord
    # The learner's own model and losses, as they were first described. These name a job's folder.
    model: dict[str, str] | None
    losses: dict[str, str]
    given: tuple[str, ...]  # the settings that they chose
    # And as they are recognised: "model", and "loss NAME" for each loss.
    programs: dict[str, Program] = field(default_factory=dict)
    earlier_sizes: tuple[Sizes, ...] = ()
    started_from: str | None = None  # the name of another run

    def at(self, step: int) -> "Record":
        """With the sizes that its checkpoint of that step has."""
        before = tuple(each for each in self.earlier_sizes if each.step < step)
        sizes: dict[str, Any] = next((s.sizes for s in self.earlier_sizes if s.step >= step), {})
        return replace(self, config=replace(self.config, **sizes), earlier_sizes=before)


def relative_source(source: str, folder: Path) -> str:
    """The way from a run to its scene. Runs get shared, so it doesn't spell out the user's home."""
    if not os.path.isabs(source):  # a name such as toy
        return source
    scene, run, home = Path(source).resolve(), folder.resolve(), Path.home().resolve()
    if scene.is_relative_to(home) and not run.is_relative_to(home):
        return f"~/{scene.relative_to(home).as_posix()}"
    if scene.anchor != run.anchor:  # on Windows there is no way from one drive to another
        return source
    return f"./{Path(os.path.relpath(scene, run)).as_posix()}"


def absolute_source(source: str, folder: Path) -> str:
    if source.startswith(("./", "~/")):
        return os.path.normpath(folder.resolve() / os.path.expanduser(source))
    return source


def write_record(folder: Path, record: Record) -> None:
    content = {"format": FORMAT, **asdict(record)}
    content["scene"]["source"] = relative_source(record.scene.source, folder)
    content["scene"]["bounds"]["kind"] = record.scene.bounds.kind
    del content["scene"]["bounds"]["crop"]
    content["programs"] = {name: each._asdict() for name, each in record.programs.items()}
    content["earlier_sizes"] = [each._asdict() for each in record.earlier_sizes]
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
            return record_from_json(migrated(content), folder)
    except (NerfError, ValueError, TypeError, LookupError, OverflowError, RecursionError) as error:
        raise NerfError(f"{path} is damaged: {error!r}") from error
    raise NerfError(
        f"{folder} has format {content['format']}, and this version of nerf_utils reads up "
        f"to format {FORMAT}. Upgrade nerf_utils to open it"
    )


def records_in(parent: Path) -> dict[Path, Record]:
    """Of the runs in a folder, less any that can't be read."""
    records = {}
    for path in sorted(parent.glob(f"*/{FILE}")):
        with suppress(NerfError):
            records[path.parent] = read_record(path.parent)
    return records


def record_from_json(content: dict[str, Any], folder: Path) -> Record:
    scene = scene_from_json(content["scene"])
    return Record(
        config=Config(**content["config"]),
        scene=replace(scene, source=absolute_source(scene.source, folder)),
        model=content["model"] and {key: content["model"][key] for key in MODEL_PARTS},
        losses=dict(content["losses"]),
        given=tuple(map(str, content["given"])),
        programs={name: Program(**each) for name, each in dict(content["programs"]).items()},
        earlier_sizes=tuple(Sizes(**each) for each in content["earlier_sizes"]),
        started_from=content["started_from"],
    )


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
    old = scene["old_format"]
    return SceneRecord(name, source, downscale, fingerprint, background, bounds, cameras, old)
