"""The lessons' drawings: the figures that explain an idea, and report no measurement."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Circle, Ellipse, FancyBboxPatch, Patch, Polygon, Rectangle

from ...settings.values import check_names
from .plots import BLACK, BLUE, GREEN, GREY, ORANGE, PAGE_WIDTH, RED

Point = Any  # an x and a y


def canvas(height: float) -> Axes:
    """A blank page, measured in inches from its lower left corner."""
    ax = plt.subplots(figsize=(PAGE_WIDTH, height), layout="constrained")[1]
    ax.set(xlim=(0, PAGE_WIDTH), ylim=(0, height))
    ax.set_axis_off()
    return ax


def arrow(ax: Axes, start: Point, end: Point, color: str = BLACK, width: float = 2) -> None:
    style = {"arrowstyle": "-|>", "color": color, "lw": width, "shrinkA": 0, "shrinkB": 0}
    ax.annotate("", tuple(end), tuple(start), arrowprops=style)


def say(ax: Axes, x: float, y: float, text: str, **look: Any) -> None:
    ax.text(x, y, text, ha=look.pop("ha", "center"), va="center", **look)


def box(ax: Axes, x: float, y: float, text: str, color: str, size: Point = (1.3, 0.6)) -> None:
    """Centred on (x, y)."""
    width, height = size
    corner = x - width / 2, y - height / 2
    ax.add_patch(FancyBboxPatch(corner, width, height, "round,pad=0.02", fc=(color, 0.2), ec=color))
    say(ax, x, y, text)


def draw_pinhole() -> None:
    """An image of 6 x 4 pixels from the front, and its camera from the side."""
    figure = plt.figure(figsize=(PAGE_WIDTH, 3.2), layout="constrained")
    front, side = figure.subplots(1, 2, width_ratios=(2, 3))
    front.set(xlim=(0, 6), ylim=(4, 0), xticks=range(7), yticks=range(5), aspect=1)
    front.set(title="The image: v points down", xlabel="u (pixels)", ylabel="v (pixels)")
    front.grid(True, color=GREY, lw=0.5)
    front.add_patch(Rectangle((4, 0), 1, 1, color=ORANGE, alpha=0.4))
    front.plot(4.5, 0.5, "o", color=RED)
    front.plot(3, 2, "+", color=BLACK, ms=12, mew=2)
    boxed = {"bbox": {"fc": "white", "ec": "none", "pad": 1}, "va": "center"}
    front.text(3.9, 0.5, "row 0, column 4\nis at (4.5, 0.5)", ha="right", **boxed)  # type: ignore[arg-type]
    front.text(3, 2.55, "principal point (3, 2)", ha="center", **boxed)  # type: ignore[arg-type]

    side.set(xlim=(-2.6, 9.6), ylim=(-3, 3.2), aspect=1, title="The camera, from the side: y is up")
    side.set_axis_off()
    for row in range(4):
        fill = (ORANGE, 0.4) if row == 0 else "white"
        side.add_patch(Rectangle((4.85, 1 - row), 0.3, 1, fc=fill, ec=GREY))
    side.plot([0, 9], [0, 0], ":", color=GREY, lw=1)
    arrow(side, (0, 0), (9, 2.7), RED)
    arrow(side, (0, 0), (0, 1.8), GREEN)
    arrow(side, (0, 0), (-1.8, 0), BLUE)
    side.plot(0, 0, "o", color=BLACK)
    side.plot(5, 1.5, "o", color=RED)
    side.annotate("", (5, -2.4), (0, -2.4), arrowprops={"arrowstyle": "<->"})
    say(side, 0, 2.15, "y, up")
    say(side, -1.5, 0.45, "z, back")
    say(side, 0, -0.6, "origin")
    say(side, 2.5, -2.0, "focal length")
    say(side, 6.6, 2.75, "the pixel's ray")
    say(side, 7.5, -0.45, "it looks along $-z$")


def draw_similar_triangles() -> None:
    ax = canvas(2.5)
    ax.add_patch(Polygon([(1, 0.8), (7.5, 0.8), (7.5, 2.2)], fc=(BLUE, 0.12), ec=BLUE))
    ax.add_patch(Polygon([(1, 0.8), (3.6, 0.8), (3.6, 1.36)], fc=(ORANGE, 0.5), ec=RED))
    ax.plot([3.6, 3.6], [0.65, 2.1], color=GREY)
    ax.plot([1, 3.6, 7.5], [0.8, 1.36, 2.2], "o", color=BLACK)
    for end, y, text in [(3.6, 0.55, "focal length, $f$"), (7.5, 0.2, "distance in front, $-z$")]:
        ax.annotate("", (end, y), (1, y), arrowprops={"arrowstyle": "<->"})
        say(ax, (1 + end) / 2, y, text, backgroundcolor="white", size=9)
    for x, y, text in [(0.55, 0.8, "camera"), (3.6, 2.25, "image plane"), (8.05, 2.2, "a point")]:
        say(ax, x, y, text)
    say(ax, 4.15, 1.05, r"$f\,x\,/\,(-z)$")
    say(ax, 7.7, 1.5, "$x$")


def draw_fog() -> None:
    """Rays among particles, and one ray cut into intervals."""
    ax = canvas(2.7)
    rng = np.random.default_rng(3)
    particles = rng.uniform((0.9, 0.65), (3.3, 2.2), (38, 2))
    ax.add_patch(Rectangle((2, 0.55), 0.3, 1.75, fc=(ORANGE, 0.35)))
    for particle in particles:
        ax.add_patch(Circle(particle, 0.045, color=BLUE))
    for y in np.linspace(0.7, 2.15, 9):
        end = particles[np.abs(particles[:, 1] - y) < 0.045, 0].min(initial=3.8)
        arrow(ax, (0.3, y), (end - 0.04, y), RED, 1)
    say(ax, 2, 2.5, "Each ray ends at the first particle that it meets")
    say(ax, 2.15, 0.3, r"a slab of thickness $dt$ stops a share $\sigma\,dt$")

    edges = np.linspace(5, 8.5, 7)
    samples = edges[:-1] + np.diff(edges) * np.array([0.3, 0.7, 0.35, 0.8, 0.5, 0.3])
    ax.add_patch(Ellipse((7.1, 1.4), 1.7, 1.2, fc=(BLUE, 0.2)))
    arrow(ax, (4.5, 1.4), (8.9, 1.4), RED, 1.5)
    ax.vlines(edges, 1.28, 1.52, color=GREY)
    ax.plot([4.5, *samples], [1.4] * 7, "o", color=BLACK)
    for number, x in enumerate(samples, start=1):
        say(ax, x, 1.7, f"$t_{number}$")
    ax.annotate("", (edges[3], 1.1), (edges[2], 1.1), arrowprops={"arrowstyle": "<->"})
    labels = (4.5, 1.65, r"$\mathbf{o}$"), (5, 1.1, "$t_n$"), (8.5, 1.1, "$t_f$")
    for x, y, text in (*labels, (edges[2:4].mean(), 0.93, r"$\delta_3$")):
        say(ax, x, y, text)
    say(ax, 6.7, 2.5, "We query one random place in each bin")


def draw_planes_and_lines() -> None:
    """A full grid, and the three products that stand for it."""
    ax = canvas(2.7)
    point = np.array([0.65, 0.45, 0.7])
    flatten = np.array([[1.15, 0], [0.5, 0.42], [0, 1.15]])
    edges = [(a, a | bit) for a in range(8) for bit in (1, 2, 4) if not a & bit]
    cube = (np.arange(8)[:, None] >> np.arange(3) & 1).astype(float)
    titles = ["a full grid: $n^3$ entries"]
    titles += [f"$L_{a}({a})\\;P_{a}({b}, {c})$" for a, b, c in ("xyz", "yzx", "zxy")]
    for panel, title in enumerate(titles):
        corner = np.array([0.25 + 2.25 * panel, 0.55])
        for edge in edges:
            ax.plot(*(cube[list(edge)] @ flatten + corner).T, color=GREY, lw=0.7)
        say(ax, corner[0] + 0.8, 2.4, title)
        if panel:
            along = np.eye(3)[panel - 1]
            face = cube[cube @ along == 0][[0, 1, 3, 2]]
            foot = point * (1 - along)
            ax.add_patch(Polygon(face @ flatten + corner, fc=(BLUE, 0.25), ec=BLUE))
            ax.plot(*(np.stack([0 * along, along]) @ flatten + corner).T, color=RED, lw=4)
            for end, color in ((foot, BLUE), (point * along, RED)):
                ax.plot(*(np.stack([point, end]) @ flatten + corner).T, ":s", color=color, lw=1.2)
            say(ax, corner[0] - 0.3, 1.3, "+" if panel > 1 else "≈", size=18)
        else:
            entries = np.indices((5, 5, 5)).reshape(3, -1).T / 4
            ax.plot(*(entries @ flatten + corner).T, ".", ms=3, c=GREEN)
        ax.plot(*point @ flatten + corner, "o", color=BLACK, ms=7)
    say(ax, 5.6, 0.2, "The black point reads one place on each line, and one on each plane")


def draw_trilinear() -> None:
    """Blending along a line, and in a square."""
    ax = canvas(2.5)
    ax.plot([0.6, 1.5], [1.2, 1.2], color=ORANGE, lw=6, solid_capstyle="butt")
    ax.plot([1.5, 3.6], [1.2, 1.2], color=BLUE, lw=6, solid_capstyle="butt")
    for x, color in ((0.6, BLUE), (3.6, ORANGE), (1.5, BLACK)):
        ax.plot(x, 1.2, "o", color=color, ms=11, mec="white")
    labels = [(0.6, 1.5, "entry $i$"), (3.6, 1.5, "entry $i + 1$"), (1.5, 1.5, "$x$")]
    labels += [(1.05, 0.9, "$s$"), (2.55, 0.9, "$1 - s$")]
    labels += [(2.1, 2.3, "An entry's weight is the length on the far side")]
    labels += [(6.7, 2.3, "In a square, it is the area on the far side")]
    x = 6.2
    y = 0.8
    corners = (5.6, 0.3), (7.8, 0.3), (5.6, 2), (7.8, 2)
    for at, far, color in zip(corners, corners[::-1], (BLUE, ORANGE, GREEN, RED), strict=True):
        ax.add_patch(Rectangle((x, y), far[0] - x, far[1] - y, fc=(color, 0.35)))
        ax.plot(*at, "o", color=color, ms=11, mec="white", zorder=3)
    ax.plot(x, y, "o", color=BLACK, ms=9)
    for label in [*labels, (7, 1.4, "$(1 - s_x)(1 - s_y)$"), (5.05, 0.3, "entry $(i, j)$")]:
        say(ax, *label)


def draw_slabs() -> None:
    """A ray through a box, which is where two slabs overlap."""
    ax = canvas(2.9)
    origin = np.array([1.2, 0.25])
    direction = np.array([1, 0.4])
    ax.add_patch(Rectangle((4, 0.05), 2.6, 2.8, fc=(BLUE, 0.15)))
    ax.add_patch(Rectangle((0.3, 0.85), 8.4, 1.2, fc=(ORANGE, 0.2)))
    ax.add_patch(Rectangle((4, 0.85), 2.6, 1.2, fill=False, ec=BLACK, lw=1.5))
    arrow(ax, origin, origin + 6.2 * direction, RED, 1.5)
    ax.plot(*(origin + np.outer([2.8, 4.5], direction)).T, color=RED, lw=5)
    crossings = {
        1.5: ("enters the y slab", ORANGE, (-0.55, 0.25)),
        2.8: ("enters the x slab: near", BLUE, (0.95, -0.25)),
        4.5: ("leaves the y slab: far", ORANGE, (-0.7, 0.27)),
        5.4: ("leaves the x slab", BLUE, (0.85, -0.15)),
    }
    for t, (text, color, offset) in crossings.items():
        ax.plot(*origin + t * direction, "o", color=color, ms=9, mec=BLACK)
        x, y = origin + t * direction + offset
        say(ax, x, y, text)
    ax.plot(*origin, "s", color=BLACK)
    say(ax, 0.7, 0.25, "camera")


def draw_skipping() -> None:
    """One ray's bins: all of them, those that are wanted, and the samples spread over those."""
    ax = canvas(2.5)
    wanted = [4, 5, 11, 12, 13]
    hidden = [14, 15, 16, 19, 20]
    places = (np.arange(8) + 0.5) * len(wanted) / 8
    for bin_ in range(24):
        color = BLUE if bin_ in wanted else GREY if bin_ in hidden else "white"
        ax.add_patch(Rectangle((0.3 + 0.35 * bin_, 1.6), 0.35, 0.35, fc=(color, 0.45), ec=GREY))
    for slot, bin_ in enumerate(wanted):
        ax.add_patch(Rectangle((2.6 + 0.35 * slot, 0.45), 0.35, 0.35, fc=(BLUE, 0.45), ec=GREY))
        arrow(ax, (2.775 + 0.35 * slot, 0.85), (0.475 + 0.35 * bin_, 1.55), GREY, 0.8)
    on_ray = np.take(wanted, places.astype(int)) + places % 1
    ax.plot(2.6 + 0.35 * places, [0.625] * 8, "o", color=BLACK, ms=4)
    ax.plot(0.3 + 0.35 * on_ray, [1.775] * 8, "o", color=BLACK, ms=4)
    for x, text in ((1.0, "empty"), (2.05, "wanted"), (3.3, "empty"), (4.65, "wanted")):
        say(ax, x, 2.15, text)
    say(ax, 6.6, 2.15, "hidden, or empty")
    say(ax, 4.6, 0.62, "The wanted bins, laid end to end, get the samples evenly", ha="left")


