"""Settings in order of their validation scores, with the spread over seeds."""

from collections.abc import Mapping, Sequence

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from .plots import BLACK, BLUE, GREY, show_table

# For each choice of settings, a PSNR for each seed. NaN stands for a run that didn't finish.
Scores = Mapping[str, Sequence[float]]
HEADER = ("Rank", "Settings", "Mean (dB)", "Deviation", "Lowest", "Highest", "Seeds finished")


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
        good, numbers = finished(scores[label]), [np.nan] * 4
        if good:
            deviation = float(np.std(good, ddof=1)) if len(good) > 1 else np.nan
            numbers = [float(np.mean(good)), deviation, min(good), max(good)]
        shown = ["-" if np.isnan(number) else f"{number:.2f}" for number in numbers]
        rows.append([str(rank), label, *shown, f"{len(good)} of {len(scores[label])}"])
    return rows


def figure_size(scores: Scores) -> tuple[float, float]:
    return 8, 1.1 + 0.45 * len(scores)


def plot_ranking(scores: Scores, ax: Axes) -> None:
    labels = ranked(scores)
    for row, label in enumerate(labels):
        good = finished(scores[label])
        if good:
            [seeds] = ax.plot(good, [row] * len(good), "o-", color=BLUE, mfc="white", lw=1, ms=6)
            [mean] = ax.plot(np.mean(good), row, "|", color=BLACK, ms=16, mew=2)
            if row == 0:
                ax.legend([seeds, mean], ["one seed", "the mean"], loc="lower right", ncols=2,
                          bbox_to_anchor=(1, 1))  # fmt: skip
        if lost := len(scores[label]) - len(good):
            note = f"{lost} of {len(scores[label])} did not finish"
            ax.text(0.01, row - 0.18, note, color=GREY, transform=ax.get_yaxis_transform())
    ax.set_yticks(range(len(labels)), [label[:60] for label in labels], parse_math=False)
    ax.set(xlabel="PSNR on the validation views (dB)", ylim=(len(labels) - 0.4, -0.6))
    ax.grid(True, axis="x")


def show_ranking(scores: Scores) -> None:
    """Show {label: [a PSNR for each seed]} as a table and a plot. NaN is a run that diverged."""
    show_table(HEADER, ranking_rows(scores))
    plot_ranking(scores, plt.subplots(figsize=figure_size(scores), layout="constrained")[1])
    plt.show()
