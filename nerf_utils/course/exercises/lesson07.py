"""Lesson 7: a training run."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from ...errors import NerfError
from ...settings.values import convert
from ...training.losses import Batch
from ..checking import Exercise, Wrong
from ..trials import jax_exercise, some

# Exercise 7.1

TRUTHY = 'The text "false" came out true. To Python, all text is true unless it is empty.'
NOT_TEXT = "papermill passes True and False as they are, and not as text. `str` evens that out."
CAPITALS = 'Ignore capitals: "TRUE" means what "true" does.'
GUESSES = 'The typo "flase" was taken for an answer. Raise a ValueError, and don\'t guess.'


def try_flag(answer: Callable[[Any], bool]) -> list[bool]:
    def read(value: Any) -> bool | None:
        try:
            return answer(value)
        except (ValueError, LookupError, AttributeError, NerfError):
            return None

    if read("false"):
        raise Wrong(TRUTHY)
    plain = [answer("true"), answer("false")]
    if plain == [True, False]:
        for fault, message in [
            (not read(True), NOT_TEXT),
            (not read("TRUE"), CAPITALS),
            (read("flase") is not None, GUESSES),
        ]:
            if fault:
                raise Wrong(message)
    return [*plain, answer(False)]


TRUTHS = {"true": True, "false": False}

# Exercise 7.2

Write = Callable[[Path], None]
SPOILT = (
    "The crash left half a checkpoint, and the old one is gone. Write under another name first."
)
DELETED = "The crash left no checkpoint at all. Keep the old one until the new one is whole."
ELSEWHERE = "Keep the draft beside `path`. Between two disks, renaming is copying, and takes time."
NOT_MOVED = "The new checkpoint never got to `path`. Rename it once it is whole."


class Crash(BaseException):
    """As when the power fails."""


def try_saving(answer: Callable[[Path, Write], None]) -> str:
    def write(path: Path, text: str = "new") -> None:
        if not Path(path).is_relative_to(folder):
            raise Wrong(ELSEWHERE)
        Path(path).write_text(text)

    def crash(path: Path) -> None:
        write(path, "ne")
        raise Crash

    with TemporaryDirectory() as folder:
        path = Path(folder, "checkpoint")
        path.write_text("old")
        with suppress(Crash):
            answer(path, crash)
        if not path.exists():
            raise Wrong(DELETED)
        if path.read_text() != "old":
            raise Wrong(SPOILT)
        answer(path, write)
        if not path.exists() or path.read_text() != "new":
            raise Wrong(NOT_MOVED)
        return path.read_text()


def save_by_renaming(path: Path, write: Write) -> None:
    write(path.with_name("draft"))
    path.with_name("draft").replace(path)


def save_after_deleting(path: Path, write: Write) -> None:
    path.unlink()
    save_by_renaming(path, write)


# Exercise 7.3

SCORES = {
    "wild": [np.nan, 26.0, 27.0],
    "lucky": [28.0, 19.0, 20.0, 21.0],
    "steady": [23.0, 23.5, 24.0],
    "poor": [15.0, 16.0, 15.0],
}


def best_by(score: Callable[[list[float]], Any]) -> Callable[[dict[str, list[float]]], str]:
    return lambda scores: max(scores, key=lambda label: score(scores[label]))


def safe_mean(scores: list[float]) -> float:
    return np.nan_to_num(np.mean(scores), nan=-np.inf)


def try_choosing(answer: Callable[[dict[str, list[float]]], str]) -> list[str]:
    # In both orders, because `max` keeps a NaN only if it comes first.
    return [answer(dict(SCORES)), answer(dict(reversed(SCORES.items())))]


# Exercise 7.4

WEIGHTS, DISTANCES = some(6, 9, high=0.11), np.cumsum(some(6, 9, high=1.3, seed=1), axis=-1)
RAYS = [some(6, 3), some(6, 3, seed=1), some(6), WEIGHTS.sum(axis=-1), WEIGHTS, DISTANCES]


def too_near(batch: Batch) -> Array:
    """The lesson saves this to a file, so it uses nothing from outside but `jnp`."""
    nearness = jnp.maximum(1 - batch.distances / (4 - 1.5 * batch.progress), 0)
    return (batch.weights * nearness).sum(axis=-1) + (1 - batch.weights.sum(axis=-1)) ** 2


def regulariser(
    floor: float = 0, shrinks: float = 1.5, ends: float = 1, power: int = 2
) -> Callable[..., Array]:
    def loss(batch: Batch) -> Array:
        nearness = jnp.maximum(1 - batch.distances / (4 - shrinks * batch.progress), floor)
        return (batch.weights * nearness).sum(axis=-1) + ends * (1 - batch.opacity) ** power

    return loss


EXERCISES = {
    "7.1": Exercise(
        observe=try_flag,
        right=lambda value: convert("the flag", value, bool),
        mistakes={
            TRUTHY: bool,
            NOT_TEXT: lambda value: TRUTHS[value.lower()],
            CAPITALS: lambda value: value if isinstance(value, bool) else TRUTHS[value],
            GUESSES: lambda value: str(value).lower() == "true",
        },
    ),
    "7.2": Exercise(
        observe=try_saving,
        right=save_by_renaming,
        mistakes={
            SPOILT: lambda path, write: write(path),
            ELSEWHERE: lambda path, write: write(Path("draft")),
            DELETED: save_after_deleting,
            NOT_MOVED: lambda path, write: write(path.with_name("draft")),
        },
    ),
    "7.3": Exercise(
        observe=try_choosing,
        right=best_by(safe_mean),
        mistakes={
            "That rewards one lucky seed. Compare the means.": best_by(np.nanmax),
            "That forgives a run for diverging. Rule such settings out.": best_by(np.nanmean),
            "Every comparison with NaN is false, so a NaN that comes first wins. Rule it out.": (
                best_by(np.mean)
            ),
            "A higher PSNR is better.": best_by(lambda scores: safe_mean([-s for s in scores])),
        },
    ),
    "7.4": jax_exercise(
        too_near,
        [(Batch._make([*RAYS, np.array(p, np.float32)]),) for p in (0.3, 0.9)],
        mistakes={
            "Beyond the reach, nearness must be 0. Yours goes negative, and rewards distance.": (
                regulariser(floor=-np.inf)
            ),
            "The reach should shrink as `batch.progress` grows.": regulariser(shrinks=0),
            "The charge for a ray that never ends is missing.": regulariser(ends=0),
            "Square the share of the ray that never ends.": regulariser(power=1),
            "The reach goes from 4 down to 2.5, and not up.": lambda b: too_near(
                b._replace(progress=1 - b.progress)
            ),
            "Return a number for each ray, and not their mean.": lambda b: too_near(b).mean(),
        },
    ),
}
