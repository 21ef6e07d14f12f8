"""The table of marks, which the teacher edits between one marking and the next.

A hidden file beside it has each row as it was marked. A cell that differs from that is the
teacher's, and stays as it is. So do their own columns and rows, and the order of both.
"""

import csv
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from ...errors import NerfError, os_errors, warn
from ...files.storage import as_csv, as_text_cells, write_atomically
from .hand_marks import HEADING, HandMark, check_hand_marks, hand_marks
from .table import NAME, Table, are_alike, as_number, plain

TOTAL = "total"
OUT_OF = "out of"
PSNR = "PSNR"
WHY = "why"
COMMENT = "feedback"  # a column that the teacher may add, for the student to read
Cells = dict[str, str]  # by column


class Row(NamedTuple):
    """A submission's row as it stands in the table."""

    cells: Cells  # of our columns
    edited: list[str]  # those of them that are the teacher's
    by_hand: list[HandMark]
    comment: str


def total_of(marks: Iterable[str]) -> str:
    """Their sum, or nothing if one of them is no number."""
    numbers = [as_number(mark.strip() or "0") for mark in marks]
    return "" if None in numbers else f"{sum(filter(None, numbers)):g}"


def exercises_among(columns: Iterable[str]) -> list[str]:
    columns = list(columns)
    return [column for column in columns[: columns.index(TOTAL)] if column != NAME]


def edits_in(found: Cells, before: Cells, now: Cells) -> Cells:
    """The teacher's cells: those that differ from what we wrote `before`.

    Where we never wrote one, it is theirs if it is filled in and differs from our mark `now`.
    """
    ours = {column: now[column] for column, cell in found.items() if cell.strip()} | before
    return {c: cell for c, cell in found.items() if c in ours and not are_alike(cell, ours[c])}


def counted_mark(name: str, exercise: str, edits: Cells, ours: Cells) -> str:
    mark = edits.get(exercise, ours[exercise])
    if total_of([mark]):
        return mark
    warn(f"{name} has {mark!r} for {exercise}, which is no number. Its total counts our mark")
    return ours[exercise]


