"""Judges the answer to an exercise by what it does, and recognises the usual mistakes."""

import importlib
import inspect
import re
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import jax
import numpy as np

from ..errors import NerfError


class Wrong(Exception):
    """Raised by an exercise's `observe` to turn an answer down, with the reason."""


class Verdict(NamedTuple):
    outcome: Literal["right", "wrong", "blank"]
    message: str


@dataclass(frozen=True)
class Exercise:
    """An answer is right if it behaves as `right` does, and a known mistake if it behaves as one.

    `observe(answer)` tries an answer out, and returns a pytree of numbers or arrays to compare.
    """

    right: Any
    mistakes: Mapping[str, Any]  # what to tell the learner -> a typical answer that deserves it
    observe: Callable[[Any], Any] = lambda answer: answer
    rtol: float = 1e-4
    atol: float = 1e-6

    def judge(self, answer: Any) -> Verdict:
        blank = Verdict("blank", "Not answered yet. The rest of the lesson runs without it.")
        if any(leaf is ... for leaf in jax.tree.leaves(answer)):
            return blank
        try:
            seen = self.observe(answer)
        except NotImplementedError:
            return blank
        except Wrong as reason:
            return Verdict("wrong", str(reason))
        except Exception as error:  # the learner's code may raise anything
            return Verdict("wrong", describe_error(error, answer))

        expected = self.observe(self.right)
        difference = self.difference(seen, expected)
        if difference is None:
            return Verdict("right", "Right.")
        for message, mistake in self.mistakes.items():
            try:
                if self.difference(seen, self.observe(mistake)) is None:
                    return Verdict("wrong", message)
            except Wrong:  # `observe` names that mistake itself, and didn't name this answer
                continue
        return Verdict("wrong", difference)

    def difference(self, seen: Any, expected: Any) -> str | None:
        """How two observations differ, in words. None if they don't."""
        ours, theirs = (
            jax.tree.leaves(tree, is_leaf=lambda node: node is None) for tree in (expected, seen)
        )
        if any(leaf is None for leaf in theirs):
            return "The result is None. Is a `return` missing?"
        if len(theirs) != len(ours):
            return f"The result has {len(theirs)} parts, and should have {len(ours)}."
        for got, wanted in zip(map(np.asarray, theirs), map(np.asarray, ours), strict=True):
            if got.shape != wanted.shape:
                return f"The result has shape {got.shape}, and should have {wanted.shape}."
            if wanted.dtype.kind in "US":
                same = np.array_equal(got, wanted)
            elif got.dtype.kind in "OUS":
                return f"The result should be numbers, not {got.tolist()!r:.60}."
            else:
                same = np.allclose(got, wanted, self.rtol, self.atol, equal_nan=True)
            if not same and got.dtype.kind == "f" and not np.isfinite(got).all():
                return "The result holds NaN or infinity."
            if not same:
                return "That isn't it, nor one of the usual mistakes. Try the hint."
        return None


def describe_error(error: Exception, answer: Any) -> str:
    """The error, and the learner's own line that led to it."""
    file = getattr(getattr(inspect.unwrap(answer), "__code__", None), "co_filename", None)
    lines = [at.line for at in traceback.extract_tb(error.__traceback__) if at.filename == file]
    where = f" at `{lines[-1]}`" if lines and lines[-1] else ""
    first_line = str(error).strip().partition("\n")[0]
    return f"Trying your answer raised {type(error).__name__}{where}: {first_line}"


def find_exercise(number: str) -> Exercise:
    """The exercise numbered "LESSON.N"."""
    if found := re.fullmatch(r"([1-9])\.\d", str(number)):
        module = importlib.import_module(f".exercises.lesson0{found[1]}", __package__)
        if found[0] in module.EXERCISES:
            return module.EXERCISES[found[0]]
    raise NerfError(f'There is no exercise {number!r}. They are numbered "1.1", "1.2" and so on.')


def check(number: str, answer: Any) -> None:
    """Say whether `answer` solves an exercise, and if not, why. A wrong answer raises nothing."""
    outcome, message = find_exercise(number).judge(answer)
    mark = {"right": "✓", "wrong": "✗", "blank": "○"}[outcome]
    print(f"{mark} Exercise {number}: {message}")
    if outcome == "wrong":
        print(f'  To see a solution, run course.solution("{number}") in a new cell.')
