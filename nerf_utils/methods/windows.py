"""A window: rows and columns of one camera's pixels, for a method that draws them all together.

In a picture they are neighbours. In training they are spread over the whole view, so that a step
costs the same however large the photos are, and every part of the scene gets a gradient.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from ..core.cameras import Camera
from ..core.lenses import Lens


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

    def pixels(self) -> Int[Array, "rows columns 2"]:
        """The x and y of each. Some may lie past the picture's end."""
        index = jnp.stack(jnp.meshgrid(*map(jnp.arange, self.shape)), axis=-1)
        return ((index + self.first + self.phase) * self.spacing).astype(int)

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


def window_columns(cameras: Sequence[Camera], pixels: int) -> int:
    """Of a training window with so many pixels, which has the shape of a typical view."""
    aspect = np.median([camera.width / camera.height for camera in cameras])
    return int(np.clip(round(np.sqrt(pixels * aspect)), 1, pixels))
