"""A scene in words."""

from collections import Counter
from collections.abc import Iterable

from ..core.lenses import Lens
from .geometry.spaces import triple
from .readers.downloads import DOWNLOADS
from .readers.files import some
from .scene import Scene


def tally(texts: Iterable[str]) -> str:
    """The one text that all the views share, or else the commonest ones with their counts."""
    counts = Counter(texts).most_common()
    if len(counts) == 1:
        return counts[0][0]
    return some([f"{text} ({count} views)" for text, count in counts], 3)


def describe_lens(lens: Lens | None) -> str:
    terms = (lens or Lens())._asdict()
    kind = "fisheye" if terms.pop("fisheye") else "distorted" if any(terms.values()) else "pinhole"
    return " ".join([kind, *(f"{name}={value:.3g}" for name, value in terms.items() if value)])


def summary(scene: Scene) -> str:
    views = [*scene.train, *scene.val, *scene.test]
    cameras = [view.camera for view in views]
    low, high = (pick(camera.focal[0] for camera in cameras) for pick in (min, max))
    sizes = tally(f"{camera.width} x {camera.height}" for camera in cameras)
    rows = {
        "Scene": scene.name,
        "Format": scene.format,
        "Views": f"{len(scene.train)} train, {len(scene.val)} val, {len(scene.test)} test",
        "Size": f"{sizes}, at downscale {scene.downscale}",
        "Focal": " to ".join(dict.fromkeys([f"{low:.1f}", f"{high:.1f}"])) + " pixels",
        "Lens": tally(describe_lens(camera.lens) for camera in cameras),
        "Alpha": "yes" if scene.has_alpha else "no",
        "Masks": f"on {sum(view.mask is not None for view in views)} views",
        "Background": triple(scene.background),
        "Bounds": scene.bounds.describe(),
        **{name: triple(axis) for name, axis in scene.bounds.directions().items()},
    }
    if scene.source in DOWNLOADS:
        rows["Credit"] = DOWNLOADS[scene.source].credit
    lines = [*rows.items(), *(("Warning", note) for note in scene.notes)]
    return "\n".join(f"{label + ':':<12}{text}" for label, text in lines)
