"""The Matplotlib backend of a submission. It keeps each figure that is shown, for the feedback."""

import base64
import io
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.backends.backend_agg import FigureCanvasAgg

FigureCanvas = FigureCanvasAgg  # Matplotlib looks for this name, and for `show`
SHOWN: list[str] = []  # PNG files in base 64, which the runner takes after each cell
MOST_IN_A_CELL = 8
LONGEST_SIDE = 1400  # pixels


def show(*_: Any, **__: Any) -> None:
    """Like Jupyter, draw all the open figures and close them."""
    try:
        for figure in map(plt.figure, plt.get_fignums()):
            if figure.axes and len(SHOWN) < MOST_IN_A_CELL:
                file = io.BytesIO()
                dpi = min(100, LONGEST_SIDE / max(figure.get_size_inches()))
                figure.savefig(file, format="png", dpi=dpi, bbox_inches="tight")
                SHOWN.append(base64.b64encode(file.getvalue()).decode())
    finally:
        plt.close("all")


def take() -> list[str]:
    """The figures since the last call, with those that were left open."""
    show()
    taken = SHOWN.copy()
    SHOWN.clear()
    return taken


def drop() -> None:
    plt.close("all")
    SHOWN.clear()
