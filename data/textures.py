"""Textures painted from random numbers."""

from itertools import pairwise, product

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageColor, ImageDraw, ImageFont
from scipy.ndimage import gaussian_filter


def noise(rng: Generator, shape: tuple[int, int], blur: float | tuple[float, float]) -> np.ndarray:
    """Smooth noise with unit variance, whose blobs are about `blur` pixels wide."""
    values = gaussian_filter(rng.normal(size=shape), blur)
    return (values - values.mean()) / values.std()


def blend(dark: str, light: str, amount: np.ndarray) -> Image.Image:
    start, end = np.array(ImageColor.getrgb(dark)), np.array(ImageColor.getrgb(light))
    return Image.fromarray((start + (end - start) * amount.clip(0, 1)[..., None]).astype(np.uint8))


def wood(rng: Generator, dark: str, light: str, shape: tuple[int, int] = (512, 512)) -> Image.Image:
    """Growth rings that wander along the rows, with fine fibres between them."""
    rings = np.arange(shape[0])[:, None] / 2.6 + 2.5 * noise(rng, shape, (12, 60))
    return blend(dark, light, 0.6 + 0.25 * np.sin(rings) + 0.14 * noise(rng, shape, (0.8, 14)))


def speckle(rng: Generator, dark: str, light: str) -> Image.Image:
    shape = (512, 512)
    return blend(dark, light, 0.5 + 0.22 * noise(rng, shape, 2) + 0.12 * noise(rng, shape, 14))


def nameplate(text: str, width: int, height: int = 128) -> Image.Image:
    image = Image.new("RGB", (width, height), "#14284b")
    draw = ImageDraw.Draw(image)
    draw.rectangle((0, 0, width - 1, height - 1), outline="#ffd25e", width=9)
    font = ImageFont.load_default(0.72 * height)
    draw.text((width / 2, height / 2), text, "#fff3cf", font, anchor="mm", stroke_width=2)
    return image


def floorboards(rng: Generator, size: int = 1024, rows: int = 16) -> Image.Image:
    image = wood(rng, "#a9713c", "#e6bd84", (size, size))
    draw = ImageDraw.Draw(image, "RGBA")
    width = size // rows
    for y in range(0, size, width):
        joints = np.cumsum(rng.integers(140, 340, 10)) - 340
        for start, end in pairwise(joints):
            stain = (70, 35, 10, int(rng.integers(0, 90)))
            draw.rectangle((start, y, end, y + width), stain, outline="#5b3a1e")
    return image


def motif(rng: Generator, x: float, y: float, radius: float) -> list[tuple[float, float]]:
    """The outline of a star, a flower or a blob. No two match, so feature matching can't slip."""
    angle = np.linspace(0, 2 * np.pi, 60)
    lobes = rng.uniform(0.1, 0.45) * np.cos(rng.integers(2, 8) * angle + rng.uniform(0, 7))
    reach = radius * (1 + lobes + 0.15 * np.cos(angle + rng.uniform(0, 7)))
    return list(zip(x + reach * np.cos(angle), y + reach * np.sin(angle), strict=True))


def pattern(
    rng: Generator, size: tuple[int, int], ground: str, inks: list[str], spacing: int
) -> Image.Image:
    """Motifs scattered about `spacing` pixels apart, for wallpaper and cloth."""
    image = Image.new("RGB", size, ground)
    draw = ImageDraw.Draw(image)
    for centre in product(range(0, size[0], spacing), range(0, size[1], spacing)):
        x, y = centre + spacing * rng.uniform(0.2, 0.8, 2)
        radius = spacing * rng.uniform(0.15, 0.36)
        for scale, ink in zip((1, 0.4), rng.permutation(inks), strict=False):
            draw.polygon(motif(rng, x, y, scale * radius), str(ink))
    return image


def painting(rng: Generator, inks: list[str], size: int = 256) -> Image.Image:
    """A sun over hills, dotted with trees."""
    fade = np.tile(np.linspace(0, 1.6, size)[:, None], size)
    image = blend("#6db7e8", "#fff0cf", fade)
    draw = ImageDraw.Draw(image)
    draw.polygon(motif(rng, size * rng.uniform(0.2, 0.8), size * 0.2, size * 0.1), "#ffd23f")
    for level, ink in zip((0.45, 0.62, 0.8), rng.permutation(inks), strict=False):
        ridge = size * (level + 0.05 * noise(rng, (1, size), 22)[0])
        draw.polygon([(0, size), *enumerate(ridge), (size, size)], str(ink))
        for x in rng.integers(0, size, 4):
            y = ridge[x] + 10
            draw.polygon([(x - 9, y), (x + 9, y), (x, y - rng.uniform(25, 45))], "#1d4a38")
    return image
