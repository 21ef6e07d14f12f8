"""An exercise's cell, and what a learner has at hand when they write it."""

import ast

from nerf_utils.course.lessons import (
    exercise_cells,
    is_assigned,
    lesson_files,
    read_notebook,
    source,
)
from nerf_utils.course.my_nerf.parts import HEADER, parts

NOTEBOOKS = {int(path.name[:2]): read_notebook(path) for path in lesson_files()}
EXERCISES = {
    number: source(cell)
    for notebook in NOTEBOOKS.values()
    for number, cell in exercise_cells(notebook).items()
}


def cell_of(number):
    return EXERCISES[number]


def given_to(number):
    """The lesson's imports, and the earlier answers that my_nerf.py or the capstone holds."""
    lesson, namespace, program = int(number.partition(".")[0]), {}, {}
    earlier = list(EXERCISES)[: list(EXERCISES).index(number)]
    exec(HEADER, program)
    kept = [part for part in parts().values() if part.exercise in earlier]
    for part in kept:
        exec(part.ours, program)

    cells = [cell for cell in NOTEBOOKS[lesson]["cells"] if cell["cell_type"] == "code"]
    for node in (node for cell in cells for node in ast.parse(source(cell)).body):
        if isinstance(node, ast.ImportFrom) and node.module == "my_nerf":
            namespace |= {a.name: program[a.name] for a in node.names if a.name in program}
        elif isinstance(node, ast.Import | ast.ImportFrom):
            exec(ast.unparse(node), namespace)
    namespace |= {part.name: program[part.name] for part in kept if part.lesson == lesson}
    for stage in filter(is_assigned, earlier) if is_assigned(number) else ():
        exec(cell_of(stage).partition("course.check")[0], namespace)
    return namespace
