"""Trained splats for other programs: the rows of a splat file."""

import numpy as np
from jaxtyping import Bool, Float
from numpy.lib.recfunctions import structured_to_unstructured, unstructured_to_structured
from scipy.spatial.transform import Rotation
from scipy.special import expit

from ...scenes.geometry.poses import Similarity, unit
from ...scenes.geometry.spaces import Space
from ..base import Variables
from . import projection
from .harmonics import harmonics


def shown(space: Space, variables: Variables) -> Bool[np.ndarray, "n"]:
    params = variables["params"]
    shows = expit(params["opacities"]) > projection.FAINTEST
    if space.crop is not None:
        shows &= np.asarray(space.crop.holds(list(params["centers"] * variables["position_scale"])))
    return shows


def living(space: Space, variables: Variables) -> dict[str, Float[np.ndarray, "n ..."]]:
    """The parameters of the splats that can be seen, with a row for each, in the unit frame."""
    params = variables["params"] | {
        "centers": variables["params"]["centers"] * variables["position_scale"]
    }
    params.setdefault("harmonics", np.empty((0, *params["colors"].shape)))
    shows = shown(space, variables)
    return {name: np.moveaxis(array, -1, 0)[shows] for name, array in params.items()}


def rotations_of(quaternions: Float[np.ndarray, "n 4"]) -> Rotation:
    return Rotation.from_quat(np.roll(quaternions, -1, axis=1))  # SciPy has w last


def splat_table(space: Space, variables: Variables) -> np.ndarray:
    """A structured array with the columns that the 3DGS paper's files have.

    It is in the file's frame, about the space's local origin.
    """
    splats = living(space, variables)
    count = len(splats["centers"])
    rest = splats["harmonics"].swapaxes(1, 2)  # all of red's first
    turned = Rotation.from_matrix(space.axes) * rotations_of(splats["rotations"])
    columns = {
        ("x", "y", "z"): space.from_unit(splats["centers"]) - space.local_origin,
        ("nx", "ny", "nz"): np.zeros((count, 3)),
        "f_dc": splats["colors"],
        "f_rest": rest.reshape(count, 3 * rest.shape[2]),
        ("opacity",): splats["opacities"][:, None],
        "scale": splats["scales"] + np.log(space.radius),
        "rot": np.roll(turned.as_quat(), 1, axis=1),
    }
    names: list[str] = []
    for key, values in columns.items():
        names += [f"{key}_{i}" for i in range(values.shape[1])] if isinstance(key, str) else key
    return unstructured_to_structured(np.hstack([*columns.values()]).astype("<f4"), names=names)


def harmonics_turn(turn: Float[np.ndarray, "3 3"], terms: int) -> Float[np.ndarray, "terms terms"]:
    """The matrix that gives a turned splat's coefficients.

    A turned harmonic is a sum of those of its degree, so fitting it at enough directions is exact.
    """
    directions = unit(np.random.default_rng(0).normal(size=(64, 3)))
    before = np.array(harmonics(list(directions.T)))[:terms]
    after = np.array(harmonics(list(turn @ directions.T)))[:terms]
    return np.linalg.lstsq(after.T, before.T)[0]


def moved(table: np.ndarray, move: Similarity) -> np.ndarray:
    """The same splats in another frame."""
    center, turn, scale = move
    names = list(table.dtype.names or ())
    rows = structured_to_unstructured(table).astype(float)

    def columns(start: str | tuple[str, ...]) -> list[int]:
        return [index for index, name in enumerate(names) if name.startswith(start)]

    position = columns(("x", "y", "z"))
    sizes, rotation, rest = map(columns, ["scale", "rot", "f_rest"])
    rows[:, position] = scale * (rows[:, position] - center) @ turn.T
    rows[:, sizes] += np.log(scale)
    turned = Rotation.from_matrix(turn) * rotations_of(rows[:, rotation])
    rows[:, rotation] = np.roll(turned.as_quat(), 1, axis=1)
    if rest:
        by_color = rows[:, rest].reshape(len(rows), 3, -1)
        rows[:, rest] = (by_color @ harmonics_turn(turn, len(rest) // 3).T).reshape(len(rows), -1)
    return unstructured_to_structured(rows.astype("<f4"), names=names)
