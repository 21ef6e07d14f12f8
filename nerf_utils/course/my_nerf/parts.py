"""The parts of the program, in order. The master notebooks are their only source."""

import linecache
import re
from functools import cache
from typing import Any, NamedTuple

from ..lessons import (
    CHECK,
    code_cells,
    lessons_by_number,
    solution_cell,
    source,
    with_solution,
    without_solution,
)
from .statements import Statement, definition, statements

HEADER = '''"""My NeRF, which grows as I work through the lessons.

The lessons add to this file, and never replace a part that has been edited here.
From lesson 2 on, it runs by itself:  python my_nerf.py toy
"""

import argparse
import itertools
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

import nerf_utils as nu
from nerf_utils import course
'''
FOOTER = 'if __name__ == "__main__":\n    main()'
KEPT_ANSWER = re.compile(r'course\.yours_or_ours\("([\d.]+)", (\w+), keep=True\)')
KEPT_NAMES = re.compile(r"course\.keep\(([^)]*)\)")


class Part(NamedTuple):
    name: str
    lesson: int
    exercise: str | None  # None for the code that a lesson gives
    ours: str
    blank: str  # what stands in the file until the learner has written it


@cache
def parts() -> dict[str, Part]:
    found = []
    for number, path in lessons_by_number().items():
        for code in code_cells(path).values():
            found += parts_in(code, number)
    return {part.name: part for part in found}


def parts_in(code: str, lesson: int) -> list[Part]:
    if answer := KEPT_ANSWER.search(code):
        number, name = answer.groups()
        unanswered = f'NotImplementedError("Exercise {number} is not answered yet")'
        blank = text_of(name, without_solution(code)).replace("NotImplementedError", unanswered)
        return [Part(name, lesson, number, text_of(name, with_solution(code)), blank)]
    names = re.findall(r"\w+", " ".join(KEPT_NAMES.findall(code)))
    return [Part(name, lesson, None, text_of(name, code), text_of(name, code)) for name in names]


def own_statements(code: str) -> list[Statement]:
    """Those of a cell, without the line that swaps an answer for ours."""
    return [found for found in statements(code) if "yours_or_ours" not in found.text]


def text_of(name: str, code: str) -> str:
    found = definition(name, own_statements(code))
    assert found, f"a lesson keeps {name}, which its cell doesn't define"
    return found.text


def run_ours(text: str, name: str, namespace: dict[str, Any]) -> None:
    """Run our version of a part, in such a way that a traceback can quote its lines."""
    file = f"the course's {name}"
    linecache.cache[file] = len(text), None, text.splitlines(keepends=True), file
    exec(compile(text, file, "exec"), namespace)


def our_answer(number: str, caller: dict[str, Any]) -> Any:
    """Our solution to an exercise. Like the learner's, it calls the answers to earlier ones."""
    code = source(solution_cell(number))
    [(_, name)] = CHECK.findall(code)
    namespace: dict[str, Any] = {}
    exec(HEADER, namespace)
    namespace |= caller
    run_ours(text_of(name, with_solution(code)), name, namespace)
    return namespace[name]
