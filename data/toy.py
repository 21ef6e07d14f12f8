"""A toy steam locomotive on a piece of track. It heads along +x, and the rails top out at z = 0."""

from collections.abc import Iterator

import numpy as np
import textures
from materials import Material, Part
from numpy.random import Generator
from shapes import Mesh, ball, box, cylinder, lathe, merge, panel, ring, wire

RED = Material("gloss", "#e5332a")
BLUE = Material("gloss", "#1683d8")
YELLOW = Material("gloss", "#ffc526")
TEAL = Material("gloss", "#12a5a0")
CREAM = Material("gloss", "#fff4dc")
BLACK = Material("gloss", "#343a46")
BRASS = Material("metal", "#ffd978")
STEEL = Material("metal", "#d5dae2")

SIDES = (-1, 1)
GAUGE = 0.35  # from the middle of the track to a rail
DECK = 0.5  # height of the footplate
AXIS = 0.79  # height of the boiler's centre line


def along_x(mesh: Mesh, x: float, y: float = 0, z: float = AXIS) -> Mesh:
    """Lay an upright part down, pointing forwards: by default, in line with the boiler."""
    return mesh.turned("y", 90).moved(x, y, z)


def boiler() -> Iterator[Part]:
    yield along_x(cylinder(0.27, 0.85), -0.35), BLUE
    yield along_x(cylinder(0.28, 0.3), 0.5), BLACK
    yield along_x(ball(0.23).scaled([1, 1, 0.36]), 0.8), CREAM
    yield along_x(ring(0.24, 0.022), 0.8), BRASS
    yield along_x(ball(0.04), 0.89), RED
    for x in (-0.3, -0.03, 0.24, 0.5):
        yield along_x(ring(0.27, 0.018), x), YELLOW
    for degrees in range(0, 360, 20):
        for x in (0.56, 0.75):
            yield along_x(ball(0.014).moved(0.28).turned("z", degrees), x), BRASS
    yield box(0.24, 0.36, 0.16).moved(0.64, 0, DECK + 0.06), BLACK
    for side in SIDES:
        y, z = 0.33 * side, AXIS + 0.14
        yield wire([(-0.35, y, z), (0.74, y, z)], 0.012), BRASS
        for x in (-0.16, 0.3, 0.74):
            yield wire([(x, 0.6 * y, z - 0.05), (x, y, z)], 0.01), BRASS
            yield ball(0.022).moved(x, y, z), BRASS


def fittings() -> Iterator[Part]:
    """Along the top, from the front: lamp, chimney, bell and steam dome."""
    top = AXIS + 0.25
    yield along_x(cylinder(0.07, 0.13), 0.75, z=top + 0.09), RED
    yield along_x(ball(0.06).scaled([1, 1, 0.5]), 0.88, z=top + 0.09), YELLOW
    outside = [(0.13, 0), (0.085, 0.06), (0.08, 0.18), (0.18, 0.37), (0.18, 0.37), (0.14, 0.46)]
    inside = [(0.12, 0.46), (0.11, 0.37), (0.05, 0.15), (0, 0.15)]
    yield lathe(outside + inside).moved(0.62, 0, top), BLACK
    yield ring(0.175, 0.024).moved(0.62, 0, top + 0.37), RED
    yield ring(0.13, 0.018).moved(0.62, 0, top + 0.46), BRASS
    bell = [(0, 0), (0.085, 0), (0.085, 0), (0.06, 0.03), (0.047, 0.1), (0.03, 0.13), (0, 0.14)]
    yield lathe(bell).moved(0.25, 0, top + 0.09), BRASS
    arch = [(0.25, 0.12 * np.cos(a), top + 0.14 + 0.12 * np.sin(a)) for a in np.linspace(0, np.pi)]
    yield wire([(0.25, 0.12, top - 0.03), *arch, (0.25, -0.12, top - 0.03)], 0.014), RED
    yield wire([(0.25, 0, top + 0.03), (0.25, 0, top + 0.26)], 0.012), BRASS
    dome = [(0.12 * np.cos(a), 0.13 + 0.11 * np.sin(a)) for a in np.linspace(0, np.pi / 2, 9)]
    yield lathe([(0.16, -0.04), (0.125, 0.04), *dome]).moved(-0.08, 0, top), BRASS
    yield ball(0.03).moved(-0.08, 0, top + 0.26), RED


