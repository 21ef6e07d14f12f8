"""The viewer: the files of `web`, and a run's data, in one HTML file."""

import base64
import io
import json
from pathlib import Path
from string import Template
from typing import Any

import numpy as np
from matplotlib.colors import to_hex
from PIL import Image

from ..runs.run import Run
from ..scenes.geometry import unit
from ..scenes.space import SPACES
from ..scenes.tracks import is_lap
from .depth import DEPTH_COLORS, color_depth, depth_range
from .options import Html, OnFrame
from .paths import camera_path, make_track
from .video import render_frames

WEB = Path(__file__).with_name("web")
PARTS = ("page.html", "page.css", "field.frag", "depth.glsl", "splats.vert")
SCRIPTS = ("controls.js", "orbit.js", "turntable.js", "field.js", "splats.js", "live.js", "main.js")
TURNTABLE_SIDE = 400
QUICK_PAGE = 10e6  # bytes, at most, so that a quick run's page can be mailed
SETTINGS = 4000  # bytes for the title, the orbit and the field's constants
STEEPEST = np.radians(88)


def as_jpeg(image: Image.Image) -> str:
    file = io.BytesIO()
    image.save(file, "JPEG", quality=88, optimize=True)
    return "data:image/jpeg;base64," + base64.b64encode(file.getvalue()).decode()


def orbit_settings(run: Run) -> dict[str, Any]:
    """For orbit.js: it starts where the video does, and goes about as far as the photos."""
    cameras, bounds = run.scene.cameras, run.scene.bounds
    position, target, up = (part[0] for part in make_track(cameras, bounds, 1))
    right = unit(np.cross(up, position - target))
    # A yaw of zero is along the first.
    axes = np.stack([np.cross(right, unit(up)), right, unit(up)])

    places = np.vstack([position, bounds.poses(cameras)[:, :3, 3]])
    towards = unit(places - target) @ axes.T
    yaws, pitches = np.arctan2(towards[:, 1], towards[:, 0]), np.arcsin(towards[:, 2].clip(-1, 1))
    goes_all_round = bounds.leeway >= np.pi or is_lap(towards)
    leeway = np.array([-1, 1]) * bounds.leeway
    [like] = camera_path(cameras, bounds, 1)
    return {
        "axes": axes,
        "target": target,
        "distance": np.linalg.norm(position - target),
        "pitch": pitches[0],
        "pitches": np.clip(leeway + np.quantile(pitches, [0, 1]), -STEEPEST, STEEPEST),
        "yaws": None if goes_all_round else leeway + np.quantile(yaws, [0, 1]),
        "slopes": np.array([like.width, like.height]) / like.focal,
        "fills": not bounds.has_surroundings,
    }


def make_page(run: Run, options: Html, callback: OnFrame | None) -> str:
    scene, bounds = run.scene, run.scene.bounds
    size = options.width, options.height
    path = camera_path(scene.cameras, bounds, options.frames, *size, longest=TURNTABLE_SIDE)
    near, far = depth_range(run, path)
    looks = [lambda seen: seen.rgb, lambda seen: color_depth(seen, near, far)]
    jpegs = [as_jpeg(frame) for frame in render_frames(run, path, looks, callback)]
    turntable = {"color": jpegs[::2], "depth": jpegs[1::2]}

    files = {name: (WEB / name).read_text(encoding="utf-8") for name in (*PARTS, *SCRIPTS)}
    taken = len(json.dumps(turntable)) + SETTINGS + len("".join(files.values()).encode())
    room = QUICK_PAGE - taken if run.config.preset_name == "quick" else np.inf
    if field := run._method.viewer_data(run._variables, room):
        field["palette"], field["counts"]["DEPTH_COLORS"] = DEPTH_COLORS, len(DEPTH_COLORS)
        field["numbers"] |= {"NEAR": near / bounds.radius, "FAR": far / bounds.radius}
        field["vectors"]["BACKGROUND"] = scene.background
        field["switches"] = {f"IS_{kind.upper()}": kind == bounds.kind for kind in SPACES}
    data = {
        "title": f"{scene.name}, after {run.step:,} steps",
        "background": to_hex(scene.background),
        "frame": {"center": bounds.center, "columns": bounds.axes.T, "radius": bounds.radius},
        "orbit": orbit_settings(run),
        "turntable": turntable,
        "field": field,
    }
    # With no "<" in it, no name can end the script element and be taken for markup.
    text = json.dumps(data, default=lambda array: array.tolist()).replace("<", "\\u003c")
    scripts = "\n".join(files[name] for name in SCRIPTS)
    has_splats = field and "splats" in field
    shader = files["depth.glsl"] + files["splats.vert" if has_splats else "field.frag"]
    return Template(files["page.html"]).substitute(
        style=files["page.css"], shader=shader, scripts=scripts, data=text
    )
