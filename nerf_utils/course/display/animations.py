"""Pictures, still or moving, as HTML. An animated picture plays without a kernel or a script."""

import base64
import html
import io
from collections.abc import Sequence

import numpy as np
from jaxtyping import ArrayLike, Float
from PIL import Image

from ...results.scores.metrics import to_8_bit

Frame = Float[ArrayLike, "height width 3"] | Image.Image
Durations = int | list[int]  # one for all the frames, or one for each
QUALITY = 72


def as_image(frame: Frame) -> Image.Image:
    if isinstance(frame, Image.Image):
        return frame
    return Image.fromarray(to_8_bit(np.nan_to_num(np.asarray(frame))))


def enlarged(frame: Frame, height: int) -> Image.Image:
    """WebP stores colour at half the size, which smears a small picture that is shown large."""
    image = as_image(frame)
    factor = max(height // image.height, 1)
    return image.resize((factor * image.width, factor * image.height), Image.Resampling.LANCZOS)


def encoded(frames: Sequence[Frame], milliseconds: Durations, kind: str = "webp") -> bytes:
    """An animation that loops, or a still picture if there is one frame."""
    first, *rest = map(as_image, frames)
    file = io.BytesIO()
    timing = {"save_all": True, "append_images": rest, "duration": milliseconds, "loop": 0}
    first.save(file, kind, quality=QUALITY, **(timing if rest else {}))
    return file.getvalue()


def data_url(frames: Sequence[Frame], milliseconds: Durations = 100, height: int = 0) -> str:
    """The frames as a URL that holds the picture itself, shrunk to `height` if that is given."""
    images = [as_image(frame).copy() for frame in frames]
    for image in images:
        image.thumbnail((image.width, height or image.height), Image.Resampling.LANCZOS)
    return "data:image/webp;base64," + base64.b64encode(encoded(images, milliseconds)).decode()


def picture_tag(url: str, height: int, text: str = "") -> str:
    look = f"height: {height}px; width: auto; max-width: none; margin: 0"
    return f'<img src="{html.escape(url)}" alt="{html.escape(text)}" style="{look}">'


def panel(url: str | None, height: int, *lines: str) -> str:
    """A picture with lines of text under it. Panels flow side by side."""
    picture = picture_tag(url, height, lines[0]) if url else ""
    text = "<br>".join(map(html.escape, lines))
    look = "display: inline-block; vertical-align: top; text-align: center; margin: 0 12px 8px 0"
    return f'<div style="{look}">{picture}<div>{text}</div></div>'
