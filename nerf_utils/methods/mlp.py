"""The plain method: the MLP of core/model.py, sampled evenly along every ray."""

import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from ..core.model import NerfMLP
from ..core.rendering import Field
from .base import Method, Variables
from .tracing import contracted


class MlpMethod(Method):
    reads = ("field", "depth", "width", "octaves", "precision", "output_init")

    @property
    def model(self) -> NerfMLP:
        config = self.config
        dtype = jnp.dtype(config.precision)
        return NerfMLP(config.depth, config.width, config.octaves, config.output_init, dtype)

    def init(self, key: PRNGKeyArray) -> Variables:
        point = jnp.zeros((1, 3))
        return dict(self.model.init(key, point, point))

    def field(self, variables: Variables) -> Field:
        return contracted(self.space, self.model.bind(variables))