class Gradebook:
    def __init__(self, path: Path, columns: list[str], force: bool) -> None:
        """With `force`, whatever is there is replaced by the first row that is entered."""
        self.path = path
        self.is_fresh = force
        self.record = path.with_name(f".{path.name}.marked")
        self.marked: dict[str, Any] = {}  # by submission: see `enter`
        if path.exists() and self.record.exists() and not force:
            try:
                self.marked = dict(json.loads(self.record.read_bytes()))
            except (OSError, ValueError, TypeError) as error:
                raise NerfError(f"Can't read {self.record}: {error}. Delete it") from error
        table = self.read()  # refuse now, and not after the first submission
        # Columns for marks by hand are only offered, in a new table. The teacher may delete them.
        self.columns = [c for c in columns if not (table.has(TOTAL) and HEADING.fullmatch(c))]
        exercises = exercises_among(self.columns)
        if table.has(TOTAL) and not any(map(table.has, exercises)):
            raise NerfError(
                f"{path} has the marks of another assignment: it has no column {exercises[0]!r}, "
                "nor any other of these exercises. Choose another --out"
            )
        check_hand_marks(table, self.marked, path)

    def read(self) -> Table:
        if self.is_fresh or not self.path.exists():
            return Table()
        try:
            with os_errors(f"Can't read {self.path}"):
                return Table(self.path.read_bytes().decode("utf-8-sig") or NAME)
        except UnicodeDecodeError:
            raise NerfError(f"{self.path} is not in UTF-8. Save it as CSV UTF-8") from None
        except (ValueError, csv.Error) as error:
            raise NerfError(
                f"{self.path} is in the way, and is not a table of marks: {error}. "
                "Choose another --out, or replace it with --force"
            ) from error

    def entry(self, name: str) -> dict[str, Any]:
        """A submission's record. It is empty unless the submission also has a row in the table."""
        return self.marked[name] if name in self.marked and self.read().row_of(name) else {}

    def rename(self, old: str, new: str) -> None:
        """Give a row, with the teacher's edits, to what its student has handed in since."""
        table = self.read()
        if (row := table.row_of(old)) and not table.row_of(new):
            table.put(row, NAME, *as_text_cells([new]))
            self.marked[new] = self.marked.pop(old)
            self.save(table)

    def enter(self, name: str, marked: Cells, **facts: str) -> Row:
        """Write a submission's row, around the teacher's edits. `facts` go into its record."""
        table = self.read()  # again, since it may have been edited while we marked
        self.add_columns(table, [*self.columns, *marked])
        if (row := table.row_of(name)) is None:
            row = []
            table.rows.append(row)
            table.put(row, NAME, *as_text_cells([name]))
            self.marked.pop(name, None)
        before = self.marked.get(name, {}).get("written", {})
        # If it was last marked as another assignment, those cells are cleared.
        shown = dict.fromkeys(filter(table.has, before), "")
        # The empty cell stands for the name, because a row's first cell is escaped differently.
        shown |= dict(zip(marked, as_text_cells(["", *marked.values()])[1:], strict=True))
        exercises = exercises_among(marked)
        by_hand = hand_marks(table, row, has_report=PSNR in marked or not table.has(PSNR))
        if exercises:
            shown[OUT_OF] = total_of([marked[OUT_OF], *(str(mark.points) for mark in by_hand)])
        edits = edits_in({column: table.get(row, column) for column in shown}, before, shown)

        if exercises:
            given = [mark.cell for mark in by_hand]
            # A total that was only brought into line with the marks goes on following them.
            in_table = [table.get(row, exercise) for exercise in exercises]
            sums = total_of(in_table), total_of([*in_table, *given])
            if any(are_alike(table.get(row, TOTAL), each) for each in sums):
                edits.pop(TOTAL, None)
            if are_alike(table.get(row, OUT_OF), shown[OUT_OF]):
                edits.pop(OUT_OF, None)
            earned = [counted_mark(name, exercise, edits, shown) for exercise in exercises]
            shown[TOTAL] = total_of([*earned, *given])
        for column, cell in shown.items():
            if column not in edits and not are_alike(table.get(row, column), cell):
                table.put(row, column, cell)
        row += [""] * (len(table.header) - len(row))

        # What was written under an edit stays on record, so that the edit is still known as one.
        written = shown | {column: before[column] for column in edits if column in before}
        self.marked[name] = self.marked.get(name, {}) | facts
        self.marked[name] |= {"marked": marked, "written": written}
        self.save(table)
        cells = {column: plain(table.get(row, column)) for column in marked}
        comment = table.get(row, COMMENT).strip() if table.has(COMMENT) else ""
        return Row(cells, list(edits), by_hand, comment)

    def add_columns(self, table: Table, columns: list[str]) -> None:
        for column in columns:
            if not table.has(column):
                table.index_of(column)  # which adds it
                for entry in self.marked.values():  # a deleted column is no edit of its cells
                    entry["written"].pop(column, None)

    def uncounted_columns(self) -> list[str]:
        """The teacher's columns that hold only small numbers, and may be meant as marks."""
        table = self.read()
        ours = {plain(c).lower() for entry in self.marked.values() for c in entry["written"]}
        rows = list(filter(None, map(table.row_of, self.marked)))
        found = []
        for column in filter(str.strip, table.header):
            numbers = [as_number(cell) for row in rows if (cell := table.get(row, column).strip())]
            is_theirs = plain(column).lower() not in ours and not HEADING.fullmatch(plain(column))
            if is_theirs and numbers and all(n is not None and n <= 100 for n in numbers):
                found.append(column)
        return found

    def save(self, table: Table) -> None:
        text = "\ufeff" + as_csv(table.rows, table.delimiter)  # Excel needs the mark, for accents
        with os_errors(f"Can't write {self.path}. If it is open in a spreadsheet, close it"):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(self.path, text)
            write_atomically(self.record, json.dumps(self.marked))
        self.is_fresh = False
