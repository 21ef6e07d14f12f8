"""Marks a folder of notebooks. Each runs in a container of its own: see `submission_runner.py`."""

import ast
import base64
import hashlib
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ...errors import NerfError, os_errors
from ..blocks import HIDDEN_TESTS_NOTE, check_names_differ, exercise_blocks, parse
from ..capstone import FILE, packed, views_of
from ..exercises.checking import find_exercise
from ..lessons import CHECK, code_cells, lesson_files
from .containers import Container, find_container
from .gradebook import NAME, TOTAL, Cells, Gradebook
from .supervising import Limits, run_submission

LONGEST_REASON = 300  # characters
# How the names begin of what Jupyter, editors and operating systems leave in a folder.
LITTER = (
    ".ipynb_checkpoints",
    ".virtual_documents",
    ".jupyter",
    ".history",
    ".git",
    ".venv",
    ".Trash",
    "._",
    "__MACOSX",
)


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
    was_stopped: bool = False


def read_scheme(master: Path) -> Scheme:
    scheme = Scheme()
    try:
        cells = code_cells(master).values()
        check_names_differ(cells)
        for code in cells:
            if HIDDEN_TESTS_NOTE in code:
                raise ValueError("it is a student's copy, without your hidden tests")
            for number, answer in CHECK.findall(code):
                find_exercise(number)
                scheme.points[number] = 1
                scheme.answers[number] = answer
            for name, points, tests, _ in exercise_blocks(code):
                scheme.points[name] = points
                scheme.tests[name] = tests
            with suppress(SyntaxError):
                for node in parse(code).body:
                    if isinstance(node, ast.Import | ast.ImportFrom):
                        scheme.imports.append(ast.unparse(node))
        if not scheme.points:
            raise ValueError("it has no course.exercise or course.check")
    except (OSError, ValueError) as error:
        raise NerfError(f"Can't mark by {master}: {error}") from error
    return scheme


def submissions_in(folder: Path, out: Path) -> list[Path]:
    """Notebooks at any depth. Whatever else was handed in gets a row too, so nobody is missed."""

    def is_handed_in(path: Path) -> bool:
        """A name may begin with a dot, but what Jupyter and the systems leave is nobody's work."""
        parts = path.relative_to(folder).parts
        if any(part.startswith(LITTER) for part in parts):
            return False
        return not path.name.startswith(".") or bool(notebooks_in(path))

    def notebooks_in(entry: Path) -> list[Path]:
        inside = [entry, *sorted(entry.glob("**/*"))]
        return [path for path in inside if path.name.lower().endswith(".ipynb") and path.is_file()]

    found = []
    with os_errors(f"Can't read the submissions in {folder}"):
        for entry in filter(is_handed_in, sorted(folder.iterdir())):
            if entry.resolve() != out.resolve() and entry.name != FILE:
                found += list(filter(is_handed_in, notebooks_in(entry))) or [entry]
    if not found:
        raise NerfError(f"{folder} has no submissions")
    return found


def lessons_of(submissions: list[Path]) -> list[Path]:
    """Each one's lesson, by the numbers of its checks. One that has none gets the commonest."""
    lessons = {int(path.name[:2]): path for path in lesson_files()}

    def guess(path: Path) -> Path | None:
        with suppress(OSError, ValueError, IndexError):
            checks = CHECK.findall("\n".join(code_cells(path).values())) if path.is_file() else []
            return lessons.get(Counter(int(n.split(".")[0]) for n, _ in checks).most_common()[0][0])
        return None

    guesses = list(map(guess, submissions))
    if not (counts := Counter(filter(None, guesses))):
        raise NerfError("No submission is one of the lessons. Give your own notebook as --master")
    return [lesson or counts.most_common()[0][0] for lesson in guesses]


