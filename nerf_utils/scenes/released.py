"""A run goes on with the views that it began with, even if its folder now gives better ones."""

from contextlib import suppress
from weakref import WeakKeyDictionary

from ..errors import NerfError, warn
from .loading import read_scene
from .scene import Scene, SceneRecord

# A sweep asks about one scene for each of its runs.
_readings: WeakKeyDictionary[Scene, Scene | None] = WeakKeyDictionary()


def released_reading(scene: Scene) -> Scene | None:
    """The scene as the first release read its files. None if that is no different, or unknown."""
    if scene not in _readings:
        _readings[scene] = None
        with suppress(NerfError):
            then = read_scene(scene.source, scene.downscale, as_released=True)
            if then.fingerprint != scene.fingerprint:
                # A program may have edited the views since it loaded them, which is a real change.
                now = read_scene(scene.source, scene.downscale)
                _readings[scene] = then if now.fingerprint == scene.fingerprint else None
    return _readings[scene]


def as_trained(scene: Scene, record: SceneRecord) -> Scene:
    """The reading of a scene that a run was trained on. If neither is, the scene itself."""
    is_in_doubt = record.as_released and scene.fingerprint != record.fingerprint
    if not (then := is_in_doubt and released_reading(scene)):
        return scene
    # A run may be scored at another size than it was trained at, and is then known by its cameras.
    if then.downscale == record.downscale and then.fingerprint != record.fingerprint:
        return scene
    message = (
        f"An earlier release began this run, so {scene.name} is used as that release read it: as "
        f"{then.format}, without the masks, lens or colours that are now found in it. To use "
        "those, train into a new folder"
    )
    warn(message)
    return then
