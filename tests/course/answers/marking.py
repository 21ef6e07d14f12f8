"""How the files beside this one say which exercise an answer is for, and what it deserves."""

from types import SimpleNamespace
from typing import Any, NamedTuple

from nerf_utils.course.my_nerf.parts import HEADER, parts


class Answer(NamedTuple):
    number: str
    value: Any
    words: str | None  # that the verdict must have. None for a right answer


ANSWERS: list[Answer] = []


def right(number):
    """Marks another right way to write an answer."""
    return wrong(number, None)


def wrong(number, words):
    """Marks a mistake, which must be refused with those words."""

    def mark(value):
        ANSWERS.append(Answer(number, value, words))
        return value

    return mark


def solved_program():
    namespace = {}
    exec(HEADER, namespace)
    for part in parts().values():
        exec(part.ours, namespace)
    return SimpleNamespace(**namespace)


earlier = solved_program()  # for an answer that calls another, as `earlier.composite(...)`
