"""Judges the answer to an exercise by what it does, and recognises the usual mistakes."""

import importlib.util
import inspect
import re
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import jax
import numpy as np

from ...errors import NerfError
from ..lessons import is_assigned

Trial = Callable[[Any], Any]  # tries an answer out, and returns a pytree of what it saw
RUNNER = "submission_runner.py"  # which runs a notebook that is being marked
UNKNOWN = "That isn't it, nor one of the usual mistakes. Try the hint."


class Wrong(Exception):
    """Raised by a trial to turn an answer down, with the reason."""


class Parts(dict[str, Any]):
    """What a trial saw, under names such as "the depth", so that a verdict can name the fault."""


class Verdict(NamedTuple):
    outcome: Literal["right", "wrong", "blank"]
    message: str


BLANK = Verdict("blank", "Not answered yet.")
OURS = Verdict("blank", "This is our answer, in the place of yours. Run your own cell again.")
HANDED_OUT: list[Any] = []  # the solutions that stand in for unsolved exercises


@dataclass(frozen=True)
class Exercise:
    """An answer is right if it behaves as `right` does, and a known mistake if it acts as one."""

    right: Any
    mistakes: Mapping[str, Any]  # what to tell the learner -> a typical answer that deserves it
    observe: Trial = lambda answer: answer
    then: Sequence[Trial] = ()  # slower trials, such as under `jit`, once `observe` is passed
    also_right: Sequence[Any] = ()  # where the task leaves a choice that shows in the result
    rtol: float = 1e-4
    atol: float = 1e-6
    _seen: dict[tuple[int, int], Any] = field(default_factory=dict, repr=False)

    def is_ours(self, answer: Any) -> bool:
        """Whether this is one of our own functions, even under `jit`."""
        forms = (answer, inspect.unwrap(answer)) if callable(answer) else ()
        return any(form is ours for form in forms for ours in (self.right, *HANDED_OUT))

    def judge(self, answer: Any) -> Verdict:
        blank = Verdict("blank", "Not answered yet. The rest of the lesson runs without it.")
        if any(leaf is ... for leaf in jax.tree.leaves(answer)):
            return blank
        # Or a GPU or TPU would round inside matrix products, and a right answer might not match.
        with jax.default_matmul_precision("highest"), np.errstate(all="ignore"):
            for trial in (self.observe, *self.then):
                try:
                    seen = trial(answer)
                except NotImplementedError:
                    return blank
                except Wrong as reason:
                    return Verdict("wrong", str(reason))
                except Exception as error:  # the learner's code may raise anything
                    return Verdict("wrong", describe_error(error, answer))
                if fault := self.fault(trial, seen):
                    return Verdict("wrong", fault)
        return Verdict("right", "Right.")

    def fault(self, trial: Trial, seen: Any) -> str | None:
        rights = (self.right, *self.also_right)
        if any(self.difference(seen, self.known(trial, right)) is None for right in rights):
            return None
        for message, mistake in self.mistakes.items() if trial is self.observe else ():
            try:
                if self.difference(seen, self.known(trial, mistake)) is None:
                    return message
            except Wrong:  # the trial names that mistake itself, and didn't name this answer
                continue
        return self.difference(seen, self.known(trial, self.right))

    def known(self, trial: Trial, answer: Any) -> Any:
        """What a trial sees of one of our own answers."""
        if (id(trial), id(answer)) not in self._seen:
            self._seen[id(trial), id(answer)] = trial(answer)
        return self._seen[id(trial), id(answer)]

    def difference(self, seen: Any, expected: Any, what: str = "the result") -> str | None:
        """How two observations differ, in structure or in value, in words. None if they don't."""
        subject = what[0].upper() + what[1:]
        if seen is None and expected is not None:
            return f"{subject} is None. Is a `return` missing?"
        if isinstance(expected, Parts):
            faults = {name: self.difference(seen[name], expected[name], name) for name in expected}
            right = [name for name, fault in faults.items() if fault is None]
            found = next(filter(None, faults.values()), None)  # later ones may follow from it
            praise = f" These are right: {', '.join(right)}." if right else ""
            return found + praise if found else None
        if isinstance(expected, Mapping):
            if not isinstance(seen, Mapping) or set(seen) != set(expected):
                return f"{subject} should have a dict of {', '.join(expected)}, not {shown(seen)}."
            pairs = [(seen[key], expected[key]) for key in expected]
        elif isinstance(expected, tuple | list):
            if not isinstance(seen, tuple | list) or len(seen) != len(expected):
                return f"{subject} should have {len(expected)} parts, not {shown(seen)}."
            pairs = list(zip(seen, expected, strict=True))
        elif callable(seen):
            return f"{subject} is a function. Call it, and return what it gives."
        elif isinstance(seen, tuple | Mapping) or is_ragged(seen):
            return f"{subject} should be one array or number, not {shown(seen)}."
        else:
            return self.array_difference(np.asarray(seen), np.asarray(expected), what)
        return next(filter(None, (self.difference(*pair, what) for pair in pairs)), None)

    def array_difference(self, got: np.ndarray, wanted: np.ndarray, what: str) -> str | None:
        if got.shape != wanted.shape:
            return f"The shape of {what} is {got.shape}, and should be {wanted.shape}."
        if wanted.dtype.kind in "USO":
            same = np.array_equal(got, wanted)
        elif got.dtype.kind in "OUS":
            return f"There should be numbers in {what}, not {got.tolist()!r:.60}."
        else:
            got, wanted = got.astype(complex), wanted.astype(complex)
            same = np.allclose(got, wanted, self.rtol, self.atol, equal_nan=True)
            if not same and not np.isfinite(got).all():
                return f"There is NaN or infinity in {what}. Is something divided by zero?"
        mistake = UNKNOWN if what == "the result" else f"There is a mistake in {what}."
        return None if same else mistake


