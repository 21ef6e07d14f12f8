"""What all the drawings are made of."""

from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.patches import FancyBboxPatch

from ..plots import BLACK, PAGE_WIDTH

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
    corner = x - size[0] / 2, y - size[1] / 2
    ax.add_patch(
        FancyBboxPatch(
            corner, size[0], size[1], boxstyle="round,pad=0.02", fc=(color, 0.2), ec=color
        )
    )
    say(ax, x, y, text)
