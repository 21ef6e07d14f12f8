"""Where a scene's content is: in a box, all around a subject, or ahead of the cameras.

Training happens in a space's unit frame, in which a point of the file is at
`(point - center) @ axes / radius`. A space also says which stretch of a ray can meet the scene, how
to spread samples over it, and how to bring all that rays can reach into a box for a field to fill.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from ...core.cameras import Camera, Rays
from . import camera_paths
from .boxes import Coordinates, Crop, through_box
from .poses import Points, Poses, Vector, subject

FARTHEST = 1e3  # stands for infinity, in the unit frame
NEAREST = 0.25  # around a subject, nothing is closer to a camera than this share of the way to it
RIM = 0.5  # contraction fits the rest of the world into a shell this thick around the unit cube


class Span(NamedTuple):
    """Each ray's stretch, measured so that equal parts of it deserve equal numbers of samples.

    In a box that measure is plain distance. Where there is a horizon, far things get less of it,
    as they get fewer pixels: it follows 1 / distance. A position in that measure is a `place`.
    """

    start: Float[Array, "*rays"]
    length: Float[Array, "*rays"]
    offset: Any = None  # these two are also per ray, in a space whose `distance` needs them
    scale: Any = None


@dataclass(frozen=True, eq=False)
class Space(ABC):
    center: Float[np.ndarray, "3"]
    axes: Float[np.ndarray, "3 3"]  # a rotation, whose columns are the unit frame's axes
    radius: float
    extent: tuple[float, float, float] = (1.0, 1.0, 1.0)
    crop: Crop | None = None  # only an export sets it

    kind: ClassVar[str]  # its name, for people and for run.json
    half_box: ClassVar[Any]  # the half sides of the box that `contract` fills
    longest_span: ClassVar[Any]  # of any ray
    has_surroundings: ClassVar[bool] = True  # so every ray ends on something
    detail: ClassVar[float]  # a grid's resolution, over the cube root of the rays that train it
    batch: ClassVar[float] = 1.0  # the rays in a step, over the square root of all the rays
    smoothness: ClassVar[float]  # the weight of a grid's total variation
    finest: ClassVar[int] = 512  # the highest resolution that is ever chosen
    leeway: ClassVar[float]  # how far a viewer may go beyond the outermost photo, in radians
    upright: ClassVar = np.eye(3)  # the unit frame's across, ahead and up
    ahead: ClassVar[Any] = None  # if the cameras all face one way, a point that they look at

    def to_unit(self, camera: Camera) -> Camera:
        """The camera in the unit frame. In float64, so that a faraway scene loses no detail."""
        pose = np.eye(4)
        pose[:3, :3] = self.axes.T @ camera.world_from_camera[:3, :3]
        pose[:3, 3] = self.points_to_unit(camera.position)
        return replace(camera, world_from_camera=pose)

    def points_to_unit(self, points: Points) -> Points:
        return (points - self.center) @ self.axes / self.radius

    def from_unit(self, points: Points) -> Points:
        """Points of the unit frame, in the file's frame and units."""
        return self.center + self.radius * np.asarray(points, np.float64) @ self.axes.T

    def poses(self, cameras: Iterable[Camera]) -> Poses:
        """The cameras' poses in the unit frame. The methods below all work in that frame."""
        return np.stack([self.to_unit(camera).world_from_camera for camera in cameras])

    @property
    def local_origin(self) -> Vector:
        """Where a page or a splat file has its zero. In survey coordinates that is the scene's
        middle, because they would give away the place, and float32 would lose their detail."""
        is_far = np.linalg.norm(self.center) > np.clip(1e4, 10 * self.radius, 1000 * self.radius)
        return self.center if is_far else np.zeros(3)

    def origin_of(self, low: Vector, high: Vector) -> Vector:
        """What to add to positions between these corners, which may have come from a page.

        They are about the local origin if they are near zero, and nowhere near the scene.
        """
        origin = self.local_origin
        from_zero, from_scene = (np.linalg.norm(p - np.clip(p, low, high)) for p in (0, origin))
        is_local = from_zero < np.linalg.norm(origin) / 2 < from_scene
        return origin if is_local else np.zeros(3)

    def box_in_file(self, box: Sequence[float]) -> tuple[float, ...]:
        corners = np.reshape(box, (2, 3))
        return tuple((corners + self.origin_of(*corners)).ravel().tolist())

    def cropped(self, box: Sequence[float]) -> "Space":
        """With nothing outside a box of the file's frame: its lowest x y z, and its highest."""
        low, high = np.reshape(box, (2, 3)) - self.center
        low, high = np.clip(np.array([low, high]) / self.radius, -2 * FARTHEST, 2 * FARTHEST)
        return replace(self, crop=Crop(self.axes, low, high))

    @abstractmethod
    def whole_span(self, rays: Rays) -> Span: ...

    def span(self, rays: Rays) -> Span:
        span = self.whole_span(rays)
        if self.crop is None:
            return span
        enter, leave = (self.place(span, distance) for distance in self.crop.stretch(rays))
        start = jnp.maximum(span.start, enter)
        end = jnp.minimum(span.start + span.length, leave)
        start = jnp.where(end > start, start, span.start)
        return span._replace(start=start, length=jnp.where(end > enter, end - start, 0).clip(0))

    def distance(self, span: Span, place: Float[Array, "..."]) -> Float[Array, "..."]:
        """From the camera to a place between `span.start` and `span.start + span.length`."""
        return place

    def place(self, span: Span, distance: Float[Array, "..."]) -> Float[Array, "..."]:
        """The inverse of `distance`."""
        return distance

    def contract(self, point: Coordinates) -> Coordinates:
        """Bring all that rays can reach into the box from -half_box to half_box."""
        return point

    def expand(self, points: Points) -> Points:
        """The inverse of `contract`."""
        return points

    def place_per_distance(self, points: Points, directions: Points) -> Float[np.ndarray, "*n"]:
        """The derivative of `place`, on rays that pass through these points in these directions.

        A field's density is per unit of place, so this turns it into one per unit of length. It is
        0 where no ray has a span.
        """
        return 1.0 * self.holds(points)

    def holds(self, points: Points) -> Bool[np.ndarray, "*n"]:
        """Whether rays are ever sampled there. Elsewhere a field is never trained."""
        return np.ones(points.shape[:-1], bool)

    def cell(self, resolution: int) -> Float[np.ndarray, "3"]:
        """The sides of a grid's cell: cubes, of which resolution^3 fill the box."""
        return np.full(3, 2 * np.cbrt(np.prod(self.half_box)) / resolution)

    def pixels_across(self, cameras: Sequence[Camera]) -> float:
        """How many pixels of a typical view span a side of the box."""
        away = np.maximum(np.linalg.norm(self.poses(cameras)[:, :3, 3], axis=-1), 0.5)
        return self.cell(1)[0] * np.median([camera.focal[0] for camera in cameras] / away)

    def is_encircled(self, cameras: Sequence[Camera]) -> bool:
        """Whether the cameras go all the way round a subject, each facing its own background."""
        return False

    def track(self, poses: Poses, phase: camera_paths.Angles) -> camera_paths.Track:
        """A loop for a video, among the training cameras."""
        if (target := subject(poses)) is None:
            return camera_paths.walk(poses, phase)
        return camera_paths.orbit(poses, target, phase, circular=False)

    def focal_for(self, fits: Float[np.ndarray, "2"]) -> float:
        """Of the focal lengths that fit the photos' width and height, the one that crops."""
        return float(fits.max())

    def may_be_subject(self, surface: Points) -> Bool[np.ndarray, "n"]:
        """Which of some points on the scene's surfaces are near enough to belong to its subject."""
        return np.linalg.norm(surface, axis=-1) < 1.5

    def corners(self) -> Float[np.ndarray, "8 3"]:
        return np.array(list(product([-1, 1], repeat=3))) * self.extent

    def describe(self) -> str:
        sides = " x ".join(f"{2 * self.radius * half:.3g}" for half in self.extent)
        what = "the subject" if self.has_surroundings else "everything"
        center = triple(self.center, self.radius)
        return f"{self.kind}, with {what} in a box of {sides} around {center}"

    def directions(self) -> dict[str, Float[np.ndarray, "3"]]:
        return {"Up": self.axes[:, 2]}


