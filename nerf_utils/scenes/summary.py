"""A scene in words."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from ..lenses import Lens
from .downloads import DOWNLOADS
from .files import some
from .scene import Bounds, Scene


def triple(values: Iterable[float], scale: float = 1) -> str:
    """With enough decimals to show a thousandth of `scale`."""
    decimals = max(0, 3 - int(np.floor(np.log10(scale))))
    return f"({', '.join(f'{value:z.{decimals}f}' for value in values)})"


def tally(texts: Iterable[str]) -> str:
    counts = Counter(texts).most_common()
    return (
        counts[0][0] if len(counts) == 1 else some([f"{text} ({n} views)" for text, n in counts], 3)
    )


def describe_lens(lens: Lens | None) -> str:
    terms = (lens or Lens())._asdict()
    kind = "fisheye" if terms.pop("fisheye") else "distorted" if any(terms.values()) else "pinhole"
    return " ".join([kind, *(f"{name}={value:.3g}" for name, value in terms.items() if value)])


def describe_bounds(bounds: Bounds) -> dict[str, str]:
    center, (_, y, z) = triple(bounds.center, bounds.radius), bounds.axes.T
    if bounds.kind == "forward":
        return {
            "Bounds": f"forward, with everything more than {bounds.radius:.4g} ahead of {center}",
            "Ahead": triple(-z),
            "Up": triple(y),
        }
    sides = " x ".join(f"{2 * bounds.radius * half:.3g}" for half in bounds.extent)
    what = "everything" if bounds.kind == "object" else "the subject"
    return {
        "Bounds": f"{bounds.kind}, with {what} in a box of {sides} around {center}",
        "Up": triple(z),
    }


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
        **describe_bounds(scene.bounds),
    }
    if scene.source in DOWNLOADS:
        rows["Credit"] = DOWNLOADS[scene.source].credit
    lines = [*rows.items(), *(("Warning", note) for note in scene.notes)]
    return "\n".join(f"{label + ':':<12}{text}" for label, text in lines)