def mark(
    path: Path, scheme: Scheme, files: dict[str, str], container: Container, limits: Limits
) -> Result:
    points = dict.fromkeys(scheme.points, 0.0)
    try:
        if not path.is_file():
            raise ValueError("there is no notebook in it")
        cells = code_cells(path)
    except (OSError, ValueError) as error:
        return Result(points, None, [f"Not run: {getattr(error, 'strerror', error)}."])

    job = {"cells": list(cells.items()), "files": files, **vars(scheme)}
    events, ending = run_submission(job, container, limits)
    latest = {(kind, key): value for kind, key, value in events}
    reasons = [f"Cell {key} raised {value}" for kind, key, value in events if kind == "error"][:3]
    if was_stopped := ("end", None) not in latest:
        reasons.insert(0, f"{ending}, {latest.get(('at', None), 'before its first cell')}.")
    for name in points:
        outcome, message = latest.get(("verdict", name), ("wrong", "Not reached."))
        if outcome == "right":
            points[name] = scheme.points[name]
        else:
            reasons.append(f"{name}: {message}")
    reasons = [reason[:LONGEST_REASON] for reason in reasons]
    was_stopped |= any("MemoryError" in reason for reason in reasons)
    return Result(points, latest.get(("psnr", None)), reasons, was_stopped)


def digest_of(path: Path, *others: object) -> str:
    """A hash of all that decides a submission's marks. Its saved outputs are not part of that."""
    try:
        code: object = code_cells(path)
    except (OSError, ValueError) as error:
        code = type(error).__name__
    return hashlib.sha256(ascii((code, others)).encode()).hexdigest()


def capstone_files(scene: str) -> dict[str, str]:
    """The views that a student has, and those that they are marked on."""
    train, val, test = views_of(scene)
    files = {"given": packed(train, val), "marked": packed(train, test)}
    return {name: base64.b64encode(content).decode() for name, content in files.items()}


def as_cells(result: Result, scheme: Scheme, has_entry: bool) -> Cells:
    cells = {name: f"{points:g}" for name, points in result.points.items()}
    cells[TOTAL] = f"{sum(result.points.values()):g}"
    cells["out of"] = f"{sum(scheme.points.values()):g}"
    if has_entry:
        cells["PSNR"] = "" if result.psnr is None else f"{result.psnr:.2f}"
    return cells | {"why": " | ".join(result.reasons)}


def grade(
    folder: Path,
    out: Path,
    master: Path | None,
    scene: str | None,
    limits: Limits,
    trust: bool,
    force: bool,
) -> None:
    """The table is saved after each submission, so an interruption keeps the rows so far."""
    if out.suffix.lower() != ".csv" or out.is_dir():
        raise NerfError(f"{out} must be a file whose name ends in .csv")
    paths = submissions_in(folder, out)
    masters = [master] * len(paths) if master else lessons_of(paths)
    schemes = {each: read_scheme(each) for each in sorted(set(masters))}
    names = list(dict.fromkeys(name for scheme in schemes.values() for name in scheme.points))
    has_entry = any("score_entry" in code for s in schemes.values() for code in s.tests.values())
    files = capstone_files(scene or "toy") if has_entry or scene else {}

    columns = [NAME, *names, TOTAL, "out of", *(["PSNR"] if has_entry else []), "why"]
    if len({column.lower() for column in columns}) < len(columns):
        raise NerfError(f"The table's columns must all have different names: {', '.join(columns)}")
    book = Gradebook(out, columns, force)
    private = [folder, out, book.record, *(Path(each) for each in (master, scene) if each)]
    container = Container() if trust else find_container(private, limits.memory)

    for number, (path, its_master) in enumerate(zip(paths, masters, strict=True), start=1):
        name = path.relative_to(folder).as_posix()
        scheme = schemes[its_master]
        # One that was stopped is marked again under other limits.
        whole = digest_of(path, scheme, scene)
        stopped = digest_of(path, scheme, scene, limits)
        if entry := book.stored(name, [whole, stopped]):
            digest = entry["digest"]
            cells = entry["marked"]
            verb = "is unchanged, with"
        else:
            result = mark(path, scheme, files, container, limits)
            digest = stopped if result.was_stopped else whole
            verb = "has"
            cells = as_cells(result, scheme, has_entry)
        edits = book.enter(name, digest, cells, list(scheme.points))
        kept = f". Your own {', '.join(edits)} stay in the table" if edits else ""
        marks = f"{cells[TOTAL]} out of {cells['out of']}"
        print(f"{number} of {len(paths)}: {name!r} {verb} {marks}{kept}", flush=True)
