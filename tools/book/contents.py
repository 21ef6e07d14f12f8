"""The side bar and the front page's list of lessons. Both follow the files that are there."""

import re
from pathlib import Path

from nerf_utils.course.lessons import lessons_by_number, one_page, read_notebook, source

FIRST_ELECTIVE = 15
TO_LOOK_UP = ["docs/glossary.md", "docs/reading.md"]
THE_PROJECT = ["CHANGELOG.md", "CONTRIBUTING.md", "docs/writing-lessons.md", "data/README.md"]


def lesson_groups(root: Path) -> dict[str, list[Path]]:
    groups: dict[str, list[Path]] = {}
    for number, lesson in lessons_by_number(root / "notebooks").items():
        heading = "Electives" if number >= FIRST_ELECTIVE else "Lessons"
        groups.setdefault(heading, []).append(lesson)
    return groups


def title_and_question(lesson: Path) -> tuple[str, str]:
    """A lesson opens with "# Lesson 6: fast fields", and then with its question in bold."""
    opening = source(read_notebook(lesson)["cells"][0])
    number, name = re.match(r"# Lesson (\d+): (.*)", opening).groups()
    question = re.search(r"\*\*(.*?)\*\*", opening, re.S)[1]
    return f"{number}. {name[0].upper()}{name[1:]}", " ".join(question.split())


def lesson_list(root: Path) -> str:
    lines = []
    for heading, lessons in lesson_groups(root).items():
        lines += [f"## {heading}", "", ":::{container} lesson-list"]
        for lesson in lessons:
            title, question = title_and_question(lesson)
            lines.append(f"- [{title}](notebooks/{lesson.name}) {question}")
        lines += [":::", ""]
    return "\n".join(lines)


def manual_pages(root: Path) -> list[str]:
    """Those in the README's table come first, in its order."""
    readme = (root / "README.md").read_text(encoding="utf-8")
    listed = re.findall(r"^\| \[[^]]*\]\((docs/[^)#]*)\)", readme, re.M)
    present = sorted(f"docs/{page.name}" for page in root.glob("docs/*.md"))
    pages = dict.fromkeys(listed + present)
    return [page for page in pages if page not in TO_LOOK_UP + THE_PROJECT]


def side_bar(root: Path) -> str:
    parts = {"Start here": ["start.md", f"notebooks/{one_page().name}"]}
    for heading, lessons in lesson_groups(root).items():
        parts[heading] = [
            f"{title_and_question(lesson)[0]} <notebooks/{lesson.name}>" for lesson in lessons
        ]
    parts["To look up"] = TO_LOOK_UP
    parts["Manual"] = ["Overview <README.md>", *manual_pages(root)]
    parts["The project"] = THE_PROJECT
    tree = "\n```{{toctree}}\n:hidden:\n:caption: {}\n\n{}\n```\n"
    return "".join(tree.format(caption, "\n".join(pages)) for caption, pages in parts.items())
