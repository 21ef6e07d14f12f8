"""A box around an object, from its silhouettes: a convex form of the visual hull.

Each line that touches a silhouette from outside is, with the camera, a plane that the object lies
behind. What is behind all the planes is a convex solid that holds the object, however thin its
parts are: there is no grid for them to slip through.
"""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float, UInt8
from scipy.optimize import linprog
from scipy.spatial import HalfspaceIntersection, QhullError
from scipy.spatial.transform import Rotation

from ...core.cameras import Camera
from ..scene import Color, View
from .poses import at_most, directions, frame_around, poses_of, subject, upward
from .spaces import Box

VIEWS = 128  # more would add little but time
NOISE = 6  # how far from a plain background's colour a pixel of it can be, out of 255
MARGIN = 0.02  # of the box's longest half-side
ANGLES = np.arange(32) * 2 * np.pi / 32
NORMALS = np.stack([np.cos(ANGLES), np.sin(ANGLES)])  # of the lines that touch a silhouette


def border(image: np.ndarray) -> np.ndarray:
    return np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]])


def plain_background(views: Sequence[View]) -> Color | None:
    """The one colour that nearly all the edges of opaque pictures have, if there is one."""
    edges = np.concatenate([border(view.image) for view in at_most(VIEWS, views)])
    color = np.median(edges[:, :3], axis=0)
    if edges[:, 3].min() < 255 or np.mean(differs(edges, color)) > 0.1:
        return None
    red, green, blue = (color / 255).tolist()
    return red, green, blue


def differs(pixels: UInt8[np.ndarray, "*n 4"], color: np.ndarray) -> Bool[np.ndarray, "*n"]:
    red, green, blue = (np.abs(pixels[..., i] - np.int16(color[i])) > NOISE for i in range(3))
    return red | green | blue


def silhouette(view: View, background: Color | None) -> Bool[np.ndarray, "height width"]:
    """The pixels that may show the object. Those under a mask may."""
    covered = view.image[..., 3] > 0
    if background is not None:
        covered &= differs(view.image, np.rint(255 * np.array(background)))
    return covered if view.mask is None else covered | ~view.mask


def outline(camera: Camera, covered: Bool[np.ndarray, "h w"]) -> Float[np.ndarray, "32 3"] | None:
    """Directions to a silhouette's outermost points. None unless all of it is in the picture."""
    rows = np.flatnonzero(covered.any(axis=1))
    if not len(rows) or border(covered).any():
        return None
    # The first and the last covered pixel of each row.
    first = covered[rows].argmax(axis=1)
    last = camera.width - 1 - covered[rows, ::-1].argmax(axis=1)
    ends = np.stack([np.concatenate([first, last]), np.tile(rows, 2)], axis=-1) + 0.5
    # A pixel that is covered at all may be covered right up to its corner.
    corners = ends[np.argmax(ends @ NORMALS, axis=0)] + 0.5 * np.sign(NORMALS.T.round(6))
    found = directions(camera, corners)
    return found if np.all(found[:, 2] < -0.01) else None


def planes(camera: Camera, edge: Float[np.ndarray, "32 3"]) -> Float[np.ndarray, "32 4"]:
    """Rows (n, c), such that the object has n . point + c <= 0."""
    support = np.max(edge[:, :2] / -edge[:, 2:] @ NORMALS, axis=0)
    normals = np.column_stack([NORMALS.T, support]) @ camera.world_from_camera[:3, :3].T
    normals /= np.linalg.norm(normals, axis=-1, keepdims=True)
    return np.column_stack([normals, -normals @ camera.position])


def solid_behind(halfspaces: Float[np.ndarray, "n 4"]) -> Float[np.ndarray, "corners 3"] | None:
    """The corners of the solid behind all the planes and in the unit cube. None if it is empty."""
    cube = np.column_stack([np.vstack([np.eye(3), -np.eye(3)]), -np.ones(6)])
    halfspaces = np.vstack([halfspaces, cube])
    # Qhull has to start from a point inside: the centre of the largest ball that fits.
    with_radius = np.column_stack([halfspaces[:, :3], np.ones(len(halfspaces))])
    ball = linprog([0, 0, 0, -1], with_radius, -halfspaces[:, 3], bounds=(None, None))
    if not ball.success or ball.x[3] < 1e-6:
        return None
    try:
        return HalfspaceIntersection(halfspaces, ball.x[:3]).intersections
    except QhullError:
        return None


def box_around(corners: Float[np.ndarray, "n 3"], frame: Box) -> Box:
    """The smallest footprint lines up with a boxy object, which suits a field made of planes."""
    turns = Rotation.from_euler("z", np.arange(0, 90, 0.25)[:, None], degrees=True).as_matrix()
    turn = min(turns, key=lambda turn: np.ptp(corners @ turn[:, :2], axis=0).prod())
    low = (corners @ turn).min(axis=0)
    high = (corners @ turn).max(axis=0)
    half = (high - low + MARGIN * np.max(high - low)) / 2
    x, y, z = (half / half.max()).tolist()
    center = frame.from_unit(turn @ (low + high) / 2)
    return Box(center, frame.axes @ turn, frame.radius * float(half.max()), (x, y, z))


def covers(bounds: Box, camera: Camera, edge: Float[np.ndarray, "n 3"]) -> bool:
    """Whether the rays around a silhouette all pass through the box, to within two pixels."""
    camera = bounds.to_unit(camera)
    along = edge @ camera.world_from_camera[:3, :3].T
    along = np.where(np.abs(along) < 1e-12, 1e-12, along)
    half = bounds.extent + 2 * np.linalg.norm(camera.position) / min(camera.focal)
    middle = -camera.position / along
    half_width = half / np.abs(along)
    return bool(np.all((middle - half_width).max(axis=-1) <= (middle + half_width).min(axis=-1)))


def object_bounds(views: Sequence[View], background: Color | None) -> Box | None:
    """None unless enough views show a whole object in front of nothing."""
    poses = poses_of([view.camera for view in views])
    if (middle := subject(poses)) is None:
        return None
    distance = float(np.linalg.norm(poses[:, :3, 3] - middle, axis=-1).max())
    frame = Box(middle, frame_around(upward(poses), poses), distance)

    views = at_most(VIEWS, views)
    edges = [(view.camera, outline(view.camera, silhouette(view, background))) for view in views]
    whole = [(camera, edge) for camera, edge in edges if edge is not None]
    if len(whole) < max(2, len(views) / 5):
        return None
    halfspaces = [planes(frame.to_unit(camera), edge) for camera, edge in whole]
    # A part that has the background's colour in one view is cut off by that view, and the box then
    # misses the other silhouettes. If so, take a hull for each group of views, and box them all.
    for groups in [n for n in (1, 2, 4, 8, 16) if n == 1 or len(whole) >= 5 * n]:
        solids = [solid_behind(np.vstack(halfspaces[first::groups])) for first in range(groups)]
        if corners := [solid for solid in solids if solid is not None]:
            bounds = box_around(np.vstack(corners), frame)
            if np.mean([covers(bounds, camera, edge) for camera, edge in whole]) >= 0.9:
                return bounds
    return None
