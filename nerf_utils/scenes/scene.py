"""A scene, whatever format it came from."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float, Int, UInt8

from ..core.cameras import Camera
from .geometry.spaces import Space

Color = tuple[float, float, float]
HOLDOUT_EVERY = 8  # the usual split of a capture, since LLFF


@dataclass(frozen=True, eq=False)
class View:
    """One picture, and the camera that took it."""

    name: str
    camera: Camera
    image: UInt8[np.ndarray, "height width 4"] = field(repr=False)  # straight alpha
    # The pixels to use. None means all of them.
    mask: Bool[np.ndarray, "height width"] | None = field(default=None, repr=False)
    # The true distance along each ray, where the scene has it: 0 where the ray meets nothing.
    depth: Float[np.ndarray, "height width"] | None = field(default=None, repr=False)
    time: float | None = None  # None in a still scene

    def __post_init__(self) -> None:
        """The camera carries the time too, so that it is enough to render from."""
        if self.time is None:
            object.__setattr__(self, "time", self.camera.time)
        elif self.time != self.camera.time:
            object.__setattr__(self, "camera", replace(self.camera, time=float(self.time)))

    def rgb(self, background: Color) -> Float[np.ndarray, "height width 3"]:
        """The picture in front of a background colour, from 0 to 1."""
        color, alpha = np.split(self.image / np.float32(255), [3], axis=-1)
        return color * alpha + np.asarray(background, np.float32) * (1 - alpha)


@dataclass(frozen=True, eq=False)
class Points:
    """Points on the scene's surfaces, which whatever found the poses found too."""

    positions: Float[np.ndarray, "n 3"] = field(repr=False)  # in the file's frame
    colors: UInt8[np.ndarray, "n 3"] = field(repr=False)
    # Rows of (a point, a view of `Scene.train` that saw it). None if the file doesn't say.
    seen: Int[np.ndarray, "m 2"] | None = field(default=None, repr=False)
    cameras: Sequence[Camera] = field(default=(), repr=False)  # of those views, as they were read


def views_needed(seen: Int[np.ndarray, "pairs 2"], points: int) -> Int[np.ndarray, "points"]:
    """How many views it takes to know each point's place. Triangulating takes two.

    A point whose whole track is one view came from that view's depth, as VGGT's do.
    """
    return np.where(np.bincount(seen[:, 0], minlength=points) == 1, 1, 2)


@dataclass(frozen=True, eq=False)
class Scene:
    """Views to train on, views to choose settings by (there may be none), and views to score."""

    name: str
    source: str  # what `load_scene` needs to load it again: a known name, or an absolute path
    format: str
    downscale: int
    train: Sequence[View] = field(repr=False)
    val: Sequence[View] = field(repr=False)
    test: Sequence[View] = field(repr=False)
    background: Color  # what a ray sees that meets nothing
    bounds: Space = field(repr=False)
    notes: tuple[str, ...] = ()  # what was odd about the files, and what was done about it
    points: Points | None = field(default=None, repr=False)

    @cached_property
    def has_alpha(self) -> bool:
        """Whether the training images say where the scene is empty."""
        return any(view.image[..., 3].min() < 255 for view in self.train)

    @cached_property
    def fingerprint(self) -> str:
        """Tells whether two scenes have the same training views, wherever their files are."""
        digest = hashlib.sha256()
        for view in self.train:
            camera = view.camera
            lens = tuple(camera.lens or ())
            lens = lens if any(lens[7:]) else lens[:7]  # stored fingerprints have seven terms
            numbers = [*camera.world_from_camera.flat, *camera.focal, *camera.center, *lens]
            # Rounded, because the last bits of a converted pose differ between machines.
            rounded = np.round(np.array(numbers, np.float64), 5) + 0.0
            for array in (rounded, view.image, view.mask):
                if array is not None:
                    digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()


@dataclass(frozen=True, eq=False)
class SceneRecord:
    """A scene without its images."""

    name: str
    source: str
    downscale: int
    fingerprint: str
    background: Color
    bounds: Space = field(repr=False)
    cameras: tuple[Camera, ...] = field(repr=False)  # of the training views
    names: tuple[str, ...] = field(default=(), repr=False)  # empty in a run of an earlier format
    plain_reading: bool | None = False  # as `read_scene` takes it. None if it isn't known

    @cached_property
    def times(self) -> tuple[float, float] | None:
        """The first and the last, if every view has a time and they are not all the same."""
        times = [camera.time for camera in self.cameras if camera.time is not None]
        is_moving = len(times) == len(self.cameras) and min(times) < max(times)
        return (min(times), max(times)) if is_moving else None

    def places(self, cameras: Sequence[Camera]) -> Float[np.ndarray, "n 17"]:
        """What tells photos apart: the pose in the unit frame, and the time if the scene moves."""
        first, last = self.times or (0, np.inf)
        times = [(camera.time or 0) / (last - first) for camera in cameras]
        return np.column_stack([self.bounds.poses(cameras).reshape(-1, 16), times])

    @staticmethod
    def of(scene: Scene) -> "SceneRecord":
        return SceneRecord(
            name=scene.name,
            source=scene.source,
            downscale=scene.downscale,
            fingerprint=scene.fingerprint,
            background=scene.background,
            bounds=scene.bounds,
            cameras=tuple(view.camera for view in scene.train),
            names=tuple(view.name for view in scene.train),
        )


def split_views(scene: Scene, holdout: bool) -> tuple[Sequence[View], Sequence[View]]:
    """The views to train on, and the views to choose settings by."""
    if scene.val or not holdout:
        return scene.train, scene.val
    kept_back = [scene.train[index] for index in held_out(len(scene.train))]
    return [view for view in scene.train if view not in kept_back], kept_back


def held_out(views: int) -> range:
    """Which of so many training views `holdout` keeps back."""
    last = range(1, views)[-1:]  # for a scene of a few views. Empty if there is only one
    return range(HOLDOUT_EVERY // 2, views, HOLDOUT_EVERY) or last
