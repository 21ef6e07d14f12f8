"""`train`: check everything, then start a run or resume it."""

import os
import time
import warnings
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path

import flax.linen as nn
import jax
import numpy as np

from ..errors import LostHost, NerfError, NerfWarning
from ..methods.choice import make_method
from ..methods.custom import Model, checked_model, describe_model
from ..methods.uniform import SOME_POINTS
from ..runs import history
from ..runs.checkpoints import clear_after, latest_checkpoint
from ..runs.locking import claimed, foreign_files
from ..runs.record import FILE, Record, SceneRecord, read_record, resumed_record, write_record
from ..runs.run import Run, load_run, stored_variables
from ..scenes.diagnosis import blank_pictures
from ..scenes.loading import load_scene
from ..scenes.scene import Scene, View
from ..storage import full_path
from .config import Config
from .devices import describe, from_every_host, is_leader, make_mesh
from .effects import warn_of_idle_settings
from .interrupts import deferred_signals
from .loop import Callback, Loop
from .optimizers import path_name
from .schedule import Position, anchored, is_finished
from .session import Session
from .sizes import CHOSEN, with_sizes
from .step import Backdrop, Trainer

HOLDOUT_EVERY = 8
NOISY_FROM = 0.02
CROWDING = 0.15
LOST_HOST = ("Gloo", "NCCL", "UNAVAILABLE", "DEADLINE_EXCEEDED")  # in the messages of XLA


def train(
    scene: Scene | str | os.PathLike[str],
    config: Config,
    out: str | os.PathLike[str],
    model: Model | None = None,
    callback: Callback | None = None,
) -> Run:
    """Train into the folder `out`, or resume the run that is there.

    `model` is a Flax module of your own, or "my_field.py:MyField", to take the preset's place.
    `callback` is given a `Progress` a few times a second. Ctrl-C, SIGTERM and SIGHUP save the run,
    and then raise KeyboardInterrupt or SystemExit.
    """
    if not isinstance(config, Config):
        raise NerfError(f'config must be a Config, such as Config.preset("quick"), not {config!r}')
    if config.steps is None and config.seconds is None:
        raise NerfError("Give steps or seconds")
    if callback is not None and not callable(callback):
        raise NerfError(f"callback must be a function, not {callback!r:.80}")
    folder = full_path("out", out)
    module = None if model is None else checked_model(model)
    described = describe_model(module)
    if not isinstance(scene, Scene):
        scene = load_scene(scene, config.downscale)
    if config.downscale not in (None, scene.downscale):
        raise NerfError(f"downscale is {config.downscale}, but the scene's is {scene.downscale}")
    if (blank := blank_pictures(scene.train)) and blank not in scene.notes:
        warnings.warn(blank, NerfWarning, stacklevel=2)

    began = time.monotonic()
    record_for(folder, scene, config, described)  # refuse before the folder gets a lock
    warn_of_idle_settings(config, module is not None, parameter_names(config, module))
    with claimed(folder) if is_leader() else nullcontext(), deferred_signals() as signals:
        record = record_for(folder, scene, config, described)
        with explained_failures(None):
            loop = prepare(folder, record, scene, module, described, began, callback)
        if loop is None:
            return load_run(folder, module)
        with explained_failures(loop):
            loop.run(signals, callback)
    session, rows = loop.session, history.as_history(loop.columns, loop.rows)
    state = session.method, session.local_variables(), rows, len(session.state.errors)
    return Run(folder, record, loop.position, *state)


def parameter_names(config: Config, module: nn.Module | None) -> list[str]:
    """Of a learner's model. Ours has a grid if its field is one."""
    if module is None:
        return [config.field]
    points = np.zeros(SOME_POINTS, np.float32)
    params = jax.eval_shape(module.init, jax.random.key(0), points, points)["params"]
    return [path_name(path) for path, _ in jax.tree.leaves_with_path(params)]


@contextmanager
def explained_failures(loop: Loop | None) -> Iterator[None]:
    """Say what to do when memory runs out or a host is lost. Before training there is no loop."""
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError, MemoryError) as error:
        when = f"after step {loop.position.step}" if loop else "before training"
        kept = loop.what_is_kept() if loop else "The folder is unchanged"
        if isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in str(error):
            advice = f"Set chunk below {loop.session.chunk}" if loop else "Raise downscale"
            raise NerfError(f"Out of memory {when}. {advice}, or give memory. {kept}") from error
        if jax.process_count() > 1 and any(sign in str(error) for sign in LOST_HOST):
            raise LostHost(f"Lost touch with another host {when}. {kept}") from error
        raise


