"""Reads pictures into 8-bit RGBA, and shrinks them. Pixels stay as stored, whatever EXIF says."""

import io
import struct
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, lru_cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Shaped, UInt8
from PIL import ExifTags, Image, ImageChops, ImageCms
from scipy import sparse

from ...errors import NerfError, import_extra
from . import limits
from .files import HEIC_SUFFIXES
from .unreadable import lfs_message

Size = tuple[int, int]  # width, height
DEPTH_STEPS_PER_UNIT = 10_000
STRIP = 2**21  # the pixels that are held as floats at a time
TURNS = {3: 2, 4: 2, 5: 3, 6: 3, 7: 1, 8: 1}  # for each EXIF orientation


class Header(NamedTuple):
    size: Size
    turns: int = 0  # the right angles, anticlockwise, that would set the picture upright
    profile: bytes | None = None  # of its colours


@cache
def register_heic() -> None:
    import_extra("pillow_heif", "pillow-heif", "Reading HEIC photos").register_heif_opener()


@contextmanager
def opened(path: Path) -> Iterator[Image.Image]:
    if path.suffix.lower() in HEIC_SUFFIXES:
        register_heic()
    try:
        with Image.open(path) as image:
            limits.check(path, image.width * image.height, limits.PIXELS_PER_IMAGE, "pixels")
            yield image
    except Image.DecompressionBombError as error:
        raise NerfError(f"{path} has more than {limits.PIXELS_PER_IMAGE:,} pixels.") from error
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError) as error:
        raise NerfError(f"Can't read the image {path}: {lfs_message(path) or error}") from error


def image_size(path: Path) -> Size:
    """From the file's header alone, which is quick."""
    with opened(path) as image:
        return image.size


def heic_turns(image: Image.Image, size: Size) -> int:
    """The turns by which the HEIC decoder set a picture upright, if `size` is for it as stored."""
    turns = TURNS.get(image.info.get("original_orientation", 1), 0)
    return turns if turns % 2 and not same_shape(image.size, size) else 0


def read_header(source: Path | np.ndarray, calibrated: Size) -> Header:
    """A picture may have been resized since its camera was calibrated, but not reshaped."""
    if not isinstance(source, Path):
        return Header(calibrated)
    with opened(source) as image:
        turns = heic_turns(image, calibrated)
        size = image.size[::-1] if turns else image.size
        header = Header(size, turns or exif_turns(image), image.info.get("icc_profile"))
    if same_shape(size, calibrated):
        return header
    cause = "Was it cropped, or is it from another camera?"
    if same_shape(size[::-1], calibrated):
        cause = (
            "One of them was turned by the EXIF orientation. Cameras must describe the pixels "
            "as stored: save the images the way the cameras see them."
        )
    raise NerfError(
        f"{source} is {size[0]} x {size[1]}, but its camera is "
        f"{calibrated[0]} x {calibrated[1]}. {cause}"
    )


def exif_turns(image: Image.Image) -> int:
    if image.format != "TIFF":  # which Pillow itself sets upright
        with suppress(OSError, SyntaxError, struct.error, TypeError, ValueError):  # damaged EXIF
            exif = Image.Image.getexif(image)  # PNG's own method would decode the pixels
            return TURNS.get(exif.get(ExifTags.Base.Orientation, 1), 0)
    return 0


@lru_cache(maxsize=16)
def to_srgb(profile: bytes) -> ImageCms.ImageCmsTransform | None:
    """None for a profile that is damaged, or not of red, green and blue."""
    if len(profile) <= limits.PROFILE_BYTES:
        with suppress(ImageCms.PyCMSError):
            srgb = ImageCms.createProfile("sRGB")
            return ImageCms.buildTransform(io.BytesIO(profile), srgb, "RGBA", "RGBA")
    return None


def is_unusable(profile: bytes | None) -> bool:
    """A grey picture's profile has no colours to correct, so nothing is lost without it."""
    return bool(profile and profile[16:20] != b"GRAY" and not to_srgb(profile))


def in_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """An RGBA picture in the colours of sRGB. Phones use Display P3, which reads as dull."""
    if not profile or not (transform := to_srgb(profile)):
        return image
    converted = transform.apply(image)
    # Profiles of sRGB itself differ a little, and converting between them would only add rounding.
    change = np.asarray(ImageChops.difference(converted, image)).max()
    return converted if change > 1 else image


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
    height, width = plane.shape
    return overlaps(size[1], height) @ plane.astype(np.float32) @ overlaps(size[0], width).T


def in_strips(
    image: Image.Image, size: Size, planes_of: Callable[[Image.Image], Iterable[np.ndarray]]
) -> Float[np.ndarray, "height width planes"]:
    """`area_mean` of some planes of an image, a strip at a time, since a photo may be huge."""
    down = overlaps(size[1], image.height)
    across = overlaps(size[0], image.width)
    rows = max(STRIP * size[1] // (image.width * image.height), 1)
    parts = []
    for shares in (down[top : top + rows] for top in range(0, size[1], rows)):
        first = shares.indices.min()
        end = shares.indices.max() + 1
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
        turns = heic_turns(image, size)
        whole = image.rotate(-90 * turns, expand=True) if turns else image
        if whole.size == size:
            return rgba(whole)
        means = in_strips(whole, size, weighted)
    means[..., :3] /= np.maximum(means[..., 3:], 1e-9)
    return np.rint(means, out=means).astype(np.uint8)


def same_shape(a: Size, b: Size) -> bool:
    """Whether one size is the other scaled, give or take rounding."""
    (width, height), (full_width, full_height) = sorted([a, b])
    return abs(width * full_height - height * full_width) < full_width + full_height


def read_mask(path: Path, size: Size, white_is_used: bool) -> Bool[np.ndarray, "height width"]:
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
