"""Run a lesson as a learner who has solved it, and save it in notebooks/, ready to commit.

python tools/run_lesson.py notebooks/03_batching_and_memory.ipynb
python tools/run_lesson.py 03_batching_and_memory.py     # a jupytext py:percent draft

The scoreboard has the rows of the lessons that were run before, in the same `--folder`.
"""

import argparse
import base64
import copy
import io
import re
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from urllib.parse import unquote

import jupytext
import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError
from nbformat import NotebookNode
from PIL import Image, ImageSequence
from rehearsal import write_program

from nerf_utils.course.lessons import exercise_cells, tags, with_solution

NOTEBOOKS = Path(__file__).resolve().parent.parent / "notebooks"
FIRST_LESSON = "01_data_loading"
LARGE_FIGURE = 70_000  # characters; beyond this a figure is mostly photographs, and JPEG suits it
PREVIEW = re.compile(r"(!\[[^\]]*\])\((?:preview|data:image/\w+;base64,[^)]*)\)")
# The viewer is a file that a reader of the saved notebook doesn't have.
VIEWER = re.compile(r'<iframe title="NeRF viewer" src="([^"]+)"')
STILL = re.compile(r'data:image/jpeg;base64,([^"]+)')
SLIDE = re.compile(r"data:image/webp;base64,([^\"]+)")
METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python"},
}


def as_jpeg(encoded: str, width: int) -> str:
    image = Image.open(io.BytesIO(base64.b64decode(encoded))).convert("RGB")
    image.thumbnail((width, 10 * width))
    file = io.BytesIO()
    image.save(file, "JPEG", quality=72, subsampling=0)
    return base64.b64encode(file.getvalue()).decode()


def as_preview(kind: str, encoded: str) -> str:
    """A smaller copy of a figure, as an address. An animation goes on moving."""
    image = Image.open(io.BytesIO(base64.b64decode(encoded)))
    if not getattr(image, "is_animated", False):
        return "data:image/jpeg;base64," + as_jpeg(encoded, 640)
    frames, durations, file = [], [], io.BytesIO()
    for frame in ImageSequence.Iterator(image):
        frames.append(frame.convert("RGB"))
        durations.append(frame.info["duration"])
    timing = {"save_all": True, "append_images": frames[1:], "duration": durations, "loop": 0}
    frames[0].save(file, kind, quality=50, **timing)
    return f"data:image/{kind};base64," + base64.b64encode(file.getvalue()).decode()


def with_palette(encoded: str) -> str:
    """A plot has few colours, and as a PNG with a palette it is a third of the size."""
    file = io.BytesIO()
    image = Image.open(io.BytesIO(base64.b64decode(encoded))).convert("RGB")
    image.quantize(255).save(file, "PNG", optimize=True)
    return base64.b64encode(file.getvalue()).decode()


def use_first_lessons_setup(notebook: NotebookNode) -> None:
    """Put lesson 1's set-up cell before all other code, in place of any older copy."""
    first = nbformat.read(NOTEBOOKS / f"{FIRST_LESSON}.ipynb", as_version=4)
    [setup] = [cell for cell in first.cells if "setup" in tags(cell)]
    notebook.cells = [cell for cell in notebook.cells if "setup" not in tags(cell)]
    kinds = [cell.cell_type for cell in notebook.cells]
    notebook.cells.insert(kinds.index("code"), copy.deepcopy(setup))


def clean(notebook: NotebookNode, folder: str) -> None:
    """Drop what differs from run to run, and shrink large figures."""
    notebook.metadata = nbformat.from_dict(METADATA)
    for cell in exercise_cells(notebook).values():
        cell.metadata.tags = sorted({*tags(cell), "nbval-check-output"})
    for cell in notebook.cells:
        cell.metadata = nbformat.from_dict({"tags": tags(cell)} if tags(cell) else {})
        if "setup" in tags(cell):  # folded away, in Colab and in JupyterLab
            cell.metadata.update(cellView="form", jupyter={"source_hidden": True})
        if "folded" in tags(cell):
            cell.metadata.update(jupyter={"source_hidden": True})
        if "outputs" in cell:  # the clock and the counts of frames leave empty ones
            cell.outputs = [out for out in cell.outputs if any(out.get("data", {1: 1}).values())]
        for output in cell.get("outputs", []):
            if "text" in output:
                output.text = output.text.replace(f"{folder}/", "")
            if viewer := VIEWER.search(output.get("data", {}).get("text/html", "")):
                page = Path(folder, unquote(viewer[1])).read_text(encoding="utf-8")
                note = "A still from the viewer. Run this cell for the real one."
                output.data = {"image/jpeg": STILL.search(page)[1], "text/plain": note}
            data = output.get("data", {})
            if "text/plain" in data:
                data["text/plain"] = data["text/plain"].replace(f"{folder}/", "")
            if len(data.get("image/png", "")) > LARGE_FIGURE:
                data["image/jpeg"] = as_jpeg(data.pop("image/png"), 2000)
            elif "image/png" in data:
                data["image/png"] = with_palette(data["image/png"])


