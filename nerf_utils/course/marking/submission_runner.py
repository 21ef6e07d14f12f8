"""Runs one submission for `supervising.py`, and writes down each event as soon as it happens.

Marks come only from `judge.py`: what the notebook prints goes nowhere, and its own tests count for
nothing. It does share this process, so code that is written against this very program could cheat.
"""

import ast
import base64
import importlib
import json
import linecache
import os
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

import jax
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from .cells import defined_by, is_blank, runnable, separately
from .clock import Note, Stopped
from .judge import Judge

STACKS_PER_CORE = 2**27  # bytes that the libraries' threads reserve, and never use
MOST_FIGURE_BYTES = 10_000_000
LONGEST_MESSAGE = 1000  # characters


class Shell(InteractiveShell):
    def enable_matplotlib(self, gui: str | None = None) -> tuple[str | None, str]:
        """So that `%matplotlib inline` is harmless."""
        return gui, "agg"


class Runner:
    """Runs each cell a statement at a time, so that one which fails costs no more than itself."""

    def __init__(self, job: dict[str, Any], note: Note) -> None:
        self.job = job
        self.note = note
        self.shell = Shell.instance(config=Config(HistoryManager={"enabled": False}))
        ExitStack().enter_context(
            self.shell.builtin_trap
        )  # for good: it makes `display` a built-in
        self.judge = Judge(job, self.shell.user_ns, note)
        self.figure_bytes = 0
        self.reported = 0  # how many of the replaced functions

    def run(self) -> None:
        add_helpers(self.job["helpers"])
        for number, code in self.job["cells"]:
            self.judge.cell = number
            self.judge.clock.start_cell()
            self.run_cell(number, code)
            self.step(f"the figures of cell {number}", "", partial(self.keep_figures, number))
            self.judge.test_reached()
            self.drop_figures()
            self.report_replaced()
        self.judge.finish()
        self.report_replaced()
        self.note("end", None, None)

    def run_cell(self, number: int, code: str) -> None:
        file = f"cell {number}"
        try:
            code = self.shell.transform_cell(runnable(code))
            statements = ast.parse(code, file).body
        except Exception as error:  # mostly a SyntaxError, and then Jupyter runs none of it either
            self.note_error(error, getattr(error, "text", None) or "")
            return
        lines = code.splitlines(keepends=True)
        linecache.cache[file] = len(code), None, lines, file  # for tracebacks, and `course.keep`
        for node in separately(statements):
            if not self.is_blank_copy(node):
                step = f"{file}, line {node.lineno}"
                self.step(step, lines[node.lineno - 1], partial(self.run_statement, node, file))

    def is_blank_copy(self, node: ast.stmt) -> bool:
        """A cell that was copied before it was answered mustn't wipe out the answer above it."""
        names = defined_by(node)
        answered = [n for n in names if self.judge.definitions[n] and self.judge.is_defined_once(n)]
        return bool(answered) and is_blank(node)

    def run_statement(self, node: ast.stmt, file: str) -> None:
        if not is_blank(node):
            self.judge.definitions.update(defined_by(node))
        exec(self.shell.compile(ast.Module([node], []), file, "exec"), self.shell.user_ns)

    def step(self, name: str, line: str, work: Callable[[], None]) -> None:
        def guarded() -> None:
            try:
                try:
                    work()
                finally:
                    self.judge.guard.restore()
            except Stopped:
                raise
            except BaseException as error:  # even `sys.exit()`
                self.note_error(error, line)

        self.judge.clock.run(name, guarded)

    def note_error(self, error: BaseException, line: str) -> None:
        first_line = str(error).strip().partition("\n")[0]
        message = f"{type(error).__name__}: {first_line}" if first_line else type(error).__name__
        texts = [text.strip()[:LONGEST_MESSAGE] for text in (message, line)]
        self.note("error", self.judge.cell, texts)

    def keep_figures(self, cell: int) -> None:
        if "matplotlib.pyplot" in sys.modules:  # importing it just to find no figures is slow
            from . import figures

            for figure in figures.take():
                self.figure_bytes += len(figure)
                if self.figure_bytes <= MOST_FIGURE_BYTES:
                    self.note("figure", cell, figure)

    def drop_figures(self) -> None:
        """What the master's tests drew is not the student's work."""
        if "matplotlib.pyplot" in sys.modules:
            from . import figures

            figures.drop()

    def report_replaced(self) -> None:
        replaced = self.judge.guard.replaced
        for name in dict.fromkeys(replaced[self.reported :]):
            self.note("replaced", None, name)
        self.reported = len(replaced)


def add_helpers(helpers: dict[str, str]) -> None:
    """Put the student's other files beside the notebook."""
    for place, content in helpers.items():
        with suppress(OSError):  # a name that this system can't have
            Path(place).parent.mkdir(parents=True, exist_ok=True)
            Path(place).write_bytes(base64.b64decode(content))
    sys.path.append(os.getcwd())  # last, so that none of them takes a library's place
    importlib.invalidate_caches()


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
    os.environ["MPLBACKEND"] = f"module://{__package__}.figures"
    # Or an endless computation would go on in the background, and hold up all the later ones.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    encode = json.JSONEncoder().encode
    Runner(job, lambda *event: log.write(encode(event) + "\n")).run()
    os._exit(0)  # without waiting for any threads that the notebook left


if __name__ == "__main__":
    main()
