"""Reads pictures into 8-bit RGBA, and shrinks them. Pixels stay as stored, whatever EXIF says."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

import numpy as np
from jaxtyping import Bool, Float, Shaped, UInt8
from PIL import Image
from scipy import sparse

from ..errors import NerfError
from . import limits

Size = tuple[int, int]  # width, height
DEPTH_STEPS_PER_UNIT = 10_000


@contextmanager
def opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as image:
            limits.check(path, image.width * image.height, limits.PIXELS_PER_IMAGE, "pixels")
            yield image
    except Image.DecompressionBombError as error:
        raise NerfError(
            f"{path} is over the limit of {limits.PIXELS_PER_IMAGE:,} pixels."
        ) from error
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        raise NerfError(f"Can't read the image {path}: {error}") from error


def image_size(path: Path) -> Size:
    """From the file's header alone, which is quick."""
    with opened(path) as image:
        return image.size


def eight_bit(image: Image.Image) -> Image.Image:
    """Pillow scales 16-bit colour down by itself, but would clip 16-bit grey."""
    if image.mode == "F":
        raise ValueError("its pixels are floating-point numbers; save it as an 8-bit PNG")
    if image.mode.startswith("I"):
        return Image.fromarray(np.rint(np.asarray(image) / 257).clip(0, 255).astype(np.uint8))
    return image


def read_image(path: Path) -> UInt8[np.ndarray, "height width 4"]:
    with opened(path) as image:
        return np.array(eight_bit(image).convert("RGBA"))


@lru_cache(maxsize=16)
def overlaps(new: int, old: int) -> sparse.csr_array:
    """Entry (i, j) is the share of new pixel i that old pixel j covers."""
    # In units of 1 / (new * old) of the side, both kinds of pixel start at whole numbers.
    cuts = np.union1d(np.arange(new + 1) * old, np.arange(old + 1) * new)
    shares = (np.diff(cuts) / old).astype(np.float32)
    return sparse.csr_array((shares, (cuts[:-1] // old, cuts[:-1] // new)), shape=(new, old))


def area_mean(plane: Shaped[np.ndarray, "h w"], size: Size) -> Float[np.ndarray, "height width"]:
    """Each new pixel is the mean of what lies under it, also when the sizes don't divide."""
    rows = overlaps(size[1], plane.shape[0]) @ plane.astype(np.float32, copy=False)
    return (overlaps(size[0], plane.shape[1]) @ rows.T).T


def shrink(image: UInt8[np.ndarray, "h w 4"], size: Size) -> UInt8[np.ndarray, "height width 4"]:
    """Colours are weighted by alpha, or the colour of invisible pixels would bleed into edges."""
    if image.shape[1::-1] == size:
        return image
    alpha = image[..., 3].astype(np.float32)
    coverage = area_mean(alpha, size)
    divisor = np.maximum(coverage, 1e-9)
    colors = [area_mean(image[..., channel] * alpha, size) / divisor for channel in range(3)]
    return np.ascontiguousarray(np.rint(np.stack([*colors, coverage], axis=-1)), np.uint8)


def same_shape(a: Size, b: Size) -> bool:
    """Whether one size is the other scaled, give or take rounding."""
    (width, height), (full_width, full_height) = sorted([a, b])
    return abs(width * full_height - height * full_width) < full_width + full_height


def read_mask(path: Path, size: Size, *, white_is_used: bool) -> Bool[np.ndarray, "height width"]:
    """The pixels to use. A shrunken pixel is used only if all that lies under it is."""
    image = read_image(path)
    if not same_shape(size, (image.shape[1], image.shape[0])):
        raise NerfError(f"The mask {path} has another shape than its image.")
    brightness = image[..., :3].max(axis=-1) * (image[..., 3] > 127)
    # Half of the brightest value suits masks of 0 and 1, and the ringing of JPEG too.
    white = brightness > brightness.max() / 2
    return area_mean(white != white_is_used, size) == 0


def read_depth(path: Path, size: Size) -> Float[np.ndarray, "height width"]:
    """True depth, as data/README.md describes it. Rays that meet nothing stay out of the mean."""
    with opened(path) as image:
        depth = np.asarray(image.convert("F")) / DEPTH_STEPS_PER_UNIT
    hits = area_mean(depth > 0, size)
    return np.where(hits > 0.5, area_mean(depth, size) / np.maximum(hits, 0.5), 0)
