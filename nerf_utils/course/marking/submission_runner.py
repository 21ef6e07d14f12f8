"""Runs one submission for `grading.py`, and writes down each verdict as soon as it is reached.

Marks come only from here: what the notebook prints goes nowhere, and its own tests count for
nothing. It does share this process, so code that is written to tamper with the marking could.
"""

import base64
import json
import linecache
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import matplotlib
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from ... import course
from .. import capstone
from ..exercises import checking
from ..exercises.checking import BLANK, Verdict, find_exercise, verdict_on
from ..lessons import refuse_assigned
from ..my_nerf import answers
from ..my_nerf.answers import stand_in
from . import capstone_scorer

STACKS_PER_CORE = 2**27  # bytes that the libraries' threads reserve, and never use


class Shell(InteractiveShell):
    def enable_gui(self, gui: str | None = None) -> None:
        """So that `%matplotlib inline` is harmless."""


class Runner:
    """Runs the cells, with its own methods in place of the functions of `course` that judge."""

    def __init__(self, job: dict[str, Any], note: Callable[[str, Any, Any], None]) -> None:
        self.job = job
        self.note = note
        self.marked_on = None
        if job["files"]:
            file = Path(capstone.FILE)
            file.write_bytes(base64.b64decode(job["files"]["marked"]))
            self.marked_on = capstone.unpacked(file)
            file.write_bytes(base64.b64decode(job["files"]["given"]))
        self.judged: dict[str, tuple[Any, Verdict]] = {}
        self.reached: list[str] = []
        self.shell = Shell.instance(config=Config(HistoryManager={"enabled": False}))

    def check(self, number: str, answer: Any) -> None:
        exercise = find_exercise(number)
        name = str(number)
        if exercise.is_ours(answer) or (name in self.judged and self.judged[name][0] is answer):
            return
        verdict = exercise.judge(answer)
        self.judged[name] = answer, verdict
        self.note("verdict", name, BLANK if verdict.outcome == "blank" else verdict)

    def yours_or_ours(self, number: str, answer: Any, keep: bool = False) -> Any:
        refuse_assigned(number)
        self.check(number, answer)
        is_right = str(number) in self.judged and self.judged[str(number)][1].outcome == "right"
        return answer if is_right else stand_in(number, sys._getframe(1))

    @contextmanager
    def exercise(self, name: str, points: float = 1) -> Iterator[None]:
        self.reached.append(name)
        with suppress(Exception):
            yield

    def score_entry(self, *functions: Any, **named: Any) -> float:
        psnr = capstone_scorer.score_on(self.marked_on, *functions, **named)
        self.note("psnr", None, psnr)
        return psnr

    def test(self, name: str) -> None:
        """The master's tests see the student's variables, and the master's own imports."""
        names = dict(self.shell.user_ns)
        code = self.job["tests"][name]
        for line in self.job["imports"]:
            with suppress(ImportError):
                exec(line, names)
        file = "the master's tests"  # under this name, a verdict can quote the line that failed
        linecache.cache[file] = len(code), None, code.splitlines(True), file
        course.score_entry = self.score_entry  # type: ignore[assignment]
        try:
            exec(compile(code, file, "exec", optimize=0), names)
        except BaseException as error:  # even `sys.exit()`
            self.note("verdict", name, verdict_on(error))
        else:
            self.note("verdict", name, verdict_on(None))
        course.score_entry = capstone_scorer.score_entry

    def run(self) -> None:
        for name in ("check", "yours_or_ours", "exercise"):
            for module in (course, checking, answers):
                setattr(module, name, getattr(self, name))
        untested = list(self.job["tests"])
        for number, code in self.job["cells"]:
            self.note("at", None, f"in cell {number}")
            result = self.shell.run_cell(code)
            if error := result.error_before_exec or result.error_in_exec:
                first_line = str(error).strip().partition("\n")[0]
                self.note("error", number, f"{type(error).__name__}: {first_line}")
            for name in self.reached:
                if name in self.job["tests"]:
                    self.test(name)
            untested = [name for name in untested if name not in self.reached]
            self.reached = []

        # An exercise whose check was deleted, or never reached, is judged by its answer's name.
        self.note("at", None, "in the tests after its last cell")
        for name in untested:
            self.test(name)
        for number, answer in self.job["answers"].items():
            if number not in self.judged:
                self.note("verdict", number, Verdict("blank", f"There is no `{answer}`."))
                if answer in self.shell.user_ns:
                    self.check(number, self.shell.user_ns[answer])
        self.note("end", None, None)


def limit_memory(limit: int) -> None:
    """So that one huge array is an error in its cell, and the later cells still count."""
    if sys.platform == "linux":
        import resource

        allowed = limit + STACKS_PER_CORE * (os.cpu_count() or 1)
        resource.setrlimit(resource.RLIMIT_DATA, (allowed, allowed))


def main() -> None:
    """The job comes on standard input, and the events go to standard output."""
    job = json.load(sys.stdin.buffer)
    log = os.fdopen(os.dup(1), "w", buffering=1)
    nowhere = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1):  # the notebook gets neither
        os.dup2(nowhere, stream)
    limit_memory(job["memory"])
    os.mkdir("notebook")
    os.chdir("notebook")
    matplotlib.use("agg")
    Runner(job, lambda *event: print(json.dumps(event), file=log)).run()
    os._exit(0)  # without waiting for any threads that the notebook left


if __name__ == "__main__":
    main()
