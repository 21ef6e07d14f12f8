"""How far a picture is from its photo: the squared error, and the two terms of equation 7 of 3DGS.

The paper slides SSIM's window over the picture. Here the windows are squares side by side, so that
none reaches from one strip into the next, and chunks and devices don't change the loss.
"""

import jax.numpy as jnp
from jaxtyping import Array, Float

from ..tracing import expose
from ..windows import STRIP

C1 = 0.01**2  # as in Wang et al. (2004)
C2 = 0.03**2
LEAST_DEPTH = 1e-3  # added to each, since a pixel that shows nothing has a depth of 0

Color = Float[Array, "3"]
Image = Float[Array, "3 rows columns"]
Plane = Float[Array, "rows columns"]


def square_means(image: Image) -> Image:
    """At each pixel, the mean over its square."""
    _, rows, columns = image.shape
    squares = image.reshape(-1, rows // STRIP, STRIP, columns // STRIP, STRIP)
    means = squares.mean(axis=(2, 4), keepdims=True)
    return jnp.broadcast_to(means, squares.shape).reshape(image.shape)


def ssim(x: Image, y: Image) -> Image:
    mean_x = square_means(x)
    mean_y = square_means(y)
    variances = square_means(x * x + y * y) - mean_x**2 - mean_y**2
    covariance = square_means(x * y) - mean_x * mean_y
    brightness = (2 * mean_x * mean_y + C1) / (mean_x**2 + mean_y**2 + C1)
    return brightness * (2 * covariance + C2) / (variances + C2)


def compare(
    rgb: Image, opacity: Plane, gain: Color, behind: Color, target: Image, counts: Plane
) -> Float[Array, "strips 4"]:
    """For each strip, the sums of the three losses and of `counts`, which is 1 or 0."""
    rgb = expose(rgb, opacity, gain[:, None, None], target)
    # A pixel that doesn't count is black in both, so that whatever a mask hides has no effect.
    x = counts * (rgb + (1 - opacity) * behind[:, None, None])
    y = counts * target
    losses = (x - y) ** 2, jnp.abs(x - y), counts * (1 - ssim(x, y))
    planes = jnp.stack([*(loss.mean(axis=0) for loss in losses), counts], axis=-1)
    return planes.reshape(len(counts) // STRIP, -1, 4).sum(axis=1)


def roughness(depth: Plane, photo: Plane, counts: Plane) -> Float[Array, "strips"]:
    """For each strip, how much the depths within a square differ, where the photo is plain.

    A plain wall looks the same at any depth, so colour alone leaves it a fog of several layers.
    """
    depth, photo = depth[None] + LEAST_DEPTH, counts * photo[None]
    plainness = C2 / (square_means(photo**2) - square_means(photo) ** 2 + C2)
    loss = counts * plainness * jnp.abs(depth / square_means(depth) - 1)
    return loss.reshape(len(counts) // STRIP, -1).sum(axis=1)