def draw_densification() -> None:
    """What becomes of a splat that can't fit the shape that it covers."""
    ax = canvas(2.2)
    turn = np.linspace(0.15, 0.85, 50) * np.pi
    drawings: dict[float, tuple[str, list[tuple[float, ...]]]] = {
        1.1: ("too small", [(-0.3, 0.42, 0.6, 0.3, 25)]),
        3.2: ("cloned", [(-0.3, 0.42, 0.6, 0.3, 25), (0.3, 0.42, 0.6, 0.3, -25)]),
        5.8: ("too large", [(0, 0.32, 1.6, 0.8, 0)]),
        7.9: ("split", [(-0.35, 0.38, 1, 0.5, 25), (0.35, 0.38, 1, 0.5, -25)]),
    }
    for x, (title, splats) in drawings.items():
        ax.plot(x + 0.75 * np.cos(turn), 0.65 + 0.75 * np.sin(turn), color=ORANGE, lw=12)
        for dx, dy, width, height, angle in splats:
            look = {"fc": (BLUE, 0.35), "ec": BLUE, "zorder": 3}
            ax.add_patch(Ellipse((x + dx, 0.87 + dy), width, height, angle=angle, **look))  # type: ignore[arg-type]
        say(ax, x, 1.95, title)
    arrow(ax, (1.95, 1.2), (2.35, 1.2))
    arrow(ax, (6.68, 1.2), (7.02, 1.2))
    say(ax, 4.5, 0.35, "Orange: a part of the scene. Blue: the splats that try to cover it")


