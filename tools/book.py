"""Build the website: the lessons with their saved outputs, and the manual.

python tools/book.py [FOLDER]     # build/book by default

The sources are copied first, in the layout of the repository, so that their links hold in both.
A link that leads nowhere fails the build.
"""

import re
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from sphinx.cmd.build import build_main

from nerf_utils.course.lessons import (
    exercise_cells,
    is_assigned,
    lesson_files,
    notebook_bytes,
    one_page,
    read_notebook,
    source,
    student_copy,
    tags,
)

ROOT = Path(__file__).resolve().parent.parent
COPIED = (
    "README.md",
    "CHANGELOG.md",
    "CONTRIBUTING.md",
    "LICENSE",
    "data/README.md",
    "docs/*.*",
    "nerf_utils/**/*.py",
)
BADGE = re.compile(r" ?\[!\[Open in Colab\]\([^)]*\)\]")  # its picture is on the network
FOLDED = {"code_prompt_show": "Show a solution", "code_prompt_hide": "Hide the solution"}


def as_page(lesson: Path) -> bytes:
    """Solutions are folded away, and the capstone's are left out."""
    notebook = read_notebook(lesson)
    if any(map(is_assigned, exercise_cells(notebook))):
        notebook = student_copy(notebook)
    else:
        for cell in exercise_cells(notebook).values():
            cell["metadata"] = {"tags": ["hide-input", "remove-output"], "mystnb": FOLDED}
    notebook["cells"] = [cell for cell in notebook["cells"] if "setup" not in tags(cell)]
    notebook["cells"][0]["source"] = BADGE.sub("[Open in Colab]", source(notebook["cells"][0]))
    return notebook_bytes(notebook)


def contents(readme: str) -> str:
    """The side bar follows the README's tables, so a new lesson or page is listed only there."""
    rows = re.findall(r"^\| \[([^]]*)\]\(((?:notebooks|docs)/[^)#]*)\)", readme, re.M)
    parts = {
        "Lessons": [f"{title} <{path}>" for title, path in rows if path.startswith("notebooks")],
        "To look up": ["docs/glossary", "docs/reading"],
        "Manual": [path for _, path in rows if path.startswith("docs")],
        "The project": ["CHANGELOG", "CONTRIBUTING", "docs/writing-lessons", "data/README"],
    }
    tree = "\n```{{toctree}}\n:hidden:\n:caption: {}\n\n{}\n```\n"
    return "".join(tree.format(caption, "\n".join(pages)) for caption, pages in parts.items())


def build(out: Path) -> int:
    with TemporaryDirectory() as scratch:
        staged = Path(scratch, "source")
        for file in (file for pattern in COPIED for file in ROOT.glob(pattern)):
            (copy := staged / file.relative_to(ROOT)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
        (staged / "notebooks").mkdir()
        for lesson in (*lesson_files(ROOT / "notebooks"), one_page(ROOT / "notebooks")):
            (staged / "notebooks" / lesson.name).write_bytes(as_page(lesson))
        readme = BADGE.sub(" [Colab]", (staged / "README.md").read_text(encoding="utf-8"))
        (staged / "README.md").write_text(readme + contents(readme), encoding="utf-8")

        site, settings = Path(scratch, "site"), ROOT / "tools" / "book"
        flags = [
            "--quiet",
            "--fail-on-warning",
            "--conf-dir",
            settings,
            "--doctree-dir",
            Path(scratch, "trees"),
        ]
        if status := build_main([*map(str, flags), str(staged), str(site)]):
            return status
        shutil.copyfile(site / "README.html", site / "index.html")
        shutil.copytree(site, out, dirs_exist_ok=True)
    print(f"Open {out / 'index.html'}")
    return 0


if __name__ == "__main__":
    sys.exit(build(Path(sys.argv[1]) if sys.argv[1:] else ROOT / "build" / "book"))
