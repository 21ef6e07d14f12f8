"""Reads what earlier formats stored, as the present one would have. docs/runs.md lists them."""

import csv
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import jax
import numpy as np

from ..errors import warn
from .history import FILE, REQUIRED, Rows

INDEX, OWN_PART = "manifest.ocdbt", "ocdbt.process_0"  # in a folder of Orbax's


def from_format_1(content: dict[str, Any]) -> dict[str, Any]:
    """Nothing was refined then, and a user's field was always sampled evenly."""
    config = content["config"] | {"refine_poses": False, "refine_exposure": False, "point_depth": 0}
    config |= {"skip_empty": False} if content["model"] else {}
    return content | {"config": config, "losses": {}, "given": []}


def from_format_2(content: dict[str, Any]) -> dict[str, Any]:
    """A loss was known only by its mean on made-up rays, and a model by its checkpoints."""
    means = {name: float(mean) for name, mean in dict(content["losses"]).items()}
    programs = {
        f"loss {name}": {"traced": "", "traced_with": "", "results": [[mean]]}
        for name, mean in means.items()
    }
    old_format = 1 if content["scene"].get("as_released", True) else 2
    return content | {
        "scene": content["scene"] | {"old_format": old_format},
        "losses": {name: f"{mean:.3g}" for name, mean in means.items()},
        "programs": programs,
        "earlier_sizes": [],
        "started_from": None,
    }


def migrated(content: dict[str, Any]) -> dict[str, Any]:
    """The content of a run.json, in the present format."""
    if content["format"] <= 1:
        content = from_format_1(content)
    if content["format"] <= 2:
        content = from_format_2(content)
    return content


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
            return {name: np.asarray(array) for name, array in orbax.restore(copy).items()}


def parse_history(text: str, names: list[str], last_step: int) -> Rows:
    """The named columns, up to a step. A crash may have left later rows, and half of one."""
    lines, needed = text.splitlines(), names[:REQUIRED]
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


def read_history(folder: Path, names: list[str], last_step: int) -> Rows:
    """Formats 1 and 2 had it only in history.csv, which may have been through a spreadsheet.

    If that can't be read there are no rows, and a warning.
    """
    path = folder / FILE
    try:
        if last_step and path.exists():  # the numbers are ASCII, whatever else has been added
            text = path.read_text(encoding="utf-8-sig", errors="replace")
            return parse_history(text, names, last_step)
    except (OSError, ValueError, csv.Error) as error:
        reason = getattr(error, "strerror", None) or str(error)[:200]
        warn(f"Can't read {path} ({reason}), so the history up to step {last_step} is left out")
    return np.empty((0, len(names)))
