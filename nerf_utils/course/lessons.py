"""The lessons as files: the master notebooks, and the student's copy that is made from each."""

import copy
import json
import re
from pathlib import Path
from typing import Any

from ..bundled import bundled
from ..errors import NerfError

Notebook = dict[str, Any]
Cell = dict[str, Any]

SOLUTION_BLOCK = re.compile(r"^( *)# BEGIN SOLUTION\n(.*?)^ *# END SOLUTION$", re.M | re.S)
SOLUTION_LINE = re.compile(r"^(\w[\w, ]* = ).*  # SOLUTION$", re.M)
CHECK = re.compile(r'^course\.check\("(\d\.\d)"', re.M)


def lesson_files(folder: Path | None = None) -> list[Path]:
    """The lessons in a folder, in order. By default, the masters that come with the package."""
    return sorted((folder or bundled("notebooks")).glob("[0-9][0-9]_*.ipynb"))


def read_notebook(path: Path) -> Notebook:
    return json.loads(path.read_text(encoding="utf-8"))


def notebook_bytes(notebook: Notebook) -> bytes:
    """The notebook as Jupyter writes it."""
    return (json.dumps(notebook, indent=1, sort_keys=True, ensure_ascii=False) + "\n").encode()


def source(cell: Cell) -> str:
    return "".join(cell["source"])


def tags(cell: Cell) -> list[str]:
    return cell["metadata"].get("tags", [])


def exercise_cells(notebook: Notebook) -> dict[str, Cell]:
    """The code cells that end in a check, by the exercise's number."""
    code = [cell for cell in notebook["cells"] if cell["cell_type"] == "code"]
    return {found[1]: cell for cell in code if (found := CHECK.search(source(cell)))}


def without_solution(code: str) -> str:
    code = SOLUTION_BLOCK.sub(r"\1raise NotImplementedError  # put your code here", code)
    return SOLUTION_LINE.sub(r"\1...  # put your answer here", code)


def student_copy(master: Notebook) -> Notebook:
    """The lesson without its solutions, or the outputs that would give an answer away."""
    notebook = copy.deepcopy(master)
    notebook["cells"] = [cell for cell in notebook["cells"] if "solution" not in tags(cell)]
    exercises = list(exercise_cells(notebook).values())
    for cell in exercises:
        cell["source"] = without_solution(source(cell)).splitlines(keepends=True)
    for cell in notebook["cells"]:
        if cell in exercises or "spoiler" in tags(cell):
            cell["outputs"], cell["execution_count"] = [], None
    return notebook


def solution(number: str) -> None:
    """Print a solution to an exercise, such as "2.1"."""
    for path in lesson_files():
        if cell := exercise_cells(read_notebook(path)).get(str(number)):
            code = SOLUTION_BLOCK.sub(lambda block: block[2].rstrip("\n"), source(cell))
            print(code.replace("  # SOLUTION", ""))
            return
    raise NerfError(f'There is no exercise {number!r}. They are numbered "1.1", "1.2" and so on.')
