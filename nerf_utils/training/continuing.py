"""Training longer: with a larger budget in the same folder, or in a new run that starts from it."""

import os
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from scipy.spatial import KDTree

from ..core.cameras import Camera
from ..errors import NerfError
from ..files.storage import full_path
from ..methods.base import Method, Variables
from ..runs.checkpoints import Arrays, Checkpoint, array_name, flatten, unflatten
from ..runs.record import Record, Sizes, read_record
from ..runs.run import Run, load_run
from ..runs.schedule import Anchor, Position, is_raised, share_spent
from ..scenes.scene import Scene, split_views
from ..settings.config import Config
from .job import Job
from .views import training_part

GROWING = ("rays_per_step", "samples", "resolution", "splats", "harmonics")
LEFT_TO_GROW = 0.25  # with less of the budget left, a larger model would have no time to settle
# The schedule goes back to the share of the new budget that is spent, to this power. That is a
# little further than an unbroken run would be, since the steps so far trained a smaller model.
SET_BACK = 1.5
# A grid that need not find the scene first does best with the resolution of so many times its
# budget. Splats don't: each one more makes every step slower.
HEAD_START = 2.5
SAME_POSE = 1e-4  # in the unit frame

Start = Run | str | os.PathLike[str]


class Beginning(NamedTuple):
    """What the loop begins with."""

    record: Record
    method: Method
    checkpoint: Checkpoint | None


def at_least(config: Config, old: Config, names: list[str]) -> Config:
    """With none of the named sizes below the old one's, so that nothing learned is thrown away."""
    sizes = {name: (getattr(config, name), getattr(old, name)) for name in names}
    larger = {name: max(both) for name, both in sizes.items() if None not in both}
    return replace(config, **larger)


def inherited(
    method: Method, old: Method, variables: Variables, scene: Scene, at: Position
) -> tuple[Arrays, Position]:
    """Another method's variables, as this one's arrays, and the stage that they are then in."""
    seeds = method.seeds(scene)
    variables, stage = method.inherit(old, variables, seeds, at.progress, at.step)
    return flatten({"variables": jax.device_put(variables)}), replace(at, stage=stage)


def with_more_budget(beginning: Beginning, job: Job, speed: float) -> Beginning:
    """Warm the rate up again, and grow to the sizes that this budget would have had from the start.

    Merely going on would keep the lowest learning rate, and a model that was sized for a quick try.
    """
    record, old, checkpoint = beginning
    config = record.config
    if checkpoint is None or not is_raised(at := checkpoint.position, config):
        return beginning

    spent = share_spent(at, config)
    method = old
    if 1 - spent >= LEFT_TO_GROW:
        chosen = [n for n in GROWING if n not in record.given and getattr(job.config, n) is None]
        unsized = replace(config, **dict.fromkeys(chosen))  # type: ignore[arg-type]
        wanted = job.method(unsized, record.scene, speed).config
        method = job.method(at_least(wanted, config, chosen), record.scene)
    if method.config != config:
        earlier = Sizes(at.step, {name: getattr(config, name) for name in GROWING})
        sizes = (*record.earlier_sizes, earlier)
        record = replace(record, config=method.config, earlier_sizes=sizes)

    like = {"variables": jax.eval_shape(old.init, jax.random.key(0))}
    variables = unflatten(checkpoint.arrays, like)["variables"]
    at = replace(at, progress=min(spent**SET_BACK, at.progress), anchor=Anchor())
    arrays, at = inherited(method, old, variables, training_part(job.scene, record), at)
    kept = checkpoint.arrays
    if any(array.shape != kept[name].shape for name, array in arrays.items()):
        kept = {name: array for name, array in kept.items() if not name.startswith("optimizer/")}
    checkpoint = replace(checkpoint, arrays=kept | arrays, position=at, is_partial=True)
    return Beginning(record, method, checkpoint)


def name_of(start: Start, out: Path) -> str:
    """By which a new run remembers where it started."""
    path = (start.path if isinstance(start, Run) else full_path("start_from", start)).resolve()
    if out.resolve().is_relative_to(path):
        raise NerfError(
            f"A run that starts from {path} needs a folder of its own, outside that one. "
            "To train that run itself further, give it more steps or seconds, and no --from"
        )
    return path.name