def cab() -> Iterator[Part]:
    """Open windows and an open back: some rays pass right through."""
    plates = {-1: textures.nameplate("NeRF", 280), 1: textures.nameplate("JAX", 280)}
    yield box(0.04, 0.74, 0.56).moved(-0.35, 0, DECK + 0.28), RED
    yield box(0.04, 0.74, 0.1).moved(-0.35, 0, 1.31), RED
    yield box(0.04, 0.08, 0.3).moved(-0.35, 0, 1.17), RED
    for side in SIDES:
        y = 0.37 * side
        yield box(0.6, 0.04, 0.43).moved(-0.63, y, DECK + 0.215), RED
        yield box(0.6, 0.04, 0.09).moved(-0.63, y, 1.3), RED
        yield box(0.63, 0.07, 0.035).moved(-0.63, y, 0.94), CREAM
        for x, width in ((-0.365, 0.07), (-0.63, 0.035), (-0.895, 0.07)):
            yield box(width, 0.045, 0.36).moved(x, y, 1.11), CREAM
        plate = panel(0.5, 0.23).moved(y=-0.393).turned("z", 90 + 90 * side)
        yield plate.moved(-0.63, 0, 0.73), Material("matte", plates[side])
        yield wire([(-1.02, y, DECK), (-1.02, y, 0.8)], 0.012), BRASS
    yield wire([(-1.02, -0.38, 0.8), (-1.02, 0.38, 0.8)], 0.014), BRASS
    yield along_x(ring(0.09, 0.016), -0.39, z=0.7), BRASS
    for degrees in np.linspace(-20, 20, 9):  # the roof is slats, laid over an arc
        slat = box(0.78, 0.105, 0.045).moved(z=1.15).turned("x", degrees)
        yield slat.moved(-0.64, 0, 0.27), TEAL if round(degrees / 5) % 2 else YELLOW
    yield cylinder(0.025, 0.17).moved(-0.4, 0.16, 1.42), BRASS


def wheel(radius: float, spokes: int) -> Iterator[Part]:
    """Lying flat, with its outer face up."""
    section = [(-0.03, -0.035), (0, -0.035), (0, 0.035), (-0.03, 0.035), (-0.03, -0.035)]
    yield lathe(np.repeat(section, 2, axis=0)[1:-1] + np.array([radius, 0])), CREAM
    yield ring(radius - 0.04, 0.026).moved(z=0.012), RED
    yield cylinder(0.22 * radius, 0.08).moved(z=-0.035), YELLOW
    for i in range(spokes):
        yield (
            wire([(0, 0, 0.01), (radius - 0.03, 0, 0.01)], 0.015).turned("z", 360 * i / spokes),
            RED,
        )


def running_gear() -> Iterator[Part]:
    for side in SIDES:
        for x, radius, spokes in (
            (-0.66, 0.235, 10),
            (-0.14, 0.235, 10),
            (0.33, 0.14, 7),
            (0.68, 0.14, 7),
        ):
            for mesh, material in wheel(radius, spokes):
                yield mesh.turned("x", -90 * side).moved(x, (GAUGE + 0.02) * side, radius), material
            yield wire([(x, 0, radius), (x, GAUGE * side, radius)], 0.025), BLACK
        # As on a real engine, the cranks of the two sides are a quarter turn apart.
        dx, z = -0.08 * side, 0.155
        y = 0.44 * side
        yield box(0.6, 0.025, 0.042).moved(-0.4 + dx, y, z), STEEL
        yield wire([(-0.14 + dx, y, z), (0.38, 0.4 * side, 0.38)], 0.016), STEEL
        for x in (-0.66 + dx, -0.14 + dx):
            yield wire([(x, 0.37 * side, z), (x, 0.47 * side, z)], 0.026), BRASS
        yield along_x(cylinder(0.085, 0.32), 0.36, 0.38 * side, 0.38), BLUE
        for x in (0.36, 0.68):
            yield along_x(ring(0.075, 0.018), x, 0.38 * side, 0.38), BRASS


