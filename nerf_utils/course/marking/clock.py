"""The time limit for a cell, as it is kept inside the submission's process.

The work is done in steps: a statement, a check, or an exercise's tests. A step that takes too long
is interrupted, and the next one begins. If it doesn't yield, as a loop in compiled code doesn't,
`supervising.py` ends the process and starts another, in which that step is skipped.
"""

import signal
from _thread import interrupt_main
from collections.abc import Callable
from threading import Thread
from time import monotonic, sleep
from typing import Any

Note = Callable[[str, Any, Any], object]  # writes down an event: its kind, a key and a value
TOO_SLOW = "It was stopped at the time limit for a cell"
LOOK_EVERY = 0.1  # seconds


class Stopped(BaseException):
    """Not an Exception, so that it passes through code that catches those."""


class Clock:
    def __init__(
        self, note: Note, seconds: float, cell_seconds: float | None, skipped: dict[str, str]
    ) -> None:
        """`skipped` has the steps that were stopped in an earlier process, each with the reason."""
        self.note = note
        self.end = monotonic() + seconds
        self.cell_seconds = cell_seconds
        self.stops = dict(skipped)
        self.skips_to_come = set(skipped)
        self.steps: list[str] = []  # those under way. A check is a step within a statement
        self.deadline = self.end
        signal.signal(signal.SIGINT, self.interrupt)
        Thread(target=self.watch, daemon=True).start()

    def start_cell(self) -> None:
        """By default a cell gets a share of the time that is left, so the later ones have some."""
        left = self.end - monotonic()
        # One endless function may hold up many cells, so the share shrinks once one is stopped.
        allowed = self.cell_seconds or left / (4 if self.stops else 2)
        # What comes before a skipped step has finished in time once already.
        self.deadline = self.end if self.skips_to_come else monotonic() + allowed

    def is_overdue(self) -> bool:
        return self.steps != [] and monotonic() > self.deadline

    def watch(self) -> None:
        while True:
            sleep(LOOK_EVERY)
            if self.is_overdue():
                interrupt_main()

    def interrupt(self, *_: Any) -> None:
        if self.is_overdue():
            self.deadline = monotonic() + 5 * LOOK_EVERY  # time to unwind, before the next try
            raise Stopped

    def announce(self, step: str) -> None:
        self.note("at", step, self.deadline - monotonic())

    def run(self, step: str, work: Callable[[], Any]) -> str | None:
        """Do the work of a step. Returns why it was stopped, or None if it finished."""
        outer = self.steps
        if step not in self.stops:
            self.announce(step)
            try:
                self.steps = [*outer, step]
                work()
                self.steps = outer
            except Stopped:
                self.stops[step] = TOO_SLOW
            finally:
                self.steps = outer
        if step in self.stops:
            self.skips_to_come.discard(step)
            self.start_cell()
            self.note("stopped", step, self.stops[step])
        if outer:
            self.announce(outer[-1])
        return self.stops.get(step)