def draw_cone() -> None:
    """A pixel as NeRF sees it, and as mip-NeRF does."""
    ax = canvas(2.3)
    cuts = np.array([1.2, 1.9, 2.6, 3.3, 4.0])
    titles = {0.2: "NeRF: points on a line", 4.7: "mip-NeRF: a Gaussian for each frustum"}
    for left, title in titles.items():
        say(ax, left + 2, 2.1, title)
        ax.add_patch(Polygon([(left, 1), (left + 4, 1.7), (left + 4, 0.3)], fc=(ORANGE, 0.15)))
        ax.plot([left + 0.6] * 2, [0.895, 1.105], color=BLACK, lw=3)
        say(ax, left + 0.6, 0.7, "a pixel")
        arrow(ax, (left, 1), (left + 4.15, 1), RED, 1.2)
    middles = (cuts[1:] + cuts[:-1]) / 2
    ax.plot(0.2 + middles, [1] * 4, "o", color=BLUE)
    ax.vlines(4.7 + cuts, 1 - 0.175 * cuts, 1 + 0.175 * cuts, color=ORANGE)
    for t in middles:
        ax.add_patch(Ellipse((4.7 + t, 1), 0.68, 0.33 * t, fc=(BLUE, 0.3), ec=BLUE))
    say(ax, 4.7 + cuts[2], 0.35, "$t_0$")
    say(ax, 4.7 + cuts[3], 0.25, "$t_1$")