def record_for(folder: Path, scene: Scene, config: Config, model: dict[str, str] | None) -> Record:
    """A new record, or the folder's own if it is of the same run."""
    config = replace(config, downscale=scene.downscale)
    asked = Record(config, SceneRecord.of(scene), model)
    if os.path.exists(folder / FILE):
        return resumed_record(folder, read_record(folder), asked, CHOSEN)
    if others := foreign_files(folder):
        raise NerfError(f"{folder} is not a run, and holds {others[0]}. Choose another folder")
    platform = make_mesh(config.device).devices.flat[0].platform
    return replace(asked, config=with_sizes(config, scene, platform, model is not None))


def prepare(
    folder: Path,
    record: Record,
    scene: Scene,
    module: nn.Module | None,
    described: dict[str, str] | None,
    began: float,
    callback: Callback | None,
) -> Loop | None:
    """Compile, and only then write to the folder. None if the run is finished already."""
    config, bounds = record.config, record.scene.bounds
    mesh = make_mesh(config.device)
    checkpoint = latest_checkpoint(folder)
    position = checkpoint.position if checkpoint else Position()
    job = zlib.crc32(repr((config, record.scene.fingerprint, record.model)).encode())
    jobs_differ, steps_differ = np.ptp(from_every_host(job, position.step), axis=0)
    if jobs_differ:
        raise NerfError("The hosts have different settings or scenes: give all the same command")
    if steps_differ:
        raise NerfError(f"The hosts find different checkpoints: they must all share {folder}")
    if is_finished(position, config):
        return None

    # As they were stored: a later version might choose others.
    scene = replace(scene, bounds=bounds, background=record.scene.background)
    method = make_method(config, bounds, module)
    if checkpoint and module:
        stored_variables(folder, record, checkpoint, method, module, described)
    if is_leader() and (announce := getattr(callback, "compiling", None)):
        announce(describe(mesh))
    trainer = Trainer(config, method, backdrop(scene), mesh)
    session = Session(trainer, split_views(scene, config)[0], bounds, checkpoint)
    began -= position.seconds
    seconds = float(from_every_host(time.monotonic() - began)[0, 0])
    if config.seconds and position.step:  # compiling may have used up the rest, but take a step
        seconds = min(seconds, np.nextafter(config.seconds, 0).item())
    position = anchored(replace(position, seconds=seconds, device=describe(mesh)), config)
    loop = Loop(folder, record, session, position, began, module)
    try:
        if is_leader():
            write_record(folder, record if checkpoint else replace(record, model=described))
            clear_after(folder, position.step)
            history.write_rows(folder, loop.columns, loop.rows, position.step)
    except OSError as error:
        raise NerfError(f"Can't write to {folder}: {error.strerror}") from error
    return loop


def split_views(scene: Scene, config: Config) -> tuple[Sequence[View], Sequence[View]]:
    """The views to train on, and the views to choose settings by."""
    if scene.val or not config.holdout:
        return scene.train, scene.val
    kept_back = [scene.train[index] for index in held_out(len(scene.train))]
    return [view for view in scene.train if view not in kept_back], kept_back


def held_out(views: int) -> range:
    """Which of so many training views `holdout` keeps back."""
    return range(HOLDOUT_EVERY // 2, views, HOLDOUT_EVERY) or range(1, views)[-1:]


def backdrop(scene: Scene) -> Backdrop:
    if scene.bounds.kind == "object":
        return Backdrop(scene.background, 0.0 if scene.has_alpha else np.inf)
    # A photo shows no background, so every ray must end somewhere. But noise from the first step
    # would paint a wall in front of each camera before any surface is found.
    used = (v.image.reshape(-1, 4) if v.mask is None else v.image[v.mask] for v in scene.train)
    means = [pixels[::61, :3].mean(axis=0) / 255 for pixels in used if len(pixels)]
    return Backdrop(
        tuple(np.mean(means or [scene.background], axis=0).tolist()),
        NOISY_FROM,
        CROWDING * is_lap(scene),
    )


def is_lap(scene: Scene) -> bool:
    """Whether the cameras go all the way round their subject.

    Each then sees its own part of the room, which a cloud in front of it could paint unopposed. So
    ending near a camera is penalised. From one side only, that would push the whole scene back.
    """
    if scene.bounds.kind != "surround":
        return False
    x, y, _ = np.transpose([scene.bounds.to_unit(view.camera).position for view in scene.train])
    angles = np.sort(np.arctan2(y, x))
    # Cameras inside the subject's cube are on a walk through a room, and not around anything.
    widest_gap = np.diff(angles, append=angles[0] + 2 * np.pi).max()
    return bool(widest_gap < np.radians(120) and np.hypot(x, y).min() > 1)
