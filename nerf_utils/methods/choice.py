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

# By the setting `field`. docs/architecture.md lists the steps to add one.
METHODS: dict[str, type[Method]] = {
    "mlp": MlpMethod,
    "nerf": HierarchicalMethod,
    "grid": GridMethod,
    "splats": SplatMethod,
}


def make_method(
    config: Config,
    scene: SceneRecord,
    module: nn.Module | None = None,
    speed: float = 1.0,
    own: type[Method] | None = None,
) -> Method:
    """The method of a run. Its `config` has a value for each size that was left at None.

    A user's `module` takes the place of the preset's field, and their `own` class takes the place
    of its whole method. `speed` is the device's, as a multiple of a laptop's.
    """
    kind = METHODS[config.field]
    if own is not None:
        if module is not None:
            raise NerfError("Give a model or a method, not both: a method has its own field")
        if own.rasterizes != kind.rasterizes:
            wanted = "the preset splats" if own.rasterizes else "another preset than splats"
            raise NerfError(f"The method {own.__name__} needs {wanted}")
        kind = own
    elif module is not None:
        if kind.rasterizes:
            raise NerfError("Splats have no field for your model to replace. Use another preset")
        if config.skip_empty is None:
            config = replace(config, skip_empty=config.field == "grid")
        kind = OwnSkippingMethod if config.skip_empty else OwnEvenMethod

    # With a budget in steps, every device trains the same model.
    sizes = kind.sizes(config, scene, 1.0 if config.steps else speed)
    chosen = {name: value for name, value in sizes.items() if getattr(config, name) is None}
    return kind(replace(config, **chosen), scene, module)
