"""Runs one submission in its container, and stops it at its limits of time and memory."""

import json
import math
import os
import signal
import subprocess
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO, Any, NamedTuple

import psutil

from ...errors import NerfError
from .clock import TOO_SLOW
from .containers import Container

Event = tuple[str, Any, Any]  # as submission_runner.py writes them: a kind, a key and a value
LOOK_EVERY = 0.1  # seconds
START_SECONDS = 300  # for the container and the imports, which are not charged to the student
GRACE_SECONDS = 1.0  # in which a step that is overdue may stop by itself
MOST_STARTS = 5
LONGEST_LOG = 30_000_000  # bytes


class Limits(NamedTuple):
    seconds: float
    cell_seconds: float | None  # None for a share of what is left: see clock.py
    memory: int  # bytes


class Run(NamedTuple):
    events: list[Event]
    stops: dict[str, str]  # the steps that didn't finish, each with the reason


class Log:
    """Follows the events of a process while it writes them."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file = file
        self.unfinished = b""
        self.events: list[Event] = []
        self.began = math.inf  # when its first step did
        self.step = ""
        self.step_ends = math.inf

    def read_on(self) -> None:
        new = self.file.read(LONGEST_LOG - self.file.tell())
        *lines, self.unfinished = (self.unfinished + new).split(b"\n")
        for event in filter(None, map(as_event, lines)):
            if event[0] == "at":
                self.began = min(self.began, time.monotonic())
                self.step = event[1]
                self.step_ends = time.monotonic() + event[2]
            else:
                self.events.append(event)

    def seconds_used(self) -> float:
        return max(time.monotonic() - self.began, 0)


def as_event(line: bytes) -> Event | None:
    """None if it is not well formed. A submission can add lines of its own."""
    with suppress(ValueError, RecursionError):
        match event := json.loads(line):
            case (
                ["at", str(), float()]
                | ["verdict", str(), ["right" | "wrong" | "blank", str()]]
                | ["error", int(), [str(), str()]]
                | ["stopped", str(), str()]
                | ["figure", int(), str()]
                | ["replaced", None, str()]
                | ["psnr", None, float()]
                | ["end", None, None]
            ):
                return tuple(event)
    return None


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


def wait_for(
    process: subprocess.Popen, scratch: Path, log: Log, limits: Limits, seconds: float
) -> str:
    """Wait until it exits or passes a limit. Returns what to say if it hadn't finished by then."""
    started = time.monotonic()
    while True:
        with suppress(subprocess.TimeoutExpired):
            process.wait(LOOK_EVERY)
        log.read_on()
        if process.returncode is not None:
            return f"It crashed, with exit status {process.returncode}"
        if bytes_used(process, scratch, log.file) > limits.memory:
            return f"It was stopped at the limit of {limits.memory / 1e9:g} GB of memory"
        if log.seconds_used() > seconds or time.monotonic() > started + START_SECONDS + seconds:
            return f"It was stopped at the notebook's time limit of {limits.seconds:g} seconds"
        if time.monotonic() > log.step_ends + GRACE_SECONDS:
            return TOO_SLOW


def run_once(job: dict[str, Any], container: Container, limits: Limits) -> tuple[Log, str]:
    """Run a notebook's cells in an empty folder. Returns what happened, and how it ended."""
    with (
        TemporaryDirectory(prefix="nerf-grade-", ignore_cleanup_errors=True) as scratch,
        TemporaryDirectory(prefix="nerf-log-", ignore_cleanup_errors=True) as logs,
        TemporaryFile() as given,
        open(Path(logs, "events"), "wb") as written,
        open(Path(logs, "events"), "rb") as read,
    ):
        given.write(json.dumps(job).encode())
        given.seek(0)
        python, stop = container.launch(Path(scratch))
        # With -P, Python imports nothing from the working folder, where the notebook can write.
        process = subprocess.Popen(
            [*python, "-P", "-m", f"{__package__}.submission_runner"],
            cwd=scratch,
            stdin=given,
            stdout=written,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        log = Log(read)
        try:
            return log, wait_for(process, Path(scratch), log, limits, job["seconds"])
        finally:
            if stop and process.poll() is None:
                subprocess.run(stop, capture_output=True)
            with suppress(OSError, AttributeError):  # with its children. Windows has no killpg
                os.killpg(process.pid, signal.SIGKILL)
            process.kill()
            process.wait()


def run_submission(
    job: dict[str, Any], container: Container, limits: Limits, skipped: Mapping[str, str]
) -> Run:
    """If a step crashes or can't be interrupted, start again without it, in the time left."""
    events: list[Event] = []
    stops = dict(skipped)
    seconds = limits.seconds
    for _ in range(MOST_STARTS):
        terms = limits._asdict() | {"seconds": seconds, "skipped": stops}
        log, ending = run_once(job | terms, container, limits)
        # The new process drew the earlier figures again.
        events = [event for event in events if event[0] != "figure"] + log.events
        stops |= {step: reason for kind, step, reason in log.events if kind == "stopped"}
        if ("end", None, None) in log.events:
            break
        if not log.step:  # none of the student's code has run, so it is no fault of theirs
            raise NerfError(
                f"The marking could not start. {ending}. Do the master's imports work, and "
                "within --memory?"
            )
        stops[log.step] = ending
        if (seconds := seconds - log.seconds_used()) <= 0:
            break
    return Run(events, stops)
