"""Judges a submission's answers while it runs, in place of the functions of `course` that do so."""

import ast
import base64
import builtins
import inspect
import linecache
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

import jax

from ... import course
from ..exercises import checking
from ..exercises.checking import BLANK, Verdict, find_exercise, verdict_on
from ..lessons import refuse_assigned
from .cells import names_in
from .clock import Clock, Note, Stopped
from .guard import Guard

TESTS_FILE = "the master's tests"  # under this name, a verdict can quote the line that failed


def load_libraries(imports: list[str], tests: list[str]) -> tuple[dict[str, Any], set[str]]:
    """Import all that the tests use, so that it can be guarded before the submission runs.

    Returns the names that the master's imports define, and the packages that any of it came from.
    """
    nodes = [node for code in tests for node in ast.walk(ast.parse(code))]
    inner = [ast.unparse(node) for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)]
    names = imported_by(imports)
    all_names = names | imported_by(inner)
    # Some attributes, such as `np.testing` and `nu.psnr`, are loaded only when they are asked for.
    for node in nodes:
        if isinstance(node, ast.Attribute):
            load_attribute(node, all_names)
    modules = map(inspect.getmodule, all_names.values())
    return names, {module.__name__.partition(".")[0] for module in modules if module}


def imported_by(lines: list[str]) -> dict[str, Any]:
    names: dict[str, Any] = {}
    for line in lines:
        with suppress(ImportError):  # such as that of my_nerf.py, which is the student's
            exec(line, names)
    names.pop("__builtins__", None)
    return names


def load_attribute(node: ast.expr, names: dict[str, Any]) -> Any:
    """The value of `module.name`, which from now on is an ordinary attribute of that module."""
    if not isinstance(node, ast.Attribute):
        return names.get(node.id) if isinstance(node, ast.Name) else None
    module = load_attribute(node.value, names)
    if isinstance(module, ModuleType) and hasattr(module, node.attr):
        return vars(module).setdefault(node.attr, getattr(module, node.attr))
    return None


