"""How close a picture is to the truth.

Images are integers from 0 to 255, or floats from 0 to 1. These run on the host, in float64: a score
must not depend on an accelerator's rounding, nor need its memory.
"""

import numpy as np
from jaxtyping import ArrayLike, Bool, Float, Real, UInt8
from scipy.ndimage import gaussian_filter

from ...errors import NerfError

Image = Real[ArrayLike, "height width *channels"]
Mask = Bool[np.ndarray, "height width"]
Plane = Float[np.ndarray, "height width"]

# The settings of Wang et al. (2004), which NeRF papers use: an 11 x 11 Gaussian window.
RADIUS = 5
SIGMA = 1.5
K1 = 0.01
K2 = 0.03
STRAY = 2.0  # how far outside 0 to 1 a float may be


def to_8_bit(image: Float[ArrayLike, "*shape"]) -> UInt8[np.ndarray, "*shape"]:
    """Round to the nearest level. A bare cast would round down, and darken the picture."""
    return np.rint(np.clip(np.asarray(image), 0, 1) * 255).astype(np.uint8)


def comparable(a: Image, b: Image, mask: Mask | None) -> tuple[np.ndarray, np.ndarray, Mask]:
    """Both images as floats with a channel axis, and the pixels that count."""
    try:
        x, y = (np.asarray(image) for image in (a, b))
    except (TypeError, ValueError) as error:
        raise NerfError(f"Scores need two arrays, outside jit and grad: {error!s:.80}") from error
    if x.shape != y.shape or x.ndim not in (2, 3):
        raise NerfError(f"Expected two images of one shape, not {x.shape} and {y.shape}")
    used = np.ones(x.shape[:2], bool) if mask is None else np.asarray(mask, bool)
    if used.shape != x.shape[:2] or not used.any():
        raise NerfError(f"The mask must have shape {x.shape[:2]}, and leave a pixel to score")
    x, y = from_0_to_1(x, used), from_0_to_1(y, used)
    if max(x[used].min(), y[used].min()) < -0.5:
        raise NerfError("Both images go far below 0. For a range of -1 to 1, give (image + 1) / 2")
    return x, y, used


def from_0_to_1(image: np.ndarray, used: Mask) -> Float[np.ndarray, "height width channels"]:
    """Floats may stray a little, as a noisy picture does. On another scale, scores mean nothing."""
    values = np.atleast_3d(image.astype(float))
    low, high = values[used].min(), values[used].max()
    is_whole = image.dtype.kind in "iu"
    if (low < 0 or high > 255) if is_whole else max(-low, high - 1) > STRAY:
        raise NerfError(
            f"An image of {image.dtype} runs from {low:g} to {high:g}. Give integers from 0 to "
            "255, or floats from 0 to 1: divide it by the value that stands for white"
        )
    return values / 255 if is_whole else values


def psnr(image: Image, truth: Image, mask: Mask | None = None) -> float:
    """-10 log10(mean squared error), in decibels, over the pixels where `mask` is true."""
    x, y, used = comparable(image, truth, mask)
    with np.errstate(divide="ignore"):  # equal images score infinity
        return float(-10 * np.log10(np.mean((x - y)[used] ** 2)))


def ssim(image: Image, truth: Image, mask: Mask | None = None) -> float:
    """Structural similarity: 1 if every small window has the right mean, contrast and pattern.

    The mean is over channels, and over the windows that fit in the image. Pixels where `mask` is
    false have no weight in any window.
    """
    x, y, used = comparable(image, truth, mask)
    centers = np.zeros_like(used)
    centers[RADIUS:-RADIUS, RADIUS:-RADIUS] = used[RADIUS:-RADIUS, RADIUS:-RADIUS]
    if not centers.any():  # too small for a whole window, so make do with parts
        centers = used

    def window_sum(plane: Plane) -> Float[np.ndarray, "windows"]:
        weighted = np.where(used, plane, 0.0)
        return gaussian_filter(weighted, SIGMA, radius=RADIUS, mode="constant")[centers]

    weight = window_sum(np.ones(used.shape))

    scores = []
    for a, b in zip(np.moveaxis(x, -1, 0), np.moveaxis(y, -1, 0), strict=True):  # each channel
        mean_a = window_sum(a) / weight
        mean_b = window_sum(b) / weight
        variances = window_sum(a * a + b * b) / weight - mean_a**2 - mean_b**2
        covariance = window_sum(a * b) / weight - mean_a * mean_b
        brightness = (2 * mean_a * mean_b + K1**2) / (mean_a**2 + mean_b**2 + K1**2)
        scores.append(np.mean(brightness * (2 * covariance + K2**2) / (variances + K2**2)))
    return float(np.mean(scores))
