"""A sweep's test scores as a paper shows them: a table, and the renders beside the truth."""

import re
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from ...files.storage import write_table
from ..display.plots import legible
from .planning import Trial
from .running import Outcome

FILES = ("results.csv", "results.tex", "results.png")
# Each score's heading, whose arrow says which way is better, and its decimals.
SCORES = {
    "test_psnr": (r"PSNR $\uparrow$", 2),
    "test_ssim": (r"SSIM $\uparrow$", 3),
    "test_lpips": (r"LPIPS $\downarrow$", 3),
}
PER_ROW = 4  # renders, beside the truth
# LaTeX's own characters, and those that its default font would show as others.
ESCAPES = {character: f"\\{character}" for character in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}


class Entry(NamedTuple):
    """The runs of one choice of settings on one scene."""

    scene: str
    settings: str
    seeds: int  # that were tried
    scored: list[Outcome]

    def mean(self, score: str) -> float:
        return fmean(run.figures[score] for run in self.scored) if self.scored else np.nan

    def deviation(self, score: str) -> float:
        """The sample standard deviation over the seeds."""
        values = [run.figures[score] for run in self.scored]
        return stdev(values) if len(values) > 1 else np.nan


def entries_of(results: Sequence[tuple[Trial, Outcome]]) -> list[Entry]:
    groups: dict[tuple[str, str], list[Outcome]] = {}
    for trial, outcome in results:
        groups.setdefault((trial.parameters["scene"], trial.label), []).append(outcome)
    return [
        Entry(scene, label, len(runs), [run for run in runs if "test_psnr" in run.figures])
        for (scene, label), runs in groups.items()
    ]


def scores_in(entries: list[Entry]) -> list[str]:
    has_lpips = any("test_lpips" in run.figures for entry in entries for run in entry.scored)
    return [score for score in SCORES if has_lpips or score != "test_lpips"]


def as_rows(entries: list[Entry]) -> list[list[object]]:
    scores = scores_in(entries)
    names = [f"{score}_{part}" for score in scores for part in ("mean", "std")]
    rows: list[list[object]] = [["scene", "settings", "seeds", *names]]
    for entry in entries:
        numbers = [part(score) for score in scores for part in (entry.mean, entry.deviation)]
        cells = ["" if np.isnan(number) else round(number, 4) for number in numbers]
        rows.append([entry.scene, entry.settings, len(entry.scored), *cells])
    return rows


def escaped(text: str) -> str:
    """In braces, or a row that begins with [ or * would be taken for an option of the row above."""
    return "{" + re.sub(r"\s+", " ", "".join(ESCAPES.get(letter, letter) for letter in text)) + "}"


def latex_cell(entry: Entry, score: str) -> str:
    if not entry.scored:
        return "--"
    _, decimals = SCORES[score]
    text = f"{entry.mean(score):.{decimals}f}"
    if len(entry.scored) > 1:
        text += rf" \pm {entry.deviation(score):.{decimals}f}"
    lost = f" ({len(entry.scored)} of {entry.seeds})" if len(entry.scored) < entry.seeds else ""
    return f"${text}${lost}"


def as_latex(entries: list[Entry]) -> str:
    """A row for each choice of settings, with the scenes side by side. It needs no package."""
    scenes = list(dict.fromkeys(entry.scene for entry in entries))
    found = {(entry.scene, entry.settings): entry for entry in entries}
    scores = scores_in(entries)
    span = rf"\multicolumn{{{len(scores)}}}{{c}}"
    head = [
        ["", *(span + escaped(scene) for scene in scenes)],
        ["Settings", *(SCORES[score][0] for _ in scenes for score in scores)],
    ]
    body = [
        [escaped(label), *(latex_cell(found[s, label], score) for s in scenes for score in scores)]
        for label in dict.fromkeys(entry.settings for entry in entries)
    ]
    lines = [rf"\begin{{tabular}}{{l{'c' * len(scenes) * len(scores)}}}", r"\hline"]
    for rows in (head, body):
        lines += [*(" & ".join(row) + r" \\" for row in rows), r"\hline"]
    return "\n".join([*lines, r"\end{tabular}", ""])


def draw_renders(entries: list[Entry]) -> Figure:
    """One test view of each scene, from the first seed that finished."""
    rows = []
    for scene in dict.fromkeys(entry.scene for entry in entries):
        shown = [(e, e.scored[0].pictures) for e in entries if e.scene == scene and e.scored]
        renders = [(entry.settings, pair[1]) for entry, pair in shown if pair]
        truths = [(f"{Path(scene).name}: truth", pair[0]) for _, pair in shown if pair]
        rows += [[truths[0], *renders[at : at + PER_ROW]] for at in range(0, len(renders), PER_ROW)]

    columns = max(map(len, rows), default=1)
    figure = Figure(figsize=(2.6 * columns, 3 * max(len(rows), 1)), layout="constrained")
    axes = figure.subplots(max(len(rows), 1), columns, squeeze=False)
    for ax in axes.flat:
        ax.set_axis_off()
    for row, pictures in zip(axes, rows, strict=False):
        titles = legible(title.replace(", ", "\n") for title, _ in pictures)
        for ax, title, (_, picture) in zip(row, titles, pictures, strict=False):
            ax.imshow(picture)
            ax.set_title(title, fontsize=9, parse_math=False)
    return figure


def save_paper_table(results: Sequence[tuple[Trial, Outcome]], out: Path) -> None:
    entries = entries_of(results)
    write_table(out / "results.csv", as_rows(entries))
    (out / "results.tex").write_text(as_latex(entries), "utf-8", errors="backslashreplace")
    draw_renders(entries).savefig(out / "results.png", dpi=150)
