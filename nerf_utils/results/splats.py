"""A splat file: the binary PLY of the 3DGS paper, which every splat viewer reads."""

from pathlib import Path

import numpy as np

from ..errors import NerfError
from ..runs.run import Run
from .options import Splats


def write_splats(run: Run, options: Splats, path: Path) -> None:
    """A box keeps the splats whose centres are in it."""
    table = run._method.splat_table(run._variables)
    if options.box:
        centers = np.column_stack([table[axis] for axis in "xyz"])
        table = table[((centers >= options.box[:3]) & (centers <= options.box[3:])).all(axis=1)]
    if not len(table):
        where = f"in that box. Its bounds are {run.scene.bounds.describe()}"
        raise NerfError(f"{run.path} has no splats {where if options.box else 'that can be seen'}")
    header = ["ply", "format binary_little_endian 1.0", f"element vertex {len(table)}"]
    header += [*(f"property float {name}" for name in table.dtype.names or ()), "end_header", ""]
    path.write_bytes("\n".join(header).encode() + table.tobytes())
