"""history.csv: a row for each step. People open it in spreadsheets, and save it again."""

import csv
import re
import shutil
from pathlib import Path

import numpy as np
from jaxtyping import Float

from ..errors import warn
from ..storage import unused_name, write_atomically

FILE = "history.csv"
History = dict[str, Float[np.ndarray, "steps"]]
Rows = Float[np.ndarray, "steps columns"]
REQUIRED = 4  # the first columns. Format 1 had none for the losses, which are then left blank


def as_history(names: list[str], rows: Rows) -> History:
    columns = zip(names, rows.T, strict=True)
    history = {name: values for name, values in columns if not np.isnan(values[-1:]).any()}
    return history | {"step": history["step"].astype(int)}


def as_lines(rows: Rows) -> str:
    return "".join(
        ",".join([f"{step:.0f}", f"{seconds:.3f}", *(f"{x:.7g}" for x in rest)]) + "\n"
        for step, seconds, *rest in rows.tolist()
    ).replace("nan", "")


def parse(text: str, names: list[str], last_step: int) -> Rows:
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


def read_rows(folder: Path, names: list[str], last_step: int) -> Rows:
    """The rows up to a checkpoint. If they can't be read there are none, and a warning."""
    path = folder / FILE
    try:
        if last_step and path.exists():  # the numbers are ASCII, whatever else has been added
            return parse(path.read_text(encoding="utf-8-sig", errors="replace"), names, last_step)
    except (OSError, ValueError, csv.Error) as error:
        reason = getattr(error, "strerror", None) or str(error)[:200]
        warn(f"Can't read {path} ({reason}), so the history up to step {last_step} is left out")
    return np.empty((0, len(names)))


def write_rows(folder: Path, names: list[str], rows: Rows, last_step: int) -> None:
    """Start the file again from these rows. One that somebody has changed is kept beside it."""
    path, was_read = folder / FILE, len(rows) > 0 or last_step == 0
    texts = [",".join(names[:n]) + "\n" + as_lines(rows[:, :n]) for n in (4, 5, len(names))]
    if path.exists() and not (was_read and any(is_ours(path.read_bytes(), t) for t in texts)):
        kept = shutil.copyfile(path, unused_name(folder / "history-edited.csv"))
        warn(f"{path} was changed by another program. That version is kept as {kept.name}")
    write_atomically(path, texts[-1])


def is_ours(content: bytes, text: str) -> bool:
    """Whether a file is `text`, and at most the steps that were taken after its checkpoint."""
    later = content.removeprefix(text.encode()).splitlines()
    are_numbers = all(re.fullmatch(rb"[-+.,\de]*", line) for line in later)
    return content.startswith(text.encode()) and are_numbers


def append_rows(folder: Path, rows: Rows) -> None:
    with open(folder / FILE, "a", encoding="utf-8", newline="\n") as file:
        file.write(as_lines(rows))
