"""The light and the camera. A pose is camera-to-world, with x right, y up and z back."""

from dataclasses import dataclass

import mitsuba as mi
import numpy as np
from materials import Part, mitsuba_shapes
from numpy.typing import ArrayLike
from shapes import unit


@dataclass(frozen=True)
class Lens:
    width: int
    height: int
    angle_x: float  # the horizontal field of view, in radians

    @property
    def focal(self) -> float:
        return self.width / (2 * np.tan(self.angle_x / 2))


def direction(azimuth: ArrayLike, elevation: ArrayLike) -> np.ndarray:
    """A unit vector from two angles in degrees."""
    a, e = np.broadcast_arrays(np.radians(azimuth), np.radians(elevation))
    return np.stack([np.cos(e) * np.cos(a), np.cos(e) * np.sin(a), np.sin(e)], axis=-1)


def look_at(
    eye: np.ndarray, target: ArrayLike = (0, 0, 0), up: ArrayLike = (0, 0, 1)
) -> np.ndarray:
    back = unit(eye - target)
    right = unit(np.cross(up, back))
    pose = np.eye(4)
    pose[:3] = np.stack([right, np.cross(back, right), back, eye], axis=-1)
    return pose.round(8)


def sky(brightness: float) -> dict:
    """An even glow with two broad lamps in it, which give soft shadows and little noise."""
    # Mitsuba's maps have y up and start at -z; `to_world` below turns y into our z.
    towards = direction(
        np.linspace(90, -270, 128, endpoint=False), np.linspace(90, -90, 64)[:, None]
    )
    radiance = (0.42 + 0.12 * towards[..., 2:]) * [0.97, 0.99, 1.04]
    for lamp, colour in (((-50, 48), (10.5, 9.7, 8.4)), ((125, 35), (3.4, 3.6, 4.0))):
        radiance += np.exp(24 * (towards @ direction(*lamp) - 1))[..., None] * colour
    return {
        "type": "envmap",
        "bitmap": mi.Bitmap((brightness * radiance).astype(np.float32)),
        "to_world": mi.ScalarTransform4f().rotate([1, 0, 0], 90),
    }


def stage(parts: list[Part], lens: Lens, bounces: int, brightness: float = 1) -> "mi.Scene":
    film = {"type": "hdrfilm", "width": lens.width, "height": lens.height, "pixel_format": "rgba"}
    camera = {
        "type": "perspective",
        "fov": float(np.degrees(lens.angle_x)),
        # With a box filter, a pixel is the plain mean of what lies inside its square.
        "film": {**film, "rfilter": {"type": "box"}},
        # Evenly spread samples give far less noise than independent ones.
        "sampler": {"type": "ldsampler"},
    }
    tracer = {"type": "path", "max_depth": bounces + 1, "hide_emitters": True}
    shapes = {f"shape{i}": shape for i, shape in enumerate(mitsuba_shapes(parts))}
    scene = {"type": "scene", "camera": camera, "tracer": tracer, "sky": sky(brightness), **shapes}
    return mi.load_dict(scene, optimize=False)


def photograph(scene: "mi.Scene", pose: np.ndarray, samples: int, seed: int) -> np.ndarray:
    """An (H, W, 4) image: 8-bit sRGB with straight alpha."""
    camera = mi.traverse(scene.sensors()[0])
    # Mitsuba's camera has x left and z forward.
    camera["to_world"] = mi.Transform4f((pose * [-1, 1, -1, 1]).tolist())
    camera.update()
    image = np.array(mi.render(scene, spp=samples, seed=seed))
    alpha = image[..., 3:].clip(0, 1)
    # The film averages hits with misses, which leaves colour multiplied by alpha.
    rgb = (image[..., :3] / np.maximum(alpha, 1e-6)).clip(0, 1)
    srgb = np.where(rgb < 0.0031308, 12.92 * rgb, 1.055 * rgb ** (1 / 2.4) - 0.055)
    return np.round(255 * np.concatenate([srgb, alpha], axis=-1)).astype(np.uint8)


def depth(scene: "mi.Scene", pose: np.ndarray, lens: Lens) -> np.ndarray:
    """The distance along the unit ray through each pixel's centre, or zero if it hits nothing."""
    x = (np.arange(lens.width) + 0.5 - lens.width / 2) / lens.focal
    y = (lens.height / 2 - np.arange(lens.height) - 0.5) / lens.focal
    rays = unit(np.stack(np.broadcast_arrays(x, y[:, None], -1), axis=-1)) @ pose[:3, :3].T
    eye = mi.Point3f(*pose[:3, 3].tolist())

    def trace(xyz: np.ndarray) -> np.ndarray:
        ray = mi.Ray3f(eye, mi.Vector3f(*map(mi.Float, xyz.astype(np.float32))))
        return np.array(scene.ray_intersect(ray).t)

    rays = rays.reshape(-1, 3)
    one_at_a_time = mi.variant().startswith("scalar")
    distance = np.array([trace(ray) for ray in rays]) if one_at_a_time else trace(rays.T)
    return np.nan_to_num(distance, posinf=0).reshape(lens.height, lens.width)
