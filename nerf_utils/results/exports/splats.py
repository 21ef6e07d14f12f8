"""A splat file: the binary PLY of the 3DGS paper, or Niantic's SPZ, which is a packed copy."""

from pathlib import Path

import numpy as np
from jaxtyping import Float

from ...errors import NerfError, import_extra, warn
from ...runs.run import Run
from ...scenes.geometry.poses import Similarity
from ..options import Splats
from ..paths import make_track
from ..subject import find_subject

# SPZ holds a position in 24 bits, in steps of 1 / 4096.
SPZ_REACH = 2047
SPZ_RADII = (0.1, 100)  # of a scene, for which those steps are fine enough and reach far enough
HALF_TURN = np.diag([1, -1, -1])  # from a PLY's axes to an SPZ's: right, up and back


def upright_turn(run: Run) -> Float[np.ndarray, "3 3"]:
    """From the file's frame to the one that viewers assume of a PLY: right, down and ahead.

    Ahead is the way in which the video's first camera looks, made level.
    """
    space = run.scene.bounds
    position, target, _ = (part[0] for part in make_track(run.scene.cameras, space, 1))
    across, _, up = space.upright
    right = np.cross(target - position, up)
    right = right / np.linalg.norm(right) if np.linalg.norm(right) > 1e-6 else across
    return np.stack([right, -up, np.cross(up, right)]) @ space.axes.T


def upright_scale(radius: float) -> float:
    """Viewers expect a scene of a few units. A far larger or smaller one gets a power of ten."""
    return 1.0 if SPZ_RADII[0] <= radius <= SPZ_RADII[1] else 10.0 ** -round(np.log10(radius))


def as_ply(table: np.ndarray, comments: list[str]) -> bytes:
    header = ["ply", "format binary_little_endian 1.0", *(f"comment {text}" for text in comments)]
    header.append(f"element vertex {len(table)}")
    header += [*(f"property float {name}" for name in table.dtype.names or ()), "end_header", ""]
    return "\n".join(header).encode() + table.tobytes()


def as_spz(table: np.ndarray, radius: float) -> bytes:
    """Version 3, which more viewers read than 4."""
    gaussforge = import_extra("gaussforge", "gaussforge", "An SPZ file")
    fits = np.all([np.abs(table[axis]) < SPZ_REACH for axis in "xyz"], axis=0)
    if upright_scale(radius) != 1 or fits.mean() < 0.99:
        raise NerfError(
            f"An SPZ file holds positions up to {SPZ_REACH}, in steps of 1/4096, which doesn't "
            "suit this scene's frame. Use --frame upright, or a .ply"
        )
    if not fits.all():
        warn(f"{np.sum(~fits)} splats are too far away for an SPZ file, and are left out", 5)
    result = gaussforge.GaussForge().convert(as_ply(table[fits], []), "ply", "spz", spz_version=3)
    if "error" in result:
        raise NerfError(f"Can't make an SPZ file: {result['error']}")
    return result["data"]


def upright(run: Run, is_spz: bool) -> Similarity:
    space = run.scene.bounds
    turn = HALF_TURN @ upright_turn(run) if is_spz else upright_turn(run)
    center = find_subject(run).center - space.local_origin
    return Similarity(center, turn, upright_scale(space.radius))


def write_splats(run: Run, options: Splats, path: Path) -> None:
    space = run.scene.bounds
    method = run.model.method
    is_spz = path.suffix.lower() == ".spz"
    table = method.splat_table(run.model.variables)
    if not len(table):
        where = f"in that box. Its bounds are {space.describe()}"
        raise NerfError(f"{run.path} has no splats {where if options.box else 'that can be seen'}")

    radius = space.radius
    comments = []
    if options.frame == "upright":
        move = upright(run, is_spz)
        table = method.splat_table(run.model.variables, move)
        radius *= move.scale
    elif any(origin := space.local_origin.tolist()):
        comments.append(f"origin {' '.join(map(repr, origin))}")
        warn(
            f"The scene is too far from zero for a splat file's 32 bits, so its splats are placed "
            f"about {tuple(origin)}. A PLY's header says so too",
            stacklevel=4,
        )
    path.write_bytes(as_spz(table, radius) if is_spz else as_ply(table, comments))
