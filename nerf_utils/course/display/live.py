"""Output that changes while a cell runs: a row of panels, and a clock for a cell that is slow."""

import sys
import threading
import time
from functools import lru_cache
from typing import Any

PATIENCE = 3.0  # seconds before the clock appears
TICK = 1.0
LOG_SECONDS = 4.0  # between two lines, in a terminal


def kernel_shell() -> Any:
    """IPython's shell if a notebook's kernel is running this, and otherwise None."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return shell if hasattr(shell, "kernel") else None


class Row:
    """Panels side by side, in one place in a cell's output. In a terminal, lines of text."""

    def __init__(self) -> None:
        self.panels: dict[Any, tuple[str, str]] = {}
        self.output: Any = None
        self.logged = 0.0

    def show(self, key: Any, page: str, text: str, is_final: bool = False) -> None:
        """Add a panel, or change the one with this key. `text` stands in for its HTML."""
        if not kernel_shell():
            if text and (is_final or time.monotonic() > self.logged + LOG_SECONDS):
                self.logged = time.monotonic()
                print(text, flush=True)
            return
        from IPython.display import display

        self.panels[key] = page, text
        pages, texts = zip(*self.panels.values(), strict=True)
        data = {"text/html": "".join(pages), "text/plain": "\n".join(filter(None, texts))}
        if self.output is None:
            self.output = display(data, raw=True, display_id=True)
        else:
            self.output.update(data, raw=True)


@lru_cache(maxsize=1)
def row_of(_cell_id: str | None) -> Row:
    return Row()


def row_of_this_cell() -> Row:
    """All the monitors in a cell share a row."""
    shell = kernel_shell()
    return row_of(shell.parent_header.get("msg_id") if shell else None)


class Clock:
    """Counts the seconds under a running cell, since compiling can't report its own progress."""

    def __init__(self) -> None:
        self.finished = threading.Event()
        self.thread: threading.Thread | None = None

    def start(self, cell: Any) -> None:
        if cell.store_history:  # a cell of the notebook, and not a request from some tool
            self.finished.clear()
            self.thread = threading.Thread(target=self.tick, daemon=True)
            self.thread.start()

    def stop(self, _result: Any) -> None:
        self.finished.set()
        if self.thread:
            self.thread.join()

    def tick(self) -> None:
        from IPython.display import DisplayHandle

        began = time.monotonic()
        if self.finished.wait(PATIENCE):
            return
        output = DisplayHandle()
        show = output.display
        while not self.finished.is_set():
            text = f"Working: {time.monotonic() - began:.0f} s"
            show({"text/html": f'<small class="nerf-clock">{text}</small>'}, raw=True)
            show = output.update
            self.finished.wait(TICK)
        output.update({"text/html": ""}, raw=True)


CLOCK = Clock()


def use_clock() -> None:
    """From now on, a cell that takes more than three seconds shows how long it has been running."""
    if shell := kernel_shell():
        shell.events.register("pre_run_cell", CLOCK.start)  # which does nothing a second time
        shell.events.register("post_run_cell", CLOCK.stop)
