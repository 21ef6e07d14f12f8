"""A Sphinx extension that writes the text of every section to sections.js, for static/search.js.

Sphinx's own index knows only which page has a word. For an excerpt it fetches that page, which a
browser forbids when the site is on a disk.
"""

import json
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from bs4 import BeautifulSoup
from docutils.utils.math import tex2unichar
from sphinx.application import Sphinx

Section = dict[str, str]

SYMBOLS = tex2unichar.mathalpha | tex2unichar.mathbin | tex2unichar.mathrel | tex2unichar.mathop
# An excerpt should neither give a solution away, nor quote buttons or a long formula's TeX.
LEFT_OUT = "details.solution, summary, .buttons, .headerlink, div.math"


def without_tex(formula: str) -> str:
    return re.sub(r"\\([a-zA-Z]+|.)|[{}]", lambda mark: SYMBOLS.get(mark[1], ""), formula)


def sections_of(body: str, address: str) -> Iterator[Section]:
    page = BeautifulSoup(body, "html.parser")
    for part in page.select(LEFT_OUT):
        part.extract()
    for formula in page.select("span.math"):
        formula.string = without_tex(formula.get_text())
    for cell in page.select("td, th, br"):
        cell.insert_after(" ")

    # Taking each section out of the page leaves it with its own text, less its subsections'.
    sections = [section.extract() for section in page.select("section")]
    headings = [section.select_one("h1, h2, h3, h4, h5, h6").extract() for section in sections]
    for section, heading in zip(sections, headings, strict=True):
        code = [block.extract().get_text() for block in section.select("pre")]
        yield {
            "page": headings[0].get_text(),
            "heading": heading.get_text(),
            "address": address,
            "anchor": section["id"],
            "text": " ".join(section.get_text().split()),
            "code": " ".join(" ".join(code).split()),
        }


def read_page(
    sections: list[Section], app: Sphinx, name: str, template: str, context: dict, document: Any
) -> None:
    if name == "search":
        app.add_js_file("sections.js", loading_method="defer")
        app.add_js_file("search.js", loading_method="defer")
    else:
        sections.extend(sections_of(context["body"], f"{name}.html"))


def write_sections(sections: list[Section], app: Sphinx, error: Exception | None) -> None:
    script = Path(app.outdir, "_static", "sections.js")
    script.write_text(f"const SECTIONS = {json.dumps(sections)};\n", encoding="utf-8")


def setup(app: Sphinx) -> None:
    sections: list[Section] = []
    app.connect("html-page-context", partial(read_page, sections))
    app.connect("build-finished", partial(write_sections, sections))
