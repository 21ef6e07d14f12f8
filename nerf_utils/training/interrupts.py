"""Ctrl-C, a notebook's stop button, SIGTERM and SIGHUP ask for a stop, and tear nothing down."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType


@contextmanager
def handling(handler: Callable[[int, FrameType | None], None], *numbers: int) -> Iterator[None]:
    """Handle these signals for a while, and SIGHUP, which a terminal sends when it is closed."""
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup
        numbers = (*numbers, signal.SIGHUP)
    is_main = threading.current_thread() is threading.main_thread()  # others get no signals
    before = {number: signal.signal(number, handler) for number in numbers if is_main}
    try:
        yield
    finally:
        for number, old in before.items():
            signal.signal(number, signal.SIG_DFL if old is None else old)


def stop_now(number: int, _: FrameType | None) -> None:
    """A handler that raises, so that whatever is half-written gets cleared away."""
    raise stop_for(number, "Stopped")


@contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Collect signals in a list, and act on them at the end. A second Ctrl-C interrupts at once."""
    received: list[int] = []

    def note(number: int, _: FrameType | None) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(number)

    with handling(note, signal.SIGINT, signal.SIGTERM):
        yield received
    if received:  # too late to stop training, but the caller may be about to start more
        raise stop_for(max(received), "Stopped. The run is finished and saved")


def stop_for(number: int, message: str) -> BaseException:
    """What the signal would have done, so that the caller stops too. `message` goes with it."""
    stop = KeyboardInterrupt() if number == signal.SIGINT else SystemExit(128 + number)
    stop.add_note(message)
    return stop
