"""`export`: a run, as something to show."""

import os
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, Literal, assert_never

from matplotlib.colors import to_rgb

from ...errors import NerfError
from ...files.ownership import writing_file
from ...files.storage import full_path
from ...runs.run import Run, as_run, with_scene
from ...settings.values import check_names, convert
from ..cropping import cropped, warn_of_cuts
from ..frames import write_frames
from ..options import KINDS, Frames, Html, Mesh, OnFrame, Splats, Video
from ..viewer.page import make_page
from .mesh import write_mesh
from .splats import write_splats
from .video import write_video


def export(
    run: Run | str | os.PathLike[str],
    kind: Literal["video", "mesh", "html", "splats"],
    out: str | os.PathLike[str] | None = None,
    *,
    callback: OnFrame | None = None,
    force: bool = False,
    **options: Any,
) -> Path:
    """Write a video (.mp4, .webm, .gif), a mesh (.glb, .ply), a page or splats (.ply, .spz).

    It needs the run alone, not its scene. Without `out`, the file goes into the run's folder.
    It returns the file's path. A file that we didn't make, or that has been edited since, is
    replaced only with `force`.

    - Every kind: `box=(x0, y0, z0, x1, y1, z1)` crops to that part of the scene's frame, and
      `box="subject"` to the subject, without its floor. `time` chooses one moment of a model that
      moves. Without it a video plays through them all, and the others show the first.
    - video and html: `background`, which is a colour or "transparent".
    - video: `frames`, `fps`, `width`, `height`, `depth=True` for depth in place of colour, and a
      file of `cameras` to follow. A folder as `out` gets numbered frames, and with `arrays=True`
      their depth and normals.
    - mesh: `resolution` and `threshold`.
    - html: `frames`, `width` and `height` of the turntable.
    - splats: `frame`, which is "upright" for viewers, or "scene" for the scene's own.
    """
    check_names([kind], KINDS, "kind of export")
    check_names(options, [spec.name for spec in fields(KINDS[kind])], f"{kind} option")
    asked = KINDS[kind](**options)
    run = as_run(run)
    force = convert("force", force, bool)
    if isinstance(asked.box, tuple):
        asked = replace(asked, box=run.scene.bounds.box_in_file(asked.box))
    if asked.time is not None:
        run = run.at_time(asked.time)
    elif kind != "video" and "time" in run.model.method.inputs and run.model.time is None:
        run = run.at_time(run.model.method.inputs_at()["time"])
    if "frames" in options and options.get("cameras"):
        raise NerfError("Give frames or cameras, and not both: each camera makes one frame")
    if isinstance(asked, Frames) and asked.background:
        # On black, a pixel's colour is what the scene adds to any background.
        color = to_rgb("black" if asked.is_transparent else asked.background)
        run = with_scene(run, background=color)
    path = run.path / default_name(kind, asked) if out is None else full_path("out", out)
    is_named_as_file = path.suffix.lower() in asked.suffixes
    is_folder = os.path.isdir(path) or not path.suffix or str(out).endswith(("/", os.sep))

    if isinstance(asked, Video) and is_folder and not is_named_as_file:
        write_frames(cropped(run, asked.box), asked, path, callback, force)
    elif is_folder or not is_named_as_file:
        raise NerfError(f"{path} must be a file whose name ends in {asked.endings()}")
    elif isinstance(asked, Video):
        path = write_video(cropped(run, asked.box), asked, path, callback, force)
    else:
        with writing_file(path, force) as draft:
            write_file(run, asked, draft, callback)
    if isinstance(asked.box, tuple):
        warn_of_cuts(run, asked.box)
    return path


def default_name(kind: str, asked: Video | Mesh | Html | Splats) -> str:
    if isinstance(asked, Video):
        return ("depth" if asked.depth else "video") + (".webm" if asked.is_transparent else ".mp4")
    return ("viewer" if kind == "html" else kind) + asked.suffixes[0]


def write_file(run: Run, asked: Mesh | Splats | Html, path: Path, callback: OnFrame | None) -> None:
    if isinstance(asked, Mesh):
        write_mesh(run, asked, path)
    elif isinstance(asked, Splats):
        write_splats(cropped(run, asked.box), asked, path)
    elif isinstance(asked, Html):
        path.write_text(make_page(cropped(run, asked.box), asked, callback), encoding="utf-8")
    else:
        assert_never(asked)  # so mypy says when a new kind has no writer
