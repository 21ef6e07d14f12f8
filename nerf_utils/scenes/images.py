"""Reads pictures into 8-bit RGBA, and shrinks them. Pixels stay as stored, whatever EXIF says."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

import numpy as np
from jaxtyping import Bool, Float, Shaped, UInt8
from PIL import Image
from scipy import sparse

from ..errors import NerfError
from . import limits

Size = tuple[int, int]  # width, height
DEPTH_STEPS_PER_UNIT = 10_000
STRIP = 2**21  # pixels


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


@lru_cache(maxsize=16)
def overlaps(new: int, old: int) -> sparse.csr_array:
    """Entry (i, j) is the share of new pixel i that old pixel j covers."""
    # In units of 1 / (new * old) of the side, both kinds of pixel start at whole numbers.
    cuts = np.union1d(np.arange(new + 1) * old, np.arange(old + 1) * new)
    shares = (np.diff(cuts) / old).astype(np.float32)
    return sparse.csr_array((shares, (cuts[:-1] // old, cuts[:-1] // new)), shape=(new, old))


def area_mean(plane: Shaped[np.ndarray, "h w"], size: Size) -> Float[np.ndarray, "height width"]:
    """Each new pixel is the mean of what lies under it, also when the sizes don't divide."""
    return in_strips(Image.fromarray(plane.astype(np.float32)), size, lambda s: [np.asarray(s)])[
        ..., 0
    ]


def in_strips(
    image: Image.Image, size: Size, planes_of: Callable[[Image.Image], Iterable[np.ndarray]]
) -> Float[np.ndarray, "height width planes"]:
    """`area_mean` of some planes of an image, a strip at a time, since a photo may be huge."""
    down, across = overlaps(size[1], image.height), overlaps(size[0], image.width)
    rows, parts = max(STRIP * size[1] // (image.width * image.height), 1), []
    for shares in (down[top : top + rows] for top in range(0, size[1], rows)):
        first, end = shares.indices.min(), shares.indices.max() + 1
        planes = planes_of(image.crop((0, first, image.width, end)))
        shares = shares[:, first:end]
        shrunk = [shares @ plane.astype(np.float32, copy=False) for plane in planes]
        parts.append(np.stack([(across @ plane.T).T for plane in shrunk], axis=-1))
    return np.concatenate(parts)


def rgba(image: Image.Image) -> UInt8[np.ndarray, "height width 4"]:
    return np.array(eight_bit(image).convert("RGBA"))


def read_image(source: Path | np.ndarray, size: Size) -> UInt8[np.ndarray, "height width 4"]:
    """Colours are weighted by alpha, or the colour of invisible pixels would bleed into edges."""

    def weighted(strip: Image.Image) -> Iterator[Float[np.ndarray, "h w"]]:
        pixels = rgba(strip)
        alpha = pixels[..., 3].astype(np.float32)
        yield from (pixels[..., channel] * alpha for channel in range(3))
        yield alpha

    with opened(source) if isinstance(source, Path) else Image.fromarray(source) as image:
        if image.size == size:
            return rgba(image)
        means = in_strips(image, size, weighted)
    means[..., :3] /= np.maximum(means[..., 3:], 1e-9)
    return np.rint(means, out=means).astype(np.uint8)


def same_shape(a: Size, b: Size) -> bool:
    """Whether one size is the other scaled, give or take rounding."""
    (width, height), (full_width, full_height) = sorted([a, b])
    return abs(width * full_height - height * full_width) < full_width + full_height


def read_mask(path: Path, size: Size, *, white_is_used: bool) -> Bool[np.ndarray, "height width"]:
    """The pixels to use. A shrunken pixel is used only if all that lies under it is."""

    def brightness(strip: Image.Image) -> UInt8[np.ndarray, "h w"]:
        pixels = rgba(strip)
        return pixels[..., :3].max(axis=-1) * (pixels[..., 3] > 127)

    with opened(path) as image:
        if not same_shape(size, image.size):
            raise NerfError(f"The mask {path} has another shape than its image.")
        rows = max(STRIP // image.width, 1)
        cuts = pairwise([*range(0, image.height, rows), image.height])
        strips = (image.crop((0, top, image.width, end)) for top, end in cuts)
        # Half of the brightest value suits masks of 0 and 1, and the ringing of JPEG too.
        middle = max(brightness(strip).max() for strip in strips) / 2
        hidden = in_strips(image, size, lambda s: [(brightness(s) > middle) != white_is_used])
    return hidden[..., 0] == 0


def read_depth(path: Path, size: Size) -> Float[np.ndarray, "height width"]:
    """True depth, as data/README.md describes it. Rays that meet nothing stay out of the mean."""

    def planes(strip: Image.Image) -> list[np.ndarray]:
        depth = np.asarray(strip.convert("F")) / DEPTH_STEPS_PER_UNIT
        return [depth, depth > 0]

    with opened(path) as image:
        depth, hits = np.moveaxis(in_strips(image, size, planes), -1, 0)
    return np.where(hits > 0.5, depth / np.maximum(hits, 0.5), 0)
