"""Photos that must not be placed: panoramas, and second copies of a photo."""

import re
from pathlib import Path

import numpy as np
from PIL import Image

from .photo_discovery import ALIKE, thumbnail

PANORAMA = (
    "is a panorama, such as a 360 camera's equirectangular picture, and `poses` needs an ordinary "
    "lens. Export ordinary views from the camera's app, and give those."
)
SAME = 0.9995  # the correlation between thumbnails that differ only as two encodings do
# What phones add to the name of a photo that was retouched: IMG_E0001, IMG_0001-edited
EDITED = re.compile(r"(?<=^img_)e(?=\d)|[ _-]*edited$")


def is_panorama(image: Image.Image) -> bool:
    """It says so, or it spans 360 x 180 degrees, so that its right edge runs on into its left."""
    if b"GPano:ProjectionType" in image.info.get("xmp", b""):
        return True
    if image.width != 2 * image.height:
        return False
    grey = np.asarray(image.convert("L").resize((512, 64), Image.Resampling.BOX), float)
    across_seam = np.abs(grey[:, 0] - grey[:, -1]).mean()
    # A plain backdrop or a level horizon is alike at both edges too, but also further in.
    further_in = np.abs(grey[:, 32] - grey[:, -33]).mean()
    along_top = grey[0].std()  # which is all one point: the zenith
    return bool(further_in > 4 and across_seam < further_in / 2 and along_top < grey.std())


def repeats(labels: list[str], files: list[Path]) -> dict[int, int]:
    """For each photo that is a copy of an earlier one, the index of that one.

    If both were placed, a test view could be a training view too.
    """
    names = [EDITED.sub("", Path(label).stem.lower()) for label in labels]
    folders = [Path(label).parent for label in labels]
    small = np.array([thumbnail(file) for file in files])
    found = {}
    for index in range(len(files)):
        alike = small[:index] @ small[index]
        for earlier in np.flatnonzero(alike > ALIKE).tolist():
            is_namesake = (folders[earlier], names[earlier]) == (folders[index], names[index])
            if earlier not in found and (is_namesake or alike[earlier] > SAME):
                found[index] = earlier
                break
    return found
