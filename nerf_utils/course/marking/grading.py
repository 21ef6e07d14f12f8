"""Marks what a class handed in, from top to bottom: find, match, run, enter, and give feedback."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from ...errors import NerfError
from ...files.storage import scratch_beside
from ..lessons import is_assigned
from .cells import definitions_in
from .containers import Container, find_container
from .feedback import page, page_names, write_page
from .gradebook import OUT_OF, PSNR, TOTAL, WHY, Cells, Gradebook, Row
from .hand_marks import REPORT_COLUMNS
from .marker import Marker, work_digest
from .results import Result, Results, Store, reasons_for, replacing
from .row_names import find_rows, path_of, place_of
from .schemes import Scheme, read_scheme, schemes_of
from .submissions import Submission, find_submissions
from .supervising import Limits
from .table import NAME

Matched = list[tuple[Submission, Scheme | None]]
UNKNOWN = "it is none of the assignments that were marked. Give its master as --master"


@dataclass(frozen=True)
class Options:
    """The flags of `nerf-utils grade`."""

    out: Path
    masters: Sequence[Path]
    feedback: Path | None
    scene: str | None
    limits: Limits
    trust: bool
    force: bool


def with_schemes(submissions: list[Submission], masters: list[Scheme]) -> Matched:
    """Where there is no notebook to go by, the row is one of the commonest assignment."""
    schemes = schemes_of([found.cells.values() for found in submissions], masters)
    known = [scheme for scheme in schemes if scheme] or masters
    if not known:
        raise NerfError("No submission is one of the lessons. Give your own notebook as --master")
    commonest = max(known, key=known.count)
    matched: Matched = []
    for submission, scheme in zip(submissions, schemes, strict=True):
        if submission.path and not scheme:
            submission.problem = UNKNOWN
        matched.append((submission, scheme if submission.path else commonest))
    return matched


def columns_for(schemes: list[Scheme]) -> list[str]:
    names = list(dict.fromkeys(name for scheme in schemes for name in scheme.points))
    has_entry = any(scheme.has_entry for scheme in schemes)
    report = REPORT_COLUMNS if has_entry and any(map(is_assigned, names)) else []
    columns = [NAME, *names, *report, TOTAL, OUT_OF, *([PSNR] if has_entry else []), WHY]
    if len({column.lower() for column in columns}) < len(columns):
        raise NerfError(f"The table's columns must all have different names: {', '.join(columns)}")
    return columns


def remarks(
    submission: Submission, scheme: Scheme | None, matched: Matched, masters: list[Scheme]
) -> list[str]:
    """What the teacher should look at, whatever the marks are."""
    if submission.problem or scheme is None:
        return [f"Not run: {submission.problem}."]
    found = []
    theirs = [(other, its) for other, its in matched if other.owner == submission.owner]
    if versions := [o.name for o, its in theirs if its is scheme and o is not submission]:
        found.append(f"More than one notebook was handed in for this: see {', '.join(versions)}.")
    if masters and not any(its in masters for _, its in theirs):
        found.append(f"This is {scheme.title}, and was marked as that, not by --master.")
    counts = definitions_in(submission.cells.values())
    if counts and scheme.tested_names and scheme.tested_names.isdisjoint(counts):
        found.append(f"It defines nothing that {scheme.title} tests. Is it another assignment?")
    twice = [name for name in scheme.tested_names if counts[name] > scheme.definitions[name]]
    if twice:
        names = ", ".join(sorted(twice))
        found.append(f"It defines {names} more than once. An answer that passed counts.")
    return found


def as_cells(result: Result, scheme: Scheme | None, why: list[str]) -> Cells:
    """A notebook of an unknown assignment gets no total, since a 0 would be wrong."""
    if scheme is None:
        return {TOTAL: "", OUT_OF: "", WHY: " | ".join(why)}
    earned = {name: points * result.is_right(name) for name, points in scheme.points.items()}
    cells = {name: f"{points:g}" for name, points in earned.items()}
    cells[TOTAL] = f"{sum(earned.values()):g}"
    cells[OUT_OF] = f"{sum(scheme.points.values()):g}"
    if scheme.has_entry:
        cells[PSNR] = "" if result.psnr is None else f"{result.psnr:.2f}"
    return cells | {WHY: " | ".join(why)}


def results_of(
    submission: Submission, scheme: Scheme | None, book: Gradebook, marker: Marker
) -> tuple[Results, bool]:
    """The stored results if they still hold, and otherwise new ones. And whether they are new."""
    store = Store(book.path)
    stored = store.load(submission.name) if book.entry(submission.name) else None
    if stored and stored.digest in marker.digests(submission, scheme):
        return stored, False
    results = marker.mark(submission, scheme)
    store.save(submission.name, results)
    return results, True


def describe(name: str, row: Row, is_new: bool, flags: list[str]) -> str:
    verb = "has" if is_new else "is unchanged, with"
    marks = f"{row.cells[TOTAL]} out of {row.cells[OUT_OF]}" if row.cells[TOTAL] else "no mark"
    kept = f". Your own {', '.join(row.edited)} stay in the table" if row.edited else ""
    printable = ["".join(filter(str.isprintable, flag)) for flag in flags]
    return "\n    ".join([f"{name!r} {verb} {marks}{kept}", *printable])


def mark_all(
    matched: Matched,
    masters: list[Scheme],
    source: Path,
    book: Gradebook,
    marker: Marker,
) -> list[tuple[Submission, Scheme | None, Row]]:
    """The table is saved after each submission, so an interruption keeps the rows so far."""
    done = []
    for number, (submission, scheme) in enumerate(matched, start=1):
        name = submission.name
        work = work_digest(submission)
        entry = book.entry(name)
        if scheme is None and entry.get("work") == work and entry["marked"][TOTAL]:
            print(f"{number} of {len(matched)}: {name!r} keeps the marks of another --master")
            continue
        results, is_new = results_of(submission, scheme, book, marker)
        flags = [*replacing(results.marked), *remarks(submission, scheme, matched, masters)]
        reasons = []
        if scheme and not submission.problem:
            reasons = reasons_for(results.marked, list(scheme.points))
        cells = as_cells(results.marked, scheme, [*flags, *reasons])
        row = book.enter(name, cells, work=work, place=place_of(path_of(submission, source), book))
        print(f"{number} of {len(matched)}: {describe(name, row, is_new, flags)}", flush=True)
        done.append((submission, scheme, row))

    # The other rows' totals follow the teacher's edits too.
    for name in book.marked.keys() - {submission.name for submission, _, _ in done}:
        if entry := book.entry(name):
            book.enter(name, entry["marked"])
    return done


def give_feedback(
    done: list[tuple[Submission, Scheme | None, Row]], folder: Path, book: Gradebook, marker: Marker
) -> None:
    store = Store(book.path)
    names = page_names(book.marked)
    in_the_way = []
    for submission, scheme, row in done:
        results, _ = results_of(submission, scheme, book, marker)
        if scheme and results.shown is None:
            print(f"Running {submission.name!r} without hidden tests, for its page", flush=True)
            shown = marker.rerun_without_secrets(submission, scheme, results.marked)
            results = results._replace(shown=shown)
            store.save(submission.name, results)
        path = folder / names[submission.name]
        if not write_page(path, page(submission, scheme, row, results)):
            in_the_way.append(path.name)
    if in_the_way:
        raise NerfError(
            f"These pages in {folder} were edited or are not ours, so they were not brought up to "
            f"date: {', '.join(in_the_way)}. Move them, and run this again. The rest is written"
        )
    print(f"Wrote a page for each submission in {folder}")


def grade(source: Path, options: Options) -> None:
    out = options.out
    if out.suffix.lower() != ".csv" or out.is_dir():
        raise NerfError(f"{out} must be a file whose name ends in .csv")
    if options.feedback:
        with scratch_beside(options.feedback / "page"):
            pass  # which finds a bad path before the work
    outputs = [path.resolve() for path in (out, options.feedback) if path]

    with TemporaryDirectory(prefix="nerf-unpacked-") as scratch:
        submissions = find_submissions(source, Path(scratch), outputs)
        masters = list(map(read_scheme, dict.fromkeys(options.masters)))
        matched = with_schemes(submissions, masters)
        lessons = sorted((s for _, s in matched if s and s not in masters), key=lambda s: s.title)
        book = Gradebook(out, columns_for([*lessons, *masters]), options.force)

        private = [source, *outputs, book.record, Store(out).folder, *options.masters]
        private += [Path(scratch), *([Path(options.scene)] if options.scene else [])]
        container = Container() if options.trust else find_container(private, options.limits.memory)
        marker = Marker(container, options.limits, options.scene)

        find_rows(matched, source, book)
        done = mark_all(matched, masters, source, book, marker)
        print(f"Wrote {out}")
        for column in book.uncounted_columns():
            print(f"Your column {column!r} is not in the total. One named '{column} (out of 5)' is")
        if options.feedback:
            give_feedback(done, options.feedback, book, marker)
