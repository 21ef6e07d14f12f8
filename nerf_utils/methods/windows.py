"""A window: rows and columns of one camera's pixels, for a method that draws them all together.

In a picture they are neighbours. In training they may be fewer than the photo has. Then they are
spread over all of it, so that every part of the scene gets a gradient.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from ..core.cameras import Camera
from ..core.lenses import Lens
from ..core.rendering import Rendered
from .base import Method

STRIP = 8  # rows of a window that no chunk or device splits, so that a loss can compare them


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Window:
    """Its column j is the picture's floor((j + first + phase) * spacing). Rows go alike."""

    world_from_camera: Float[Array, "rows 4"]  # in the unit frame
    focal: Float[Array, "2"]
    center: Float[Array, "2"]
    lens: Lens | None
    size: Int[Array, "2"]  # of the whole picture
    first: Int[Array, "2"]
    phase: Float[Array, "2"]  # between 0 and 1
    spacing: Float[Array, "2"]
    shape: tuple[int, int] = field(metadata={"static": True})  # columns and rows

    def along(self, axis: int) -> Int[Array, "pixels"]:
        """The x of each column (axis 0), or the y of each row. Some may lie past the picture."""
        index = jnp.arange(self.shape[axis]) + self.first[axis]
        return ((index + self.phase[axis]) * self.spacing[axis]).astype(int)

    def first_from(self, position: Float[Array, "n"], axis: int) -> Int[Array, "n"]:
        """The first column (axis 0) or row (axis 1) whose pixels' centres are at or past there."""
        index = jnp.ceil(jnp.ceil(position - 0.5) / self.spacing[axis] - self.phase[axis])
        return index.clip(-(2**30), 2**30).astype(int) - self.first[axis]


def window_of(camera: Camera, first: tuple[int, int], shape: tuple[int, int]) -> Window:
    """Some neighbouring pixels of a camera in the unit frame."""
    return Window(
        world_from_camera=jnp.asarray(camera.world_from_camera, jnp.float32),
        focal=jnp.asarray(camera.focal, jnp.float32),
        center=jnp.asarray(camera.center, jnp.float32),
        lens=camera.lens,
        size=jnp.array([camera.width, camera.height]),
        first=jnp.array(first),
        phase=jnp.full(2, 0.5),
        spacing=jnp.ones(2),
        shape=shape,
    )


class WindowMethod(Method):
    """Its `trace` gets a `Window`, and gives back its pixels row by row."""

    rasterizes = True

    def __init__(self, *given: Any) -> None:
        super().__init__(*given)
        # A step's window has the shape of a typical view, in whole patches.
        rays = self.config.rays_per_step or 1
        side = self.config.patch or 1
        aspect = np.median([camera.width / camera.height for camera in self.scene.cameras])
        columns = max(min(round(np.sqrt(rays * aspect)), rays) // side, 1) * side
        self.window = columns, math.ceil(rays / columns / side) * side
        self.block = self.padded(columns)
        # Once the air around an object is clear, its own background gives it better edges.
        self.random_until = math.inf if self.space.has_surroundings else 0.5

    def padded(self, columns: int) -> int:
        """A row that fills whole vectors and patches. The columns that are added don't count."""
        return columns + -columns % math.lcm(16, self.config.patch or 1)

    @property
    def group(self) -> int:
        return self.block * math.lcm(STRIP, self.config.patch or 1)

    @abstractmethod
    def compare(
        self,
        seen: Rendered,  # as a picture, with the channels first
        gain: Float[Array, "3"],  # the photo's exposure
        behind: Float[Array, "3"],
        target: Float[Array, "3 rows columns"],
        counts: Bool[Array, "rows columns"],
        pixels: int,  # of the whole window, of which these may be a part
    ) -> tuple[Float[Array, "strips"], dict[str, Float[Array, "strips"]]]:
        """For each strip: how many of its pixels count, and the sum of each loss over those."""