def draw_triangulation() -> None:
    ax = canvas(2.8)
    point = np.array([4.6, 2.2])
    for x, miss in ((2.0, 0.22), (4.4, -0.3), (7.0, 0.2)):
        origin = np.array([x, 0.35])
        along = (point - origin) / np.linalg.norm(point - origin)
        across = np.array([along[1], -along[0]])
        ray = point + miss * across - origin
        ax.plot(*np.stack([origin + 0.7 * along + s * across for s in (-0.4, 0.4)]).T, color=GREY)
        ax.plot(*np.stack([origin, point]).T, ":", color=BLUE, lw=1)
        arrow(ax, origin, origin + 1.15 * ray, RED, 1.2)
        ax.plot(*np.stack([point, point + miss * across]).T, color=GREEN, lw=3)
        ax.plot(*origin, "s", color=BLACK)
        say(ax, x, 0.12, "a camera")
    ax.plot(*point, "o", color=BLUE, ms=8)
    say(ax, 0.2, 2.2, "Arrows: the rays through one feature.\nThey never quite meet.", ha="left")
    key = "Dot: the point nearest to them all.\nThick lines: its distance from each."
    say(ax, 8.8, 2.2, key, ha="right")


def draw_jit() -> None:
    ax = canvas(1.9)
    box(ax, 0.9, 1.2, "your Python\nfunction", BLUE)
    box(ax, 3.3, 1.2, "a list of array\noperations", ORANGE)
    box(ax, 5.7, 1.2, "a compiled\nprogram", GREEN)
    box(ax, 8.1, 1.2, "the result", GREY)
    for x, verb in ((2.1, "JAX\ntraces"), (4.5, "XLA\ncompiles"), (6.9, "the device\nruns it")):
        arrow(ax, (x - 0.5, 1.2), (x + 0.5, 1.2))
        say(ax, x, 1.5, verb)
    brackets = (0.3, 5.0, "once for each shape: slow"), (5.1, 8.7, "at every call: fast")
    for start, end, text in brackets:
        ax.plot([start, start, end, end], [0.7, 0.6, 0.6, 0.7], color=GREY, lw=1)
        say(ax, (start + end) / 2, 0.35, text)


