"""Ctrl-C, a notebook's stop button and SIGTERM ask training to stop, and don't tear it down."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType


@contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Collect signals in a list, and act on them at the end. A second Ctrl-C interrupts at once."""
    received: list[int] = []

    def note(number: int, _: FrameType | None) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(number)

    is_main = threading.current_thread() is threading.main_thread()  # others get no signals
    numbers = (signal.SIGINT, signal.SIGTERM) if is_main else ()
    before = {number: signal.signal(number, note) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
    if received:  # too late to stop training, but the caller may be about to start more
        raise stop_for(max(received), "Stopped. The run is finished and saved")


def stop_for(number: int, message: str) -> BaseException:
    """What the signal would have done, so that the caller stops too. `message` goes with it."""
    stop = KeyboardInterrupt() if number == signal.SIGINT else SystemExit(128 + number)
    stop.add_note(message)
    return stop
