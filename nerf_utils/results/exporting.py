"""`export`: a run, as something to show."""

import os
from dataclasses import fields
from pathlib import Path
from typing import Any, Literal

from ..errors import NerfError
from ..runs.run import Run, as_run
from ..settings.values import check_names
from ..storage import full_path, scratch_beside
from .mesh import write_mesh
from .options import KINDS, Mesh, OnFrame, Splats, Video
from .page import make_page
from .splats import write_splats
from .video import write_video


def export(
    run: Run | str | os.PathLike[str],
    kind: Literal["video", "mesh", "html", "splats"],
    out: str | os.PathLike[str] | None = None,
    *,
    callback: OnFrame | None = None,
    **options: Any,
) -> Path:
    """Write a video (.mp4, .gif), a mesh (.glb, .ply), a viewer (.html) or splats (.ply).

    It needs the run alone, not its scene. Without `out`, the file goes into the run's folder.
    It returns the file's path.

    - video: `frames`, `fps`, `width`, `height`, and `depth=True` for depth in place of colour.
    - mesh: `resolution`, `threshold`, and `box=(x0, y0, z0, x1, y1, z1)`.
    - html: `frames`, `width` and `height` of the turntable.
    - splats: `box`.
    """
    check_names([kind], KINDS, "kind of export")
    check_names(options, [spec.name for spec in fields(KINDS[kind])], f"{kind} option")
    asked, run = KINDS[kind](**options), as_run(run)
    name = {"html": "viewer"}.get(kind, "depth" if getattr(asked, "depth", False) else kind)
    out = run.path / (name + asked.suffixes[0]) if out is None else full_path("out", out)
    if out.suffix.lower() not in asked.suffixes or os.path.isdir(out):
        raise NerfError(f"{out} must be a file whose name ends in {' or '.join(asked.suffixes)}")

    with scratch_beside(out) as scratch:
        draft = scratch / f"draft{out.suffix.lower()}"
        if isinstance(asked, Video):
            return write_video(run, asked, draft, out, callback)
        if isinstance(asked, Mesh):
            write_mesh(run, asked, draft)
        elif isinstance(asked, Splats):
            write_splats(run, asked, draft)
        else:
            draft.write_text(make_page(run, asked, callback), encoding="utf-8")
        return draft.replace(out)