def open_start(start: Start, job: Job) -> Run:
    """The run to start from, once it is known to suit the job."""
    run = start
    if not isinstance(run, Run):
        # The user's own rule for splats may start from a run that had ours.
        is_needed = (read_record(full_path("start_from", run)).method or {}).get("is_needed")
        run = load_run(run, job.module, job.own_method if is_needed else None)
    if run.config.field != job.config.field and not job.module:
        raise NerfError(
            f"{run.path} has a {run.config.field} field, so it can't start a {job.config.field} "
            f"one. Use its preset, {run.config.preset_name}"
        )
    trained, kept_back = split_views(job.scene, job.config.holdout)
    if (photos_of(run, [view.camera for view in trained]) < 0).all():
        raise NerfError(
            f"{run.path} was trained on another scene: {job.scene.name} has none of its cameras"
        )
    unseen = [*kept_back, *job.scene.test]
    seen = np.flatnonzero(photos_of(run, [view.camera for view in unseen]) >= 0)
    if len(seen):
        raise NerfError(
            f"{run.path} was trained on {unseen[seen[0]].name}, which the new run would be scored "
            "on. Give the same holdout and the same photos as then, or train afresh"
        )
    return run


def photos_of(run: Run, cameras: list[Camera]) -> np.ndarray:
    """Which of the photos that a run trained on each camera took, or -1 for none."""
    if not cameras:
        return np.empty(0, int)
    trained = run.scene.places(run.model.calibration.cameras)
    apart, nearest = KDTree(trained).query(run.scene.places(cameras))
    return np.where(apart < SAME_POSE, nearest, -1)


def with_head_start(config: Config) -> Config:
    if config.steps is not None:
        return replace(config, steps=min(round(HEAD_START * config.steps), 2**31 - 1))
    return replace(config, seconds=HEAD_START * (config.seconds or 0))


def starting_from(run: Run, record: Record, job: Job, speed: float) -> Beginning:
    """A new run's record, in the old one's frame, and the arrays that it begins with."""
    chosen = [name for name in GROWING if getattr(job.config, name) is None]
    ranks = [name for name in ("density_rank", "color_rank") if getattr(job.config, name) is None]
    scene = replace(record.scene, bounds=run.scene.bounds)
    config = replace(record.config, **{name: getattr(run.config, name) for name in ranks})
    finer = job.method(with_head_start(job.config), scene, speed).config
    config = replace(config, resolution=finer.resolution, samples=finer.samples)
    if job.config.point_depth is None:  # the surfaces have been found, so it would only cost time
        config = replace(config, point_depth=0)
    method = job.method(at_least(config, run.config, chosen), scene)
    old = run.model.method
    if not (isinstance(method, type(old)) or isinstance(old, type(method))):
        raise NerfError(f"{run.path} has another kind of model, or another skip_empty")
    record = replace(record, config=method.config, scene=scene)
    photos = training_part(job.scene, record)
    arrays, at = inherited(method, old, run.model.variables, photos, Position())

    fresh = {"variables": jax.eval_shape(method.init, jax.random.key(0))}
    wanted = {array_name(path): leaf.shape for path, leaf in jax.tree.leaves_with_path(fresh)}
    if wanted != {name: array.shape for name, array in arrays.items()}:
        changed = [n for n in method.reads or () if getattr(config, n) != getattr(run.config, n)]
        were = [f"{n}={getattr(run.config, n)}" for n in changed if n not in GROWING]
        raise NerfError(f"To start from {run.path}, give its {', '.join(were) or 'model'}")

    photo = photos_of(run, [view.camera for view in photos.train])
    for name, rows in run.model.corrections.items():  # a photo that is new starts with none
        arrays[f"corrections/{name}"] = np.where(photo[:, None] < 0, 0, rows[photo])
    return Beginning(record, method, Checkpoint(arrays, at, is_partial=True))
