"""The grid field, as training and rendering see it."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from ...scenes.scene import SceneRecord
from ...scenes.space import Coordinates
from ...settings.config import Config
from ..base import PyTree, Variables
from ..skipping.method import SkippingMethod
from .bricks import pack_bricks
from .factors import AXES, magnify, total_variation
from .field import GridField, first_params
from .textures import pack_field

# Photos have no outline to say where space is empty, so their shape needs more channels.
FOR_OBJECTS = {"density_rank": 8, "color_rank": 16}
FOR_CAPTURES = {"density_rank": 16, "color_rank": 8}


class GridMethod(SkippingMethod):
    reads = (*SkippingMethod.reads, *FOR_OBJECTS, "field", "depth", "width", "octaves", "precision")
    reads += ("smoothness",)

    def __init__(self, *given: Any) -> None:
        super().__init__(*given)
        c = self.config
        grid = self.lattice.shape, self.lattice.stride, c.density_rank or 0, c.color_rank or 0
        self.model = GridField(*grid, c.depth, c.width, c.octaves, jnp.dtype(c.precision))
        self.loss_weights["total_variation"] = c.smoothness or 0.0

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
        self, variables: Variables, point: Coordinates, directions: Array
    ) -> tuple[Array, list[Array]]:
        features = self.bound(variables).grid(self.lattice.cells(point, variables["zoom"]))
        return self.bound(variables).density_of(features), features

    def density(self, variables: Variables, point: Coordinates, directions: Array) -> Array:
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
        params, grid = variables["params"], {}
        for name, axes in AXES.items():
            along, rows, columns = (self.lattice.shape[axis] for axis in axes)
            for part, shape in ((f"line_{name}", (along,)), (f"plane_{name}", (rows, columns))):
                grid[part] = magnify(params["grid"][part], factor, shape)
        return variables | {"params": params | {"grid": grid}}

    def viewer_data(self, variables: Variables, room: float) -> dict[str, Any]:
        pack = pack_field if self.space.crop is None else pack_bricks
        return pack(self.model, self.lattice, variables, room)
