"""One module for each command. They import JAX only when they run, so that `--help` is instant."""

import re
import shlex
import sys

FORCE = "replace files that nerf-utils didn't make, or that have been edited since"


def as_typed(*words: str) -> str:
    """A command, quoted for the user's shell."""
    if sys.platform != "win32":
        return shlex.join(words)
    # cmd knows no single quotes. Double ones suit PowerShell too, and no path there can hold one.
    return " ".join(word if re.fullmatch(r"[\w:\\/.-]+", word) else f'"{word}"' for word in words)
