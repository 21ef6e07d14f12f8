"""The two calls with which a lesson's cell chooses an answer, and adds to the program."""

import linecache
import sys
from types import FrameType
from typing import Any

from ..display.plots import show_note
from ..exercises.checking import HANDED_OUT, LATEST, find_exercise
from ..lessons import SOLUTION_BLOCK, refuse_assigned
from .files import IS_YOURS, PROGRAM
from .parts import our_answer, parts
from .saving import save


def yours_or_ours(number: str, answer: Any, keep: bool = False) -> Any:
    """`answer` if it solves the exercise, and otherwise our own solution. It says which.

    With `keep`, an answer that passes is also saved in my_nerf.py.
    """
    exercise = find_exercise(number)
    caller = sys._getframe(1)
    refuse_assigned(number)
    judged, verdict = LATEST.pop(str(number), (None, None))
    verdict = verdict if verdict and judged is answer else exercise.judge(answer)
    is_yours = verdict.outcome == "right" and not exercise.is_ours(answer)
    if is_yours:
        print("  The cells below will run on your answer.")
    else:
        print("  The cells below will run on our answer, until yours passes.")
    if keep:
        keep_answer(str(number), cell_of(caller), is_yours)
    return answer if is_yours else stand_in(number, caller)


def stand_in(number: str, caller: FrameType) -> Any:
    HANDED_OUT.append(our_answer(number, caller.f_globals))
    return HANDED_OUT[-1]


def keep_answer(number: str, cell: str, is_yours: bool) -> None:
    names = [part.name for part in parts().values() if part.exercise == number]
    is_answer_key = bool(SOLUTION_BLOCK.search(cell))
    IS_YOURS.update(dict.fromkeys(names, is_yours and not is_answer_key))
    if is_answer_key:
        show_note(f"This is the answer key, so it is not saved in {PROGRAM}.")
    else:
        save(names, cell if is_yours else None)


def keep(*names: str) -> None:
    """Save these definitions, from the cell that calls it, in my_nerf.py."""
    save(list(names), cell_of(sys._getframe(1)))


def cell_of(caller: FrameType) -> str:
    """IPython gives every cell's source to `linecache`, for the sake of tracebacks."""
    return "".join(linecache.getlines(caller.f_code.co_filename))
