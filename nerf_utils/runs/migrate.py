"""Reads what earlier formats stored, as the present one would have. docs/runs.md lists them."""

import csv
import hashlib
import shutil
from itertools import combinations
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import jax
import numpy as np

from ..errors import warn
from ..scenes.scene import held_out
from ..settings.config import BUDGET, MACHINE
from .history import FILE, REQUIRED, Rows, Table

INDEX = "manifest.ocdbt"  # in a folder of Orbax's
OWN_PART = "ocdbt.process_0"
RENAMED = {"reach": "position_scale", "pull": "accumulated_gradient"}  # of the splats' arrays
# Of the settings: those that format 1 lacks, and those that it chose unless they were given.
SINCE_FORMAT_1 = (
    *("skip_empty", "loss_weights", "splats", "harmonics"),
    *("refine_poses", "refine_exposure", "point_depth"),
)
SIZES = (
    *("rays_per_step", "samples", "resolution"),
    *("density_rank", "color_rank", "smoothness", "compactness"),
)


def migrated(content: dict[str, Any], folder: Path) -> dict[str, Any]:
    """The content of a run.json, in the present format."""
    if content["format"] <= 1:
        content = from_format_1(content)
    if content["format"] <= 2:
        content = from_format_2(content, folder)
    return content


def from_format_1(content: dict[str, Any]) -> dict[str, Any]:
    """Nothing was refined then, and a user's field was always sampled evenly."""
    config = content["config"] | {"refine_poses": False, "refine_exposure": False, "point_depth": 0}
    if content["model"]:
        config["skip_empty"] = False
    return content | {"config": config, "losses": {}, "given": []}


def from_format_2(content: dict[str, Any], folder: Path) -> dict[str, Any]:
    """A loss was known only by its mean on made-up rays, and a model by its checkpoints."""
    programs = {
        f"loss {name}": {"traced": "", "traced_with": "", "results": [[float(mean)]]}
        for name, mean in dict(content["losses"]).items()
    }
    began_in_format_1 = content["scene"].get("as_released", True)
    scene = content["scene"] | {
        "cameras": [camera | {"time": None} for camera in content["scene"]["cameras"]],
        "names": [],
        # Format 2 fell back on the plain reading if a mask was damaged, and didn't record that.
        "plain_reading": True if began_in_format_1 else None,
    }
    config = {name: value for name, value in content["config"].items() if name not in MACHINE}
    chosen = {*content["given"], *BUDGET}
    job = {name: value for name, value in config.items() if name in chosen or value is None}
    return content | {
        "scene": scene,
        "job": job if content["given"] else job_of_format_1(content, config, folder),
        "trained": None,
        "method": None,
        "regularizers": [],
        "programs": programs,
        "earlier_sizes": [],
        "started_from": None,
    }


def job_of_format_1(
    content: dict[str, Any], config: dict[str, Any], folder: Path
) -> dict[str, Any]:
    """It didn't say which sizes were asked for and which were chosen for the user. But a job's
    folder was named by a hash of the settings as they were asked for, so try each possibility."""
    stored = {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in config.items()
        if name not in SINCE_FORMAT_1
    }
    for count in range(len(SIZES) + 1):
        for automatic in combinations(SIZES, count):
            asked = stored | dict.fromkeys(automatic)
            text = repr((asked, content["scene"]["fingerprint"], content["model"]))
            if folder.name.endswith(hashlib.sha256(text.encode()).hexdigest()[:8]):
                return asked
    return stored


def trained_views(cameras: int, arrays: dict[str, np.ndarray]) -> tuple[int, ...]:
    """Formats 1 and 2 show that views were held out only by keeping no errors for them."""
    kept_back = held_out(cameras) if len(arrays["errors"]) < cameras else ()
    return tuple(index for index in range(cameras) if index not in kept_back)


def read_orbax(path: Path) -> dict[str, np.ndarray]:
    """The arrays of a checkpoint in format 1 or 2."""
    import orbax.checkpoint as ocp  # which takes a second

    me = jax.process_index()  # each host reads for itself, and waits for no other
    alone = ocp.options.MultiprocessingOptions(primary_host=me, active_processes={me})
    handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=alone)
    # From a copy, because Orbax misreads a path with square brackets or a backslash in it.
    with TemporaryDirectory(prefix="nerf-arrays-") as folder:
        copy = shutil.copytree(path, Path(folder, "arrays"), copy_function=shutil.copyfile)
        copy.chmod(0o700)
        if not (copy / INDEX).exists():  # format 1 left it out under such a path
            shutil.copytree(path / OWN_PART, copy, dirs_exist_ok=True)
        with ocp.Checkpointer(handler, multiprocessing_options=alone) as orbax:
            stored = orbax.restore(copy)
    arrays = {RENAMED.get(name, name): np.asarray(array) for name, array in stored.items()}
    if "accumulated_gradient" in arrays:
        arrays["times_seen"] = np.zeros_like(arrays["accumulated_gradient"])
    return arrays | {"view_errors": np.zeros((len(arrays["errors"]), 2), np.float32)}


def parse_history(text: str, names: list[str], last_step: int) -> Rows:
    """The named columns, up to a step. A crash may have left later rows, and half of one."""
    lines = text.splitlines()
    needed = names[:REQUIRED]
    for delimiter in ",;\t":
        table = [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter=delimiter)]
        headers = [at for at, row in enumerate(table) if set(needed) <= set(map(str.lower, row))]
        if headers:
            break
    else:
        raise ValueError(f"no line names the columns {', '.join(needed)}")

    header = {cell.lower(): at for at, cell in reversed(list(enumerate(table[headers[0]])))}
    places = [header.get(name.lower(), len(text)) for name in names]
    rows: dict[float, list[float]] = {}
    for number, row in enumerate(table[headers[0] + 1 :], start=headers[0] + 2):
        cells = [row[place] if place < len(row) else "" for place in places]
        if not any(cells) or (cells[0].isdecimal() and int(cells[0]) > last_step):
            continue
        try:
            if not cells[0].isdecimal() or int(cells[0]) in rows:  # 1.000 may be one or a thousand
                raise ValueError
            cells[REQUIRED:] = [cell or "nan" for cell in cells[REQUIRED:]]
            rows[int(cells[0])] = [float(cell.replace(",", ".")) for cell in cells]
        except ValueError:
            if len(rows) < last_step:
                raise ValueError(f"line {number} is not a step's numbers: {row}") from None
    return np.array([rows[step] for step in sorted(rows)]).reshape(-1, len(names))


def read_history(folder: Path, names: list[str], last_step: int) -> Table:
    """Formats 1 and 2 had it only in history.csv, which may have been through a spreadsheet.

    If that can't be read there are no rows, and a warning.
    """
    path = folder / FILE
    try:
        if last_step and path.exists():  # the numbers are ASCII, whatever else has been added
            text = path.read_text(encoding="utf-8-sig", errors="replace")
            return Table(names, parse_history(text, names, last_step))
    except (OSError, ValueError, csv.Error) as error:
        reason = getattr(error, "strerror", None) or str(error)[:200]
        warn(f"Can't read {path} ({reason}), so the history up to step {last_step} is left out")
    return Table(names, np.empty((0, len(names))))
