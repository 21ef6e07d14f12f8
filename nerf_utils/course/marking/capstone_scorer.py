"""Trains a capstone's entry within a budget of queries, and scores it."""

import hashlib
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.ad_checkpoint import checkpoint_name
from jaxtyping import Array, Float

from ...core.cameras import Camera
from ...errors import NerfError, whole
from ...results.scores.metrics import psnr, to_8_bit
from ...runs.renderer import in_calls
from ..capstone import Views, capstone_views
from ..display.plots import show_images
from ..display.progress import Bar

BUDGET = 20_000_000  # queries of the field, in all of training
CHEAPEST_STEP = 2_000  # queries. A step is charged this much at least, so there are 10,000 at most.
PER_RAY = 256  # queries, at most, in a picture
CHUNK = 1024  # rays
QUERY = "a query of the field"


def counted(field: Callable[..., Any]) -> Callable[..., Any]:
    """The same field, which leaves a label in the traced program at each call."""

    def query(params: Any, points: Array, directions: Array) -> tuple[Array, Array]:
        density, rgb = field(params, points, directions)
        if density.shape != points.shape[:-1] or rgb.shape != (*density.shape, 3):
            raise NerfError(
                f"For points of shape {points.shape}, the field gave a density of {density.shape} "
                f"and colours of {rgb.shape}. Each point gets one density and three numbers"
            )
        # One label on both, or it would be dropped along with whichever goes unused.
        both = checkpoint_name(jnp.concatenate([density[..., None], rgb], axis=-1), QUERY)
        return both[..., 0], both[..., 1:]

    return query


def queries_in(program: Any) -> int:
    """Shapes are fixed when a program is traced, so this is known before it runs."""
    total = 0
    for step in getattr(program, "jaxpr", program).eqns:
        name = step.primitive.name
        options = step.params
        if name == "name" and options["name"] == QUERY:
            total += math.prod(step.outvars[0].aval.shape[:-1])
        parts = [p for v in options.values() for p in (v if isinstance(v, tuple) else [v])]
        inner = [queries_in(part) for part in parts if hasattr(part, "eqns")]
        if name == "while" and any(inner):
            raise NerfError("The queries in a while loop can't be counted. Use scan or map")
        if not options.get("differentiated"):  # what remat repeats has been counted once
            total += options.get("length", 1) * max(inner, default=0)
    return total


# The last entry's trained state and its scores, so that each level doesn't train it again.
_LATEST: dict[str, Any] = {}


def forget_latest() -> None:
    _LATEST.clear()


class Score(float):
    """A PSNR, which also holds the trained `state` and its `renders` of the scored views."""

    state: Any
    renders: Float[np.ndarray, "views height width 3"]


def score_entry(
    field: Callable, start: Callable, step: Callable, render: Callable, budget: int = BUDGET
) -> Score:
    """Train an entry until its queries are spent, and return its PSNR on the validation views.

    The score also has the trained `.state`, and its `.renders`. A small `budget` is a trial.
    """
    return score_on(None, field, start, step, render, budget)


def checked_cost(stepping: Any, drawing: Any, state: Any) -> int:
    """The queries in a step, from the two traced programs, if they keep to the rules."""
    if jax.tree.map(jnp.shape, state) != jax.tree.map(lambda leaf: leaf.shape, stepping.out_info):
        raise NerfError("`step` must return a state of the same parts and shapes as `start` does")
    if getattr(drawing.out_info, "shape", None) != (CHUNK, 3):
        raise NerfError("`render` must give three numbers for each ray")
    cost = queries_in(stepping.jaxpr)
    per_ray = queries_in(drawing.jaxpr) / CHUNK
    for name, queries in (("step", cost), ("render", per_ray)):
        if not queries:
            raise NerfError(f"`{name}` never calls the `field` that it is given as an argument")
    if per_ray > PER_RAY:
        raise NerfError(f"`render` may make {PER_RAY} queries a ray, and makes {per_ray:g}")
    return cost


def score_on(
    views: tuple[Views, Views] | None,
    field: Callable,
    start: Callable,
    step: Callable,
    render: Callable,
    budget: int = BUDGET,
) -> Score:
    train, scored = views or capstone_views()
    query = counted(field)
    key = jax.random.key(0)
    state = start(key, train)
    rays = jnp.zeros((CHUNK, 3))
    if any(map(callable, jax.tree.leaves(state))):
        raise NerfError("The state may hold only arrays. Make an optimizer where you use it")
    state = jax.device_put(state)
    stepping = jax.jit(lambda state, key, progress, views: step(state, key, progress, query, views))
    drawing = jax.jit(lambda state, *rays: render(state, query, *rays, train.background))
    traced = stepping.trace(state, key, 0.0, train), drawing.trace(state, rays, rays)
    cost = checked_cost(*traced, state)
    if not (steps := whole("budget", budget) // max(cost, CHEAPEST_STEP)):
        raise NerfError(f"One step makes {cost:,} queries, and the whole budget is {budget:,}")

    entry = digest([program.lower().as_text() for program in traced], state, train), steps
    if _LATEST.get("entry") != entry:
        with Bar() as bar:
            for done in range(steps):
                state = stepping(state, jax.random.fold_in(key, done), done / steps, train)
                bar.show(done / steps, f"step {done:,} of {steps:,}")
        forget_latest()
        _LATEST.update(entry=entry, state=state)
    if (seen := digest([], scored)) not in _LATEST:
        score = _LATEST[seen] = score_views(drawing, _LATEST["state"], scored)
        spent = f"{steps:,} steps of {cost:,} queries"
        print(f"{spent}: {score:.2f} dB on {len(scored.poses)} unseen views")
        pair: dict[str, Any] = {"render": score.renders, "photo": scored.images}
        few = range(len(scored.poses))[:2]
        show_images({f"{name} {n}": images[n] for n in few for name, images in pair.items()})
    return _LATEST[seen]


def score_views(drawing: Callable, state: Any, views: Views) -> Score:
    renders = np.stack([picture(drawing, state, views, pose) for pose in views.poses])
    score = Score(np.mean(list(map(psnr, to_8_bit(renders), to_8_bit(views.images)))))
    score.state = state
    score.renders = renders
    return score


def digest(programs: list[str], *trees: Any) -> str:
    hashed = hashlib.sha256("".join(programs).encode())
    for leaf in jax.tree.leaves(trees):
        is_key = jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)
        hashed.update(np.asarray(jax.random.key_data(leaf) if is_key else leaf).tobytes())
    return hashed.hexdigest()


def picture(drawing: Callable, state: Any, views: Views, pose: Array) -> Float[np.ndarray, "h w 3"]:
    _, height, width, _ = views.images.shape
    focal = float(views.focal)
    rays = Camera(np.asarray(pose), width, height, (focal, focal), (width / 2, height / 2)).rays()
    flat = [np.reshape(part, (-1, 3)) for part in rays]
    rgb = in_calls(lambda chunk: drawing(state, *chunk), flat, CHUNK)
    if not np.isfinite(rgb).all():
        raise NerfError("`render` gave NaN or infinity. Did training diverge?")
    return rgb.reshape(height, width, 3)