def triple(values: Iterable[float], scale: float = 1) -> str:
    """With enough decimals to show a thousandth of `scale`."""
    decimals = max(0, 3 - math.floor(math.log10(scale)))
    return f"({', '.join(f'{value:z.{decimals}f}' for value in values)})"


class Box(Space):
    """An object: everything is between -extent and extent, z is up, and max(extent) is 1."""

    kind = "object"
    has_surroundings = False
    detail = 0.75
    leeway = np.pi
    smoothness = 0.001

    def whole_span(self, rays: Rays) -> Span:
        start, end = through_box(rays, self.extent)
        return Span(jnp.where(end > start, start, 0), jnp.maximum(end - start, 0))

    half_box = property(lambda self: self.extent)
    longest_span = property(lambda self: 2 * math.hypot(*self.extent))

    def holds(self, points: Points) -> Bool[np.ndarray, "*n"]:
        return (abs(points) <= np.array(self.extent)).all(-1)  # type: ignore[return-value]

    def track(self, poses: Poses, phase: camera_paths.Angles) -> camera_paths.Track:
        target = subject(poses)
        target = np.zeros(3) if target is None or not self.holds(target) else target
        return camera_paths.orbit(poses, target, phase, circular=True)

    def focal_for(self, fits: Float[np.ndarray, "2"]) -> float:
        return float(fits.min())  # around an object there is only background, so it stays whole


