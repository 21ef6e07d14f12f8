"""Marks a folder of notebooks. Each runs in a process of its own: see `sitting.py`."""

import ast
import json
import os
import signal
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from ..errors import NerfError, import_extra, os_errors
from ..storage import scratch_beside, write_table
from .blocks import MORE, check_names_differ, exercise_blocks, parse
from .capstone import FILE, packed, views_of
from .checking import find_exercise
from .lessons import CHECK, lesson_files, read_notebook, source

LONGEST_REASON = 300  # characters


@dataclass
class Scheme:
    """What a master notebook asks for."""

    points: dict[str, float] = field(default_factory=dict)  # by exercise, in the master's order
    answers: dict[str, str] = field(default_factory=dict)  # the variable that a check of ours takes
    tests: dict[str, str] = field(default_factory=dict)  # the code of the teacher's own
    imports: list[str] = field(default_factory=list)


class Result(NamedTuple):
    points: dict[str, float]
    psnr: float | None  # of a capstone
    reasons: list[str]


def code_of(path: Path) -> dict[int, str]:
    """The code cells, by their place in the notebook."""
    cells = enumerate(read_notebook(path)["cells"], start=1)
    return {number: source(cell) for number, cell in cells if cell["cell_type"] == "code"}


def read_scheme(master: Path) -> Scheme:
    scheme = Scheme()
    try:
        check_names_differ(cells := code_of(master).values())
        for code in cells:
            if MORE in code:
                raise ValueError("it is a student's copy, without your hidden tests")
            for number, answer in CHECK.findall(code):
                find_exercise(number)
                scheme.points[number], scheme.answers[number] = 1, answer
            for name, points, tests, _ in exercise_blocks(code):
                scheme.points[name], scheme.tests[name] = points, tests
            with suppress(SyntaxError):
                imports = [
                    n for n in parse(code).body if isinstance(n, ast.Import | ast.ImportFrom)
                ]
                scheme.imports += map(ast.unparse, imports)
        if not scheme.points:
            raise ValueError("it has no course.exercise or course.check")
    except (OSError, ValueError) as error:
        raise NerfError(f"Can't mark by {master}: {error}") from error
    return scheme


def submissions_in(folder: Path, out: Path) -> list[Path]:
    """Notebooks at any depth. Whatever else was handed in gets a row too, so nobody is missed."""

    def is_shown(path: Path) -> bool:
        return not any(
            part.startswith((".", "__MACOSX")) for part in path.relative_to(folder).parts
        )

    found = []
    with os_errors(f"Can't read the submissions in {folder}"):
        for entry in filter(is_shown, sorted(folder.iterdir())):
            inside = [p for p in sorted(entry.glob("**/*")) if p.suffix.lower() == ".ipynb"]
            is_ours = entry.resolve() == out.resolve() or entry.name == FILE
            found += [] if is_ours else list(filter(is_shown, inside)) or [entry]
    if not found:
        raise NerfError(f"{folder} has no submissions")
    return found


def lessons_of(submissions: list[Path]) -> list[Path]:
    """Each one's lesson, by the numbers of its checks. One that has none gets the commonest."""
    lessons = {int(path.name[:2]): path for path in lesson_files()}

    def guess(path: Path) -> Path | None:
        with suppress(OSError, ValueError, IndexError):
            checks = CHECK.findall("\n".join(code_of(path).values())) if path.is_file() else []
            return lessons.get(Counter(int(n.split(".")[0]) for n, _ in checks).most_common()[0][0])
        return None

    guesses = list(map(guess, submissions))
    if not (counts := Counter(filter(None, guesses))):
        raise NerfError("No submission is one of the lessons. Give your own notebook as --master")
    return [lesson or counts.most_common()[0][0] for lesson in guesses]


