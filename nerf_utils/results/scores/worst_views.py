"""The training photos that a run fits worst. They disagree with the others in some way."""

import numpy as np

from ...runs.run import Run
from ...scenes.scene import Scene

NAMED = 3
ODD = 3.0  # dB under the median: twice the squared error
FEWEST_STEPS = 200  # before that, every photo fits badly


def worst_views(run: Run, scene: Scene) -> str | None:
    """A line or two for the user, from the errors of the last steps' own rays."""
    scores = sorted(
        (-10 * np.log10(error / weight + 1e-10), scene.train[index].name)
        for index, (error, weight) in zip(run.model.views, run.model.view_errors, strict=True)
        if weight > 0
    )
    if run.step < FEWEST_STEPS or len(scores) <= NAMED:
        return None
    median = np.median([score for score, _ in scores])
    worst = ", ".join(f"{name} ({score:.1f} dB)" for score, name in scores[:NAMED])
    text = f"Photos that fit worst: {worst}. The median is {median:.1f} dB"
    if odd := int(sum(score < median - ODD for score, _ in scores)):
        text += (
            f"\n{odd} of {len(scores)} {'is' if odd == 1 else 'are'} over {ODD:g} dB under that. "
            "Look for blur, glare or something that moved, and train again without any such photo"
        )
    return text