def squash(x: Float[Array, "*n"], rim: float = 1.0) -> Float[Array, "*n"]:
    """Keep [-1, 1] as it is, and fit the rest of the line into a rim on each side of it."""
    size = jnp.maximum(jnp.abs(x), 1)
    return x / size * (1 + rim * (1 - 1 / size))


class Surround(Space):
    """The subject is in the cube from -1 to 1, z is up, and the rest of the world is around it."""

    kind = "surround"
    detail = 0.85
    leeway = 0.1
    batch = 0.5  # more steps of fewer rays find its poses and its empty space sooner
    smoothness = 0.02
    half_box = (1 + RIM, 1 + RIM, 1 + RIM)
    longest_span = 4.0

    def whole_span(self, rays: Rays) -> Span:
        """Measured from where a ray comes closest to the subject, and squashed on both sides."""
        origin, direction = ([part[..., axis] for axis in range(3)] for part in rays)
        away = jnp.sqrt(sum(o * o for o in origin))
        closest = 0 * away - sum(o * d for o, d in zip(origin, direction, strict=True))
        scale = jnp.sqrt(jnp.maximum(away**2 - closest**2, 1))
        start = squash((NEAREST * away - closest) / scale)
        return Span(start, 2 - start, closest, scale)

    def distance(self, span: Span, place: Array) -> Array:
        beyond = jnp.sign(place) / jnp.maximum(2 - jnp.abs(place), 1 / FARTHEST)
        return span.offset + span.scale * jnp.where(jnp.abs(place) < 1, place, beyond)

    def place(self, span: Span, distance: Array) -> Array:
        return squash((distance - span.offset) / span.scale)

    def contract(self, point: Coordinates) -> Coordinates:
        """The contraction of Mip-NeRF 360 (Barron et al., 2022), with a cube for its ball."""
        x, y, z = map(jnp.abs, point)
        size = jnp.maximum(jnp.maximum(x, y), jnp.maximum(z, 1))
        return [part * (squash(size, RIM) / size) for part in point]

    def expand(self, points: Points) -> Points:
        squashed = np.abs(points).max(axis=-1, keepdims=True).clip(min=1)
        size = 1 / (1 - (squashed - 1) / RIM).clip(min=1 / FARTHEST)
        return points * size / squashed

    def place_per_distance(self, points: Points, directions: Points) -> Float[np.ndarray, "*n"]:
        past_closest = (points * directions).sum(-1)
        scale = ((points**2).sum(-1) - past_closest**2).clip(min=1) ** 0.5
        return 1 / (scale * ((past_closest / scale) ** 2).clip(min=1))

    def is_encircled(self, cameras: Sequence[Camera]) -> bool:
        positions = self.poses(cameras)[:, :3, 3]
        # Cameras inside the subject's cube are on a walk through a room, and not around anything.
        is_outside = np.linalg.norm(positions[:, :2], axis=-1).min() > 1
        return bool(is_outside and camera_paths.coverage(positions)[1] > np.radians(240))


