"""What can be exported, and with which options. The command line is derived from this.

This file imports no JAX, so that `nerf-utils export --help` is instant.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from ..errors import NerfError
from ..settings.config import convert_and_check, setting
from ..settings.values import as_list, convert

OnFrame = Callable[[int, int], None]  # is told how many pictures are done, and of how many
Box = tuple[float, ...] | Literal["subject"] | None
LARGEST = 8192  # pixels, along a frame's side


def as_box(given: Any) -> Box:
    if given is None or str(given).lower() in ("none", "null"):
        return None
    parts = as_list("box", given)
    if [str(part).lower() for part in parts] == ["subject"]:
        return "subject"
    box = convert("box", parts, tuple[float, ...]) if len(parts) == 6 else None
    if box is None or any(box[i] >= box[i + 3] for i in range(3)):
        raise NerfError(
            f"box must be the lowest x, y and z, and then the highest, or subject, not {parts}"
        )
    return box


def as_background(given: Any) -> str | None:
    """A colour as "#rrggbb", or "transparent"."""
    from matplotlib.colors import is_color_like, to_hex, to_rgba

    if given is None:
        return None
    if str(given).lower() == "transparent":
        return "transparent"
    if not is_color_like(given) or to_rgba(given)[3] < 1:
        raise NerfError(
            f"background must be a colour such as white or '#ffcc00', or transparent, not {given!r}"
        )
    return to_hex(given)


@dataclass(frozen=True)
class Options:
    """Every kind of export has a box and a time."""

    suffixes: ClassVar[tuple[str, ...]]
    box: Box = setting(None, "Crop to the lowest x y z and the highest x y z, or to: subject.")
    time: float | None = setting(None, "The one moment to show, of a model that moves.")

    @classmethod
    def endings(cls) -> str:
        """What its file's name may end in, for a message."""
        files = f"{', '.join(cls.suffixes[:-1])} or {cls.suffixes[-1]}"
        return f"{files}, or a folder for frames" if cls is Video else files

    def __post_init__(self) -> None:
        convert_and_check(self, box=as_box, background=as_background)


@dataclass(frozen=True)
class Frames(Options):
    width: int | None = setting(None, "In pixels.", at_least=1, at_most=LARGEST)
    height: int | None = setting(None, "Given one, the other follows.", at_least=1, at_most=LARGEST)
    background: str | None = setting(None, "A colour such as white or '#ffcc00', or transparent.")

    @property
    def is_transparent(self) -> bool:
        return self.background == "transparent"


@dataclass(frozen=True)
class Video(Frames):
    """A loop that suits the capture, or your own path."""

    suffixes: ClassVar = (".mp4", ".webm", ".gif")
    frames: int = setting(100, "How many to render.", at_least=1, at_most=99_999)
    fps: float = setting(25.0, "Frames a second.", at_least=0.1, at_most=240)
    depth: bool = setting(False, "Show depth in place of colour.")
    cameras: str | None = setting(None, "A file of cameras, such as transforms.json: a frame each.")
    arrays: bool = setting(False, "With a folder as --out, also save raw depth and normals.")


@dataclass(frozen=True)
class Mesh(Options):
    """A coloured surface, in the scene's own frame and units."""

    suffixes: ClassVar = (".glb", ".ply")
    resolution: int | None = setting(None, "Cells along the longest side.", at_least=8, at_most=768)
    threshold: float | None = setting(None, "The surface's density, per unit of length.", above=0)


@dataclass(frozen=True)
class Splats(Options):
    """The Gaussians of a run of splats, for any splat viewer. An .spz is far smaller."""

    suffixes: ClassVar = (".ply", ".spz")
    frame: Literal["upright", "scene"] = setting(
        "upright", "upright: as viewers expect, about the subject. scene: the scene's own."
    )


@dataclass(frozen=True)
class Html(Frames):
    """A viewer in one file. Frames, width and height are those of its fallback, a turntable."""

    suffixes: ClassVar = (".html", ".htm")
    frames: int = setting(24, "How many to render.", at_least=1, at_most=360)


KINDS: dict[str, type[Video | Mesh | Html | Splats]] = {
    "video": Video,
    "mesh": Mesh,
    "html": Html,
    "splats": Splats,
}
