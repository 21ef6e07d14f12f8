"""From settings to a method."""

import flax.linen as nn
import jax.numpy as jnp

from ..fast.method import GridMethod
from ..model import NerfMLP
from ..scenes.scene import Bounds
from ..training.config import EVEN_SAMPLES, Config
from .hierarchical import HierarchicalMethod, PaperMLP
from .method import Method
from .uniform import UniformMethod


def make_method(config: Config, bounds: Bounds, model: nn.Module | None = None) -> Method:
    """A learner's own `model` takes the place of the preset's, and is sampled evenly."""
    sizes, dtype = (config.depth, config.width, config.octaves), jnp.dtype(config.precision)
    samples = config.samples or EVEN_SAMPLES
    if model is not None:
        return UniformMethod(model, bounds, samples)
    if config.field == "mlp":
        return UniformMethod(NerfMLP(*sizes, config.output_init, dtype), bounds, samples)
    if config.field == "nerf":
        network = PaperMLP(*sizes, dtype)
        return HierarchicalMethod(network, bounds, samples, config.fine_samples)
    return GridMethod(config, bounds)
