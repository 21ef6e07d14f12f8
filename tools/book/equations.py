r"""A Sphinx extension that lets a row of equations wrap, which MathJax 3 can't do.

The row is cut at each \qquad, and the style sheet puts as many parts on a line as fit.
"""

import re

from docutils import nodes
from sphinx.application import Sphinx

OPENING = re.compile(r"\{|\\(begin|left)\b")
CLOSING = re.compile(r"\}|\\(end|right)\b")


def is_whole(tex: str) -> bool:
    return len(OPENING.findall(tex)) == len(CLOSING.findall(tex))


def cut_rows(app: Sphinx, document: nodes.document) -> None:
    for equation in list(document.findall(nodes.math_block)):
        parts = [part.strip() for part in equation.astext().split(r"\qquad")]
        if len(parts) > 1 and all(map(is_whole, parts)):
            blocks = [nodes.math_block(part, part, **equation.attributes) for part in parts]
            equation.replace_self(nodes.container("", *blocks, classes=["equations"]))


def setup(app: Sphinx) -> None:
    app.connect("doctree-read", cut_rows)
