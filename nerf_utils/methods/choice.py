"""From settings to a method. This is the only place that asks which method a run has."""

from dataclasses import replace

import flax.linen as nn

from ..errors import NerfError
from ..scenes.scene import SceneRecord
from ..settings.config import Config
from .base import Method
from .custom.method import OwnEvenMethod, OwnSkippingMethod
from .grid.method import GridMethod
from .hierarchical import HierarchicalMethod
from .mlp import MlpMethod
from .splats.method import SplatMethod

METHODS: dict[str, type[Method]] = {
    "mlp": MlpMethod,
    "nerf": HierarchicalMethod,
    "grid": GridMethod,
    "splats": SplatMethod,
}


def make_method(
    config: Config, scene: SceneRecord, module: nn.Module | None = None, speed: float = 1.0
) -> Method:
    """A user's `module` takes the place of the preset's field. `method.config` has no sizes left
    to choose. `speed` is the device's, as a multiple of a laptop's."""
    kind = METHODS[config.field]
    if module is not None:
        if kind.takes_patches:
            raise NerfError("Splats have no field for your model to replace. Use another preset")
        skips = config.field == "grid" if config.skip_empty is None else config.skip_empty
        kind = OwnSkippingMethod if skips else OwnEvenMethod
        config = replace(config, skip_empty=skips)
    # With a budget in steps, every device trains the same model.
    sizes = kind.sizes(config, scene, 1.0 if config.steps else speed)
    chosen = {name: value for name, value in sizes.items() if getattr(config, name) is None}
    return kind(replace(config, **chosen), scene, module)
