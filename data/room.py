"""A playroom with the toy on a table in the middle, at the same place and size as in `toy`.

The room has no ceiling, and no photo looks high enough to tell. Light falls straight in, which is
far quicker to trace than light from a window.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import textures
import toy
from materials import Material, Part
from numpy.random import Generator
from PIL import Image
from shapes import Mesh, ball, box, cylinder, lathe, panel

WALL = 6.5  # from the middle of the room to each wall
FLOOR = -2.0
HEIGHT = 6.0
INKS = ["#d9534a", "#f0b13c", "#2f9c95", "#33609c", "#7fb35a", "#e88d9c", "#7a5aa0"]
WHITE = Material("matte", "#f1ebdd")


def ink(rng: Generator) -> Material:
    return Material("matte", str(rng.choice(INKS)))


def draped(mesh: Mesh, image: Image.Image) -> Part:
    """Project one whole image onto a mesh from above."""
    xy = mesh.points[:, :2] - mesh.points[:, :2].min(axis=0)
    return replace(mesh, uv=xy / xy.max(axis=0)), Material("matte", image)


def floor(rng: Generator) -> Iterator[Part]:
    boards = panel(2 * WALL, 2 * WALL).turned("x", -90).moved(z=FLOOR)
    yield boards, Material("matte", textures.floorboards(rng))
    yield cylinder(4.5, 0.03, 3).moved(z=FLOOR), WHITE
    weave = textures.pattern(rng, (1024, 1024), "#3d5f8a", [*INKS, "#f1ebdd"], 48)
    yield draped(cylinder(4.3, 0.04, 3).moved(z=FLOOR), weave)


def table(rng: Generator, top: float) -> Iterator[Part]:
    pine = Material("matte", textures.wood(rng, "#8f5f33", "#c79c66"))
    yield cylinder(2, 0.14).moved(z=top - 0.15), pine
    cloth = textures.pattern(rng, (768, 768), "#9fb4c0", ["#e6dfcc", "#5f7f99", "#d9c28a"], 40)
    yield draped(cylinder(1.8, 0.01).moved(z=top - 0.01), cloth)
    leg = lathe([(0.09, FLOOR), (0.15, top - 0.5), (0.1, top - 0.4), (0.16, top - 0.14)])
    for degrees in range(0, 360, 90):
        yield leg.moved(1.5).turned("z", degrees), pine


def books(rng: Generator, left: float, right: float, z: float) -> Iterator[Part]:
    while left < right - 0.3:
        width, height = rng.uniform(0.12, 0.3), rng.uniform(0.5, 0.88)
        x = left + width / 2
        yield box(width, 0.5, height).moved(x, -0.35, z + height / 2), ink(rng)
        label = panel(0.7 * width, rng.uniform(0.04, 0.2))
        yield label.moved(x, -0.605, z + height * rng.uniform(0.3, 0.8)), WHITE
        left += width + rng.choice([0.01, 0.3], p=[0.88, 0.12])


def bookcase(rng: Generator, x: float, shelves: int) -> Iterator[Part]:
    for side in (-1.6, 1.6):
        yield box(0.1, 0.7, shelves + 0.1).moved(x + side, -0.35, shelves / 2 + 0.05), WHITE
    for z in range(shelves + 1):
        yield box(3.12, 0.68, 0.1).moved(x, -0.35, z + 0.05), WHITE
    for z in range(shelves):
        yield from books(rng, x - 1.5, x + 1.6, z + 0.1)


def picture(rng: Generator, x: float, z: float) -> Iterator[Part]:
    width, height = rng.uniform(1.3, 2), rng.uniform(1.1, 1.5)
    yield box(width + 0.2, 0.1, height + 0.2).moved(x, -0.05, z), ink(rng)
    canvas = Material("matte", textures.painting(rng, INKS))
    yield panel(width, height).moved(x, -0.105, z), canvas


def clutter(rng: Generator, x: float) -> Iterator[Part]:
    """A ball and a tower of blocks."""
    yield ball(0.4).moved(x + 1.3, -0.9, 0.4), ink(rng)
    for level in range(rng.integers(2, 5)):
        block = box(0.5, 0.5, 0.5, 0.04).turned("z", rng.uniform(0, 90))
        yield block.moved(x + rng.uniform(-0.08, 0.08), -0.9, 0.25 + 0.5 * level), ink(rng)


def wall(rng: Generator, colour: str, shelves: int) -> Iterator[Part]:
    """One furnished wall, standing on the x axis and facing -y."""
    paper = textures.pattern(rng, (1300, 600), colour, [*rng.choice(INKS, 2), "#fffaf0"], 50)
    yield panel(2 * WALL, HEIGHT).moved(z=HEIGHT / 2), Material("matte", paper)
    yield box(2 * WALL, 0.1, 0.4).moved(z=0.2), WHITE
    shelf_x, *picture_xs = rng.permutation([-3.8, 0, 3.8])
    yield from bookcase(rng, shelf_x, shelves)
    for x in picture_xs:
        yield from picture(rng, x, rng.uniform(1.9, 2.7))
    yield from clutter(rng, picture_xs[0] - 1)


def build() -> list[Part]:
    rng = np.random.default_rng(1)
    parts = toy.build()
    top = min(mesh.points[:, 2].min() for mesh, _ in parts)
    parts += [*floor(rng), *table(rng, top)]
    for i, colour in enumerate(["#efe2c4", "#cfe3dc", "#f1d9cd", "#d5dfee"]):
        for mesh, material in wall(rng, colour, shelves=2 + i % 2):
            parts.append((mesh.moved(0, WALL, FLOOR).turned("z", 90 * i), material))
    return parts
