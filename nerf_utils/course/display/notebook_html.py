"""The viewer and a video, as HTML inside a notebook. Neither needs a widget extension."""

import base64
import hashlib
import html
import os
import shutil
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ...results.exports.exporting import export
from ...runs.run import Run
from ..naming import own_file
from .plots import show_html

COPIES = Path("runs", "viewers")
HEIGHT = 540


def has_file_server() -> bool:
    """Jupyter serves the files beside a notebook. Colab and VS Code don't."""
    is_vs_code = hasattr(sys.modules["__main__"], "__vsc_ipynb_file__")
    return not is_vs_code and "google.colab" not in sys.modules


def link_to(page: Path) -> str:
    """A link from the notebook. Jupyter serves no hidden or outside file, so one is copied in."""
    notebook = Path(os.environ.get("JPY_SESSION_NAME", ""))  # set by Jupyter, but not by papermill
    home = (notebook.parent if notebook.is_absolute() else Path.cwd()).resolve()
    page = page.resolve()
    within = page.is_relative_to(home)
    if not within or any(part.startswith(".") for part in page.relative_to(home).parts):
        if not notebook.name:
            return page.as_uri()
        copy = home / COPIES / f"{hashlib.sha256(os.fsencode(page)).hexdigest()[:12]}.html"
        with own_file(copy) as own:
            own.parent.mkdir(parents=True, exist_ok=True)
            page = shutil.copyfile(page, own)
    return quote(page.relative_to(home).as_posix())


def show_viewer(run: Run, embed: bool | None = None, **options: Any) -> None:
    """Write RUN/viewer.html, with the `options` of `nerf_utils.export`, and show it.

    If a page that no lesson made has that name, it is left alone, and this one is viewer-2.html.
    The notebook holds only a link to the file. `embed=True` puts the whole page into it, which
    takes megabytes, but works without Jupyter's server. That is the default in Colab and VS Code.
    """
    out = options.pop("out", None)
    with own_file(run.path / "viewer.html") if out is None else nullcontext(out) as file:
        page = export(run, "html", file, **options)
    if embed is None:
        embed = not has_file_server()
    if embed:
        source = f'srcdoc="{html.escape(page.read_text(encoding="utf-8"))}"'
    else:
        source = f'src="{html.escape(link_to(page))}"'
    size = f'width="100%" height="{HEIGHT}" style="border: 0"'
    text = f"The viewer is {page}. If it doesn't show here, open that file in a browser."
    frame = f'<iframe title="NeRF viewer" {source} {size}></iframe><p>{html.escape(text)}</p>'
    show_html(frame, text)


def show_video(path: str | os.PathLike[str], width: int = 400) -> None:
    """Play what `nerf_utils.export` returned for a video. It is stored in the notebook."""
    path = Path(path)
    if path.is_dir():  # there was no ffmpeg, so show the first of the frames
        path = min(path.glob("*.png"))
    content = base64.b64encode(path.read_bytes()).decode()
    kind = path.suffix.lower()[1:]
    if kind == "mp4":
        tag = f'<video src="data:video/mp4;base64,{content}" width="{int(width)}"'
        tag += " controls autoplay loop muted playsinline></video>"
    else:
        tag = f'<img src="data:image/{html.escape(kind)};base64,{content}" width="{int(width)}">'
    show_html(tag, f"A video: {path}")