def sit(paper: dict[str, Any], files: dict[str, bytes], timeout: float) -> tuple[list[Any], str]:
    """Run a notebook's cells in an empty folder. Returns what happened, and how it ended."""
    with TemporaryDirectory(prefix="nerf-grade-", ignore_cleanup_errors=True) as name:
        room = Path(name)
        (room / "work").mkdir()
        for path, content in {"paper": json.dumps(paper).encode(), "events": b"", **files}.items():
            (room / path).write_bytes(content)
        nowhere: Any = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        command = [sys.executable, "-m", f"{__package__}.sitting", name]
        with open(room / "events", "rb") as log:
            process = subprocess.Popen(
                command, cwd=room / "work", start_new_session=True, **nowhere
            )
            try:
                ending = f"It crashed, with exit status {process.wait(timeout)}"
            except subprocess.TimeoutExpired:
                ending = f"It was stopped at the limit of {timeout:g} seconds"
            finally:
                with suppress(OSError, AttributeError):  # and all that it started, but on Windows
                    os.killpg(process.pid, signal.SIGKILL)
                process.kill()
                process.wait()
            events = []
            for line in log:
                with suppress(ValueError):  # the last may be cut short
                    kind, key, value = json.loads(line)
                    events.append((kind, key, value))
    return events, ending


def mark(path: Path, scheme: Scheme, files: dict[str, bytes], timeout: float) -> Result:
    points = dict.fromkeys(scheme.points, 0.0)
    try:
        if not path.is_file():
            raise ValueError("there is no notebook in it")
        cells = code_of(path)
    except (OSError, ValueError) as error:
        return Result(points, None, [f"Not run: {getattr(error, 'strerror', error)}."])

    events, ending = sit({"cells": list(cells.items()), **vars(scheme)}, files, timeout)
    latest = {(kind, key): value for kind, key, value in events}
    reasons = [f"Cell {key} raised {value}" for kind, key, value in events if kind == "error"][:3]
    if ("end", None) not in latest:
        reasons.insert(0, f"{ending}, {latest.get(('at', None), 'before its first cell')}.")
    for name in points:
        outcome, message = latest.get(("verdict", name), ("wrong", "Not reached."))
        points[name] = scheme.points[name] * (outcome == "right")
        reasons += [f"{name}: {message}"] * (outcome != "right")
    return Result(points, latest.get(("psnr", None)), [r[:LONGEST_REASON] for r in reasons])


def grade(folder: Path, out: Path, master: Path | None, timeout: float, scene: str | None) -> None:
    """The table is saved after each submission, so an interruption keeps the rows so far."""
    import_extra("IPython", "ipython", "Marking")
    if out.suffix.lower() != ".csv" or out.is_dir():
        raise NerfError(f"{out} must be a file whose name ends in .csv")
    paths = submissions_in(folder, out)
    masters = [master] * len(paths) if master else lessons_of(paths)
    schemes = {each: read_scheme(each) for each in sorted(set(masters))}
    names = list(dict.fromkeys(name for scheme in schemes.values() for name in scheme.points))
    has_entry = any("score_entry" in code for s in schemes.values() for code in s.tests.values())
    files = {}
    if has_entry or scene:
        train, val, test = views_of(scene or "toy")
        files = {f"work/{FILE}": packed(train, val), "marked": packed(train, test)}

    rows: list[list[object]] = [
        ["submission", *names, "total", "out of", *["PSNR"] * has_entry, "why"]
    ]
    with scratch_beside(out) as scratch:
        for path, scheme in zip(paths, map(schemes.__getitem__, masters), strict=True):
            points, psnr, reasons = mark(path, scheme, files, timeout)
            name = path.relative_to(folder).as_posix()
            each = [f"{points[key]:g}" if key in points else "" for key in names]
            total, most = (f"{sum(marks.values()):g}" for marks in (points, scheme.points))
            score = ["" if psnr is None else f"{psnr:.2f}"] * has_entry
            rows.append([name, *each, total, most, *score, " | ".join(reasons)])
            write_table(scratch / "draft", rows, "utf-8-sig")  # Excel needs the mark, for accents
            (scratch / "draft").replace(out)
            print(
                f"{len(rows) - 1} of {len(paths)}: {name!r} has {total} out of {most}", flush=True
            )
