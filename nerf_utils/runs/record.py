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

from ..core.cameras import Camera
from ..core.lenses import Lens
from ..errors import NerfError, os_errors
from ..files.storage import write_atomically
from ..scenes.geometry.spaces import SPACES, Space
from ..scenes.scene import SceneRecord
from ..settings.config import Config
from .migrate import migrated
from .programs import Program

FORMAT = 3
FILE = "run.json"


class Sizes(NamedTuple):
    """The sizes that a run had before it was given more budget, and the last step with them."""

    step: int
    sizes: dict[str, int | None]


@dataclass(frozen=True, eq=False)
class Record:
    config: Config  # with the sizes that were chosen automatically filled in
    scene: SceneRecord
    given: tuple[str, ...] = ()  # the settings that the user chose
    job: dict[str, Any] = field(
        default_factory=dict
    )  # `job_settings`, as they were first asked for
    trained: tuple[int, ...] | None = None  # which of `scene.cameras` it trains on

    # The user's own code, which the folder doesn't hold.
    model: dict[str, str] | None = None
    method: dict[str, Any] | None = None
    losses: tuple[str, ...] = ()
    regularizers: tuple[str, ...] = ()
    # How each is recognised: "model", "method", "loss NAME" and "regularizer NAME".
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
    scene = Path(source).resolve()
    run = folder.resolve()
    home = Path.home().resolve()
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
            return record_from_json(migrated(content, folder), folder)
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
    job = Config(**content["job"])  # which gives each setting its type
    return Record(
        config=Config(**content["config"]),
        scene=replace(scene, source=absolute_source(scene.source, folder)),
        given=tuple(map(str, content["given"])),
        job={name: getattr(job, name) for name in content["job"]},
        trained=content["trained"] and tuple(map(int, content["trained"])),
        model=content["model"] and {key: content["model"][key] for key in ("name", "attributes")},
        method=content["method"] and {key: content["method"][key] for key in ("name", "is_needed")},
        losses=tuple(map(str, content["losses"])),
        regularizers=tuple(map(str, content["regularizers"])),
        programs={name: Program(**each) for name, each in dict(content["programs"]).items()},
        earlier_sizes=tuple(Sizes(**each) for each in content["earlier_sizes"]),
        started_from=content["started_from"],
    )


def finite(values: Any, *shape: int) -> np.ndarray:
    array = np.array(values, np.float64).reshape(shape)
    if not np.isfinite(array).all():
        raise ValueError(f"{values} is not finite")
    return array


def floats(values: Any, count: int) -> Any:
    return tuple(finite(values, count).tolist())


def camera_from_json(camera: dict[str, Any]) -> Camera:
    lens = None
    if terms := camera["lens"]:
        lens = Lens(*floats(terms, len(terms)))._replace(fisheye=bool(terms[6]))
    return Camera(
        finite(camera["world_from_camera"], 4, 4),
        width=int(camera["width"]),
        height=int(camera["height"]),
        focal=floats(camera["focal"], 2),
        center=floats(camera["center"], 2),
        lens=lens,
        time=None if camera["time"] is None else float(camera["time"]),
    )


def space_from_json(bounds: dict[str, Any]) -> Space:
    if bounds["kind"] not in SPACES:
        raise ValueError(f"unknown kind of bounds: {bounds['kind']}")
    if not 0 < float(bounds["radius"]) < np.inf:
        raise ValueError(f"the radius is {bounds['radius']}")
    return SPACES[bounds["kind"]](
        center=finite(bounds["center"], 3),
        axes=finite(bounds["axes"], 3, 3),
        radius=float(bounds["radius"]),
        extent=floats(bounds["extent"], 3),
    )


def scene_from_json(scene: dict[str, Any]) -> SceneRecord:
    return SceneRecord(
        name=str(scene["name"]),
        source=str(scene["source"]),
        downscale=int(scene["downscale"]),
        fingerprint=str(scene["fingerprint"]),
        background=floats(scene["background"], 3),
        bounds=space_from_json(scene["bounds"]),
        cameras=tuple(map(camera_from_json, scene["cameras"])),
        names=tuple(map(str, scene["names"])),
        plain_reading=scene["plain_reading"],
    )
