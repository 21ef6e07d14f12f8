"""A slider that needs no kernel: every position is drawn beforehand, and stored in the output.

The pictures lie side by side in a strip, which the slider scrolls. Where scripts are not allowed,
as in a notebook that isn't trusted yet, the strip's own scroll bar still works.
"""

import base64
import html
import io
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import matplotlib.pyplot as plt
from PIL import Image

from .plots import image_figure

STRIP = "this.parentNode.nextElementSibling"
ON_INPUT = f"const s = {STRIP}; s.scrollLeft = this.value * s.scrollWidth / s.children.length"
ON_SCROLL = (
    "const at = Math.round(this.scrollLeft / this.scrollWidth * this.children.length), "
    "row = this.previousElementSibling; row.querySelector('input').value = at; "
    "row.querySelector('span').textContent = this.children[at].title"
)


def show_slider(name: str, values: Iterable[Any], draw: Callable[[Any], Any]) -> None:
    """Show a picture for each of the `values` of a parameter, with a slider to move among them.

    `draw(value)` makes a Matplotlib figure, or else returns images by title, as for `show_images`.
    """
    from IPython.display import display

    labels, pictures = [], []
    for value in values:
        drawn = draw(value)
        figure = image_figure(drawn) if isinstance(drawn, Mapping) else plt.gcf()
        labels.append(f"{value:,.6g}" if isinstance(value, float) else str(value))
        figure.suptitle(f"{name}: {labels[-1]}", parse_math=False, fontweight="bold", fontsize=11)
        file = io.BytesIO()
        figure.savefig(file, format="webp", dpi=100, facecolor="white", pil_kwargs={"quality": 80})
        plt.close(figure)
        pictures.append(file.getvalue())

    images = "".join(
        f'<img src="data:image/webp;base64,{base64.b64encode(picture).decode()}" '
        f'title="{html.escape(label)}" alt="{html.escape(f"{name}: {label}")}" '
        'style="width: 100%; max-width: none; display: inline-block; margin: 0">'
        for label, picture in zip(labels, pictures, strict=True)
    )
    width = Image.open(io.BytesIO(pictures[0])).width
    page = (
        f'<div class="nerf-slider" style="max-width: {width}px"><div>{html.escape(name)} '
        f'<input type="range" min="0" max="{len(labels) - 1}" value="0" oninput="{ON_INPUT}" '
        f'aria-label="{html.escape(name)}" style="width: 45%; vertical-align: middle"> '
        f"<span>{html.escape(labels[0])}</span></div>"
        f'<div style="overflow-x: auto; white-space: nowrap" onscroll="{ON_SCROLL}">{images}</div>'
        "</div>"
    )
    display({"text/html": page, "text/plain": f"A slider. {name}: {', '.join(labels)}"}, raw=True)
