"""A splat file: the binary PLY of the 3DGS paper, which every splat viewer reads."""

from pathlib import Path

from ...errors import NerfError, warn
from ...runs.run import Run
from ..options import Splats


def write_splats(run: Run, options: Splats, path: Path) -> None:
    """A box keeps the splats whose centres are in it."""
    table = run.cropped(options.box).model.method.splat_table(run.model.variables)
    if not len(table):
        where = f"in that box. Its bounds are {run.scene.bounds.describe()}"
        raise NerfError(f"{run.path} has no splats {where if options.box else 'that can be seen'}")
    header = ["ply", "format binary_little_endian 1.0"]
    if any(origin := run.scene.bounds.local_origin.tolist()):
        header.append(f"comment origin {' '.join(map(repr, origin))}")
        warn(
            f"The scene is too far from zero for a splat file's 32 bits, so its splats are placed "
            f"about {tuple(origin)}. The file's header says so too",
            stacklevel=4,
        )
    header.append(f"element vertex {len(table)}")
    header += [*(f"property float {name}" for name in table.dtype.names or ()), "end_header", ""]
    path.write_bytes("\n".join(header).encode() + table.tobytes())
