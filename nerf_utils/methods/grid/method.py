"""The grid field, as training and rendering see it. Its `trace` is in skipping/method.py."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from ...scenes.geometry.spaces import Coordinates
from ...scenes.scene import SceneRecord
from ...settings.config import Config
from ..base import Variables
from ..skipping.method import Query, SkippingMethod
from .factors import AXES, magnify, total_variation
from .field import GridField, first_params

# Photos have no outline to say where space is empty, so their shape needs more channels.
FOR_OBJECTS = {"density_rank": 8, "color_rank": 16}
FOR_CAPTURES = {"density_rank": 16, "color_rank": 8}


class GridMethod(SkippingMethod):
    reads = (
        *SkippingMethod.reads,
        *("field", "depth", "width", "octaves", "precision"),
        *("density_rank", "color_rank", "smoothness"),
    )
    shader = "grid"

    def __init__(self, *given: Any) -> None:
        super().__init__(*given)
        config = self.config
        self.model = GridField(
            shape=self.lattice.shape,
            cell=self.lattice.stride,
            density_rank=config.density_rank or 0,
            color_rank=config.color_rank or 0,
            depth=config.depth,
            width=config.width,
            octaves=config.octaves,
            dtype=jnp.dtype(config.precision),
        )
        self.loss_weights["total_variation"] = config.smoothness or 0.0

    @classmethod
    def sizes(cls, config: Config, scene: SceneRecord, speed: float) -> dict[str, Any]:
        space = scene.bounds
        own = FOR_CAPTURES if space.has_surroundings else FOR_OBJECTS
        return super().sizes(config, scene, speed) | own | {"smoothness": space.smoothness}

    def first_variables(self, key: PRNGKeyArray) -> Variables:
        return {"params": first_params(self.model, key)}

    def bound(self, variables: Variables) -> GridField:
        return self.model.bind({k: variables[k] for k in ("params", "constants") if k in variables})

    def query(
        self, variables: Variables, point: Coordinates, directions: Array, **_: Array
    ) -> Query:
        features = self.bound(variables).grid(self.lattice.cells(point, variables["zoom"]))
        return Query(self.bound(variables).density_of(features), features)

    def density(
        self, variables: Variables, point: Coordinates, directions: Array, **_: Array
    ) -> Array:
        return self.bound(variables).density(self.lattice.cells(point, variables["zoom"]))

    def shade(self, variables: Variables, features: list[Array], directions: Array) -> Array:
        return self.bound(variables).shade(features, directions)

    def parameter_losses(self, params: PyTree) -> dict[str, Float[Array, ""]]:
        planes = [total_variation(params["grid"][f"plane_{axis}"]) for axis in AXES]
        return {"total_variation": jnp.stack(planes).sum()}

    def bake(self, variables: Variables) -> Variables:
        params = {"params": variables["params"]}
        return variables | dict(self.model.apply(params, method="bake", mutable="constants")[1])

    def magnified(self, variables: Variables, factor: Array) -> Variables:
        params = variables["params"]
        grid = {}
        for name, axes in AXES.items():
            along, rows, columns = (self.lattice.shape[axis] for axis in axes)
            for part, shape in ((f"line_{name}", (along,)), (f"plane_{name}", (rows, columns))):
                grid[part] = magnify(params["grid"][part], factor, shape)
        return variables | {"params": params | {"grid": grid}}
