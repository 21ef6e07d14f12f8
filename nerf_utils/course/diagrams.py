"""The lessons' drawings: the figures that explain an idea, and report no measurement."""

from typing import Literal

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch, Rectangle

from .plots import BLACK, BLUE, GREEN, GREY, ORANGE, PAGE_WIDTH, RED


def show_diagram(name: Literal["pinhole", "remat"]) -> None:
    """Draw one of the lessons' diagrams."""
    {"pinhole": draw_pinhole, "remat": draw_remat}[name]()
    plt.show()


def arrow(ax: Axes, start: tuple[float, float], end: tuple[float, float], color: str) -> None:
    style = {"arrowstyle": "-|>", "color": color, "lw": 2, "shrinkA": 0, "shrinkB": 0}
    ax.annotate("", end, start, arrowprops=style)


def draw_pinhole() -> None:
    """An image of 6 x 4 pixels from the front, and its camera from the side."""
    _, (front, side) = plt.subplots(
        1, 2, figsize=(PAGE_WIDTH, 3.2), width_ratios=(2, 3), layout="constrained"
    )
    front.set(xlim=(0, 6), ylim=(4, 0), xticks=range(7), yticks=range(5), aspect=1)
    front.set(title="The image: y points down", xlabel="x (pixels)", ylabel="y (pixels)")
    front.grid(True, color=GREY, lw=0.5)
    front.add_patch(Rectangle((4, 0), 1, 1, color=ORANGE, alpha=0.4))
    front.plot(4.5, 0.5, "o", color=RED)
    front.plot(3, 2, "+", color=BLACK, ms=12, mew=2)
    boxed = {"bbox": {"fc": "white", "ec": "none", "pad": 1}, "va": "center"}
    front.text(3.9, 0.5, "row 0, column 4\nis at (4.5, 0.5)", ha="right", **boxed)  # type: ignore[arg-type]
    front.text(3, 2.55, "centre (3, 2)", ha="center", **boxed)  # type: ignore[arg-type]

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
    for x, y, text in [
        (0, 2.15, "y, up"),
        (-1.5, 0.45, "z, back"),
        (0, -0.6, "origin"),
        (2.5, -2.0, "focal length"),
        (6.6, 2.75, "the pixel's ray"),
        (7.5, -0.45, "it looks along $-z$"),
    ]:
        side.text(x, y, text, ha="center", va="center")


def draw_remat(chunks: int = 4) -> None:
    """When each chunk is worked on, and for how long its activations are held, in four plans."""
    order = range(chunks)
    keep, drop = [("keep", c) for c in order], [("drop", c) for c in order]
    back = [("back", c) for c in reversed(order)]
    plans = {
        "Chunks alone": keep + back,
        "One remat around all chunks": drop + [("redo", c) for c in order] + back,
        "Remat around each chunk": drop + [(job, c) for _, c in back for job in ("redo", "back")],
        "A gradient for each chunk": [(job, c) for c in order for job in ("keep", "back")],
    }
    looks = {
        "keep": ("F", BLUE, "white", "F: forward, keeping activations"),
        "drop": ("f", "white", BLUE, "f: forward, keeping only its rays"),
        "redo": ("R", GREEN, "white", "R: forward again (recomputed)"),
        "back": ("B", "#333333", "white", "B: backward, then freed"),
    }
    figure, axes = plt.subplots(2, 2, figsize=(PAGE_WIDTH, 4.9), layout="constrained")
    for ax, (title, plan) in zip(axes.flat, plans.items(), strict=True):
        held = np.zeros(len(plan), int)
        for time, (job, chunk) in enumerate(plan):
            letter, fill, ink, _ = looks[job]
            end = plan.index(("back", chunk))
            if job in ("keep", "redo"):
                ax.add_patch(Rectangle((time, chunk - 0.42), end - time + 1, 0.84, color=ORANGE))
                held[time : end + 1] += 1
            if job == "drop":
                ax.plot([time + 0.5, end], [chunk, chunk], color=GREY, lw=1, zorder=0)
            edge = BLUE if job == "drop" else fill
            ax.add_patch(Rectangle((time + 0.14, chunk - 0.3), 0.72, 0.6, fc=fill, ec=edge))
            ax.text(time + 0.5, chunk, letter, color=ink, ha="center", va="center", weight="bold")
        ax.set(xlim=(-0.1, 3 * chunks + 0.1), ylim=(chunks - 0.4, -0.6), xticks=[], xlabel="time →")
        ax.set_yticks(order, [f"chunk {chunk + 1}" for chunk in order])
        ax.set_title(f"{title}: holds {held.max()} of {chunks}", loc="left")
    key = [Patch(fc=fill, ec=BLUE if job == "drop" else fill, label=text)
           for job, (_, fill, _, text) in looks.items()]  # fmt: skip
    key.append(Patch(color=ORANGE, label="activations held in memory"))
    figure.legend(handles=key, loc="outside lower center", ncols=3)
