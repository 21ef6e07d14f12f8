"""Makes my_nerf.py ready to import, with our version of each part that it lacks or that fails."""

import linecache
import sys
import textwrap
from collections.abc import Iterable
from types import ModuleType
from typing import Any

from ..exercises.checking import find_exercise
from .files import IS_YOURS, PROGRAM, UNREADABLE, read_note, read_program, what_is_wrong
from .parts import HEADER, Part, parts, run_ours
from .statements import Statement, defined_by, definition, statements


def load_my_nerf(*lessons: int) -> None:
    """Read my_nerf.py, for `from my_nerf import ...`, and say whose those lessons' parts are."""
    try:
        code = read_program()
        present = statements(code)
        faults = []
    except UNREADABLE as error:
        code = ""
        present = []
        faults = [what_is_wrong(error)]
    blanks = {part.blank for part in parts().values() if part.exercise}
    usable = [found for found in present if found.text not in blanks]
    needed = [part for part in parts().values() if part.lesson in lessons]

    module = sys.modules["my_nerf"] = ModuleType("my_nerf")
    while broken := run(usable, code, vars(module)) or failed_checks(usable, needed, vars(module)):
        faults += [f"{PROGRAM}, line {found.start + 1}: {why}" for found, why in broken.items()]
        usable = [found for found in usable if found not in broken]

    is_yours = {part.name: bool(definition(part.name, usable)) for part in needed if part.exercise}
    IS_YOURS.update(is_yours)
    for fault in faults:
        print(f"✗ {fault}")
    yours = [name for name in is_yours if is_yours[name]]
    ours = [f"{name} ({parts()[name].exercise})" for name in is_yours if not is_yours[name]]
    say(f"Your answers, from {PROGRAM}", yours)
    say("Of those and the other parts, you have edited", edited(needed, usable))
    say("Ours stand in for", ours)


def say(what: str, names: Iterable[str]) -> None:
    if names:
        print(textwrap.fill(f"{what}: {', '.join(names)}.", 95, subsequent_indent="  "))


def run(usable: list[Statement], code: str, namespace: dict[str, Any]) -> dict[Statement, str]:
    """Define our parts, and then the learner's over them. Returns the statements that fail."""
    exec(HEADER, namespace)
    for part in parts().values():
        run_ours(part.ours, part.name, namespace)

    file = str(PROGRAM.absolute())
    known = defined_by(usable)
    broken = {}
    linecache.cache[file] = len(code), None, code.splitlines(keepends=True), file
    for found in usable:
        try:
            exec(compile("\n" * found.start + found.text, file, "exec"), namespace)
        except (Exception, SystemExit) as error:  # the learner's code may raise anything
            broken[found] = f"{type(error).__name__}: {error}"
    for found in usable:
        if missing := sorted(found.reads - known - namespace.keys()):
            broken[found] = f"this uses `{missing[0]}`, which is not defined"
    return broken


def edited(needed: list[Part], usable: list[Statement]) -> list[str]:
    """The parts that are no longer as a lesson saved them."""
    written = read_note("written")
    texts = [found.text for found in usable]
    names = []
    for part in needed:
        saved = written.get(part.name, [part.blank])
        found = definition(part.name, usable)
        if found and not (found.text in saved and all(text in texts for text in saved)):
            names.append(part.name)
    return names


def failed_checks(
    usable: list[Statement], needed: list[Part], namespace: dict[str, Any]
) -> dict[Statement, str]:
    """The first edited answer that fails its check. Later ones may fail just by using it."""
    for name in edited(needed, usable):
        number = parts()[name].exercise
        found = definition(name, usable)
        if number and found:
            verdict = find_exercise(number).judge(namespace[name])
            if verdict.outcome != "right":
                return {found: f"`{name}` doesn't pass exercise {number}. {verdict.message}"}
    return {}
