"""The seconds that count against a run's budget."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

COMPILING_SHARE = 0.5  # of a budget, at most, so that it always buys training


class Clock:
    """It runs from `spent`. Compiling counts once, when the run begins, and not on each restart."""

    def __init__(self, spent: float, budget: float | None) -> None:
        self.zero = time.monotonic() - spent
        self.for_compiling = math.inf
        if budget is not None:
            self.for_compiling = 0 if spent else COMPILING_SHARE * budget

    def read(self) -> float:
        return time.monotonic() - self.zero

    @contextmanager
    def compiling(self) -> Iterator[None]:
        began = time.monotonic()
        try:
            yield
        finally:
            took = time.monotonic() - began
            counted = min(took, self.for_compiling)
            self.for_compiling -= counted
            self.zero += took - counted