def is_ragged(value: Any) -> bool:
    """A list will do for an array, if its items have one shape."""
    return isinstance(value, list) and len({np.shape(item) for item in value}) > 1


def shown(value: Any) -> str:
    if isinstance(value, tuple | list | Mapping):
        return f"a {type(value).__name__} of {len(value)} parts"
    return f"one of shape {value.shape}" if hasattr(value, "shape") else f"{value!r:.40}"


def describe_error(error: Exception, answer: Any) -> str:
    """The error, and the learner's own line that led to it."""
    function = answer.__call__ if isinstance(answer, type) else answer
    file = getattr(getattr(inspect.unwrap(function), "__code__", None), "co_filename", None)
    lines = [at.line for at in traceback.extract_tb(error.__traceback__) if at.filename == file]
    where = f" at `{lines[-1]}`" if lines and lines[-1] else ""
    first_line = str(error).strip().partition("\n")[0]
    return f"Trying your answer raised {type(error).__name__}{where}: {first_line}"


def find_exercise(number: str) -> Exercise:
    """The exercise numbered "LESSON.N"."""
    if found := re.fullmatch(r"(\d\d?)\.\d+", str(number)):
        name = f"{__package__}.lesson{found[1]:0>2}"
        if importlib.util.find_spec(name) and found[0] in importlib.import_module(name).EXERCISES:
            return importlib.import_module(name).EXERCISES[found[0]]
    raise NerfError(f'There is no exercise {number!r}. They are numbered "1.1", "1.2" and so on.')


LATEST: dict[str, tuple[Any, Verdict]] = {}  # so that an answer isn't judged twice in one cell


def say(name: str, verdict: Verdict) -> None:
    mark = {"right": "✓", "wrong": "✗", "blank": "○"}[verdict.outcome]
    print(f"{mark} Exercise {name}: {verdict.message}")


def check(number: str, answer: Any) -> None:
    """Say whether `answer` solves an exercise, and if not, why. A wrong answer raises nothing."""
    exercise = find_exercise(number)
    verdict = OURS if exercise.is_ours(answer) else exercise.judge(answer)
    if is_assigned(number) and verdict.outcome == "blank":
        verdict = BLANK
    LATEST[str(number)] = answer, verdict
    say(number, verdict)
    if verdict.outcome == "wrong" and not is_assigned(number):
        print(f'  To see a solution, run course.solution("{number}") in a new cell.')


def verdict_on(error: BaseException | None) -> Verdict:
    """For a teacher's tests, from what they raised."""
    if error is None:
        return Verdict("right", "These tests pass.")
    if isinstance(error, NotImplementedError):
        return Verdict("blank", str(error) or BLANK.message)
    summary = traceback.extract_tb(error.__traceback__)
    if isinstance(error, AssertionError):
        line = (summary[-1].line or "").strip()
        return Verdict("wrong", " ".join(str(error).split()) or f"This doesn't hold: `{line}`")
    frames = zip(traceback.walk_tb(error.__traceback__), summary, strict=False)
    own = [at for (frame, _), at in frames if frame.f_globals.get("__name__") == "__main__"]
    own = [at for at in own if at.name != "<module>" and not at.filename.endswith(RUNNER)]
    where = f" in `{own[-1].name}`, at `{own[-1].line or '...'}`" if own else ""
    first_line = str(error).strip().partition("\n")[0]
    if isinstance(error, NerfError):
        return Verdict("wrong", f"{first_line}.")
    advice = ""
    if isinstance(error, jax.errors.JAXTypeError):
        advice = " Under `jit`, use `jnp` in place of `np`, and `jnp.where` in place of `if`."
    return Verdict("wrong", f"{type(error).__name__}{where}: {first_line}{advice}")


@contextmanager
def exercise(name: str, points: float = 1) -> Iterator[None]:
    """An exercise of your own: `with course.exercise("name", points=2):`, and then its asserts.

    It says whether they hold, and raises nothing. `nerf-utils grade` gives the points if all do.
    """
    try:
        yield
    except Exception as error:  # the student's code may raise anything
        say(name, verdict_on(error))
    else:
        say(name, verdict_on(None))
