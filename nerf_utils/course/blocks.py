"""A teacher's own exercises, as they stand in a cell: `with course.exercise(...)` and its tests."""

import ast
import math
import re
from collections.abc import Iterable
from typing import NamedTuple

FLAGS = re.MULTILINE | re.DOTALL | re.IGNORECASE
BEGIN, END = (rf"#+[ \t]*{word}[ \t_-]*HIDDEN[ \t_-]*TESTS?\b[^\n]*" for word in ("BEGIN", "END"))
HIDDEN_BLOCK = re.compile(rf"^([ \t]*){BEGIN}\n(.*?)^[ \t]*{END}", FLAGS)
HIDDEN_MARKER = re.compile(rf"{BEGIN}|{END}|(?-i:#+[ \t]*HIDDEN)", FLAGS)
OPENING = re.compile(r"^[ \t]*with\b[^\n#]*\bexercise\(", re.MULTILINE)
HIDDEN_TESTS_NOTE = "more tests run here when this is marked"


class Block(NamedTuple):
    name: str
    points: float
    tests: str  # as code that runs by itself
    lines: range  # of the cell, counted from 1


def parse(code: str) -> ast.Module:
    """A cell's code, with `pass` in place of IPython's % and ! lines."""
    return ast.parse(re.sub(r"^([ \t]*)(%[%a-z]|![^=\n]).*", r"\1pass", code, flags=re.M))


def name_and_points(name: str, points: float = 1) -> tuple[str, float]:
    """Takes the arguments that `course.exercise` does, so that Python matches them up for us."""
    if not isinstance(name, str) or not 0 <= points < math.inf:
        raise ValueError
    return name, points


def exercise_blocks(code: str) -> list[Block]:
    """Raises ValueError if one is written in a way that can't be marked."""
    if not (openings := OPENING.findall(code)):
        return []
    try:
        statements = parse(code).body
    except SyntaxError as error:
        raise ValueError(f"line {error.lineno} is not Python") from None
    blocks = []
    for node in statements:
        if isinstance(node, ast.With) and OPENING.match(ast.unparse(node)):
            try:
                call: ast.Call = node.items[0].context_expr  # type: ignore[assignment]
                named = {str(word.arg): ast.literal_eval(word.value) for word in call.keywords}
                name, points = name_and_points(*map(ast.literal_eval, call.args), **named)
            except (ValueError, TypeError, AttributeError):
                form = 'course.exercise("name", points=2)'
                raise ValueError(f"an exercise must be written out, as in {form}") from None
            lines = range(node.lineno, (node.end_lineno or 0) + 1)
            blocks.append(Block(name, points, "\n".join(map(ast.unparse, node.body)), lines))
    if len(blocks) < len(openings):
        raise ValueError("`with course.exercise` must begin its line, outside any function or loop")
    return blocks


def check_names_differ(cells: Iterable[str]) -> None:
    names = [block.name for code in cells for block in exercise_blocks(code)]
    if len(set(names)) < len(names):
        raise ValueError(f"two exercises are named {max(names, key=names.count)!r}")


def without_hidden_tests(code: str, is_code: bool) -> str:
    """Raises ValueError for any that would reach the student, or that marking would never run."""
    blocks = exercise_blocks(code) if is_code else []
    inside = {line for block in blocks for line in block.lines}

    def blank(hidden: re.Match[str]) -> str:
        if HIDDEN_MARKER.search(hidden[2]):
            raise ValueError("a BEGIN HIDDEN TESTS has no END HIDDEN TESTS")
        first = code.count("\n", 0, hidden.start(2)) + 1
        lines = [(n, line.strip()) for n, line in enumerate(hidden[2].split("\n"), start=first)]
        tests = [(n, line) for n, line in lines if line and not line.startswith("#")]
        if not {n for n, _ in tests} <= inside:
            raise ValueError("hidden tests must be inside a `with course.exercise(...)` block")
        indent = re.search(r"^([ \t]*)[^#\s]", hidden[2], re.M)
        return f"{indent[1]}pass  # {HIDDEN_TESTS_NOTE}" if indent else ""

    blanked = HIDDEN_BLOCK.sub(blank, code)
    if left := HIDDEN_MARKER.search(blanked):
        raise ValueError(f"the marker {left[0].strip()!r} has no partner")
    lines = blanked.split("\n")
    for block in exercise_blocks(blanked) if is_code else []:
        if block.tests == "pass":  # with no test to see, any answer would get a tick
            unseen = 'raise NotImplementedError("This is tested only when it is marked.")'
            lines[block.lines[-1] - 1] = lines[block.lines[-1] - 1].replace("pass", unseen, 1)
    return "\n".join(lines)
