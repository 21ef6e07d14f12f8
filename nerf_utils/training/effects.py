"""Settings that were given, but that the chosen field or optimizer never reads."""

import warnings
from collections.abc import Iterable, Iterator

from ..errors import NerfWarning
from .config import PRESETS, Config

GRID_ONLY = ("resolution", "stages", "density_rank", "color_rank", "smoothness", "compactness")
NETWORK = ("field", "depth", "width", "octaves", "precision")
NOT_READ_BY = {
    "grid": ("output_init",),
    "mlp": (*GRID_ONLY, "fine_samples"),
    "nerf": (*GRID_ONLY, "output_init"),
    "own": (*GRID_ONLY, *NETWORK, "fine_samples", "output_init"),
}
READ_BY = {
    "beta1": {"momentum", "nesterov", "adam", "adamw", "lamb"},
    "beta2": {"rmsprop", "rmsprop-centered", "adam", "adamw", "lamb"},
    "eps": {"rmsprop", "rmsprop-centered", "adam", "adamw", "adagrad", "lamb"},
}


def given_settings(config: Config) -> set[str]:
    """Those passed to `Config.preset`, and any others that are not as in the preset."""
    usual = Config(**PRESETS.get(config.preset_name, {}))
    changed = {name for name, value in vars(usual).items() if getattr(config, name) != value}
    names = changed | getattr(config, "_given", set())
    return {name for name in names if getattr(config, name) is not None}


def idle_settings(config: Config, own_model: bool, has_grid: bool) -> Iterator[tuple[str, str]]:
    """Each setting that would change nothing, and when that is so."""
    field = "your own model" if own_model else f"the {config.field} field"
    for name in NOT_READ_BY["own" if own_model else config.field]:
        yield name, f"on {field}"
    if not has_grid:
        yield "grid_learning_rate", f'on {field}, which has no parameters under "grid"'
    optimizers = {config.optimizer, *(group.optimizer for group in config.groups)}
    for name, readers in READ_BY.items():
        if not optimizers & readers:
            yield name, f"on {config.optimizer}"
    decays = config.weight_decay or any(group.weight_decay for group in config.groups)
    if not decays and "adamw" not in optimizers:
        yield "no_decay", "without weight_decay"
    if config.final_rate == 1:
        yield "decay", "while final_rate is 1"


def warn_of_idle_settings(config: Config, own_model: bool, parameters: Iterable[str]) -> None:
    """Or an ablation of one would show "no effect", and be believed."""
    has_grid = any("grid" in name.split("/") for name in parameters)
    given = given_settings(config)
    found: dict[str, list[str]] = {}
    for name, when in idle_settings(config, own_model, has_grid):
        if name in given:
            found.setdefault(when, []).append(name)
    for when, names in found.items():
        message = f"{', '.join(names)} {'has' if len(names) == 1 else 'have'} no effect {when}"
        warnings.warn(message, NerfWarning, stacklevel=3)
