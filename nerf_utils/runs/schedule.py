"""How far a run has come. Progress goes from 0 to 1, and drives the learning rate and the stages.

A budget can change between restarts. Progress then goes on at whatever pace reaches 1 at the new
end. If the budget has grown, training/continuing.py first sets it back.
"""

from dataclasses import dataclass, field, replace

from ..settings.config import Config


@dataclass(frozen=True)
class Anchor:
    """The point from which progress is a straight line, and the budget in steps that it aims at."""

    step: int = 0
    seconds: float = 0.0
    progress: float = 0.0
    steps: int | None = None


@dataclass(frozen=True)
class Position:
    step: int = 0  # steps taken
    seconds: float = 0.0
    progress: float = 0.0
    stage: int = 0
    anchor: Anchor = field(default_factory=Anchor)
    device: str = ""


def anchored(position: Position, config: Config) -> Position:
    """Aim at the config's budget. An unchanged one in steps keeps its line, to the last bit."""
    if config.steps is not None and config.steps == position.anchor.steps:
        return position
    anchor = Anchor(position.step, position.seconds, position.progress, config.steps)
    return replace(position, anchor=anchor)


def progress_at(anchor: Anchor, config: Config, step: int, seconds: float) -> float:
    if config.steps is not None:
        done = float(step - anchor.step)
        whole = float(config.steps - anchor.step)
    else:
        done = seconds - anchor.seconds
        whole = (config.seconds or 0) - anchor.seconds
    return anchor.progress + (1 - anchor.progress) * (min(done / whole, 1) if whole > 0 else 1)


def share_spent(position: Position, config: Config) -> float:
    """Of the budget, which may have been lowered to less than is spent."""
    if config.steps is not None:
        return position.step / config.steps
    return position.seconds / (config.seconds or 1)


def is_raised(position: Position, config: Config) -> bool:
    """Whether the budget ends later than the schedule would, at the pace that it has had."""
    anchor = position.anchor
    if config.steps is not None and anchor.steps is not None:
        return config.steps > anchor.steps
    spent = share_spent(position, config)
    if position.progress <= anchor.progress:  # it was already at its end
        return spent < 1
    at_anchor = share_spent(Position(anchor.step, anchor.seconds), config)
    pace = (spent - at_anchor) / (position.progress - anchor.progress)
    return spent + pace * (1 - position.progress) < 0.999


def is_finished(position: Position, config: Config) -> bool:
    if config.steps is not None:
        return position.step >= config.steps
    # However short the time, one step is taken, so that there is a run to open.
    return position.step > 0 and position.seconds >= (config.seconds or 0)


def next_save(seconds: float, took: float, size: int) -> float:
    """When the next checkpoint is due, after one of `size` bytes that `took` so long to save.

    A slow disk gets a twentieth of the time at most. Google Drive keeps deleted checkpoints in its
    Trash, where they count against the quota, so large ones and long runs are saved less often.
    """
    return seconds + max(30, 20 * took, size / 1e6, seconds / 10)
