"""Copies a definition from a cell into my_nerf.py, and never over the learner's edits."""

from ...errors import NerfError
from ...files.storage import write_atomically
from ..display.plots import show_note
from .files import PROGRAM, UNREADABLE, read_note, read_program, what_is_wrong, write_note
from .parts import FOOTER, HEADER, Part, own_statements, parts
from .statements import Statement, defined_by, definition, replaced, statements


class NotSaved(Exception):
    """With the reason, for the learner."""


def save(names: list[str], cell: str | None) -> None:
    """Save those parts from a cell's source, and say what happened.

    With no cell, a part that the file lacks gets its blank, and any other is left as it is.
    """
    if unknown := [name for name in names if name not in parts()]:
        raise NerfError(f"{unknown[0]!r} is not a part of {PROGRAM}. Add your own by editing it")
    saved = []
    for name in names:
        try:
            save_part(parts()[name], cell)
        except NotSaved as reason:
            print(f"  `{name}` was not saved. {reason}.")
        except UNREADABLE as error:
            print(f"  `{name}` was not saved. {what_is_wrong(error)}.")
        else:
            saved.append(name)
    if saved and cell is not None:
        show_note(f"Saved in {PROGRAM}: {', '.join(saved)}")


def save_part(part: Part, cell: str | None) -> None:
    before = read_program()
    written = read_note("written")
    code = with_parts_up_to(part, before or HEADER)
    if cell is not None:
        block = with_helpers(part.name, own_statements(cell))
        code = with_block(part, block, code, written.get(part.name, []))
        written[part.name] = [found.text for found in block]
    code = with_imports(code)
    if code != before:
        write_atomically(PROGRAM.resolve(), code)
    write_note("written", written)


def with_parts_up_to(last: Part, code: str) -> str:
    """Add whatever is missing, so that the file reads in the lessons' order and has no gaps."""
    previous = None
    for part in parts().values():
        present = statements(code)
        if not definition(part.name, present):
            after = definition(previous.name, present) if previous else None
            line = after.end if after else end_of_imports(present)
            is_first = previous is None or previous.lesson != part.lesson
            heading = f"# {'-' * 30} Lesson {part.lesson} {'-' * 30}\n\n\n" if is_first else ""
            code = replaced(code, line, line, f"\n\n{heading}{part.blank}")
            if part.name == "main" and "__main__" not in code:
                code = f"{code.rstrip()}\n\n\n{FOOTER}\n"
        if part == last:
            break
        previous = part
    return code


def end_of_imports(present: list[Statement]) -> int:
    line = 0
    for found in present:
        if not found.text.startswith(("import ", "from ", '"""')):
            break
        line = found.end
    return line


def with_imports(code: str) -> str:
    """An editor may have removed an import before the part that needs it was written."""
    for wanted in statements(HEADER):
        present = statements(code)
        is_read = any(wanted.defines & found.reads for found in present)
        if is_read and not wanted.defines & defined_by(present):
            line = end_of_imports(present)
            code = replaced(code, line, line, wanted.text)
    return code


def with_helpers(name: str, cell: list[Statement]) -> list[Statement]:
    """The definition, and what else in its cell it needs, in the cell's order."""
    if not definition(name, cell):
        raise NotSaved("Its definition must be in this cell")
    block = set()
    waiting = [name]
    while waiting:
        if (found := definition(waiting.pop(), cell)) and found not in block:
            block.add(found)
            waiting += found.reads - parts().keys()
    return [found for found in cell if found in block]


def with_block(part: Part, block: list[Statement], code: str, written: list[str]) -> str:
    """`written` is the text of each statement that we last saved for this part."""
    present = statements(code)
    texts = [found.text for found in present]
    current = definition(part.name, present)
    assert current
    if all(found.text in texts for found in block) and current.text in (b.text for b in block):
        return code
    is_as_saved = current.text in written and all(text in texts for text in written)
    if not is_as_saved and current.text != part.blank:
        raise NotSaved(
            f"{PROGRAM} has an edited version, which was left as it is. "
            "To use this one, delete that one, and run this cell again"
        )

    others = [found for found in present if found != current and found.text not in written]
    check_names(part, block, others)
    code = replaced(code, current.start, current.end, "\n\n\n".join(b.text for b in block))
    return without_unused(set(written) - {found.text for found in block}, code)


def check_names(part: Part, block: list[Statement], others: list[Statement]) -> None:
    """In the file, the block must mean what it meant in the notebook, and disturb nothing else."""
    known = defined_by([*block, *others, *statements(HEADER)])
    if missing := sorted({name for found in block for name in found.reads} - known):
        raise NotSaved(
            f"It uses `{missing[0]}`, which the file doesn't have. "
            "Define that in this cell too, or use only the function's arguments"
        )
    taken = defined_by(others) | parts().keys() - {part.name}
    for found in block:
        if (clash := found.defines & taken) and found.text not in (o.text for o in others):
            raise NotSaved(f"The file needs the name `{min(clash)}` for something else: rename it")


def without_unused(helpers: set[str], code: str) -> str:
    """Remove the helpers of an earlier answer, unless something else has come to need them."""
    for text in sorted(helpers, key=code.find, reverse=True):
        present = statements(code)
        for old in (found for found in present if found.text == text):
            is_replaced = all(definition(name, present) != old for name in old.defines)
            if is_replaced or not any(old.defines & o.reads for o in present if o != old):
                lines = code.split("\n")
                before = "\n".join(lines[: old.start])
                after = "\n".join(lines[old.end :])
                code = before + "\n" + after.lstrip("\n")
                break
    return code
