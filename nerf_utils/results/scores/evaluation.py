"""Scores a run as the NeRF paper does: each view by itself, in 8 bits, and then the mean."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from jaxtyping import Float
from PIL import Image
from scipy.spatial import KDTree

from ...errors import NerfError, warn, whole
from ...files.ownership import Numbered, is_listed, writing
from ...files.storage import full_path
from ...runs.run import Run, as_run
from ...scenes.loading import load_as_trained
from ...scenes.scene import Scene, View
from ...settings.values import check_names, convert
from ..options import OnFrame
from .metrics import psnr, ssim, to_8_bit
from .perceptual import Folder, Scorer, scorer
from .splits import views_of_run

BEST_PSNR = 100.0  # or one perfect view, such as one of empty sky, would make the mean infinite
SAVED = ("metrics.json", Numbered("views/[0-9][0-9][0-9].png"))


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The scores of some views. One that is wholly masked scores NaN, and is in no mean."""

    psnr: float
    ssim: float
    step: int
    psnr_per_view: Float[np.ndarray, "views"] = field(repr=False)
    ssim_per_view: Float[np.ndarray, "views"] = field(repr=False)
    views: Sequence[View] = field(repr=False)
    protocol: dict[str, Any] = field(repr=False)  # what must match for two scores to be compared
    lpips: float | None = None  # if it was asked for
    lpips_per_view: Float[np.ndarray, "views"] | None = field(default=None, repr=False)


def evaluate(
    run: Run | str | os.PathLike[str],
    scene: Scene | str | os.PathLike[str] | None = None,
    split: Literal["test", "val", "train"] = "test",
    *,
    at_most: int | None = None,
    save: bool | str | os.PathLike[str] = False,
    callback: OnFrame | None = None,
    force: bool = False,
    lpips: bool | Folder = False,
) -> Evaluation:
    """Render the views of a split, one at a time, and score them.

    Without `scene`, the run's own is loaded again. `at_most` takes that many views, evenly spread.
    `save` writes the scores and the pictures to RUN/eval, or RUN/eval-val or RUN/eval-train. It
    may also name another folder. Scores or pictures there that we didn't make, or that have been
    edited since, are replaced only with `force`. `lpips` adds that score: it is True, to download
    its network, or else a folder that has it.
    """
    check_names([split], ("test", "val", "train"), "split")
    run = as_run(run)
    force = convert("force", force, bool)
    scene = scene_of(run, scene)
    views = choose_views(run, scene, split, at_most)
    protocol = {
        "scene": scene.name,
        "split": split,
        "views": len(views),
        "sizes": sorted({(view.camera.width, view.camera.height) for view in views}),
        "downscale": scene.downscale,
        "background": run.scene.background,
        "masked": any(view.mask is not None for view in views),
        "images": "8-bit sRGB, divided by 255",
        "psnr": f"the mean over views, each at most {BEST_PSNR:g} dB",
        "ssim": "11 x 11 Gaussian window, sigma 1.5, k1 0.01, k2 0.03, range 1, per channel",
    }
    if perceptual := scorer(lpips):
        protocol["lpips"] = "version 0.1, with VGG-16, on pictures scaled to a range of -1 to 1"
    if not save:
        return score(run, views, protocol, perceptual, None, callback)

    folder = run.path / ("eval" if split == "test" else f"eval-{split}")
    folder = full_path("save", save) if isinstance(save, str | os.PathLike) else folder
    # Runs of formats 1 and 2 have no ledger, so their scores may be edited, and are moved aside.
    is_in_old_run = run.scene.plain_reading is not False and folder.parent == run.path
    is_unlisted = is_in_old_run and not is_listed(folder, "metrics.json")
    with writing(folder, SAVED, force, keeps_older=is_unlisted) as drafts:
        (drafts / "views").mkdir()
        result = score(run, views, protocol, perceptual, drafts / "views", callback)
        (drafts / "metrics.json").write_text(as_json(result), encoding="utf-8")
    return result


def scene_of(run: Run, given: Scene | str | os.PathLike[str] | None) -> Scene:
    """The scene to score on, once it is known to be the one that the run learned."""
    record = run.scene
    try:
        source = record.source if given is None else given
        scene = load_as_trained(source, record, record.downscale)
    except NerfError as error:
        if given is not None:
            raise
        raise NerfError(
            f"Scoring needs the scene that {run.path} was trained on. {error} "
            "If it has moved, say where with --scene, or scene= in Python"
        ) from error
    if scene.downscale == record.downscale and scene.fingerprint == record.fingerprint:
        return scene

    cameras = KDTree([camera.position for camera in record.cameras])
    apart, _ = cameras.query([view.camera.position for view in scene.train])
    shared = apart < 1e-4 * record.bounds.radius
    if not shared.any():
        raise NerfError(
            f"{run.path} was trained on {record.source}. {scene.source} is a different scene: "
            "it has none of the same training cameras"
        )
    changed = f"The training views of {scene.source} are not those that {run.path} was trained on"
    if given is None:
        raise NerfError(f"{changed}. To score on it anyway, name it with --scene, or scene=")
    if scene.downscale == record.downscale or not shared.all():
        warn(changed, stacklevel=3)
    return scene


def choose_views(run: Run, scene: Scene, split: str, at_most: int | None) -> Sequence[View]:
    views = views_of_run(run, scene, split)
    count = len(views) if at_most is None else min(whole("at_most", at_most), len(views))
    views = [views[index * len(views) // count] for index in range(count)]
    if not views:
        advice = ". Train with holdout=True to keep some back" if split == "val" else ""
        raise NerfError(f"{scene.name} has no {split} views{advice}")
    if not any(view.mask is None or view.mask.any() for view in views):
        raise NerfError(f"The masks of {scene.name} leave no pixel of its {split} views to score")
    return views


def score(
    run: Run,
    views: Sequence[View],
    protocol: dict,
    lpips: Scorer | None,
    pictures: Path | None,
    callback: OnFrame | None,
) -> Evaluation:
    psnrs, ssims, distances = np.full((3, len(views)), np.nan)
    for index, view in enumerate(views):
        image = to_8_bit(run.render(view).rgb)
        if view.mask is None or view.mask.any():
            truth = to_8_bit(view.rgb(run.scene.background))
            psnrs[index] = min(psnr(image, truth, view.mask), BEST_PSNR)
            ssims[index] = ssim(image, truth, view.mask)
            if lpips:
                distances[index] = lpips(image, truth, view.mask)
        if pictures:
            Image.fromarray(image).save(pictures / f"{index:03}.png")
        if callback:
            callback(index + 1, len(views))
    means = float(np.nanmean(psnrs)), float(np.nanmean(ssims))
    result = Evaluation(*means, run.step, psnrs, ssims, views, protocol)
    if lpips:
        return replace(result, lpips=float(np.nanmean(distances)), lpips_per_view=distances)
    return result


def as_json(result: Evaluation) -> str:
    def number(value: float) -> float | None:
        return None if np.isnan(value) else float(value)  # JSON has no NaN

    scores = ["psnr", "ssim", *(["lpips"] if result.lpips is not None else [])]
    per_view = {name: getattr(result, f"{name}_per_view") for name in scores}
    views = [
        {"name": view.name} | {name: number(per_view[name][index]) for name in scores}
        for index, view in enumerate(result.views)
    ]
    overall = {key: getattr(result, key) for key in (*scores, "step", "protocol")}
    return json.dumps(overall | {"views": views}, indent=1) + "\n"
