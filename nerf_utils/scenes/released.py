"""A run goes on with the views that it began with, even if its folder now gives better ones.

Runs of format 1 were trained on a plain reading, without masks that no file names, colour profiles
or a rational lens. So were runs of format 2, if anything was wrong with one of those.
"""

import os
from contextlib import suppress

from ..errors import NerfError, warn
from .loading import load_scene, read_scene
from .scene import Scene, SceneRecord


def plain_reading(source: str, record: SceneRecord, downscale: int | None) -> Scene | None:
    """The plain reading of a scene's files, if that is what the run was trained on."""
    if record.old_format:
        with suppress(NerfError):
            then = read_scene(source, record.downscale, as_released=True)
            if then.fingerprint == record.fingerprint:
                is_resized = downscale not in (None, record.downscale)
                return read_scene(source, downscale, as_released=True) if is_resized else then
    return None


def other_reading(scene: Scene, record: SceneRecord) -> Scene | None:
    """The same, for a scene that is loaded already. None if it would be no different."""
    if scene.fingerprint == record.fingerprint:
        return None
    then = plain_reading(scene.source, record, scene.downscale)
    if then is None or then.fingerprint == scene.fingerprint:
        return None
    # A program may have edited the views since it loaded them, which is a real change.
    is_edited = read_scene(scene.source, scene.downscale).fingerprint != scene.fingerprint
    return None if is_edited else then


def as_trained(
    source: Scene | str | os.PathLike[str], record: SceneRecord, downscale: int | None
) -> Scene:
    """The reading of a scene that a run was trained on. If neither is, the usual one."""
    try:
        scene = source if isinstance(source, Scene) else load_scene(source, downscale)
    except NerfError:
        if not (then := plain_reading(str(source), record, downscale)):
            raise
    else:
        if not (then := other_reading(scene, record)):
            return scene
    warn(
        f"An earlier release began this run, so {then.name} is used as that release read it: as "
        f"{then.format}, without the masks, lens or colours that are now found in it. To use "
        "those, train into a new folder"
    )
    return then
