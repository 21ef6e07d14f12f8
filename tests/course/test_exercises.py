"""Every exercise of every lesson: its solution passes, and its blank and its mistakes don't."""

import ast

import pytest

from nerf_utils.course.checking import find_exercise
from nerf_utils.course.lessons import (
    exercise_cells,
    lesson_files,
    read_notebook,
    source,
    student_copy,
)

EXERCISES = pytest.mark.parametrize(
    ("path", "number"),
    [
        pytest.param(path, number, id=f"{path.stem}-{number}")
        for path in lesson_files()
        for number in exercise_cells(read_notebook(path))
    ],
)


def run_exercise(notebook, number):
    """Run the exercise's cell, with nothing of the lesson but its imports."""
    namespace = {}
    for cell in notebook["cells"]:
        if cell["cell_type"] == "code":
            for node in ast.parse(source(cell)).body:
                if isinstance(node, ast.Import | ast.ImportFrom):
                    exec(ast.unparse(node), namespace)
    exec(source(exercise_cells(notebook)[number]), namespace)


@EXERCISES
def test_the_solution_passes(path, number, capsys):
    run_exercise(read_notebook(path), number)
    assert f"✓ Exercise {number}" in capsys.readouterr().out


@EXERCISES
def test_the_blank_is_unanswered_and_raises_nothing(path, number, capsys):
    run_exercise(student_copy(read_notebook(path)), number)
    assert f"○ Exercise {number}" in capsys.readouterr().out


@EXERCISES
def test_each_usual_mistake_is_named(path, number):
    exercise = find_exercise(number)
    assert exercise.mistakes
    for message, answer in exercise.mistakes.items():
        assert exercise.judge(answer) == ("wrong", message)
