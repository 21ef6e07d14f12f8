"""What came of running a submission, and the hidden folder that keeps it for the feedback."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import NamedTuple

from ...errors import os_errors
from ...files.storage import write_atomically
from .supervising import Run

RANKS = {"blank": 0, "wrong": 1, "right": 2}
NOT_REACHED = ["wrong", "Not reached."]
LONGEST_REASON = 300  # characters
MOST_LISTED = 3  # errors, or replaced functions


@dataclass
class Result:
    verdicts: dict[str, list[str]] = field(default_factory=dict)  # an outcome and a message
    errors: dict[str, list[str]] = field(default_factory=dict)  # by cell: a message and its line
    stops: dict[str, str] = field(default_factory=dict)  # by step: the reason
    replaced: list[str] = field(default_factory=list)  # the functions that had to be put back
    figures: dict[str, list[str]] = field(default_factory=dict)  # by cell: PNG files in base 64
    psnr: float | None = None  # of a capstone

    def verdict(self, exercise: str) -> list[str]:
        return self.verdicts.get(exercise, NOT_REACHED)

    def is_right(self, exercise: str) -> bool:
        return self.verdict(exercise)[0] == "right"

    @property
    def met_a_limit(self) -> bool:
        messages = [verdict[1] for verdict in self.verdicts.values()]
        messages += [error[0] for error in self.errors.values()]
        return bool(self.stops) or any("MemoryError" in message for message in messages)


def result_of(run: Run) -> Result:
    """Of several verdicts on an exercise the best counts, and of a cell's errors the first."""
    result = Result(stops=run.stops)
    for kind, key, value in run.events:
        if kind == "verdict":
            earlier = result.verdicts.setdefault(key, value)
            if RANKS[value[0]] >= RANKS[earlier[0]]:
                result.verdicts[key] = value
        elif kind == "error":
            result.errors.setdefault(str(key), value)
        elif kind == "figure":
            result.figures.setdefault(str(key), []).append(value)
        elif kind == "replaced" and value not in result.replaced:
            result.replaced.append(value)
        elif kind == "psnr":
            result.psnr = value
    return result


def replacing(result: Result) -> list[str]:
    """A sentence about the functions that it replaced, if it did."""
    names = ", ".join(result.replaced[:MOST_LISTED])
    if len(result.replaced) > MOST_LISTED:
        names += f" and {len(result.replaced) - MOST_LISTED} more"
    return [f"It replaces {names}. It was marked with the originals."] if names else []


def stopping(result: Result) -> list[str]:
    return [f"{reason}, in {step}." for step, reason in result.stops.items()]


def reasons_for(result: Result, exercises: list[str]) -> list[str]:
    """All that went wrong, for the teacher. It may quote hidden tests."""
    errors = [f"Cell {cell} raised {message}" for cell, (message, _) in result.errors.items()]
    failed = [f"{n}: {result.verdict(n)[1]}" for n in exercises if not result.is_right(n)]
    reasons = [*stopping(result)[:MOST_LISTED], *errors[:MOST_LISTED], *failed]
    return [reason[:LONGEST_REASON] for reason in reasons]


class Results(NamedTuple):
    digest: str  # of all that decided them
    marked: Result
    shown: Result | None  # one that the student may see. None until feedback is asked for


class Store:
    """A file for each row of a table, so that feedback needs no new marking."""

    def __init__(self, table: Path) -> None:
        self.folder = table.with_name(f".{table.name}.results")

    def file_of(self, name: str) -> Path:
        return self.folder / f"{hashlib.sha256(ascii(name).encode()).hexdigest()[:32]}.json"

    def load(self, name: str) -> Results | None:
        """None if it is missing or damaged. It holds nobody's work, and can be made again."""
        try:
            digest, marked, shown = json.loads(self.file_of(name).read_bytes())
            return Results(digest, Result(**marked), shown and Result(**shown))
        except (OSError, ValueError, TypeError):
            return None

    def save(self, name: str, results: Results) -> None:
        digest, marked, shown = results
        text = json.dumps([digest, asdict(marked) | {"figures": {}}, shown and asdict(shown)])
        with os_errors(f"Can't write {self.folder}"):
            self.folder.mkdir(parents=True, exist_ok=True)
            write_atomically(self.file_of(name), text)