class Forward(Space):
    """The cameras are near the origin and look along -z, with y up.

    Everything is beyond z = -1, with |x / z| and |y / z| under extent[0] and extent[1].
    """

    kind = "forward"
    detail = 1.7
    finest = 1024
    leeway = 0.02
    smoothness = 0.06
    ahead = np.array([0, 0, -camera_paths.SPIRAL_FOCUS])
    upright = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]])
    half_box = property(lambda self: (*self.extent[:2], 0.5))
    longest_span = 1.0

    def whole_span(self, rays: Rays) -> Span:
        o, d = rays.origins[..., 2], rays.directions[..., 2]
        scale = 1 / jnp.maximum(-d, 1e-3)
        return Span(jnp.zeros_like(o), 1.0 * (d < -1e-3), o * scale, scale)

    def distance(self, span: Span, place: Array) -> Array:
        return span.offset + span.scale / jnp.maximum(1 - place, 1 / FARTHEST)

    def place(self, span: Span, distance: Array) -> Array:
        return 1 - span.scale / jnp.maximum(distance - span.offset, 1e-6)

    def contract(self, point: Coordinates) -> Coordinates:
        """The normalised device coordinates (NDC) of the NeRF paper."""
        x, y, z = point
        disparity = 1 / jnp.maximum(-z, 1e-3)
        return x * disparity, y * disparity, disparity - 0.5

    def expand(self, points: Points) -> Points:
        depth = 1 / (points[..., 2:] + 0.5).clip(min=1 / FARTHEST)
        return np.concatenate([points[..., :2] * depth, -depth], axis=-1)

    def place_per_distance(self, points: Points, directions: Points) -> Float[np.ndarray, "*n"]:
        # No photo looks across the scene, or back. Such a direction counts as the widest that did.
        ahead = abs(directions[..., 2]).clip(min=1 / math.hypot(1, *self.extent[:2]))
        depth = -points[..., 2]
        return (depth >= 1) * ahead / depth.clip(min=1) ** 2

    def holds(self, points: Points) -> Bool[np.ndarray, "*n"]:
        depth = -points[..., 2:]
        return ((abs(points[..., :2]) <= np.array(self.extent[:2]) * depth) & (depth >= 1)).all(-1)

    def cell(self, resolution: int) -> Float[np.ndarray, "3"]:
        """Cameras that all face one way tell depths apart poorly, so there are fewer layers."""
        side = 2 * np.sqrt(self.extent[0] * self.extent[1]) / resolution
        return np.array([side, side, 1 / (0.2 * resolution)])

    def pixels_across(self, cameras: Sequence[Camera]) -> float:
        return self.cell(1)[0] * np.median([camera.focal[0] for camera in cameras])

    def track(self, poses: Poses, phase: camera_paths.Angles) -> camera_paths.Track:
        return camera_paths.spiral(poses, phase)

    def focal_for(self, fits: Float[np.ndarray, "2"]) -> float:
        return 1.1 * float(fits.max())  # the spiral would show what lies beyond the photos

    def may_be_subject(self, surface: Points) -> Bool[np.ndarray, "n"]:
        """The nearest 60 % of what is seen."""
        return surface[:, 2] >= np.quantile(surface[:, 2], 0.4)

    def corners(self) -> Float[np.ndarray, "8 3"]:
        """Of the near part of its pyramid."""
        box = super().corners()
        return np.column_stack([box[:, :2], -np.ones(8)]) * np.where(box[:, 2:] > 0, 1, 4)

    def describe(self) -> str:
        center = triple(self.center, self.radius)
        return f"forward, with everything more than {self.radius:.4g} ahead of {center}"

    def directions(self) -> dict[str, Float[np.ndarray, "3"]]:
        return {"Ahead": -self.axes[:, 2], "Up": self.axes[:, 1]}


SPACES = {space.kind: space for space in (Box, Surround, Forward)}