class Judge:
    def __init__(self, job: dict[str, Any], variables: dict[str, Any], note: Note) -> None:
        """Make it before any of the student's files is there, since it imports the libraries."""
        self.job = job
        self.variables = variables
        self.note = note
        self.folder = str(Path.cwd())
        # Copies, which the submission can't reach by importing the lesson's module.
        self.exercises = {number: replace(find_exercise(number)) for number in job["answers"]}
        self.cell = 0
        self.reached: list[str] = []  # the blocks of this cell
        self.passed: set[str] = set()
        self.latest: dict[str, tuple[Any, Verdict]] = {}  # by check: an answer, and its verdict
        self.handed_out: dict[str, Any] = {}
        self.definitions: Counter[str] = Counter()  # how often the student has defined each name
        self.tried_with: dict[str, int] = {}  # by exercise: see `version_of`
        self.is_testing = False
        self.forgetters: list[Callable[[], None]] = [jax.clear_caches]
        self.forgotten = 0  # how many replacements there had been, when those were last called

        self.stand_in_for_course()
        self.libraries, packages = load_libraries(job["imports"], list(job["tests"].values()))
        # Importing the marking now gives the submission a new copy, which it may spoil at will.
        for name in ("judge", "guard", "clock", "cells"):
            del sys.modules[f"{__package__}.{name}"]
            delattr(sys.modules[__package__], name)
        # A check's own functions are often made on the spot, and so belong to no module.
        in_checks = [f for e in self.exercises.values() for f in (e.right, e.observe, *e.then)]
        self.guard = Guard(packages, in_checks)
        self.clock = Clock(note, job["seconds"], job["cell_seconds"], job["skipped"])

    def stand_in_for_course(self) -> None:
        """The imports here are slow, and many assignments need neither."""
        for module in (course, checking):
            vars(module).update(exercise=self.exercise, check=self.check)
        if self.exercises:
            from ..my_nerf import answers

            self.stand_in = answers.stand_in
            for module in (course, answers):
                vars(module).update(yours_or_ours=self.yours_or_ours)
        if self.job["views"]:
            from .. import capstone
            from . import capstone_scorer

            file = Path(capstone.FILE)
            file.write_bytes(base64.b64decode(self.job["views"]["marked"]))
            self.marked_on = capstone.unpacked(file)
            file.write_bytes(base64.b64decode(self.job["views"]["given"]))
            self.scorer = capstone_scorer
            self.forgetters.append(capstone_scorer.forget_latest)
            vars(course).update(score_entry=self.score_entry)

    def check(self, number: str, answer: Any) -> None:
        self.guard.restore()
        name = str(number)
        exercise = self.exercises.get(name) or find_exercise(name)
        is_repeat = name in self.latest and self.latest[name][0] is answer
        is_handed_out = name in self.handed_out and self.handed_out[name] is answer
        if is_repeat or is_handed_out or exercise.is_ours(answer):
            return

        def attempt() -> Verdict:
            with jax.disable_jit(False):
                verdict = replace(exercise, _seen={}).judge(answer)
            return BLANK if verdict.outcome == "blank" else verdict

        self.latest[name] = answer, self.decide(name, "the check of", attempt)

    def yours_or_ours(self, number: str, answer: Any, keep: bool = False) -> Any:
        self.check(number, answer)
        refuse_assigned(number)
        judged, verdict = self.latest.get(str(number), (None, BLANK))
        if judged is answer and verdict.outcome == "right":
            return answer
        self.handed_out[str(number)] = self.stand_in(number, sys._getframe(1))
        return self.handed_out[str(number)]

    @contextmanager
    def exercise(self, name: str, points: float = 1) -> Iterator[None]:
        self.reached.append(name)
        with suppress(Exception):
            yield

    def score_entry(self, *functions: Any, **named: Any) -> float:
        if not self.is_testing:
            return self.scorer.score_entry(*functions, **named)
        psnr = self.scorer.score_on(self.marked_on, *functions, **named)
        self.note("psnr", None, psnr)
        return psnr

    def test(self, name: str) -> None:
        """Run the master's tests of an exercise."""
        code = self.job["tests"][name]

        def attempt() -> Verdict:
            linecache.cache[TESTS_FILE] = len(code), None, code.splitlines(True), TESTS_FILE
            try:
                exec(compile(code, TESTS_FILE, "exec", optimize=0), self.names_for_tests())
            except Stopped:
                raise
            except BaseException as error:  # even `sys.exit()`
                return verdict_on(error)
            return verdict_on(None)

        self.clock.start_cell()
        self.is_testing = True
        self.decide(name, "the tests of", attempt)
        self.is_testing = False

    def names_for_tests(self) -> dict[str, Any]:
        """The student's variables, but for those that would hide a built-in or an import."""
        asked_for = self.job["definitions"]
        fixed = vars(builtins).keys() - asked_for.keys()
        names = {name: value for name, value in self.variables.items() if name not in fixed}
        names |= {name: value for name, value in self.libraries.items() if name not in asked_for}
        return names | {"__builtins__": builtins, "__name__": "__main__"}

    def decide(self, name: str, what: str, attempt: Callable[[], Verdict]) -> Verdict:
        """Try an answer within the time limit, and write the verdict down."""
        verdicts = []
        step = f"{what} {name} " + (f"at cell {self.cell}" if self.cell else "after the last cell")
        stop = self.clock.run(step, lambda: verdicts.append(self.undisturbed(attempt)))
        self.guard.restore()
        verdict = Verdict("wrong", f"{stop}. Does a loop never end?") if stop else verdicts[0]
        self.note("verdict", name, verdict)
        self.tried_with[name] = self.version_of(name)
        if verdict.outcome == "right":
            self.passed.add(name)
        return verdict

    def undisturbed(self, attempt: Callable[[], Verdict]) -> Verdict:
        """An answer may replace a function while it is tried. Then it is tried again, watched."""
        self.guard.take_control()
        self.forget_if_spoiled()
        before = len(self.guard.replaced)
        verdict = attempt()
        self.guard.take_control()
        if len(self.guard.replaced) == before:
            return verdict
        self.forget_if_spoiled()
        with self.guard.restoring_after_calls(lambda file: file.startswith(("cell ", self.folder))):
            return attempt()

    def forget_if_spoiled(self) -> None:
        """What was compiled or scored while a function was replaced would outlast its repair."""
        if len(self.guard.replaced) > self.forgotten:
            self.forgotten = len(self.guard.replaced)
            for forget in self.forgetters:
                forget()

    def is_defined_once(self, name: str) -> bool:
        """By the master. Any second definition of such a name is then the student's doing."""
        return self.job["definitions"].get(name) == 1

    def version_of(self, exercise: str) -> int:
        """A count that goes up when the student defines anything that the exercise looks at."""
        code = self.job["tests"].get(exercise)
        names = names_in(ast.parse(code)) if code else {self.job["answers"].get(exercise, "")}
        return sum(self.definitions[name] for name in names if self.is_defined_once(name))

    def test_reached(self) -> None:
        reached = [name for name in self.job["tests"] if name in self.reached]
        self.reached = []
        for name in reached:
            if name not in self.passed:
                self.test(name)

    def finish(self) -> None:
        """Judge each answer whose check was deleted, or stands above the answer's last version."""
        self.cell = 0
        pending = [
            name
            for name in (*self.job["tests"], *self.job["answers"])
            if name not in self.passed and self.tried_with.get(name) != self.version_of(name)
        ]
        for name in pending:
            answer = self.job["answers"].get(name)
            if answer is None:
                self.test(name)
                continue
            if name not in self.tried_with:
                self.note("verdict", name, Verdict("blank", f"There is no `{answer}` of yours."))
            if answer in self.variables:
                self.clock.start_cell()
                self.check(name, self.variables[answer])
