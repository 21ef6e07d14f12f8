"""What can be exported, and with which options. The command line is derived from this.

This file imports no JAX, so that `nerf-utils export --help` is instant.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

from ..errors import NerfError
from ..settings.config import convert_and_check, setting

OnFrame = Callable[[int, int], None]  # is told how many pictures are done, and of how many
Box = tuple[float, ...] | None
LARGEST = 8192  # pixels, along a frame's side


@dataclass(frozen=True)
class Options:
    """Every kind of export has a box and a time."""

    suffixes: ClassVar[tuple[str, ...]]
    box: Box = setting(None, "Crop to the lowest x y z and the highest x y z.")
    time: float | None = setting(None, "The one moment to show, of a model that moves.")

    @classmethod
    def endings(cls) -> str:
        """What its file's name may end in, for a message."""
        files = " or ".join(cls.suffixes)
        return f"{files}, or a folder for frames" if cls is Video else files

    def __post_init__(self) -> None:
        convert_and_check(self)
        box = self.box
        if box is not None and (len(box) != 6 or any(box[i] >= box[i + 3] for i in range(3))):
            raise NerfError(f"box must be the lowest x, y and z, and then the highest, not {box}")


@dataclass(frozen=True)
class Frames(Options):
    width: int | None = setting(None, "In pixels.", at_least=1, at_most=LARGEST)
    height: int | None = setting(None, "Given one, the other follows.", at_least=1, at_most=LARGEST)


@dataclass(frozen=True)
class Video(Frames):
    """A loop that suits the capture, or your own path."""

    suffixes: ClassVar = (".mp4", ".gif")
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
    """The Gaussians of a run of splats, for any splat viewer, in the scene's frame and units."""

    suffixes: ClassVar = (".ply",)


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
