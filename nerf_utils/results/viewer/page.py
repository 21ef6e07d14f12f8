"""The viewer: the files of `web`, and a run's data, in one HTML file."""

import base64
import html
import io
import json
from collections.abc import Sequence
from pathlib import Path
from string import Template
from typing import Any

import numpy as np
from jaxtyping import Float
from matplotlib.colors import to_hex
from PIL import Image

from ...core.cameras import Camera
from ...methods.base import Variables
from ...runs.run import Run
from ...scenes.geometry.spaces import SPACES, Space
from ..depth import DEPTH_COLORS, color_depth, depth_range
from ..frames import color_look, render_frames
from ..options import Html, OnFrame
from ..paths import camera_path, framing
from ..subject import FILE_AXES, find_subject
from .bricks import pack_bricks
from .grid_textures import pack_field
from .splat_textures import pack_splats
from .viewpoints import orbit_settings

WEB = Path(__file__).with_name("web")
PARTS = ("page.html", "page.css")
SCRIPTS = (
    *("vectors.js", "controls.js", "orbit.js", "turntable.js", "field.js", "splats.js"),
    *("live.js", "crop.js", "keyframes.js", "main.js"),
)
TURNTABLE_SIDE = 400
QUICK_PAGE = 10e6  # bytes, at most, so that a quick run's page can be mailed
SHADERS = 12_000  # bytes for those, and for their constants


def pack_grid(method: Any, variables: Variables, room: float) -> dict[str, Any]:
    pack = pack_field if method.space.crop is None else pack_bricks
    return pack(method.model, method.lattice, variables, room)


# By `Method.shader`: what the page needs to draw a model live, in `room` bytes if that can be done.
PACKERS = {"grid": pack_grid, "splats": pack_splats}


def as_address(image: Image.Image) -> str:
    kind = "webp" if image.mode == "RGBA" else "jpeg"
    file = io.BytesIO()
    image.save(file, kind, quality=88, optimize=True)
    return f"data:image/{kind};base64," + base64.b64encode(file.getvalue()).decode()


def as_json(data: dict[str, Any]) -> str:
    # With no "<" in it, no name can end the script element and be taken for markup.
    return json.dumps(data, default=lambda array: array.tolist()).replace("<", "\\u003c")


def turntable(
    run: Run,
    options: Html,
    path: list[Camera],
    limits: tuple[float, float],
    callback: OnFrame | None,
) -> dict[str, Any]:
    looks = [color_look(options), lambda seen: color_depth(seen, *limits)]
    pictures = [as_address(frame) for frame in render_frames(run, path, looks, callback)]
    poses = run.scene.bounds.poses(path)
    return {
        "color": pictures[::2],
        "depth": pictures[1::2],
        "cameras": [{"axes": pose[:3, :3].T, "position": pose[:3, 3]} for pose in poses],
        "size": (path[0].width, path[0].height),
        "focal": path[0].focal[0],
    }


def local_box(bounds: Space, box: Sequence[float]) -> Float[np.ndarray, "6"]:
    """The box relative to the local origin, which the page must not give away.

    A faraway side is often at a round number such as 0, from which that origin could be worked
    out. So it is moved to a fixed distance.
    """
    low, high = np.reshape(box, (2, 3)) - bounds.local_origin
    if bounds.local_origin.any():
        low = np.where(low < -10 * bounds.radius, -100 * bounds.radius, low)
        high = np.where(high > 10 * bounds.radius, 100 * bounds.radius, high)
    return np.concatenate([low, high])


def cut_out_constants(bounds: Space, options: Html) -> dict[str, Any]:
    """The subject's box for field.frag. It may be tilted, which the box of the Crop tool can't."""
    axes, low, high = np.eye(3), np.full(3, -1e6), np.full(3, 1e6)
    if bounds.crop and options.box == "subject":
        axes, low, high = bounds.crop[:3]
    return {"CUT_X": axes[0], "CUT_Y": axes[1], "CUT_Z": axes[2], "CUT_LOW": low, "CUT_HIGH": high}


def make_page(run: Run, options: Html, callback: OnFrame | None) -> str:
    """The run is already cropped."""
    scene = run.scene
    bounds = run.scene.bounds
    subject = find_subject(run)
    size = options.width, options.height
    path = camera_path(scene.cameras, bounds, options.frames, *size, longest=TURNTABLE_SIDE)
    lap = camera_path(scene.cameras, bounds, 24)
    if options.box:
        path = framing(path, subject)
        lap = framing(lap, subject)
    near, far = depth_range(run, path)
    # Beside a capture's picture the stage is dark, as around a photo.
    is_whole_capture = bounds.has_surroundings and not options.box
    background = options.background or ("black" if is_whole_capture else to_hex(scene.background))
    origin = bounds.local_origin  # which is kept out of the page
    frame = {"center": bounds.center - origin, "columns": bounds.axes.T, "radius": bounds.radius}
    data: dict[str, Any] = {
        "background": background,
        "frame": frame,
        "orbit": orbit_settings(run, lap[0], subject),
        "box": local_box(bounds, options.box) if isinstance(options.box, tuple) else None,
        "subjectBox": (subject.box(FILE_AXES) - origin).ravel(),
        "turntable": turntable(run, options, path, (near, far), callback),
    }
    files = {name: (WEB / name).read_text(encoding="utf-8") for name in (*PARTS, *SCRIPTS)}
    title = html.escape(f"{scene.name}, after {run.step:,} steps")

    def assemble(field: dict[str, Any] | None) -> str:
        shaders = ["common.glsl", *(field["shaders"] if field else ())]
        return Template(files["page.html"]).substitute(
            title=title.encode("ascii", "xmlcharrefreplace").decode(),
            style=files["page.css"],
            still=data["turntable"]["color"][0],
            shader="".join((WEB / name).read_text(encoding="utf-8") for name in shaders),
            data=as_json(data | {"field": field}),
            scripts="\n".join(files[name] for name in SCRIPTS),
        )

    room = QUICK_PAGE - len(assemble(None).encode()) - SHADERS
    is_quick = run.config.preset_name == "quick"
    method = run.model.method
    field = None
    if method.shader:
        field = PACKERS[method.shader](method, run.model.variables, room if is_quick else np.inf)
        field["palette"] = DEPTH_COLORS
        field["counts"]["DEPTH_COLORS"] = len(DEPTH_COLORS)
        field["numbers"] |= {"NEAR": near / bounds.radius, "FAR": far / bounds.radius}
        field["vectors"] |= {"BACKGROUND": scene.background, **cut_out_constants(bounds, options)}
        field["switches"] = {f"IS_{kind.upper()}": kind == bounds.kind for kind in SPACES}
        field["switches"]["IS_TRANSPARENT"] = options.is_transparent
    return assemble(field)
