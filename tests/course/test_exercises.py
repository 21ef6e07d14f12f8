"""Every exercise of every lesson: its solution passes, and its blank and its mistakes don't."""

import ast

import pytest
from course.mutating import EQUIVALENT, mutants

from nerf_utils.course.checking import find_exercise
from nerf_utils.course.lessons import (
    CHECK,
    exercise_cells,
    is_assigned,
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


def imports_of(notebook):
    namespace = {}
    for cell in notebook["cells"]:
        if cell["cell_type"] == "code":
            for node in ast.parse(source(cell)).body:
                if isinstance(node, ast.Import | ast.ImportFrom):
                    exec(ast.unparse(node), namespace)
    return namespace


def given_to(notebook, number):
    """Nothing of the lesson but its imports. The capstone's stages also have the earlier ones."""
    namespace = imports_of(notebook)
    for earlier, cell in exercise_cells(notebook).items():
        if is_assigned(number) and earlier < number:
            exec(source(cell).partition("course.check")[0], namespace)
    return namespace


def run_exercise(notebook, number):
    exec(source(exercise_cells(notebook)[number]), given_to(notebook, number))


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


@pytest.mark.long
@EXERCISES
def test_no_small_change_to_the_solution_passes(path, number):
    notebook, exercise = read_notebook(path), find_exercise(number)
    code, imports = source(exercise_cells(notebook)[number]), given_to(notebook, number)
    passed, tried = set(), 0
    for line, program in mutants(code):
        namespace, tried = dict(imports), tried + 1
        try:
            exec(program, namespace)
        except ArithmeticError:
            continue
        if exercise.judge(namespace[CHECK.search(code)[2]]).outcome == "right":
            passed.add(line)
    assert tried
    assert sorted(passed) == sorted(EQUIVALENT.get(number, []))