def draw_network() -> None:
    """The paper's network, with four layers in place of eight."""
    ax = canvas(2.6)
    layer = (0.62, 0.6)
    box(ax, 0.55, 1.3, r"$\gamma(\mathbf{x})$", GREEN, (0.7, 0.6))
    for x in (1.6, 2.6, 3.6, 4.6):
        box(ax, x, 1.3, "width\nReLU", BLUE, layer)
        arrow(ax, (x - 0.66, 1.3), (x - 0.33, 1.3), width=1.3)
    ax.plot([0.55, 0.55, 3.1], [1.62, 2.1, 2.1], color=GREEN, lw=1.3)
    arrow(ax, (3.1, 2.1), (3.1, 1.35), GREEN, 1.3)
    say(ax, 1.8, 2.28, "the skip: the position is joined on again")
    box(ax, 6.2, 2.15, r"1 unit, softplus: density $\sigma$", RED, (2.1, 0.45))
    ax.plot([4.6, 4.6], [1.62, 2.15], color="black", lw=1.3)
    arrow(ax, (4.6, 2.15), (5.12, 2.15), width=1.3)
    arrow(ax, (4.93, 1.3), (5.83, 1.3), width=1.3)
    box(ax, 5.4, 0.4, r"$\gamma(\mathbf{d})$", GREEN, (0.7, 0.5))
    arrow(ax, (5.4, 0.67), (5.4, 1.25), GREEN, 1.3)
    box(ax, 6.3, 1.3, "width / 2\nReLU", BLUE, (0.9, 0.6))
    arrow(ax, (6.77, 1.3), (7.23, 1.3), width=1.3)
    box(ax, 8.05, 1.3, "3 units, sigmoid:\n" r"colour $\mathbf{c}$", ORANGE, (1.55, 0.6))
    say(ax, 5.85, 0.4, "the direction joins after the density is settled", ha="left", size=9)


