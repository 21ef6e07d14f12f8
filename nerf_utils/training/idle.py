"""Finds whatever a user gave that would have no effect, and says so.

Otherwise an ablation of it would show "no effect", and be believed.
"""

import jax
import numpy as np

from ..errors import NerfError, warn
from ..methods.base import Method
from ..methods.choice import METHODS
from ..methods.custom.checking import sown_collections
from .job import Job
from .losses import check_loss_names
from .optimizers import matches_any, names_in
from .trying import unread_extras

READ_BY = {
    "beta1": {"momentum", "nesterov", "adam", "adamw", "lamb"},
    "beta2": {"rmsprop", "rmsprop-centered", "adam", "adamw", "lamb"},
    "eps": {"rmsprop", "rmsprop-centered", "adam", "adamw", "adagrad", "lamb"},
}


def check_all_is_used(job: Job, method: Method, is_new: bool = True) -> None:
    check_loss_names(job.names, method.loss_weights)
    method.weights(job.names)  # refuses a weight for a loss that isn't there
    if "time" in method.inputs:
        check_times(method)
    elif method.scene.times and is_new and not method.config.ignore_time:
        raise NerfError(
            f"The frames of {method.scene.name} have times, and this model is still, so whatever "
            "moves would be a blur. Give a model that takes `time`. If nothing moves, give "
            "--ignore-time true, or ignore_time=True"
        )
    if job.module is not None:
        check_sown(sown_collections(job.module), is_new)
    if (job.module or job.own_method) and not job.regularizers:  # which may read them too
        for name in unread_extras(job.losses, job.trace_shapes, job.config.patch):
            warn(f"The field returns the extra {name!r}, and no loss reads it from batch.extras")

    field = f"the {method.config.field} field"
    if job.module or job.own_method:
        field = "your own model" if job.module else "your own method"
    idle = idle_settings(method, field)
    if "grid_learning_rate" in job.given:
        params = jax.eval_shape(method.init, jax.random.key(0))["params"]
        if not any(matches_any(method.tables, name) for name in names_in(params)):
            idle["grid_learning_rate"] = f"on {field}, which has no tables"
    for name in sorted(job.given & idle.keys()):
        warn(f"{name} has no effect {idle[name]}", stacklevel=3)


def check_times(method: Method) -> None:
    scene = method.scene
    if scene.times is None:
        raise NerfError(
            f"The model takes `time`, but {scene.name} is a still scene. Each frame of its "
            'transforms file needs a number as its "time"'
        )
    first, last = scene.times
    if np.spacing(np.float32(max(-first, last))) > 1e-4 * (last - first):
        raise NerfError(
            f"The times of {scene.name} run from {first} to {last}, which 32 bits can't tell "
            "apart. Count them from 0"
        )


def check_sown(collections: list[str], is_new: bool) -> None:
    """Flax keeps "intermediates" for looking at. Anything else was probably meant to count."""
    for name in collections:
        message = (
            f"The model sows into {name!r}, which training never reads. Return the values as "
            'extras, as in `return density, rgb, {"slope": slope}`, and give a loss that reads '
            "batch.extras. For a penalty on the parameters, give a regularizer"
        )
        if is_new and name != "intermediates":
            raise NerfError(message)
        warn(message)


def idle_settings(method: Method, field: str) -> dict[str, str]:
    """The settings that nothing reads in such a run, each with the reason."""
    config = method.config
    optional = {"skip_empty", *(name for kind in METHODS.values() for name in kind.reads or ())}
    unread = optional - set(optional if method.reads is None else method.reads)
    idle = dict.fromkeys([*unread, *method.ignores], f"on {field}")

    optimizers = {config.optimizer, *(group.optimizer for group in config.groups)}
    idle |= {name: f"on {config.optimizer}" for name in READ_BY if not optimizers & READ_BY[name]}
    decays = config.weight_decay or any(group.weight_decay for group in config.groups)
    if not decays and "adamw" not in optimizers:
        idle["no_decay"] = "without weight_decay"
    if "time" in method.inputs and config.ignore_time:
        idle["ignore_time"] = "on a model that takes `time`"
    if config.final_rate == 1:
        idle["decay"] = "while final_rate is 1"
    return idle
