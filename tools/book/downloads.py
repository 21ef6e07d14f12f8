"""The files that a visitor takes away, and their buttons."""

import base64
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder


def build_wheel(root: Path, folder: Path) -> Path:
    [wheel] = WheelBuilder(str(root)).build(directory=str(folder), versions=["standard"])
    return Path(wheel)


def button(label: str, file: Path, site: str = ".") -> str:
    """A button for a text file in the site's downloads. `site` is the way there from the page.

    On a page that is opened from a disk, a browser shows a linked text file and doesn't save it.
    So the button also carries the file's content, for static/links.js.
    """
    content = base64.b64encode(file.read_bytes()).decode()
    return (
        f'<a class="button primary" href="{site}/downloads/{file.name}" download="{file.name}" '
        f'data-content="{content}">{label}</a>'
    )


def lesson_buttons(student_copy: Path) -> str:
    download = button("Download the notebook", student_copy, site="..")
    instructions = '<a class="button" href="../start.html">How to run it</a>'
    return f'<p class="buttons">{download} {instructions}</p>'
