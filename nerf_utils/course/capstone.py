"""The capstone's photos, as plain arrays."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from PIL import Image
from scipy.ndimage import map_coordinates

from ..core.cameras import Camera
from ..errors import NerfError, warn
from ..results.scores.metrics import to_8_bit
from ..scenes.geometry.poses import at_most
from ..scenes.loading import load_scene
from ..scenes.scene import View, split_views

FILE = "capstone.npz"  # beside the notebook, if the teacher chose the scene
SIDE = 100  # pixels, at most


class Views(NamedTuple):
    """Pinhole cameras that share a focal length, around a scene in the cube from -1 to 1."""

    images: Float[Array, "views height width 3"]
    poses: Float[Array, "views 4 4"]
    focal: Float[Array, ""]
    background: Float[Array, "3"]


def views_of(source: str) -> tuple[Views, Views, Views]:
    """A scene's training, validation and test views."""
    scene = load_scene(source)
    if scene.bounds.has_surroundings:
        warn(f"The capstone is written for an object on a plain background. {scene.name} isn't one")
    first = scene.train[0].camera
    scale = min(SIDE / max(first.width, first.height), 1)
    width = round(scale * first.width)
    height = round(scale * first.height)
    focal = scale * first.focal[0]
    center = width / 2, height / 2

    def as_pinhole(view: View) -> np.ndarray:
        """The view's photo, as the shared pinhole camera would have taken it from there."""
        shrink = min(focal / view.camera.focal[0], 1)
        size = round(shrink * view.camera.width), round(shrink * view.camera.height)
        own = view.camera.resized(*size)
        image = Image.fromarray(to_8_bit(view.rgb(scene.background)))
        image = np.asarray(image.resize(size, Image.Resampling.BOX)) / 255
        wanted = Camera(own.world_from_camera, width, height, (focal, focal), center)
        x, y = np.moveaxis(own.project(own.position + np.asarray(wanted.rays().directions)), -1, 0)
        read = [
            map_coordinates(c, [y - 0.5, x - 0.5], order=1, mode="nearest")
            for c in np.moveaxis(image, -1, 0)
        ]
        return to_8_bit(np.stack(read, axis=-1)) / 255

    def plain(views: Sequence[View]) -> Views:
        poses = scene.bounds.poses(view.camera for view in views)
        parts = np.stack([as_pinhole(view) for view in views]), poses, focal, scene.background
        return Views(*(jnp.asarray(part, jnp.float32) for part in parts))

    train, val = split_views(scene, holdout=True)
    if not (val and scene.test):
        raise NerfError(f"{source} has too few views to keep some back")
    return plain(train), plain(at_most(4, val)), plain(at_most(16, scene.test))


def packed(train: Views, scored: Views) -> bytes:
    file = io.BytesIO()
    np.savez_compressed(file, *train, *scored)
    return file.getvalue()


def unpacked(path: Path) -> tuple[Views, Views]:
    try:
        with np.load(path) as file:
            arrays = [jnp.asarray(file[f"arr_{index}"]) for index in range(8)]
    except (OSError, ValueError, KeyError, EOFError, BadZipFile) as error:
        raise NerfError(f"{path} is damaged. Get it again from your teacher. ({error})") from error
    return Views(*arrays[:4]), Views(*arrays[4:])


def capstone_views() -> tuple[Views, Views]:
    """The training and validation views: from capstone.npz if it is here, or else those of toy."""
    return unpacked(Path(FILE)) if Path(FILE).exists() else views_of("toy")[:2]
