"""Train, score and export neural radiance fields, and write out the course that explains them."""

import argparse
import io
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import Any

from .errors import LostHost, NerfError, NerfWarning
from .training.interrupts import handling, stop_now

# Each command's module in `commands`.
COMMANDS = ("train", "eval", "export", "inspect", "poses", "course", "grade", "sweep")


def make_parser() -> argparse.ArgumentParser:
    # No abbreviated flags: one that works today could be ambiguous in a later release.
    parser = argparse.ArgumentParser(prog="nerf-utils", description=__doc__, allow_abbrev=False)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in COMMANDS:
        module = import_module(f".commands.{name}", __package__)
        about = module.__doc__
        command = commands.add_parser(name, help=about, description=about, allow_abbrev=False)
        module.add_arguments(command)
        command.set_defaults(command=module.run)
    return parser


def show_warning(message: Warning | str, category: type[Warning], *where: Any, **_: Any) -> None:
    """Ours are for the user, who has no use for a file and a line."""
    usual = warnings.formatwarning(message, category, *where[:2])
    sys.stderr.write(f"Warning: {message}\n" if issubclass(category, NerfWarning) else usual)


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a Windows log can't spell every file name
        sys.stdout.reconfigure(errors="backslashreplace")
    # By default JAX takes three quarters of a GPU at once, and leaves none for an open lesson.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    args = make_parser().parse_args(arguments)
    with warnings.catch_warnings(), handling(stop_now, signal.SIGTERM):
        warnings.showwarning = show_warning
        try:
            args.command(args)
        except NerfError as error:
            print(f"Error: {error}", file=sys.stderr, flush=True)
            if isinstance(error, LostHost):
                os._exit(1)  # at a normal exit, JAX would wait for that host and then abort
            return 1
        except MemoryError as error:
            print(f"Error: out of memory. {error} Try smaller pictures", file=sys.stderr)
            return 1
        except (KeyboardInterrupt, SystemExit) as stop:
            with suppress(OSError):  # after SIGHUP there is no terminal
                print(*getattr(stop, "__notes__", ["Stopped"]), file=sys.stderr)
            if isinstance(stop, SystemExit):
                raise
            return 130
    return 0
