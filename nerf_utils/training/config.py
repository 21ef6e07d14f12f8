"""Every setting of a run, with its meaning and its limits. The command line is derived from this.

This file imports no JAX, so that `nerf-utils train --help` is instant.
"""

import operator
from dataclasses import dataclass, field, fields
from typing import Any, Literal

from ..errors import NerfError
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
    return field(default=default, metadata={"meaning": meaning, "limits": limits})


def convert_and_check(settings: Any) -> None:
    """Give each field of a frozen dataclass its declared type, and hold it to its limits."""
    for spec in fields(settings):
        value = convert(spec.name, getattr(settings, spec.name), spec.type)
        for rule, limit in spec.metadata["limits"].items():
            if value is not None and not LIMITS[rule](value, limit):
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
    rays_per_step: int | None = setting(None, "The batch size.", at_least=1, at_most=2**24)
    focus: float = setting(0.0, "The share of rays aimed at bad pixels.", at_least=0, below=1)

    # The machine. These change speed and memory, never the result.
    chunk: int | None = setting(None, "Rays that a device works on at a time.", at_least=1)
    memory: str | None = setting(None, "Choose a chunk that fits this much memory, such as 2GB.")
    device: Literal["cpu", "gpu", "tpu"] | None = setting(None, "Fail without this kind of device.")
    checkpoint_every: int | None = setting(None, "In steps. Otherwise, twice a minute.", at_least=1)

    # The field
    field: Literal["grid", "mlp", "nerf"] = setting("mlp", "The kind of model.")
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
    smoothness: float | None = setting(None, "The penalty on rough planes (grid).", at_least=0)
    compactness: float | None = setting(None, "The penalty on fog (grid).", at_least=0)

    # The optimizer
    optimizer: Optimizer = setting("adam", "The update rule.")
    learning_rate: float = setting(5e-4, "The highest rate of the schedule.", at_least=0)
    grid_learning_rate: float | None = setting(None, "The same, for grids.", at_least=0)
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
        object.__setattr__(config, "_given", set(changes))  # see effects.py
        return config


BUDGET = ("steps", "seconds")
# What may differ when a run is resumed.
FREE_TO_CHANGE = (*BUDGET, "chunk", "memory", "device", "checkpoint_every")

GRID = {
    "field": "grid",
    "depth": 2,
    "width": 64,
    "octaves": 2,
    "samples": None,
    "fine_samples": 6,
    "focus": 0.75,
    "learning_rate": 0.012,
    "grid_learning_rate": 0.06,
    "beta2": 0.99,
    "eps": 1e-12,
    "decay": "cosine",
    "final_rate": 0.03,
}
PRESETS: dict[str, dict[str, Any]] = {
    "quick": GRID | {"seconds": 60},
    "quality": GRID | {"seconds": 600},
    "mlp-small": {
        "seconds": 120,
        "depth": 4,
        "width": 64,
        "samples": 32,
        "rays_per_step": 256,
        "learning_rate": 1e-2,
        "warmup_steps": 100,
        "decay": "cosine",
        "final_rate": 0.02,
    },
    "mlp": {
        "steps": 20_000,
        "rays_per_step": 1024,
        "learning_rate": 1e-3,
        "warmup_steps": 200,
        "final_rate": 0.05,
    },
    "nerf": {
        "steps": 200_000,
        "field": "nerf",
        "octaves": 10,
        "rays_per_step": 4096,
        "warmup_steps": 500,
        "final_rate": 0.1,
    },
}
