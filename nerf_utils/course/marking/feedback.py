"""A student's page of feedback: one HTML file, with no script, that needs nothing else."""

import base64
import hashlib
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from html import escape
from pathlib import Path
from string import Template

from ...files.ownership import is_ours, writing_file
from ..lessons import read_notebook
from .gradebook import OUT_OF, PSNR, TOTAL, Row
from .results import Result, Results, replacing, stopping
from .schemes import Scheme
from .submissions import Submission

TEMPLATE = Path(__file__).with_name("feedback.html")
PNG = b"\x89PNG\r\n\x1a\n"
MOST_FIGURES = 60
MOST_ERRORS = 10
LONGEST_TEXT = 1000  # characters of a message
LONGEST_NAME = 200  # bytes of a file's name
HIDDEN_FAILS = "It passes the tests that you can see, and fails one that is kept for marking."
ALL_HIDDEN_FAIL = "It fails the tests that are kept for marking."


def as_html(text: str) -> str:
    """Text stays text. What a message has between backticks is set as code."""
    return re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(text[:LONGEST_TEXT]))


def explanation(exercise: str, marked: Result, shown: Result) -> str:
    """Only the outcome is from the marking. The words are from the run without hidden tests."""
    if marked.is_right(exercise):
        return "Right."
    if exercise not in marked.verdicts:
        return "The notebook was stopped before this could be tested."
    if exercise not in shown.verdicts:
        return "Not answered yet." if marked.verdict(exercise)[0] == "blank" else ALL_HIDDEN_FAIL
    return HIDDEN_FAILS if shown.is_right(exercise) else shown.verdict(exercise)[1]


def table_row(part: str, mark: str, points: float, words: str, kind: str) -> str:
    return (
        f'<tr class="{kind}"><th scope="row">{escape(part)}</th>'
        f'<td class="mark">{escape(mark) or "&ndash;"} / {points:g}</td>'
        f"<td>{as_html(words)}</td></tr>"
    )


def marks_table(row: Row, scheme: Scheme | None, marked: Result, shown: Result, ran: bool) -> str:
    lines = []
    for exercise, points in scheme.points.items() if scheme else ():
        words = explanation(exercise, marked, shown) if ran else "Not run."
        kind = "right" if marked.is_right(exercise) else "wrong"
        if exercise in row.edited:
            words = f"Your teacher set this mark. The automatic result was: {words}"
            kind = "by-hand"
        lines.append(table_row(exercise, row.cells[exercise], points, words, kind))
    for part, cell, points in row.by_hand:
        words = "Marked by your teacher." if cell else "Not marked yet."
        lines.append(table_row(part, cell, points, words, "by-hand"))
    head = "<thead><tr><th>Part</th><th>Mark</th><th>Result</th></tr></thead>"
    return f"<table>{head}<tbody>{''.join(lines)}</tbody></table>" if lines else ""


def problems(shown: Result) -> str:
    items = [as_html(text) for text in (*replacing(shown), *stopping(shown))]
    for cell, (message, line) in list(shown.errors.items())[:MOST_ERRORS]:
        quoted = f"<pre>{escape(line)}</pre>" if line else ""
        items.append(as_html(f"Cell {cell} raised {message}") + quoted)
    if not items:
        return ""
    return (
        '<p class="note">These cost no marks by themselves. Cells are counted from the top, and '
        "text cells count too.</p><ul>" + "".join(f"<li>{item}</li>" for item in items) + "</ul>"
    )


def saved_figures(notebook: Path) -> dict[str, list[str]]:
    """The pictures among a notebook's own outputs, by cell."""
    found: dict[str, list[str]] = {}
    for number, cell in enumerate(read_notebook(notebook)["cells"], start=1):
        with suppress(TypeError, AttributeError):  # outputs that are damaged
            pictures = [out.get("data", {}).get("image/png") for out in cell.get("outputs", [])]
            found[str(number)] = ["".join(picture) for picture in pictures if picture]
    return found


def figure(picture: str, caption: str) -> str:
    """Nothing, unless it is a PNG file. It is encoded anew, so that it can hold no markup."""
    with suppress(ValueError):
        if (content := base64.b64decode(picture)).startswith(PNG):
            source = f"data:image/png;base64,{base64.b64encode(content).decode()}"
            image = f'<img src="{source}" alt="A figure of your notebook">'
            return f"<figure>{image}<figcaption>{caption}</figcaption></figure>"
    return ""


def figures(shown: Result, saved: dict[str, list[str]]) -> str:
    """Those that each cell drew. If it drew none here, as when it was stopped, the saved ones."""
    parts = []
    for cell in sorted({*shown.figures, *saved}, key=int):
        caption = f"Cell {cell}" if cell in shown.figures else f"Cell {cell}, as you saved it"
        parts += [figure(picture, caption) for picture in shown.figures.get(cell) or saved[cell]]
    return "".join(parts[:MOST_FIGURES])


def section(title: str, content: str) -> str:
    return f"<h2>{title}</h2>\n{content}\n" if content else ""


def summary(submission: Submission, row: Row) -> list[str]:
    sentences = []
    if submission.problem:
        # What follows the first sentence is advice for the teacher.
        sentences.append(f"This could not be marked: {submission.problem.partition('. ')[0]}.")
    if TOTAL in row.edited:
        sentences.append("Your teacher set this total.")
    if any(not mark.cell for mark in row.by_hand):
        sentences.append("Some parts have not been marked yet.")
    if row.cells.get(PSNR):
        sentences.append(f"Your entry scores {row.cells[PSNR]} dB on the test views.")
    return sentences


def page(submission: Submission, scheme: Scheme | None, row: Row, results: Results) -> str:
    shown = results.shown or Result()
    saved = saved_figures(submission.path) if submission.path else {}
    comment = f'<p class="comment">{escape(row.comment)}</p>' if row.comment else ""
    marks = marks_table(row, scheme, results.marked, shown, ran=not submission.problem)
    sections = [
        section("From your teacher", comment),
        section("Marks", marks),
        section("While your notebook ran", problems(shown)),
        section("Your figures", figures(shown, saved)),
    ]
    total = " out of ".join(filter(None, [row.cells[TOTAL], row.cells[OUT_OF]]))
    return Template(TEMPLATE.read_text(encoding="utf-8")).substitute(
        title=escape(f"Feedback on {scheme.title}" if scheme else "Feedback"),
        name=escape(submission.name),
        total=escape(total if row.cells[TOTAL] else "Not marked"),
        summary=escape(" ".join(summary(submission, row))),
        sections="".join(sections),
    )


def page_names(rows: Iterable[str]) -> dict[str, str]:
    """A file name for each row's page. No two are alike, even where capitals don't count."""
    stems = {}
    for row in rows:
        stem = re.sub(r'_?/|[\\<>:"|?*\x00-\x1f]', "_", row).lstrip(".")
        stems[row] = stem.encode(errors="replace")[:LONGEST_NAME].decode(errors="ignore")
    counts = Counter(stem.casefold() for stem in stems.values())
    names = {}
    for row, stem in stems.items():
        tag = hashlib.sha256(ascii(row).encode()).hexdigest()[:8]
        names[row] = f"{stem}.html" if counts[stem.casefold()] == 1 else f"{stem}-{tag}.html"
    return names


def write_page(path: Path, text: str) -> bool:
    """Returns False, and writes nothing, if a file that is the teacher's is in the way."""
    if path.exists() and not is_ours(path.parent, path.name):
        return False
    with writing_file(path) as draft:
        draft.write_bytes(text.encode(errors="backslashreplace"))
    return True