def figures(cell: NotebookNode) -> list[tuple[str, str]]:
    """The file extension and the base64 text of each figure that a cell shows."""
    shown = [output.get("data", {}) for output in cell.get("outputs", [])]
    kinds = ("png", "jpeg", "gif")
    found = [(k, data[f"image/{k}"]) for data in shown for k in kinds if f"image/{k}" in data]
    for page in (data.get("text/html", "") for data in shown):
        pictures = SLIDE.findall(page)  # a slider's first is the animation of all the others
        found += [("webp", picture) for picture in pictures[: 1 if "nerf-slider" in page else None]]
    return found


def seconds(cell: NotebookNode) -> float:
    times = [datetime.fromisoformat(at) for at in cell.metadata.get("execution", {}).values()]
    return (max(times) - min(times)).total_seconds() if times else 0.0


def fill_preview(notebook: NotebookNode) -> None:
    """Copy the last figure of the cell tagged `preview` into the opening's `![...](preview)`."""
    for cell in notebook.cells:
        if "preview" in tags(cell):
            address = as_preview(*figures(cell)[-1])
            opening = notebook.cells[0]
            opening.source = PREVIEW.sub(rf"\1({address})", opening.source)


class Client(NotebookClient):
    """It also notes the longest that each cell went without any output."""

    def __init__(self, notebook: NotebookNode) -> None:
        options = {"coalesce_streams": True, "store_widget_state": False}
        super().__init__(notebook, kernel_name="python3", **options)
        self.silences: dict[int, float] = {}
        self.heard = 0.0

    def process_message(self, msg: dict, cell: NotebookNode, cell_index: int) -> object:
        now = time.monotonic()
        silence = now - self.heard if cell_index in self.silences else 0.0
        self.silences[cell_index] = max(self.silences.get(cell_index, 0), silence)
        self.heard = now
        return super().process_message(msg, cell, cell_index)


@contextmanager
def in_place(notebook: NotebookNode, path: Path) -> Iterator[None]:
    """The package reads the parts of my_nerf.py from notebooks/, so a draft must be there."""
    before = path.read_bytes() if path.exists() else None
    nbformat.write(notebook, path)
    try:
        yield
    finally:
        if before is None:
            path.unlink()
        else:
            path.write_bytes(before)


def execute(notebook: NotebookNode, name: str, folder: Path) -> str | None:
    """Run it without its markers, after the earlier lessons. Returns the failure, if any."""
    folder.mkdir(parents=True, exist_ok=True)
    if name[:2].isdigit():
        write_program(folder, before=int(name[:2]))
    sources, client, failure = [cell.source for cell in notebook.cells], Client(notebook), None
    for cell in notebook.cells:
        cell.source = with_solution(cell.source)
    try:
        client.execute(cwd=folder)
    except CellExecutionError as error:
        failure = str(error)
    for cell, text in zip(notebook.cells, sources, strict=True):
        cell.source = text

    slow = {i: took for i, cell in enumerate(notebook.cells) if (took := seconds(cell)) >= 5}
    print("Slow cells:", ", ".join(f"{index} ({took:.0f} s)" for index, took in slow.items()))
    print(f"The longest silence was {max(client.silences.values()):.1f} s")
    clean(notebook, str(folder.resolve()))
    return failure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("lesson", type=Path)
    parser.add_argument("--figures", type=Path, help="also save each figure in this folder")
    parser.add_argument("--folder", type=Path, help="where to run it; a new one by default")
    args = parser.parse_args()

    notebook = jupytext.read(args.lesson)
    if args.lesson.stem != FIRST_LESSON:
        use_first_lessons_setup(notebook)
    for index, cell in enumerate(notebook.cells):
        cell.id = f"cell-{index}"

    start, out = time.perf_counter(), NOTEBOOKS / f"{args.lesson.stem}.ipynb"
    with in_place(notebook, out), tempfile.TemporaryDirectory() as scratch:
        failure = execute(notebook, out.name, args.folder or Path(scratch))

    for index, cell in enumerate(notebook.cells):
        for output in cell.get("outputs", []):
            text = output.get("text") or output.get("data", {}).get("text/plain", "")
            if text and not text.startswith("<Figure"):
                print(f"[cell {index}] {text.rstrip()}")
        for count, (kind, encoded) in enumerate(figures(cell) if args.figures else []):
            args.figures.mkdir(parents=True, exist_ok=True)
            (args.figures / f"{index:02}-{count}.{kind}").write_bytes(base64.b64decode(encoded))
    if failure:
        sys.exit(failure)

    fill_preview(notebook)
    nbformat.write(notebook, out)
    print(f"{out.name}: {time.perf_counter() - start:.0f} s, {out.stat().st_size / 1e3:.0f} kB")


if __name__ == "__main__":
    main()
