"""Drawings of how a computation is arranged."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.patches import Patch, Rectangle

from ..plots import BLUE, GREEN, GREY, ORANGE, PAGE_WIDTH, RED
from .pen import arrow, box, canvas, say


def draw_jit() -> None:
    ax = canvas(1.9)
    stages = (
        "your Python\nfunction",
        "a list of array\noperations",
        "a compiled\nprogram",
        "the result",
    )
    for x, text, color in zip(
        (0.9, 3.3, 5.7, 8.1), stages, (BLUE, ORANGE, GREEN, GREY), strict=True
    ):
        box(ax, x, 1.2, text, color)
    for x, verb in ((2.1, "JAX\ntraces"), (4.5, "XLA\ncompiles"), (6.9, "the device\nruns it")):
        arrow(ax, (x - 0.5, 1.2), (x + 0.5, 1.2))
        say(ax, x, 1.5, verb)
    for start, end, text in (
        (0.3, 5.0, "once for each shape: slow"),
        (5.1, 8.7, "at every call: fast"),
    ):
        ax.plot([start, start, end, end], [0.7, 0.6, 0.6, 0.7], color=GREY, lw=1)
        say(ax, (start + end) / 2, 0.35, text)


def draw_network() -> None:
    """The paper's network, with four layers in place of eight."""
    ax, layer = canvas(2.6), (0.62, 0.6)
    box(ax, 0.55, 1.3, r"$\gamma(\mathbf{x})$", GREEN, (0.7, 0.6))
    for x in (1.6, 2.6, 3.6, 4.6):
        box(ax, x, 1.3, "width\nReLU", BLUE, layer)
        arrow(ax, (x - 0.66, 1.3), (x - 0.33, 1.3), width=1.3)
    ax.plot([0.55, 0.55, 3.1], [1.62, 2.1, 2.1], color=GREEN, lw=1.3)
    arrow(ax, (3.1, 2.1), (3.1, 1.35), GREEN, 1.3)
    say(ax, 1.8, 2.28, "the skip: the position is joined on again")
    box(ax, 6.2, 2.15, r"1 unit, softplus: density $\sigma$", RED, (2.1, 0.45))
    ax.plot([4.6, 4.6], [1.62, 2.15], color="black", lw=1.3)
    arrow(ax, (4.6, 2.15), (5.12, 2.15), width=1.3)
    arrow(ax, (4.93, 1.3), (5.83, 1.3), width=1.3)
    box(ax, 5.4, 0.4, r"$\gamma(\mathbf{d})$", GREEN, (0.7, 0.5))
    arrow(ax, (5.4, 0.67), (5.4, 1.25), GREEN, 1.3)
    box(ax, 6.3, 1.3, "width / 2\nReLU", BLUE, (0.9, 0.6))
    arrow(ax, (6.77, 1.3), (7.23, 1.3), width=1.3)
    box(ax, 8.05, 1.3, "3 units, sigmoid:\n" r"colour $\mathbf{c}$", ORANGE, (1.55, 0.6))
    say(ax, 5.85, 0.4, "the direction joins after the density is settled", ha="left", size=9)


def draw_data_parallel() -> None:
    ax, size = canvas(3.0), (1.55, 0.5)
    box(ax, 0.55, 1.5, "a batch\nof rays", GREY, (0.8, 2.3))
    box(ax, 5.85, 1.5, "all-reduce:\nadd up,\nand give\nthe total\nto all", RED, (0.95, 2.3))
    for device, y in enumerate((2.35, 1.5, 0.65)):
        ax.add_patch(Rectangle((1.2, y - 0.36), 7.7, 0.72, fill=False, ec=GREY, ls=":"))
        box(ax, 2.15, y, f"device {device}'s rays", BLUE, size)
        box(ax, 4.15, y, "their gradient", ORANGE, size)
        box(ax, 7.8, y, "the same update to its\nown copy of the model", GREEN, (1.95, 0.5))
        for start, end in ((0.98, 1.35), (2.95, 3.35), (4.95, 5.35), (6.35, 6.8)):
            arrow(ax, (start, y), (end, y), width=1.3)


def draw_remat(chunks: int = 4) -> None:
    """When each chunk is worked on, and for how long its activations are held, in four plans."""
    order = range(chunks)
    keep, drop = [("keep", c) for c in order], [("drop", c) for c in order]
    back = [("back", c) for c in reversed(order)]
    plans = {
        "Chunks alone": keep + back,
        "One remat around all chunks": drop + [("redo", c) for c in order] + back,
        "Remat around each chunk": drop + [(job, c) for _, c in back for job in ("redo", "back")],
        "A gradient for each chunk": [(job, c) for c in order for job in ("keep", "back")],
    }
    looks = {
        "keep": ("F", BLUE, "white", "F: forward, keeping activations"),
        "drop": ("f", "white", BLUE, "f: forward, keeping only its rays"),
        "redo": ("R", GREEN, "white", "R: forward again (recomputed)"),
        "back": ("B", "#333333", "white", "B: backward, then freed"),
    }
    figure, axes = plt.subplots(2, 2, figsize=(PAGE_WIDTH, 4.9), layout="constrained")
    for ax, (title, plan) in zip(axes.flat, plans.items(), strict=True):
        held = np.zeros(len(plan), int)
        for time, (job, chunk) in enumerate(plan):
            letter, fill, ink, _ = looks[job]
            end = plan.index(("back", chunk))
            if job in ("keep", "redo"):
                ax.add_patch(Rectangle((time, chunk - 0.42), end - time + 1, 0.84, color=ORANGE))
                held[time : end + 1] += 1
            if job == "drop":
                ax.plot([time + 0.5, end], [chunk, chunk], color=GREY, lw=1, zorder=0)
            edge = BLUE if job == "drop" else fill
            ax.add_patch(Rectangle((time + 0.14, chunk - 0.3), 0.72, 0.6, fc=fill, ec=edge))
            ax.text(time + 0.5, chunk, letter, color=ink, ha="center", va="center", weight="bold")
        ax.set(xlim=(-0.1, 3 * chunks + 0.1), ylim=(chunks - 0.4, -0.6), xticks=[], xlabel="time →")
        ax.set_yticks(order, [f"chunk {chunk + 1}" for chunk in order])
        ax.set_title(f"{title}: holds {held.max()} of {chunks}", loc="left")
    key = [Patch(fc=fill, ec=BLUE if job == "drop" else fill, label=text)
           for job, (_, fill, _, text) in looks.items()]  # fmt: skip
    key.append(Patch(color=ORANGE, label="activations held in memory"))
    figure.legend(handles=key, loc="outside lower center", ncols=3)
