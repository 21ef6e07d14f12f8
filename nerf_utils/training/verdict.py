"""What the history of a run that has ended says about it."""

import numpy as np

from ..runs.history import History

FEWEST_STEPS = 10


def divergence(history: History) -> str | None:
    """How a run went wrong, if it ends no better than it began and well below its best.

    A loss that becomes NaN stops training. This is for one that blows up, and stays finite.
    """
    psnr = history["psnr"]
    if len(psnr) < FEWEST_STEPS or history["step"][0] != 1:
        return None
    stretches = np.array_split(psnr, min(len(psnr) // 5, 20))
    best, last = max(psnr[0], *map(np.mean, stretches)), stretches[-1]
    noise = np.diff(psnr[len(psnr) // 2 :]).std() / 2**0.5  # each step has other rays
    if last.mean() > psnr[0] + 1 or best - last.mean() < max(1.5, 4 * noise):
        return None
    return (
        f"The run has diverged: on its training rays it fell from {best:.1f} to "
        f"{last.mean():.1f} dB. Try a lower learning_rate or more warmup_steps, in a new folder"
    )
