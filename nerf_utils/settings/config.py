"""Every setting of a run, with its meaning and its limits. The command line is derived from this.

This file imports no JAX, so that `nerf-utils train --help` is instant.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any, Literal

from ..errors import NerfError
from .presets import PRESETS
from .values import as_bytes, check_names, convert

Optimizer = Literal[
    "sgd", "momentum", "nesterov", "rmsprop", "rmsprop-centered", "adam", "adamw", "adagrad", "lamb"
]
EVEN_SAMPLES = 64
LIMITS = {
    "at_least": operator.ge,
    "at_most": operator.le,
    "above": operator.gt,
    "below": operator.lt,
}


def setting(default: Any, meaning: str, **limits: float) -> Any:
    about = {"meaning": meaning, "limits": limits}
    if default == {}:
        return field(default_factory=dict, hash=False, metadata=about)
    return field(default=default, metadata=about)


def convert_and_check(settings: Any, **readers: Callable[[Any], Any]) -> None:
    """Give each field of a frozen dataclass its declared type, and hold it to its limits.

    A field that has a reader is converted by that.
    """
    for spec in fields(settings):
        read = readers.get(spec.name, partial(convert, spec.name, kind=spec.type))
        value = read(getattr(settings, spec.name))
        numbers = value.values() if isinstance(value, dict) else [value]
        for rule, limit in spec.metadata["limits"].items():
            if not all(LIMITS[rule](number, limit) for number in numbers if number is not None):
                wanted = f"{rule.replace('_', ' ')} {limit}"
                raise NerfError(f"{spec.name} must be {wanted}, not {value}")
        object.__setattr__(settings, spec.name, value)


@dataclass(frozen=True)
class Group:
    """Parameters with an optimizer of their own. What is left at None comes from the Config.

    `match` is compared with whole parts of a path such as "Dense_0/kernel", and may hold the
    wildcards of a file name: "Dense_0", "bias", "Dense_[0-3]/kernel".
    """

    match: str = setting("*", "Which parameters belong to the group.")
    optimizer: Optimizer | None = setting(None, "The update rule.")
    learning_rate: float | None = setting(None, "0 freezes the group.", at_least=0)
    weight_decay: float | None = setting(None, "As in Config.", at_least=0)
    beta1: float | None = setting(None, "As in Config.", at_least=0, below=1)
    beta2: float | None = setting(None, "As in Config.", at_least=0, below=1)
    eps: float | None = setting(None, "As in Config.", above=0)

    def __post_init__(self) -> None:
        convert_and_check(self)


@dataclass(frozen=True, kw_only=True)
class Config:
    """The settings of a run. Start from `Config.preset`. None means "choose for me"."""

    preset_name: str = setting("custom", "The preset that these settings started from.")

    # The budget
    steps: int | None = setting(None, "Steps in all, across restarts.", at_least=1, below=2**31)
    seconds: float | None = setting(None, "Or seconds in all, compilation included.", above=0)
    seed: int = setting(0, "Seeds the weights and the choice of rays.", at_least=0, below=2**31)

    # The data
    downscale: int | None = setting(None, "Shrink the images by this factor.", at_least=1)
    holdout: bool = setting(False, "If the scene has no validation views, keep some back for that.")
    train_views: int | None = setting(None, "Train on only so many, evenly spread.", at_least=1)
    ignore_time: bool = setting(False, "Train a still model, though the frames have times.")
    patch: int | None = setting(None, "Draw pixels in squares this wide.", at_least=2, at_most=64)
    rays_per_step: int | None = setting(None, "The batch size.", at_least=1, at_most=2**24)
    focus: float = setting(0.0, "The share of rays drawn by their error.", at_least=0, below=1)

    # For photographs, on which they are on by default
    refine_poses: bool | None = setting(None, "Learn a correction to each photo's pose.")
    refine_exposure: bool | None = setting(None, "Learn each photo's exposure and white balance.")
    point_depth: float | None = setting(None, "Weighs the depth of the scene's points.", at_least=0)

    # The machine. These change speed and memory, never the result.
    chunk: int | None = setting(None, "Rays that a device works on at a time.", at_least=1)
    memory: str | None = setting(None, "Choose a chunk that fits this much memory, such as 2GB.")
    device: Literal["cpu", "gpu", "tpu"] | None = setting(None, "Fail without this kind of device.")
    checkpoint_every: int | None = setting(None, "In steps. Otherwise, by the clock.", at_least=1)

    # The field
    field: Literal["grid", "mlp", "nerf", "splats"] = setting("mlp", "The kind of model.")
    depth: int = setting(8, "Hidden layers of the network.", at_least=1, at_most=64)
    width: int = setting(256, "Units in each hidden layer.", at_least=2, at_most=8192)
    octaves: int = setting(6, "Frequencies of the positional encoding.", at_least=0, at_most=20)
    samples: int | None = setting(
        EVEN_SAMPLES, "Samples a ray. For a grid, the mean it may test.", at_least=2, at_most=4096
    )
    fine_samples: int = setting(
        128, "More for the fine pass (nerf), or those kept (grid).", at_least=1, at_most=4096
    )
    output_init: Literal["lecun", "normal"] = setting("lecun", "How the last layer starts (mlp).")
    precision: Literal["float32", "bfloat16"] = setting("float32", "Of the hidden layers.")
    resolution: int | None = setting(None, "Cells along a side (grid).", at_least=8, at_most=1024)
    stages: int = setting(4, "Resolutions on the way there (grid).", at_least=1, at_most=8)
    density_rank: int | None = setting(None, "Density channels (grid).", at_least=1, at_most=256)
    color_rank: int | None = setting(None, "More, for colour (grid).", at_least=1, at_most=256)
    smoothness: float | None = setting(None, "Weighs total variation (grid).", at_least=0)
    compactness: float | None = setting(None, "Weighs the distortion loss (grid).", at_least=0)
    splats: int | None = setting(None, "How many there can be.", at_least=16, at_most=2**22)
    harmonics: int | None = setting(None, "Their colours' degree (splats).", at_least=0, at_most=3)
    skip_empty: bool | None = setting(None, "Sample your own model only where there is something.")
    loss_weights: dict[str, float] = setting({}, "By name, such as entropy=0.01.", at_least=0)

    # The optimizer
    optimizer: Optimizer = setting("adam", "The update rule.")
    learning_rate: float = setting(5e-4, "The highest rate of the schedule.", at_least=0)
    grid_learning_rate: float | None = setting(None, "The same, for grids and tables.", at_least=0)
    beta1: float = setting(0.9, "Momentum: the decay of the mean gradient.", at_least=0, below=1)
    beta2: float | None = setting(None, "The decay of the mean square.", at_least=0, below=1)
    eps: float | None = setting(None, "Added to the root of the mean square.", above=0)
    weight_decay: float | None = setting(None, "Otherwise 0, or 1e-4 for adamw.", at_least=0)
    no_decay: tuple[str, ...] = setting(("bias", "scale"), "Parameters that never decay.")
    groups: tuple[Group, ...] = setting((), "Such as [{match: Dense_0, learning_rate: 0}].")
    warmup_steps: int = setting(
        0, "Steps over which the rate rises from zero.", at_least=0, below=2**31
    )
    decay: Literal["exponential", "cosine", "linear"] = setting("exponential", "How it then falls.")
    final_rate: float = setting(1.0, "The last rate, over the highest.", above=0, at_most=1)

    def __post_init__(self) -> None:
        convert_and_check(self)
        if self.steps is not None and self.seconds is not None:
            raise NerfError("Give steps or seconds, not both")
        if self.memory is not None:
            as_bytes("memory", self.memory)

    @staticmethod
    def preset(name: str = "quick", **changes: Any) -> "Config":
        """A preset, with changes. Giving `steps` or `seconds` replaces its budget."""
        check_names([name], PRESETS, "preset")
        check_names(changes, [spec.name for spec in fields(Config)])
        settings = {"preset_name": name, **PRESETS[name]}
        budget = {key: convert(key, changes.pop(key, None), float | None) for key in BUDGET}
        if any(value is not None for value in budget.values()):
            settings |= budget
        config = Config(**(settings | changes))
        object.__setattr__(config, "_given", set(changes))  # see `given`
        return config


BUDGET = ("steps", "seconds")
MACHINE = ("chunk", "memory", "device", "checkpoint_every")


def given(config: Config) -> set[str]:
    """The settings that a user chose: those passed to `Config.preset`, or not as the preset's."""
    usual = Config(**PRESETS.get(config.preset_name, {}))
    changed = {name for name, value in vars(usual).items() if getattr(config, name) != value}
    names = changed | getattr(config, "_given", set())
    return {name for name in names if getattr(config, name) is not None}


def job_settings(config: Config) -> dict[str, Any]:
    """Those that tell one job from another: the preset, the budget and what the user chose."""
    settings = {spec.name: getattr(config, spec.name) for spec in fields(Config)}
    names = {"preset_name", *BUDGET, *given(config), *unlike_preset(settings)} - set(MACHINE)
    return {name: value for name, value in settings.items() if name in names}


def unlike_preset(settings: dict[str, Any]) -> dict[str, Any]:
    """Less those that only repeat what their preset says."""
    usual = Config(**PRESETS.get(settings.get("preset_name", ""), {}))
    return {name: value for name, value in settings.items() if value != getattr(usual, name)}
