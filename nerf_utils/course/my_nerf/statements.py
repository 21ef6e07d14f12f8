"""Python source as its top-level statements, with the names that each defines and reads."""

import ast
import builtins
import symtable
from functools import lru_cache
from typing import NamedTuple

BUILT_IN = frozenset({*dir(builtins), "__file__"})


class Statement(NamedTuple):
    text: str
    start: int  # its first line, counted from 0
    end: int  # the line after its last
    defines: frozenset[str]
    reads: frozenset[str]  # global names, at any depth, apart from Python's own


@lru_cache(maxsize=8)
def statements(code: str) -> list[Statement]:
    """Raises SyntaxError. The list is shared between callers, so none may change it."""
    lines = code.split("\n")
    found = []
    for node in ast.parse(code).body:
        start = min(part.lineno for part in [node, *getattr(node, "decorator_list", [])]) - 1
        end = node.end_lineno or node.lineno
        text = "\n".join(lines[start:end])
        found.append(Statement(text, start, end, *names_in(text)))
    return found


@lru_cache(maxsize=1024)
def names_in(text: str) -> tuple[frozenset[str], frozenset[str]]:
    """The names that a statement defines, and those that it reads."""
    table = symtable.symtable(text, "a statement", "exec")
    defines = {s.get_name() for s in table.get_symbols() if s.is_assigned() or s.is_imported()}
    return frozenset(defines), frozenset(globals_read(table) - BUILT_IN)


def globals_read(table: symtable.SymbolTable) -> set[str]:
    names = {s.get_name() for s in table.get_symbols() if s.is_referenced() and s.is_global()}
    return names.union(*map(globals_read, table.get_children()))


def definition(name: str, among: list[Statement]) -> Statement | None:
    """The last of the statements that define a name."""
    return next((found for found in reversed(among) if name in found.defines), None)


def defined_by(among: list[Statement]) -> set[str]:
    return {name for found in among for name in found.defines}


def replaced(code: str, start: int, end: int, text: str) -> str:
    """The code with `text` in place of those lines."""
    lines = code.split("\n")
    return "\n".join([*lines[:start], *text.split("\n"), *lines[end:]])
