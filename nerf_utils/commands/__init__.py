"""One module for each command. They import JAX only when they run, so that `--help` is instant."""

import argparse
import re
import shlex
import sys

FORCE = "replace files that nerf-utils didn't make, or that have been edited since"


def add_own_code(parser: argparse.ArgumentParser) -> None:
    """For a command that opens a run, whose folder holds no code."""
    parser.add_argument("--model", metavar="FILE.py:NAME", help="your own module, if it had one")
    parser.add_argument("--method", metavar="FILE.py:NAME", help="or your own method")


def as_typed(*words: str) -> str:
    """A command, quoted for the user's shell."""
    if sys.platform != "win32":
        return shlex.join(words)
    # cmd knows no single quotes. Double ones suit PowerShell too, and no path there can hold one.
    return " ".join(word if re.fullmatch(r"[\w:\\/.-]+", word) else f'"{word}"' for word in words)
