"""Marks that the teacher gives by hand, in columns with headings like "report (out of 8)"."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from ...errors import NerfError, warn
from .table import NAME, Table, as_number, plain

# The brackets may be those of a Chinese or Japanese keyboard.
HEADING = re.compile(r"(?is)(.+?)\s*[(\uff08]\s*out\s+of\s*(\d+(?:[.,]\d+)?)\s*[)\uff09]")
NOT_SET = "n/a"  # in the cell of a student who wasn't asked for that part
REPORT = {"experiments": 3, "ablation": 3, "remaining error": 2}  # the capstone's
REPORT_COLUMNS = [f"{part} (out of {points})" for part, points in REPORT.items()]


class HandMark(NamedTuple):
    part: str
    cell: str  # empty until it is marked
    points: float


def hand_marks(table: Table, row: list[str], has_report: bool = True) -> list[HandMark]:
    """Those that apply to a row. The capstone's may share a table with a lesson, which has none."""
    marks = []
    for column in table.header:
        if heading := HEADING.fullmatch(plain(column)):
            part, points = heading.groups()
            cell = plain(table.get(row, column))
            if cell.lower() != NOT_SET and (cell or has_report or part not in REPORT):
                marks.append(HandMark(part, cell, as_number(points) or 0))
    for mark in marks:
        if as_number(mark.cell or "0") is None:
            raise NerfError(
                f"The mark of {table.get(row, NAME)!r} for {mark.part!r} is {mark.cell!r}. "
                f"It must be a number, {NOT_SET} or empty. Words go in a column named 'feedback'"
            )
    return marks


def check_hand_marks(table: Table, names: Iterable[str], path: Path) -> None:
    """Before any marking, refuse a mark that is no number, and point out one that is too high."""
    headings = [plain(cell).lower() for cell in table.header if HEADING.fullmatch(plain(cell))]
    if len(set(headings)) < len(headings):
        raise NerfError(f"{path} has two columns named {max(headings, key=headings.count)!r}")
    for name in names:
        row = table.row_of(name)
        for part, cell, points in hand_marks(table, row) if row else ():
            if 0 < points < (as_number(cell) or 0):
                warn(f"In {path}, {name!r} has {cell} out of {points:g} for {part!r}")
