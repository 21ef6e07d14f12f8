"""A CSV file of marks, read and changed cell by cell, so that the rest stays as it was saved."""

import csv
import io
import math
from unicodedata import normalize

from ...files.storage import as_text_cells

NAME = "submission"


def as_number(cell: str) -> float | None:
    try:
        number = float(normalize("NFKC", cell).replace(",", "."))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def plain(cell: str) -> str:
    """As it is saved, less the apostrophe before a formula, which a spreadsheet may not keep."""
    text = cell.encode(errors="backslashreplace").decode()
    return normalize("NFC", text).strip().removeprefix("'")  # an accent can be written in two ways


def are_alike(one: str, other: str) -> bool:
    """A spreadsheet may save 2.5 as 2,50."""
    number = as_number(one)
    return plain(one) == plain(other) or (number is not None and number == as_number(other))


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
