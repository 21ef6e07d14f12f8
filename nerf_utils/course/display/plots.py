"""The look of the lessons, and the displays that all of them use."""

import html
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle

import jax
import matplotlib.pyplot as plt
import numpy as np
from cycler import cycler
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.image import AxesImage
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter
from numpy.typing import ArrayLike

from .live import kernel_shell

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
# After `use_style` they are "C0" to "C6".
COLORS = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#000000"
BLUE, ORANGE, GREEN, RED, PURPLE, SKY, BLACK = COLORS
GREY = "#777777"
PAGE_WIDTH = 9.0  # inches; wider figures are shrunk by the notebook, and their text with them
STYLE: dict = {
    "axes.prop_cycle": cycler(color=COLORS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 11,
    "figure.constrained_layout.use": True,
    "figure.dpi": 100,
    "figure.facecolor": "white",  # keeps black text legible in a dark theme
    "figure.figsize": (6.5, 3.4),
    "font.size": 10,
    "grid.color": "#E4E4E4",
    "image.cmap": "viridis",
    "legend.frameon": False,
    "lines.linewidth": 2,
    "lines.markersize": 5,
}


def use_style() -> None:
    """Give all later Matplotlib figures the course's colours and sizes."""
    plt.rcParams.update(STYLE)


def legible(labels: Iterable[str], explain: bool = True) -> list[str]:
    """Labels for a figure. What its font can't draw becomes a number, and is printed as a note."""
    font = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    known = font.get_charmap()
    labels = list(labels)
    missing = {letter for letter in "".join(labels) if ord(letter) not in known} - {"\n"}
    if not missing:
        return labels
    run = re.compile(f"[{re.escape(''.join(missing))}]+")
    parts = dict.fromkeys(part for label in labels for part in run.findall(label))
    marks = {part: f"[{number}]" for number, part in enumerate(parts, start=1)}
    if explain:
        notes = ", ".join(f"{mark} is {part}" for part, mark in marks.items())
        print(f"In the figure, {notes}".encode(errors="replace").decode())
    return [run.sub(lambda found: marks[found[0]], label) for label in labels]


def show_images(
    images: Mapping[str, ArrayLike],
    columns: int | None = None,
    label: str | Mapping[str, str] | None = None,
    limits: tuple[float, float] | None = None,
    size: float = 2.6,
) -> None:
    """Show images side by side under their titles, each at most `size` inches wide.

    Colour images are uint8, or floats from 0 to 1. An image of one channel gets a colour bar from
    `limits[0]` to `limits[1]`, with `label` (its unit) on it: one for all, or one for each title.
    NaN is left blank. If the label starts with "depth" or "distance", nearer is lighter.
    """
    draw_images(images, columns, label, limits, size)
    plt.show()


def draw_images(
    images: Mapping[str, ArrayLike],
    columns: int | None = None,
    label: str | Mapping[str, str] | None = None,
    limits: tuple[float, float] | None = None,
    size: float = 2.6,
) -> None:
    arrays = {title: np.asarray(image) for title, image in images.items()}
    columns = columns or len(arrays)
    rows = -(-len(arrays) // columns)
    width = min(size, PAGE_WIDTH / columns)
    aspect = max(image.shape[0] / image.shape[1] for image in arrays.values())
    title_height = 0.2 * max(len(title.splitlines()) for title in arrays) + 0.1
    bar_height = 0.6 * any(image.ndim == 2 for image in arrays.values())
    inches = width * columns, rows * (width * aspect + title_height + bar_height)
    _, axes = plt.subplots(rows, columns, figsize=inches, squeeze=False, layout="constrained")
    for ax in axes.flat:
        ax.set_axis_off()
    for ax, (title, image), shown in zip(axes.flat, arrays.items(), legible(arrays), strict=False):
        ax.set_title(shown, parse_math=False)
        if image.ndim == 2:
            low, high = limits or (None, None)
            unit = label.get(title) if isinstance(label, Mapping) else label
            colors = "viridis_r" if (unit or "").startswith(("depth", "distance")) else "viridis"
            drawn = ax.imshow(image, colors, vmin=low, vmax=high, interpolation="antialiased")
            color_bar(ax, drawn, unit)
        else:
            ax.imshow(image if image.dtype == np.uint8 else np.clip(image, 0, 1))


def color_bar(ax: Axes, drawn: AxesImage, unit: str | None) -> None:
    ax.figure.colorbar(drawn, ax.inset_axes((0.1, -0.08, 0.8, 0.04)), location="bottom", label=unit)


def plot_lines(
    lines: Mapping[str, tuple[ArrayLike, ArrayLike]],
    x: str,
    y: str,
    log: str = "",
    ax: Axes | None = None,
) -> Axes:
    """Plot {label: (xs, ys)} on axes labelled `x` and `y`. `log` is "", "x", "y" or "xy".

    Lines differ in dash and marker as well as in colour, and show even where they coincide.
    """
    ax = ax or plt.subplots(layout="constrained")[1]
    styles = zip(cycle(["-", "--", "-.", ":"]), cycle("os^DvPX"), strict=False)
    for (label, (xs, ys)), (dash, marker) in zip(lines.items(), styles, strict=False):
        marked = marker if np.size(xs) <= 20 else ""
        ax.plot(xs, ys, ls=dash, marker=marked, ms=7, mfc="none", mew=1.5, label=label)
    ax.set(xlabel=x, ylabel=y, **{f"{name}scale": "log" for name in log})
    for name in log:
        axis = getattr(ax, f"{name}axis")
        low, high = axis.get_view_interval()
        if high < 60 * low:  # too few powers of ten to read the axis by
            axis.set_major_locator(LogLocator(subs=(1, 2, 3, 5) if high < 8 * low else (1, 2, 5)))
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
        axis.set_minor_formatter(NullFormatter())
    ax.grid(True)
    if len(lines) > 1:
        ax.legend(handlelength=3)
    return ax


def show_html(page: str, text: str) -> None:
    """`text` stands in where HTML can't be shown."""
    if "IPython" not in sys.modules:  # so this is no notebook
        return print(text)
    from IPython.display import display

    display({"text/html": page, "text/plain": text}, raw=True)


def show_note(text: str) -> None:
    """A remark in small print, which is no part of a cell's result."""
    if not kernel_shell():
        return print(f"  {text}")
    from IPython.display import display

    display({"text/html": f"<small>{html.escape(text)}</small>"}, raw=True)


class Html(str):
    """An entry of a table that is markup of our own, and so is not escaped."""


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Show a table in a notebook. Format numbers first: each entry is shown as `str` gives it."""
    lines = [[e if isinstance(e, Html) else str(e) for e in row] for row in (header, *rows)]
    # Numbers line up on the right, and words on the left.
    is_number = [[entry.lstrip("+-")[:1].isdigit() for entry in line] for line in lines]
    sides = ["right" if any(column[1:]) else "left" for column in zip(*is_number, strict=True)]

    def html_row(line: list[str], tag: str) -> str:
        cells = (
            f'<{tag} style="text-align: {side}">{as_html(entry)}</{tag}>'
            for entry, side in zip(line, sides, strict=True)
        )
        return f"<tr>{''.join(cells)}</tr>"

    body = "".join(html_row(line, "td") for line in lines[1:])
    table = f"<table><thead>{html_row(lines[0], 'th')}</thead><tbody>{body}</tbody></table>"
    texts = [["" if isinstance(entry, Html) else entry for entry in line] for line in lines]
    show_html(table, as_text(texts))


def as_html(entry: str) -> str:
    return entry if isinstance(entry, Html) else html.escape(entry)


def as_text(lines: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def show_shards(images: Mapping[str, jax.Array], shape: tuple[int, int]) -> None:
    """Show what each device holds of arrays of colours, each a flattened image of this shape."""
    count = max(len(image.addressable_shards) for image in images.values())
    height = len(images) * (min(PAGE_WIDTH / count, 2) * shape[0] / shape[1] + 0.55)
    figure = plt.figure(figsize=(PAGE_WIDTH, height), layout="constrained")
    panels = figure.subfigures(len(images), squeeze=False)[:, 0]
    colors = cycle([BLUE, ORANGE])
    for panel, (title, image), color in zip(panels, images.items(), colors, strict=False):
        panel.suptitle(title, x=0.005, ha="left", fontsize=11)
        axes = panel.subplots(1, count, squeeze=False)[0]
        for ax in axes:
            ax.set_axis_off()
        for ax, shard in zip(axes, image.addressable_shards, strict=False):
            held = np.full(image.shape, 0.35)
            held[shard.index] = np.asarray(shard.data)
            ax.imshow(held.reshape(*shape, 3).clip(0, 1))
            ax.fill([0, 1, 1, 0], [0, 0, 1, 1], transform=ax.transAxes, fill=False, ec=color, lw=2)
            ax.set_title(f"device {shard.device.id}", fontsize=9, pad=3)
    plt.show()
