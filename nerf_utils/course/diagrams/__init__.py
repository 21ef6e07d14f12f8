"""The lessons' drawings: the figures that explain an idea, and report no measurement."""

import matplotlib.pyplot as plt

from ...settings.values import check_names
from . import geometry, programs

DIAGRAMS = {
    name.removeprefix("draw_").replace("_", " "): draw
    for module in (geometry, programs)
    for name, draw in vars(module).items()
    if name.startswith("draw_")
}


def show_diagram(name: str) -> None:
    """Draw one of the lessons' diagrams."""
    check_names([name], DIAGRAMS, "diagram")
    DIAGRAMS[name]()
    plt.show()
