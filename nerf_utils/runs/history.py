"""history.csv: a row for each step."""

from pathlib import Path

import numpy as np
from jaxtyping import Float

from .files import write_atomically

FILE = "history.csv"
History = dict[str, Float[np.ndarray, "steps"]]


def columns(passes: int) -> list[str]:
    """The PSNR is that of the step's own rays. A model with two passes has one for each."""
    return ["step", "seconds", "loss", "psnr", "psnr_coarse"][: 3 + passes]


def as_history(rows: Float[np.ndarray, "steps columns"]) -> History:
    history = dict(zip(columns(rows.shape[1] - 3), rows.T, strict=True))
    return history | {"step": history["step"].astype(int)}


def as_lines(rows: Float[np.ndarray, "steps columns"]) -> str:
    return "".join(
        ",".join([f"{step:.0f}", f"{seconds:.3f}", *(f"{x:.7g}" for x in rest)]) + "\n"
        for step, seconds, *rest in rows.tolist()
    )


def read_rows(folder: Path, passes: int, last_step: int) -> Float[np.ndarray, "steps columns"]:
    """The rows up to a checkpoint. A crash may have left more, and half of one."""
    path, width, rows = folder / FILE, len(columns(passes)), []
    for line in path.read_bytes().splitlines()[1:] if path.is_file() else []:
        try:
            row = [float(cell) for cell in line.split(b",")]
        except ValueError:
            continue
        if len(row) == width and row[0] <= last_step:
            rows.append(row)
    return np.array(rows).reshape(-1, width)


def write_rows(folder: Path, rows: Float[np.ndarray, "steps columns"]) -> None:
    write_atomically(folder / FILE, ",".join(columns(rows.shape[1] - 3)) + "\n" + as_lines(rows))


def append_rows(folder: Path, rows: Float[np.ndarray, "steps columns"]) -> None:
    with open(folder / FILE, "a", encoding="utf-8", newline="\n") as file:
        file.write(as_lines(rows))
