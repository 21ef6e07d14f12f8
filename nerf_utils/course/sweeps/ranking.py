"""Settings in order of their validation scores, with the spread over seeds."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from statistics import fmean

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

from ...files.storage import write_table
from ..display.plots import BLACK, BLUE, GREY, as_text, legible, show_table, use_style
from .planning import Trial
from .running import Outcome

# For each choice of settings, a PSNR for each seed. NaN stands for a run that didn't finish.
Scores = Mapping[str, Sequence[float]]
HEADER = ("Rank", "Settings", "Mean (dB)", "Deviation", "Lowest", "Highest", "Seeds finished")


def run_rows(results: Sequence[tuple[Trial, Outcome]]) -> list[list[object]]:
    """The table of runs.csv."""
    first, _ = results[0]
    columns = ["psnr", "ssim", "seconds", "parameters"]
    if first.on_test_views:
        columns += ["test_psnr", "test_ssim"]
    if first.lpips:
        columns += ["test_lpips"]
    rows: list[list[object]] = [[*first.choice, "seed", *columns, "state", "folder"]]
    for trial, outcome in results:
        figures = outcome.figures if outcome.state == "finished" else {}
        cells = [round(figures[name], 4) if name in figures else "" for name in columns]
        choice = [*trial.choice.values(), trial.config.seed]
        rows.append([*choice, *cells, outcome.state, trial.folder.name])
    return rows


def scores_by_setting(results: Sequence[tuple[Trial, Outcome]]) -> Scores:
    """If the scenes vary, a seed's score is its mean over them."""
    scores: dict[str, dict[int, list[float]]] = {}
    for trial, outcome in results:
        seeds = scores.setdefault(trial.label, {})
        seeds.setdefault(trial.config.seed, []).append(outcome.figures["psnr"])
    return {label: [fmean(each) for each in seeds.values()] for label, seeds in scores.items()}


def finished(scores: Sequence[float]) -> list[float]:
    return [score for score in scores if np.isfinite(score)]


def ranked(scores: Scores) -> list[str]:
    """The best mean first. Settings that lost a seed come after all that didn't."""

    def badness(label: str) -> tuple[float, float]:
        good = finished(scores[label])
        return -len(good) / len(scores[label]), -float(np.mean(good)) if good else 0.0

    return sorted(scores, key=badness)


def ranking_rows(scores: Scores) -> list[list[str]]:
    rows = []
    for rank, label in enumerate(ranked(scores), start=1):
        good = finished(scores[label])
        numbers = [np.nan] * 4
        if good:
            deviation = float(np.std(good, ddof=1)) if len(good) > 1 else np.nan
            numbers = [float(np.mean(good)), deviation, min(good), max(good)]
        shown = ["-" if np.isnan(number) else f"{number:.2f}" for number in numbers]
        rows.append([str(rank), label, *shown, f"{len(good)} of {len(scores[label])}"])
    return rows


def plot_ranking(scores: Scores, new_figure: Callable[..., Figure]) -> Figure:
    figure = new_figure(figsize=(8, 1.1 + 0.45 * len(scores)), layout="constrained")
    ax = figure.subplots()
    labels = ranked(scores)
    for row, label in enumerate(labels):
        good = finished(scores[label])
        if good:
            ax.plot(good, [row] * len(good), "o-", color=BLUE, mfc="white", lw=1, ms=6)
            ax.plot(np.mean(good), row, "|", color=BLACK, ms=16, mew=2)
        if lost := len(scores[label]) - len(good):
            note = f"{lost} of {len(scores[label])} did not finish"
            ax.text(0.01, row - 0.18, note, color=GREY, transform=ax.get_yaxis_transform())
    if ax.lines:
        key = ["one seed", "the mean"]
        ax.legend(ax.lines[:2], key, loc="lower right", ncols=2, bbox_to_anchor=(1, 1))
    ax.set_yticks(range(len(labels)), legible(label[:60] for label in labels), parse_math=False)
    ax.set(xlabel="PSNR on the validation views (dB)", ylim=(len(labels) - 0.4, -0.6))
    ax.grid(True, axis="x")
    return figure


def show_ranking(scores: Scores) -> None:
    """Show {label: [a PSNR for each seed]} as a table and a plot. NaN is a run that diverged."""
    show_table(HEADER, ranking_rows(scores))
    plot_ranking(scores, plt.figure)
    plt.show()


def save_ranking(scores: Scores, out: Path) -> None:
    rows = [HEADER, *ranking_rows(scores)]
    print(as_text(rows))
    write_table(out / "ranking.csv", rows)
    use_style()
    plot_ranking(scores, Figure).savefig(out / "ranking.png", dpi=150)
