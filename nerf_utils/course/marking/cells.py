"""Reads a cell's code without running it: its statements, and the names that they define."""

import ast
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress

from ..blocks import parse

# Nothing can be installed while marking. The two cell magics would make one statement of a cell.
INSTALLING = r"(?:[%!][^\n=]*\b)?(?:pip3?|conda|mamba|apt|apt-get) [^\n=]*\binstall\b"
LEFT_OUT = re.compile(rf"^([ \t]*)(?:%%capture\b|%%time\b|{INSTALLING})(?:.*\\\n)*.*", re.MULTILINE)
UNPARSABLE = SyntaxError, ValueError, RecursionError, MemoryError


def runnable(code: str) -> str:
    return LEFT_OUT.sub(r"\1pass", code)


def separately(statements: Iterable[ast.stmt]) -> Iterator[ast.stmt]:
    """With `import a, b` as two statements, so that b arrives even if a is not installed."""
    for node in statements:
        if isinstance(node, ast.Import):
            yield from (ast.copy_location(ast.Import([alias]), node) for alias in node.names)
        else:
            yield node


def statements_in(cells: Iterable[str]) -> list[ast.stmt]:
    """Those at the top level of the cells that are Python."""
    statements = []
    for code in cells:
        with suppress(*UNPARSABLE):
            statements += parse(runnable(code)).body
    return statements


def names_in(node: ast.AST) -> set[str]:
    return {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}


def defined_by(node: ast.stmt) -> set[str]:
    """The line of a lesson that swaps an answer for ours is no new definition of it."""
    match node:
        case ast.Assign(value=ast.Call(func=ast.Attribute(attr="yours_or_ours"))):
            return set()
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
            return {name}
        case ast.AnnAssign(target=ast.Name(id=name)):
            return {name}
        case ast.Assign(targets=[ast.Name() | ast.Tuple() as target, *_]):
            return names_in(target)
    return set()


def definitions_in(cells: Iterable[str]) -> Counter[str]:
    """How often each name is defined."""
    return Counter(name for node in statements_in(cells) for name in defined_by(node))


def is_blank(node: ast.stmt) -> bool:
    """Whether a definition still has the gap that the student's copy left for an answer."""
    match node:
        case ast.Assign(value=ast.Constant(value=value)) | ast.Return(ast.Constant(value=value)):
            return value is ...
        case ast.Raise(exc=ast.expr() as error):
            return "NotImplementedError" in names_in(error)
        case ast.FunctionDef(body=[ast.Pass()] | [ast.Expr(ast.Constant()), ast.Pass()]):
            return True
        case ast.FunctionDef(body=[ast.Expr(ast.Constant())]):  # only `...`, or only a docstring
            return True
        case ast.FunctionDef(body=body) | ast.ClassDef(body=body) | ast.For(body=body):
            for statement in body:
                if is_blank(statement):
                    return True
                if isinstance(statement, ast.Return):  # a gap that is left below it is harmless
                    break
    return False
