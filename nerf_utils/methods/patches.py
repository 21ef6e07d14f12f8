"""A patch: rows and columns of one camera's pixels, for a method that draws them all together.

In a picture they are neighbours. In training they are spread over the whole view, so that a step
costs the same however large the photos are, and every part of the scene gets a gradient.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from ..cameras import Camera
from ..lenses import Lens


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Patch:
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


@dataclass(frozen=True, eq=False)
class SparseCamera(Camera):
    """Each of its pixels is one from the middle of so many, squared, of a real picture."""

    spacing: int = 1


def window_of(camera: Camera, first: tuple[int, int], shape: tuple[int, int]) -> Patch:
    """Some neighbouring pixels of a camera in the unit frame."""
    spacing = camera.spacing if isinstance(camera, SparseCamera) else 1
    # A splat is never narrower than a real pixel, so the patch is of the real picture.
    center = (np.array(camera.center) - 0.5) * spacing + spacing // 2 + 0.5
    numbers = camera.world_from_camera, np.multiply(camera.focal, spacing), center
    size = np.multiply([camera.width, camera.height], spacing)
    phase = (spacing // 2 + 0.5) / spacing
    arrays = [np.asarray(array, np.float32) for array in (*numbers, [phase] * 2, [spacing] * 2)]
    parts: list = [*arrays[:3], camera.lens, size, np.array(first), *arrays[3:], shape]
    return Patch(*parts)


def patch_columns(cameras: Sequence[Camera], pixels: int) -> int:
    """Of a training patch with so many pixels, which has the shape of a typical view."""
    aspect = np.median([camera.width / camera.height for camera in cameras])
    return int(np.clip(round(np.sqrt(pixels * aspect)), 1, pixels))
