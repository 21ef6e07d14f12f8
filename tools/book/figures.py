"""Gives each figure its alt text, from the `<!-- alt: ... -->` comments in the prose above it."""

import re
from typing import Any

from bs4 import BeautifulSoup

from nerf_utils.course.lessons import Cell, source

Output = dict[str, Any]

DESCRIPTION = re.compile(r"<!--\s*alt:(.*?)-->", re.S)
UNDESCRIBED = "The figure that the code above draws."
IN_A_TABLE = "A view that this row's model renders."


def as_html(output: Output) -> BeautifulSoup:
    """What an output shows. A plain picture becomes a tag, like those of sliders and monitors."""
    data = output.get("data", {})
    for kind in ("image/png", "image/jpeg", "image/gif"):
        if kind in data:
            encoded = "".join(data[kind]).replace("\n", "")
            return BeautifulSoup(f'<img src="data:{kind};base64,{encoded}">', "html.parser")
    return BeautifulSoup("".join(data.get("text/html", "")), "html.parser")


def describe(figure: BeautifulSoup, description: str) -> None:
    pictures = figure.select("img")
    for picture in pictures:
        label = picture.get("alt") if len(pictures) > 1 else None
        picture["alt"] = f"{description} Shown here: {label}" if label else description
    for video in figure.select("video"):
        video["aria-label"] = description


def describe_figures(cells: list[Cell]) -> None:
    """A Markdown cell's comments describe, in order, the figures up to the next Markdown cell."""
    descriptions = iter(())
    for cell in cells:
        if cell["cell_type"] == "markdown":
            descriptions = (" ".join(text.split()) for text in DESCRIPTION.findall(source(cell)))
            cell["source"] = DESCRIPTION.sub("", source(cell))
        for output in cell.get("outputs", []):
            shown = as_html(output)
            if shown.select("img, video"):
                describe(shown, IN_A_TABLE if shown.table else next(descriptions, UNDESCRIBED))
                output["data"] = {"text/html": str(shown)}
