"""Build the website: the lessons with their saved outputs, the manual, and the files to download.

python tools/book.py [FOLDER]     # build/book by default

The sources are copied first, in the layout of the repository, so that their links hold in both.
A link that leads nowhere fails the build.
"""

import shutil
import sys
from pathlib import Path
from string import Template
from tempfile import TemporaryDirectory

from book.contents import lesson_list, side_bar
from book.downloads import build_wheel, button, lesson_buttons
from book.lesson_page import BADGE, as_page
from sphinx.cmd.build import build_main

from nerf_utils.course.lessons import handout, lesson_files, one_page

ROOT = Path(__file__).resolve().parent.parent
BOOK = ROOT / "tools" / "book"
COPIED = (
    "README.md",
    "CHANGELOG.md",
    "CONTRIBUTING.md",
    "LICENSE",
    "data/README.md",
    "data/toy/train/r_?.png",
    "docs/*.*",
    "nerf_utils/**/*.py",
    "nerf_utils/**/LICENSE",
)


def stage_manual(staged: Path) -> None:
    for file in (file for pattern in COPIED for file in ROOT.glob(pattern)):
        copy = staged / file.relative_to(ROOT)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    (staged / "README.md").write_text(BADGE.sub(" [Colab]", readme), encoding="utf-8")


def stage_lessons(staged: Path, downloads: Path) -> None:
    (staged / "notebooks").mkdir()
    for lesson in (*lesson_files(ROOT / "notebooks"), one_page(ROOT / "notebooks")):
        student_copy = downloads / lesson.name
        student_copy.write_bytes(handout(lesson, for_students=True))
        page = as_page(lesson, lesson_buttons(student_copy))
        (staged / "notebooks" / lesson.name).write_bytes(page)


def stage_front_pages(staged: Path, downloads: Path) -> None:
    """Fill in the $names in the pages that only the website has."""
    wheel = build_wheel(ROOT, downloads)
    versions = shutil.copyfile(ROOT / "requirements.txt", downloads / "requirements.txt")
    values = {
        "lessons": lesson_list(ROOT),
        "side_bar": side_bar(ROOT),
        "wheel": wheel.name,
        "wheel_megabytes": round(wheel.stat().st_size / 1e6),
        "versions_button": button("Download the tested versions", versions),
    }
    for page in (BOOK / "pages").glob("*.md"):
        text = Template(page.read_text(encoding="utf-8")).substitute(values)
        (staged / page.name).write_text(text, encoding="utf-8")


def build(out: Path) -> int:
    with TemporaryDirectory() as scratch:
        staged, site, trees = (Path(scratch, name) for name in ("source", "site", "trees"))
        downloads = site / "downloads"
        downloads.mkdir(parents=True)
        stage_manual(staged)
        stage_lessons(staged, downloads)
        stage_front_pages(staged, downloads)

        flags = ["--quiet", "--fail-on-warning", "--conf-dir", BOOK, "--doctree-dir", trees]
        if status := build_main([*map(str, flags), str(staged), str(site)]):
            return status
        shutil.copytree(site, out, dirs_exist_ok=True)
    print(f"Open {out / 'index.html'}")
    return 0


if __name__ == "__main__":
    sys.exit(build(Path(sys.argv[1]) if sys.argv[1:] else ROOT / "build" / "book"))
