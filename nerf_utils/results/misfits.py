"""The training photos that a run fits worst. They disagree with the others in some way."""

from dataclasses import replace

import numpy as np

from ..methods.patches import SparseCamera
from ..runs.run import Run
from ..scenes.scene import Scene, View
from .metrics import psnr
from .splits import views_of_run

PIXELS = 1024  # of each photo, which is enough to rank them
NAMED = 3
ODD = 3.0  # dB under the median: twice the squared error


def thinned(view: View) -> View:
    """Every so-manyth pixel as it is. Averaging them would hide blur."""
    camera = view.camera
    step = int(np.ceil(np.sqrt(camera.width * camera.height / PIXELS)))
    first = np.minimum([camera.width, camera.height], step) // 2
    kept = np.s_[first[1] :: step, first[0] :: step]
    image, mask = view.image[kept], None if view.mask is None else view.mask[kept]
    focal, center = np.divide(camera.focal, step), (camera.center - (first + 0.5)) / step + 0.5
    sized = replace(camera, height=image.shape[0], width=image.shape[1])
    moved: dict = vars(sized) | {"focal": tuple(focal), "center": tuple(center)}
    camera = SparseCamera(**moved, spacing=step)
    return View(view.name, camera, image, mask)


def worst_fits(run: Run, scene: Scene) -> str | None:
    """A line or two for the user. None after a run so short that this would take longer."""
    if run.step * (run.config.rays_per_step or 0) < 4 * PIXELS * len(run.scene.cameras):
        return None
    scores = sorted(
        (psnr(run.render(view).rgb, view.rgb(run.scene.background), view.mask), view.name)
        for view in map(thinned, views_of_run(run, scene, "train"))
        if view.mask is None or view.mask.any()
    )
    if len(scores) <= NAMED:
        return None
    median = np.median([score for score, _ in scores])
    odd = int(sum(score < median - ODD for score, _ in scores))
    worst = ", ".join(f"{name} ({score:.1f} dB)" for score, name in scores[:NAMED])
    advice = (
        f"\n{odd} of {len(scores)} {'is' if odd == 1 else 'are'} over {ODD:g} dB under that. Look "
        "for blur, glare or something that moved, and train again without any photo that has it"
    )
    return f"Photos that fit worst: {worst}. The median is {median:.1f} dB" + advice * (odd > 0)
