"""Runs one submission in its container, and stops it at its limits of time and memory."""

import json
import os
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO, Any, NamedTuple

import psutil

from .containers import Container

Event = tuple[str, Any, Any]  # as submission_runner.py writes them: a kind, a key and a value
LOOK_EVERY = 0.1  # seconds
LONGEST_LOG = 10_000_000  # bytes


class Limits(NamedTuple):
    seconds: float
    memory: int  # bytes


def bytes_used(process: subprocess.Popen, scratch: Path, log: IO[bytes]) -> int:
    """The memory of a process and its children, and their files, which could fill the disk."""
    total = os.fstat(log.fileno()).st_size
    family = []
    with suppress(psutil.Error):
        family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(True)]
    for member in family:
        with suppress(psutil.Error):
            total += member.memory_info().rss
    for folder, _, names in os.walk(scratch):
        for name in names:
            with suppress(OSError):
                total += os.lstat(Path(folder, name)).st_size
    return total


def wait_for(process: subprocess.Popen, scratch: Path, log: IO[bytes], limits: Limits) -> str:
    """Wait until it exits or passes a limit. Returns what to say if it hadn't finished by then."""
    deadline = time.monotonic() + limits.seconds
    while time.monotonic() < deadline:
        with suppress(subprocess.TimeoutExpired):
            return f"It crashed, with exit status {process.wait(LOOK_EVERY)}"
        if bytes_used(process, scratch, log) > limits.memory:
            return f"It was stopped at the limit of {limits.memory / 1e9:g} GB of memory"
    return f"It was stopped at the limit of {limits.seconds:g} seconds"


def events_in(log: bytes) -> list[Event]:
    """The well-formed events. The last line may be cut short, and a submission can add others."""
    events: list[Event] = []
    for line in log.splitlines():
        with suppress(ValueError, RecursionError):
            match json.loads(line):
                case ["verdict", str(name), [str(outcome), str(message)]]:
                    events.append(("verdict", name, (outcome, message)))
                case ["error", int(cell), str(message)]:
                    events.append(("error", cell, message))
                case ["psnr", None, float()] | ["at", None, str()] | ["end", None, None] as event:
                    events.append(tuple(event))
    return events


def run_submission(
    job: dict[str, Any], container: Container, limits: Limits
) -> tuple[list[Event], str]:
    """Run a notebook's cells in an empty folder. Returns what happened, and how it ended."""
    with (
        TemporaryDirectory(prefix="nerf-grade-", ignore_cleanup_errors=True) as scratch,
        TemporaryFile() as given,
        TemporaryFile() as log,
    ):
        given.write(json.dumps(job | {"memory": limits.memory}).encode())
        given.seek(0)
        python, stop = container.launch(Path(scratch))
        process = subprocess.Popen(
            [*python, "-m", f"{__package__}.submission_runner"],
            cwd=scratch,
            stdin=given,
            stdout=log,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        try:
            ending = wait_for(process, Path(scratch), log, limits)
        finally:
            if stop and process.poll() is None:
                subprocess.run(stop, capture_output=True)
            with suppress(OSError, AttributeError):  # with its children. Windows has no killpg
                os.killpg(process.pid, signal.SIGKILL)
            process.kill()
            process.wait()
        log.seek(0)
        return events_in(log.read(LONGEST_LOG)), ending
