"""The lessons as files: the master notebooks, and the student's copy that is made from each."""

import copy
import json
import re
from pathlib import Path
from typing import Any

from ..errors import NerfError
from ..files.bundled import bundled
from .blocks import FLAGS, check_names_differ, exercise_blocks, parse, without_hidden_tests

Notebook = dict[str, Any]
Cell = dict[str, Any]

# Markers are read as people type them: in any case, with any spacing, and with nbgrader's ###.
BEGIN, END = (rf"#+[ \t]*{word}[ \t_-]*SOLUTION\b[^\n]*" for word in ("BEGIN", "END"))
SOLUTION_BLOCK = re.compile(rf"^([ \t]*){BEGIN}\n(.*?)^[ \t]*{END}", FLAGS)
SOLUTION_MARK = re.compile(r"[ \t]*#+[ \t]*SOLUTION[ \t]*$", FLAGS)
SOLUTION_LINE = re.compile(
    rf"^([ \t]*(?:\w[\w,. ]*?=(?!=) ?|return ))[^\n]*?{SOLUTION_MARK.pattern}", FLAGS
)
ANY_MARKER = re.compile(rf"{BEGIN}|{END}|{SOLUTION_MARK.pattern}|(?-i:#+[ \t]*SOLUTION)", FLAGS)
CHECK = re.compile(
    r"""\bcheck\(\s*(?:number\s*=\s*)?["']?(\d+\.\d+)["']?\s*,\s*(?:answer\s*=\s*)?(\w*)"""
)
LINK_OUT = re.compile(r"\[([^\]]+)\]\(\.\./([^)#]+)[^)]*\)")


def lesson_files(folder: Path | None = None) -> list[Path]:
    """The lessons in a folder, in order. By default, the masters that come with the package."""
    return sorted((folder or bundled("notebooks")).glob("[0-9][0-9]_*.ipynb"))


def lessons_by_number(folder: Path | None = None) -> dict[int, Path]:
    return {int(path.name[:2]): path for path in lesson_files(folder)}


def one_page(folder: Path | None = None) -> Path:
    """The whole NeRF in one short notebook, which is not a lesson and has no exercises."""
    return (folder or bundled("notebooks")) / "nerf_on_one_page.ipynb"


def read_notebook(path: Path) -> Notebook:
    """Raises ValueError for a file that isn't one."""
    try:
        notebook = json.loads(path.read_bytes())
        for cell in notebook["cells"]:
            cell["cell_type"] = str(cell["cell_type"])
            cell["metadata"] = {**cell.get("metadata", {})}
            source(cell)  # raises if that is not text
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise ValueError("it is not a Jupyter notebook, or is damaged") from None
    return notebook


def notebook_bytes(notebook: Notebook) -> bytes:
    """The notebook as Jupyter writes it."""
    return (json.dumps(notebook, indent=1, sort_keys=True, ensure_ascii=False) + "\n").encode()


def source(cell: Cell) -> str:
    return "".join(cell["source"])


def tags(cell: Cell) -> list[str]:
    return cell["metadata"].get("tags", [])


def code_cells(path: Path) -> dict[int, str]:
    """The source of a notebook's code cells, by their place among all its cells, from 1."""
    cells = enumerate(read_notebook(path)["cells"], start=1)
    return {number: source(cell) for number, cell in cells if cell["cell_type"] == "code"}


def exercise_cells(notebook: Notebook) -> dict[str, Cell]:
    """The code cells that have a check, by the exercise's number."""
    code = [cell for cell in notebook["cells"] if cell["cell_type"] == "code"]
    return {found[1]: cell for cell in code if (found := CHECK.search(source(cell)))}


def with_solution(code: str) -> str:
    """The code without its markers, as a learner who solved it might have it."""
    return SOLUTION_MARK.sub("", SOLUTION_BLOCK.sub(lambda block: block[2].rstrip("\n"), code))


