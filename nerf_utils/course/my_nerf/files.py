"""Where the program is, and what the lessons remember beside it."""

import json
from pathlib import Path
from typing import Any

from ...files.storage import write_atomically

PROGRAM = Path("my_nerf.py")  # in the working directory, which in Jupyter is the notebook's
NOTES = Path(".my_nerf")
UNREADABLE = SyntaxError, ValueError, OSError

# For each answer that this kernel has met: whether the one in use is the learner's.
IS_YOURS: dict[str, bool] = {}


def read_program() -> str:
    return PROGRAM.read_text(encoding="utf-8-sig") if PROGRAM.exists() else ""


def what_is_wrong(error: Exception) -> str:
    if isinstance(error, SyntaxError):
        return f"{PROGRAM} has a mistake on line {error.lineno}: {error.msg}"
    if isinstance(error, UnicodeError):
        return f"{PROGRAM} isn't saved as UTF-8"
    return f"{PROGRAM} can't be used: {error}"


def read_note(name: str) -> dict[str, Any]:
    """A note holds none of the learner's work, so a damaged one is treated as missing."""
    try:
        return dict(json.loads((NOTES / f"{name}.json").read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def write_note(name: str, contents: dict[str, Any]) -> None:
    NOTES.mkdir(exist_ok=True)
    write_atomically(NOTES / f"{name}.json", json.dumps(contents))
