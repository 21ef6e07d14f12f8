"""A lesson as a page to learn from: what a reader should try first is folded away."""

import re
from itertools import pairwise
from pathlib import Path

from nerf_utils.course.lessons import (
    Cell,
    exercise_cells,
    is_assigned,
    notebook_bytes,
    read_notebook,
    source,
    student_copy,
    tags,
    with_solution,
)

from .figures import describe_figures

BADGE = re.compile(r" ?\[!\[Open in Colab\]\([^)]*\)\]")  # its picture is on the network


def markdown(text: str) -> Cell:
    return {"cell_type": "markdown", "metadata": {}, "source": text}


def folded(kind: str, summary: str, cells: list[Cell]) -> list[Cell]:
    """MyST-NB can fold one cell's code or output, but not several cells with their prose."""
    opening = markdown(f'<details class="{kind}"><summary>{summary}</summary>')
    return [opening, *cells, markdown("</details>")]


def code_only(cell: Cell) -> Cell:
    return cell | {"outputs": []}


def output_only(cell: Cell) -> Cell:
    return cell | {"metadata": {"tags": ["remove-input"]}}


def as_exercise(cell: Cell) -> list[Cell]:
    """The cell as the student gets it, and under it the solved one."""
    [blank] = student_copy({"cells": [cell]})["cells"]
    solved = code_only(cell) | {"source": with_solution(source(cell))}
    return [blank, *folded("solution", "Show a solution", [solved])]


def as_guess(cells: list[Cell]) -> list[Cell]:
    """The code shows. Its outputs are folded, with the paragraph that says what they mean."""
    code = [cell for cell in cells if cell["cell_type"] == "code"]
    prose = "\n\n".join(source(cell) for cell in cells if cell["cell_type"] == "markdown")
    answer, _, rest = prose.partition("\n\n")
    result = [*map(output_only, code), markdown(answer)]
    summary = "Guess first, then show the result"
    return [*map(code_only, code), *folded("guess", summary, result), markdown(rest)]


def fold_guesses(cells: list[Cell]) -> list[Cell]:
    """Tagged cells in a row share a fold. Prose ends it, since that may ask for the next guess."""
    shown, guess = [], []
    for cell, following in pairwise([*cells, markdown("")]):
        if "guess" not in tags(cell):
            shown.append(cell)
            continue
        guess.append(cell)
        if cell["cell_type"] == "markdown" or "guess" not in tags(following):
            shown += as_guess(guess)
            guess = []
    return shown


def fold_code(cell: Cell, exercises: list[Cell]) -> list[Cell]:
    if cell in exercises:
        return as_exercise(cell)
    if "folded" in tags(cell):
        return [*folded("source", "Show the code", [code_only(cell)]), output_only(cell)]
    return [cell]


def as_page(lesson: Path, buttons: str) -> bytes:
    """The notebook for Sphinx to draw, with `buttons` under its title."""
    notebook = read_notebook(lesson)
    describe_figures(notebook["cells"])
    exercises = exercise_cells(notebook)
    if any(map(is_assigned, exercises)):  # the capstone's solutions are left out altogether
        notebook, exercises = student_copy(notebook), {}

    opening, *others = (cell for cell in notebook["cells"] if "setup" not in tags(cell))
    title, _, introduction = BADGE.sub("[Open in Colab]", source(opening)).partition("\n")
    cells = [markdown(title), markdown(buttons), markdown(introduction)]
    for cell in others:
        cells += fold_code(cell, list(exercises.values()))
    cells = [cell | {"id": f"cell-{index}"} for index, cell in enumerate(fold_guesses(cells))]
    return notebook_bytes(notebook | {"cells": cells})