def draw_data_parallel() -> None:
    ax = canvas(3.0)
    size = (1.55, 0.5)
    box(ax, 0.55, 1.5, "a batch\nof rays", GREY, (0.8, 2.3))
    box(ax, 5.85, 1.5, "all-reduce:\nadd up,\nand give\nthe total\nto all", RED, (0.95, 2.3))
    for device, y in enumerate((2.35, 1.5, 0.65)):
        ax.add_patch(Rectangle((1.2, y - 0.36), 7.7, 0.72, fill=False, ec=GREY, ls=":"))
        box(ax, 2.15, y, f"device {device}'s rays", BLUE, size)
        box(ax, 4.15, y, "their gradient", ORANGE, size)
        box(ax, 7.8, y, "the same update to its\nown copy of the model", GREEN, (1.95, 0.5))
        for start, end in ((0.98, 1.35), (2.95, 3.35), (4.95, 5.35), (6.35, 6.8)):
            arrow(ax, (start, y), (end, y), width=1.3)


def draw_remat(chunks: int = 4) -> None:
    """When each chunk is worked on, and for how long its activations are held, in four plans."""
    order = range(chunks)
    keep = [("keep", c) for c in order]
    drop = [("drop", c) for c in order]
    back = [("back", c) for c in reversed(order)]
    plans = {
        "Chunks alone": keep + back,
        "One remat around all chunks": drop + [("redo", c) for c in order] + back,
        "Remat around each chunk": drop + [(job, c) for _, c in back for job in ("redo", "back")],
        "A gradient for each chunk": [(job, c) for c in order for job in ("keep", "back")],
    }
    looks = {
        "keep": ("F", BLUE, BLUE, "F: forward, keeping activations"),
        "drop": ("f", "white", BLUE, "f: forward, keeping only its rays"),
        "redo": ("R", GREEN, GREEN, "R: forward again (recomputed)"),
        "back": ("B", "#333333", "#333333", "B: backward, then freed"),
    }
    figure, axes = plt.subplots(2, 2, figsize=(PAGE_WIDTH, 4.9), layout="constrained")
    for ax, (title, plan) in zip(axes.flat, plans.items(), strict=True):
        held = np.zeros(len(plan), int)
        for time, (job, chunk) in enumerate(plan):
            letter, fill, edge, _ = looks[job]
            end = plan.index(("back", chunk))
            if job in ("keep", "redo"):
                ax.add_patch(Rectangle((time, chunk - 0.42), end - time + 1, 0.84, color=ORANGE))
                held[time : end + 1] += 1
            if job == "drop":
                ax.plot([time + 0.5, end], [chunk, chunk], color=GREY, lw=1, zorder=0)
            ink = BLUE if job == "drop" else "white"
            ax.add_patch(Rectangle((time + 0.14, chunk - 0.3), 0.72, 0.6, fc=fill, ec=edge))
            ax.text(time + 0.5, chunk, letter, color=ink, ha="center", va="center", weight="bold")
        ax.set(xlim=(-0.1, 3 * chunks + 0.1), ylim=(chunks - 0.4, -0.6), xticks=[], xlabel="time →")
        ax.set_yticks(order, [f"chunk {chunk + 1}" for chunk in order])
        ax.set_title(f"{title}: holds {held.max()} of {chunks}", loc="left")
    key = [Patch(fc=fill, ec=edge, label=text) for _, fill, edge, text in looks.values()]
    key.append(Patch(color=ORANGE, label="activations held in memory"))
    figure.legend(handles=key, loc="outside lower center", ncols=3)


def show_diagram(name: str) -> None:
    """Draw one of the lessons' diagrams: "data parallel" is `draw_data_parallel`."""
    names = [key for key in globals() if key.startswith("draw_")]
    diagrams = {key.removeprefix("draw_").replace("_", " "): globals()[key] for key in names}
    check_names([name], diagrams, "diagram")
    diagrams[name]()
    plt.show()
