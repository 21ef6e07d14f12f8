"""A slider that needs no kernel and no widgets: every position is drawn beforehand.

JupyterLab strips the scripts from a notebook that isn't trusted, and disables its inputs. So what
is visible at first is an animation of the positions, and a script swaps that for the slider.
"""

import html
import io
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import matplotlib.pyplot as plt
from PIL import Image

from ...errors import NerfError
from .animations import data_url
from .plots import draw_images, legible, show_html

MILLISECONDS = 1200  # for each position, in the animation
DPI = 85
ON_LOAD = "this.style.display = 'none'; this.previousElementSibling.style.display = 'block'"
ON_INPUT = (
    "const frames = this.parentNode.nextElementSibling.children; "
    "[...frames].forEach((frame, at) => frame.style.display = at == this.value ? '' : 'none'); "
    "this.nextElementSibling.textContent = frames[this.value].title"
)
# Or the arrow keys would also move between cells, and fold the section away.
OWN_KEYS = 'data-lm-suppress-shortcuts="true" onkeydown="event.stopPropagation()"'


def show_slider(
    name: str, values: Iterable[Any], draw: Callable[[Any], Any], start: Any = None
) -> None:
    """Show a picture for each of the `values` of a parameter, with a slider to move among them.

    `draw(value)` makes a Matplotlib figure, or else returns images by title, as for `show_images`.
    The slider opens on the value `start`, or else on the first.
    """
    values = list(values)
    if start is not None and start not in values:
        raise NerfError(f"The slider can't start at {start!r}, which is not one of its values")
    first = 0 if start is None else values.index(start)
    labels = [f"{value:,.6g}" if isinstance(value, float) else str(value) for value in values]
    frames = [frame(f"{name}: {label}", draw(v)) for label, v in zip(labels, values, strict=True)]
    frames = [image.resize(frames[0].size) for image in frames]

    stills = "".join(
        f'<img src="{data_url([image])}" title="{html.escape(label)}" '
        f'alt="{html.escape(f"{name}: {label}")}" '
        f'style="margin: 0{"" if index == first else "; display: none"}">'
        for index, (label, image) in enumerate(zip(labels, frames, strict=True))
    )
    controls = (
        f'{html.escape(name)} <input type="range" min="0" max="{len(values) - 1}" value="{first}" '
        f'oninput="{ON_INPUT}" {OWN_KEYS} aria-label="{html.escape(name)}" '
        f'style="width: 45%; vertical-align: middle"> <span>{html.escape(labels[first])}</span>'
    )
    animation = data_url(frames[first:] + frames[:first], MILLISECONDS)
    page = (
        f'<div class="nerf-slider" style="max-width: {frames[0].width}px">'
        f'<div style="display: none"><div>{controls}</div><div>{stills}</div></div>'
        # Last, because it can load before the browser has read what comes after it.
        f'<img src="{animation}" alt="{html.escape(name)}" onload="{ON_LOAD}" style="margin: 0">'
        "</div>"
    )
    show_html(page, f"A slider. {name}: {', '.join(labels)}")


def frame(title: str, drawn: Any) -> Image.Image:
    """The figure that `draw` has just made, or one of the images that it returned."""
    if isinstance(drawn, Mapping):
        draw_images(drawn)
    figure = plt.gcf()
    file = io.BytesIO()
    [title] = legible([title], explain=False)  # the slider shows it in full
    figure.suptitle(title, parse_math=False, fontweight="bold", fontsize=11)
    figure.savefig(file, format="png", dpi=DPI, facecolor="white")
    plt.close(figure)
    return Image.open(file).convert("RGB")
