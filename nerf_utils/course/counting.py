"""Progress through a number of pictures, for a terminal or a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import jax
from tqdm import tqdm

LOG_SECONDS = 5.0


@contextmanager
def counter(verb: str) -> Iterator[Callable[[int, int], None]]:
    """A callback for `evaluate` and `export`. With no terminal, it prints a line at times."""
    title = f"{verb} on {jax.local_devices()[0].device_kind}"
    bar, logged = None, -LOG_SECONDS

    def count(done: int, total: int) -> None:
        nonlocal bar, logged
        if sys.stderr.isatty():
            bar = tqdm(desc=title, total=total, initial=done, unit="view") if bar is None else bar
            bar.update(done - bar.n)
        elif time.monotonic() - logged >= LOG_SECONDS:
            logged = time.monotonic()
            print(f"{title}: {done} of {total}", flush=True)

    try:
        yield count
    finally:
        if bar is not None:
            bar.close()
