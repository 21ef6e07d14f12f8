"""A run's history: a row for each step. Checkpoints hold it. history.csv is a copy for people."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from ..errors import warn
from ..files.storage import unused_name, write_atomically

FILE = "history.csv"
History = dict[str, Float[np.ndarray, "steps"]]
Rows = Float[np.ndarray, "steps columns"]
REQUIRED = 4  # the first columns. Format 1 had none for the losses, which are then left blank


class Table(NamedTuple):
    columns: list[str]
    rows: Rows


def as_history(names: list[str], rows: Rows) -> History:
    columns = zip(names, rows.T, strict=True)
    history = {name: values for name, values in columns if not np.isnan(values[-1:]).any()}
    return history | {"step": history["step"].astype(int)}


def as_text(names: list[str], rows: Rows) -> str:
    lines = "".join(
        ",".join([f"{step:.0f}", f"{seconds:.3f}", *(f"{x:.7g}" for x in rest)]) + "\n"
        for step, seconds, *rest in rows.tolist()
    )
    return ",".join(names) + "\n" + lines.replace("nan", "")


def is_unedited(content: bytes, names: list[str], rows: Rows) -> bool:
    """Whether a file has the start of these rows, or all of them and steps that were not saved."""
    header = content.partition(b"\n")[0].decode(errors="replace").split(",")
    # An earlier format's file lacks some columns, and then its steps have no values in those.
    has_values = ~np.isnan(rows).all(axis=0)
    kept = [i for i, name in enumerate(names) if name in header or has_values[i] or i < REQUIRED]
    text = as_text([names[i] for i in kept], rows[:, kept]).encode()
    later = content.removeprefix(text)
    are_steps = content.startswith(text) and re.fullmatch(rb"[-+.,\de\n]*", later)
    return text.startswith(content) or bool(are_steps)


def write_copy(folder: Path, names: list[str], rows: Rows) -> None:
    """Write history.csv afresh. One that somebody has changed is kept beside it."""
    path = folder / FILE
    try:
        if path.exists() and not is_unedited(path.read_bytes(), names, rows):
            kept = path.rename(unused_name(folder / "history-edited.csv"))
            warn(f"{path} was changed by another program. That version is kept as {kept.name}")
        write_atomically(path, as_text(names, rows))
    except PermissionError:  # on Windows, while it is open in Excel
        warn(f"{path} is in use, so it is behind. The checkpoints and run.history have every step")