def without_solution(code: str, is_code: bool = True) -> str:
    """Raises ValueError if the markers don't say for certain where a solution starts and ends."""

    def blank(block: re.Match[str]) -> str:
        if ANY_MARKER.search(SOLUTION_MARK.sub("", block[2])):
            raise ValueError("a BEGIN SOLUTION has no END SOLUTION")
        placeholder = "raise NotImplementedError" if block[1] else "..."
        return f"{block[1]}{placeholder}  # put your code here"

    code = code.replace("\r\n", "\n")
    for block in exercise_blocks(code) if is_code else ():
        if any(ANY_MARKER.search(code.split("\n")[line - 1]) for line in block.lines):
            raise ValueError(f"a solution is among the tests of {block.name!r}. Put it before them")
    blanked = SOLUTION_LINE.sub(r"\1...  # put your answer here", SOLUTION_BLOCK.sub(blank, code))
    if left := ANY_MARKER.search(blanked):
        is_of_block = re.match(f"{BEGIN}|{END}", left[0], FLAGS)
        problem = "has no partner" if is_of_block else "ends no assignment"
        raise ValueError(f"the marker {left[0].strip()!r} {problem}")
    if is_python(code) and not is_python(blanked):
        raise ValueError("a marked solution goes on beyond its markers")
    for number, answer in CHECK.findall(code):
        definition = rf"^(def|class) {answer}\b|^{answer} *=|{number}\W+lambda"
        if blanked == code and answer and re.search(definition, code, re.M):
            raise ValueError(f"the answer to exercise {number} is not marked as a solution")
    return blanked


def is_python(code: str) -> bool:
    try:
        return bool(parse(code))
    except SyntaxError:
        return False


def student_copy(master: Notebook, keeps_outputs: bool = True) -> Notebook:
    """The lesson without its solutions, its hidden tests, or results that would pass for theirs.

    With `keeps_outputs`, cells that are tagged `illustration` keep theirs.
    """
    cells = []
    for number, cell in enumerate(copy.deepcopy(master["cells"]), start=1):
        text = source(cell)
        marks = {tag.lower() for tag in tags(cell)}
        if "solution" in marks:
            continue
        try:
            is_code = cell["cell_type"] == "code"
            blanked = without_hidden_tests(without_solution(text, is_code), is_code)
        except ValueError as error:
            raise NerfError(f"No student copy can be made: in cell {number}, {error}") from None
        cell["source"] = blanked.splitlines(keepends=True)
        if "outputs" in cell:
            stays = keeps_outputs and "illustration" in marks and blanked == text
            cell["outputs"] = cell["outputs"] if stays else []
            cell["execution_count"] = None
        cells.append(cell)
    metadata = {key: value for key, value in master.get("metadata", {}).items() if key != "widgets"}
    return master | {"cells": cells, "metadata": metadata}


def handout(master: Path, for_students: bool, is_ours: bool = True) -> bytes:
    """A lesson as `nerf-utils course` writes it out."""
    try:
        notebook = read_notebook(master)
        if not is_ours:  # any of a teacher's outputs may show the solution at work
            blanked = student_copy(notebook, keeps_outputs=False)
            check_names_differ(code_cells(master).values())
            return notebook_bytes(blanked)
        # Links to the manual would lead nowhere from a copy, so say where each page is.
        for cell in notebook["cells"]:
            if cell["cell_type"] == "markdown":
                text = LINK_OUT.sub(r"\1 (`\2` in the course's repository)", source(cell))
                cell["source"] = text.splitlines(keepends=True)
        return notebook_bytes(student_copy(notebook) if for_students else notebook)
    except (NerfError, OSError, ValueError, LookupError) as error:
        raise NerfError(f"{master}: {error}. Nothing was written") from error


def is_assigned(number: str) -> bool:
    """The capstone is set for marks, so it offers no solutions."""
    return str(number).startswith("14.")


def refuse_assigned(number: str) -> None:
    if is_assigned(number):
        raise NerfError("The capstone is an assignment, so it doesn't give out its solutions")


def solution_cell(number: str) -> Cell:
    """The master's cell for an exercise."""
    refuse_assigned(number)
    lesson = str(number).partition(".")[0].zfill(2)
    for path in lesson_files():
        cells = exercise_cells(read_notebook(path)) if path.name[:2] == lesson else {}
        if str(number) in cells:
            return cells[str(number)]
    raise NerfError(f'There is no exercise {number!r}. They are numbered "1.1", "1.2" and so on.')


def solution(number: str) -> None:
    """Print a solution to an exercise, such as "2.1"."""
    print(with_solution(source(solution_cell(number))))
