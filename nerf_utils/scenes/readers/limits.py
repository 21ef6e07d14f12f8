"""How large a scene may be. Past these limits it is refused before the work starts."""

import os

from ...errors import NerfError

VIEWS = 20_000
PHOTOS = 2_000  # to find poses for
PHOTO_FOLDERS = 200
FOLDERS = 2_000  # how far a search goes: it then stops, and refuses nothing
FOLDER_DEPTH = 6
PATH_PARTS = 32  # how many folders may be dropped from the start of another machine's path
PROFILE_BYTES = 4_000_000  # a larger colour profile is not applied
PIXELS_PER_IMAGE = 150_000_000
PIXELS_PER_SCENE = 4_000_000_000  # after downscaling; each takes four bytes
JSON_BYTES = 200_000_000
JSON_NESTING = 64
POINTS = 10_000_000
POINTS_BYTES = 1_000_000_000
UNPACKED_BYTES = 20_000_000_000
UNPACKED_FILES = 200_000
# Past this size, an archive that swells by more than this factor holds padding, not pictures.
SWELLING_FROM_BYTES = 500_000_000
SWELLING = 100

THREADS = 8
PIXELS_AT_ONCE = 100_000_000  # each thread that decodes pictures holds one at its full size

# Unless told otherwise, `load_scene` downscales a scene until it is within both of these.
DEFAULT_LONG_SIDE = 1024
DEFAULT_PIXELS_PER_SCENE = 300_000_000


def threads(pixels: int) -> int:
    """How many pictures of so many pixels to decode at a time."""
    return max(min(THREADS, os.cpu_count() or 1, PIXELS_AT_ONCE // pixels), 1)


def check(where: object, count: int, limit: int, what: str) -> None:
    if count > limit:
        raise NerfError(f"{where} has {count:,} {what}; the limit is {limit:,}.")