def chassis(rng: Generator) -> Iterator[Part]:
    deck = Material("matte", textures.wood(rng, "#c98f4e", "#f6d9a2"))
    yield box(1.94, 0.82, 0.045).moved(-0.09, 0, DECK), deck
    yield box(1.75, 0.3, 0.2).moved(-0.08, 0, 0.38), BLACK
    for x in (-1.04, 0.87):
        yield box(0.06, 0.82, 0.11).moved(x, 0, DECK - 0.07), RED
    # The cowcatcher: a fan of thin bars.
    across = np.linspace(-0.38, 0.38, 9)
    feet = [(1.2 - 0.62 * abs(y), y, 0.07) for y in across]
    for foot in feet:
        yield wire([(0.89, 0.85 * foot[1], 0.41), foot], 0.017), YELLOW
    yield wire(feet, 0.024), RED


def track(rng: Generator) -> Iterator[Part]:
    beech = Material("matte", textures.wood(rng, "#b97d40", "#f0cd94"))
    walnut = Material("matte", textures.wood(rng, "#6e4020", "#bd8248"))
    grass = Material("matte", textures.speckle(rng, "#3f8f32", "#a5d653"))
    gravel = Material("matte", textures.speckle(rng, "#a09888", "#f6efe0"))
    yield cylinder(1, 0.08, 3).scaled([1.33, 0.93, 1]).moved(z=-0.2), beech
    yield cylinder(1, 0.02, 3).scaled([1.28, 0.88, 1]).moved(z=-0.125), grass
    yield cylinder(1, 0.02, 7).scaled([1.24, 0.54, 1]).moved(z=-0.115), gravel
    for x in np.linspace(-1.08, 1.08, 10):
        # Cut from different places along one plank, so that no two share a grain.
        sleeper = box(0.98, 0.125, 0.05).turned("z", 90 + rng.uniform(-2, 2)).moved(x, 0, -0.075)
        yield (
            Mesh(sleeper.points, sleeper.normals, sleeper.uv + rng.random(2), sleeper.faces),
            walnut,
        )
    for side in SIDES:
        yield box(2.4, 0.055, 0.055).moved(0, (GAUGE + 0.02) * side, -0.027), STEEL


def lineside(rng: Generator) -> Iterator[Part]:
    """A signal on one side and flowers on the other, so that no view has a mirror twin."""
    x, y = 0.52, 0.7
    for i in range(7):
        yield cylinder(0.025, 0.13).moved(x, y, -0.1 + 0.13 * i), BLACK if i % 2 else CREAM
    yield ball(0.045).moved(x, y, 0.84), YELLOW
    for offset, length, material in ((0.08, 0.24, RED), (0.23, 0.06, CREAM), (0.29, 0.06, RED)):
        arm = box(length, 0.02, 0.08, 0.005).moved(-offset).turned("y", 30)
        yield arm.moved(x, y + 0.035, 0.7), material
    stem = Material("matte", "#2f7d32")
    petals = merge(
        [ball(0.026).scaled([1.2, 1, 0.5]).moved(0.04).turned("z", 72 * i) for i in range(5)]
    )
    spots = [(x, -0.69) for x in (-0.7, -0.52, -0.3, 0.25, 0.45, 0.68)] + [
        (-0.6, 0.7),
        (-0.35, 0.72),
    ]
    for i, spot in enumerate(spots):
        x, y, z = *(spot + rng.uniform(-0.05, 0.05, 2)), rng.uniform(-0.04, 0.04)
        yield wire([(x, y, -0.11), (x, y, z)], 0.009), stem
        yield petals.moved(x, y, z), Material("matte", ("#ffffff", "#ff7fb2", "#a98bff")[i % 3])
        yield ball(0.022).moved(x, y, z + 0.008), YELLOW


def build() -> list[Part]:
    """The whole toy, centred and scaled to fit a ball of radius 1.33 around the origin."""
    rng = np.random.default_rng(0)
    parts = [*boiler(), *fittings(), *cab(), *running_gear()]
    parts += [*chassis(rng), *track(rng), *lineside(rng)]
    parts = [(mesh.moved(z=-0.42), material) for mesh, material in parts]
    reach = max(np.linalg.norm(mesh.points, axis=-1).max() for mesh, _ in parts)
    return [(mesh.scaled(1.33 / reach), material) for mesh, material in parts]
