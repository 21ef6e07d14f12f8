"""The table of marks, which the teacher edits between one marking and the next.

A hidden file beside it has each row as it was marked. A cell that differs from that is the
teacher's, and stays as it is. So do their own columns and rows, and the order of both.
"""

import csv
import io
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ...errors import NerfError, os_errors
from ...files.storage import as_csv, as_text_cells, write_atomically

NAME = "submission"
TOTAL = "total"
Cells = dict[str, str]  # by column


def as_number(cell: str) -> float | None:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return None


def plain(cell: str) -> str:
    """As it is saved, less the apostrophe before a formula, which a spreadsheet may not keep."""
    return cell.encode(errors="backslashreplace").decode().strip().removeprefix("'")


def are_alike(one: str, other: str) -> bool:
    """A spreadsheet may save 2.5 as 2,50."""
    number = as_number(one)
    return plain(one) == plain(other) or (number is not None and number == as_number(other))


def total_of(marks: Iterable[str]) -> str:
    """Their sum, or nothing if one of them is no number."""
    numbers = [as_number(mark.strip() or "0") for mark in marks]
    return "" if None in numbers else f"{sum(filter(None, numbers)):g}"


def edits_in(found: Cells, before: Cells, now: Cells) -> Cells:
    """The teacher's cells: those that differ from what we wrote `before`.

    Where we never wrote one, it is theirs if it is filled in and differs from our mark `now`.
    """
    ours = {column: now[column] for column, cell in found.items() if cell.strip()} | before
    return {c: cell for c, cell in found.items() if c in ours and not are_alike(cell, ours[c])}


class Table:
    """A CSV file as a spreadsheet saved it, perhaps with a title above its header."""

    def __init__(self, text: str = NAME) -> None:
        for delimiter in ",;\t":
            rows = list(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter))
            headers = [row for row in rows if NAME in (plain(cell).lower() for cell in row)]
            if headers:
                self.rows = rows
                self.header = headers[0]
                self.delimiter = delimiter
                return
        raise ValueError(f"it has no column named {NAME!r}")

    def has(self, column: str) -> bool:
        return plain(column).lower() in (plain(cell).lower() for cell in self.header)

    def index_of(self, column: str) -> int:
        """A column that is missing is added at the end."""
        for index, cell in enumerate(self.header):
            if plain(cell).lower() == plain(column).lower():
                return index
        width = max(map(len, self.rows))
        self.header += [""] * (width - len(self.header)) + as_text_cells([column])
        return width

    def row_of(self, name: str) -> list[str] | None:
        at = self.index_of(NAME)
        rows = (row for row in self.rows if row is not self.header and len(row) > at)
        return next((row for row in rows if plain(row[at]) == plain(name)), None)

    def get(self, row: list[str], column: str) -> str:
        at = self.index_of(column)
        return row[at] if at < len(row) else ""

    def put(self, row: list[str], column: str, cell: str) -> None:
        at = self.index_of(column)
        row += [""] * (len(self.header) - len(row))
        # Where semicolons part the cells, a comma marks the decimals.
        has_comma = self.delimiter == ";" and as_number(cell) is not None
        row[at] = cell.replace(".", ",") if has_comma else cell


class Gradebook:
    def __init__(self, path: Path, columns: list[str], force: bool) -> None:
        """With `force`, whatever is there is replaced by the first row that is entered."""
        self.path = path
        self.columns = columns
        self.is_fresh = force
        self.record = path.with_name(f".{path.name}.marked")
        self.marked: dict[str, Any] = {}  # by submission: see `enter`
        if path.exists() and self.record.exists() and not force:
            try:
                self.marked = dict(json.loads(self.record.read_bytes()))
            except (OSError, ValueError, TypeError) as error:
                raise NerfError(f"Can't read {self.record}: {error}. Delete it") from error
        table = self.read()  # refuse now, and not after the first submission
        exercises = columns[1 : columns.index(TOTAL)]
        if table.has(TOTAL) and not any(map(table.has, exercises)):
            raise NerfError(
                f"{path} has the marks of another assignment: it has no column {exercises[0]!r}, "
                "nor any other of these exercises. Choose another --out"
            )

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

    def stored(self, name: str, digests: list[str]) -> dict[str, Any] | None:
        """A submission's record, if it has one of these digests, and a row in the table."""
        entry = self.marked.get(name)
        return entry if entry and entry["digest"] in digests and self.read().row_of(name) else None

    def enter(self, name: str, digest: str, marked: Cells, exercises: list[str]) -> Cells:
        """Write a submission's row. Returns the cells of the teacher's that were kept instead."""
        table = self.read()  # again, since it may have been edited while we marked
        missing = [column for column in self.columns if not table.has(column)]
        for column in missing:
            table.index_of(column)  # which adds it
            for entry in self.marked.values():  # a column that was deleted is no edit of its cells
                entry["written"].pop(column, None)
        # The empty cell stands for the name, because a row's first cell is escaped differently.
        shown = dict(zip(marked, as_text_cells(["", *marked.values()])[1:], strict=True))
        if (row := table.row_of(name)) is None:
            row = []
            table.rows.append(row)
            table.put(row, NAME, *as_text_cells([name]))
            self.marked.pop(name, None)
        before = self.marked.get(name, {}).get("written", {})
        edits = edits_in({column: table.get(row, column) for column in shown}, before, shown)

        # A total that was only brought into line with the marks goes on following them.
        if are_alike(table.get(row, TOTAL), total_of(table.get(row, name) for name in exercises)):
            edits.pop(TOTAL, None)
        shown[TOTAL] = total_of((shown | edits)[name] for name in exercises) or shown[TOTAL]
        for column, cell in shown.items():
            if column not in edits and not are_alike(table.get(row, column), cell):
                table.put(row, column, cell)
        row += [""] * (len(table.header) - len(row))

        # What was written under an edit stays on record, so that the edit is still known as one.
        written = shown | {column: before[column] for column in edits if column in before}
        self.marked[name] = {"digest": digest, "marked": marked, "written": written}
        self.save(table)
        return edits

    def save(self, table: Table) -> None:
        text = "\ufeff" + as_csv(table.rows, table.delimiter)  # Excel needs the mark, for accents
        with os_errors(f"Can't write {self.path}. If it is open in a spreadsheet, close it"):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(self.path, text)
            write_atomically(self.record, json.dumps(self.marked))
        self.is_fresh = False
