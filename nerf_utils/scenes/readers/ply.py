"""Point clouds in PLY, as text or binary. Only the vertices are read."""

import os
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from jaxtyping import UInt8

from .. import limits
from ..scene import Points
from .listing import GREY

BYTE_ORDERS: dict[str, Any] = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
# PLY's other names for these, such as "float32", are NumPy's too.
TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4"}
TYPES |= {"float": "f4", "double": "f8"}
COLOR_NAMES = ("red green blue", "r g b", "diffuse_red diffuse_green diffuse_blue")


class Element(NamedTuple):
    name: str
    rows: int
    columns: list[list[str]]  # a type and a name each; a list has more words


def read_header(file: BinaryIO) -> tuple[str, list[Element]]:
    """The encoding, and the tables that follow, in their order."""
    encoding, elements = "", list[Element]()
    while file.tell() < limits.PLY_HEADER_BYTES and (line := file.readline(4096)):
        match line.decode("latin-1").lower().split():
            case ["format", name, _] if name in BYTE_ORDERS:
                encoding = name
            case ["element", name, rows] if rows.isdecimal():
                elements.append(Element(name, int(rows), []))
            case ["property", *words] if elements:
                elements[-1].columns.append(words)
            case ["end_header"] if encoding:
                return encoding, elements
    raise ValueError("it has no whole PLY header")


def read_table(file: BinaryIO, encoding: str, element: Element) -> np.ndarray:
    """A structured array, with a field for each column."""
    if any(len(column) != 2 for column in element.columns):
        raise ValueError(f"the rows of its {element.name!r} table vary in length")
    types = [(name, np.dtype(TYPES.get(kind, kind))) for kind, name in element.columns]
    if encoding == "ascii":
        lines = list(islice(filter(bytes.strip, file), element.rows))
        if len(lines) < element.rows:
            raise ValueError("it ends early")
        # As doubles, since text often has more digits than its declared type holds.
        table = np.loadtxt(lines, [(name, "f8") for name, _ in types], comments=None, ndmin=1)
        return table.astype([(name, "f8" if kind.kind == "f" else kind) for name, kind in types])
    row = np.dtype(types).newbyteorder(BYTE_ORDERS[encoding])
    if file.tell() + element.rows * row.itemsize > os.fstat(file.fileno()).st_size:
        raise ValueError("it ends early")
    return np.fromfile(file, row, element.rows)


def colors_of(vertices: np.ndarray) -> UInt8[np.ndarray, "n 3"]:
    """Bytes, 16-bit numbers, or fractions of 1."""
    for names in map(str.split, COLOR_NAMES):
        if set(names) <= set(vertices.dtype.names or ()):
            colors = np.nan_to_num(np.column_stack([vertices[name] for name in names]))
            is_fraction = colors.dtype.kind == "f" and colors.max() <= 1
            white = 1 if is_fraction else 65535 if colors.max() > 255 else 255
            return np.rint(colors.clip(0) * (255 / white)).clip(0, 255).astype(np.uint8)
    return np.full((len(vertices), 3), GREY, np.uint8)


def read_ply(path: Path) -> Points:
    with path.open("rb") as file, np.errstate(invalid="ignore", over="ignore"):
        encoding, elements = read_header(file)
        for element in (element for element in elements if element.rows):
            limits.check(path, element.rows, limits.POINTS, "points")
            table = read_table(file, encoding, element)
            if element.name == "vertex":
                positions = np.column_stack([table[axis] for axis in "xyz"]).astype(np.float64)
                return Points(positions, colors_of(table))
    raise ValueError("it has no vertices")
