"""The training photos that a run fits worst. They disagree with the others in some way."""

import numpy as np

from ...runs.run import Run
from ...scenes.scene import Scene

HOW_MANY = 3
OUTLIER = 3.0  # dB under the median: twice the squared error
FEWEST_STEPS = 200  # before that, every photo fits badly


def worst_views(run: Run, scene: Scene) -> str | None:
    """A line or two for the user, from the errors of the last steps' own rays."""
    scores = sorted(
        (-10 * np.log10(error / weight + 1e-10), scene.train[index].name)
        for index, (error, weight) in zip(run.model.views, run.model.view_errors, strict=True)
        if weight > 0
    )
    if run.step < FEWEST_STEPS or len(scores) <= HOW_MANY:
        return None
    median = np.median([score for score, _ in scores])
    worst = ", ".join(f"{name} ({score:.1f} dB)" for score, name in scores[:HOW_MANY])
    text = f"Photos that fit worst: {worst}. The median is {median:.1f} dB"
    if outliers := int(sum(score < median - OUTLIER for score, _ in scores)):
        verb = "is" if outliers == 1 else "are"
        text += (
            f"\n{outliers} of {len(scores)} {verb} over {OUTLIER:g} dB under that. "
            "Look for blur, glare or something that moved, and train again without any such photo"
        )
    return text
