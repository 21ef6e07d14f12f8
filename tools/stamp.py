"""Write the repository's address, and Colab badges, into the lessons and the README.

python tools/stamp.py https://github.com/OWNER/NAME [--ref BRANCH_OR_TAG]

Run it again to change them. Colab opens notebooks only from GitHub, so other hosts get no badges.
The badges open the student's copies, which this writes into colab/.
"""

import argparse
import re
from pathlib import Path

from nerf_utils.course.lessons import (
    handout,
    lesson_files,
    notebook_bytes,
    one_page,
    read_notebook,
    source,
    tags,
)
from nerf_utils.errors import NerfError
from nerf_utils.files.ownership import refuse_to_replace, writing

# No quotes, spaces or passwords: the address goes into Python code, Markdown and a public history.
ADDRESS = re.compile(r"(https://|file://(localhost)?/)[\w.~%:/-]+", re.ASCII)
GITHUB = re.compile(r"https://github\.com/([\w.-]+/[\w.-]+?)(?:\.git)?")
PICTURE = "![Open in Colab](https://colab.research.google.com/assets/colab-badge.svg)"
OLD_BADGE = re.compile(rf"(?:\n\n| )\[{re.escape(PICTURE)}\]\([^)]*\)")
OLD_ADDRESS = re.compile(r"\n\nGet it with `git clone [^`]*`\.")
TABLE_LINK = re.compile(r"^\|.*?\]\(notebooks/(\w+\.ipynb)\)", re.M)


def badge(address: str, ref: str | None, lesson: str, before: str) -> str:
    if not (found := GITHUB.fullmatch(address)):
        return ""
    path = f"{found[1]}/blob/{ref or 'main'}/colab/{lesson}"
    return f"{before}[{PICTURE}](https://colab.research.google.com/github/{path})"


def under_title(text: str, addition: str) -> str:
    return re.sub(r"^# .*", lambda title: title[0] + addition, text, count=1, flags=re.M)


def stamp(root: Path, address: str, ref: str | None) -> None:
    lessons = [*lesson_files(root / "notebooks"), one_page(root / "notebooks")]
    names = [path.name for path in lessons]
    refuse_to_replace(root / "colab", names)
    setting = f'REPOSITORY = "{address}@{ref}"' if ref else f'REPOSITORY = "{address}"'
    for path in lessons:
        notebook = read_notebook(path)
        opening = notebook["cells"][0]
        text = OLD_BADGE.sub("", source(opening))
        text = under_title(text, badge(address, ref, path.name, "\n\n"))
        opening["source"] = text.splitlines(keepends=True)
        [setup] = [cell for cell in notebook["cells"] if "setup" in tags(cell)]
        text = re.sub(r"^REPOSITORY = .*", setting, source(setup), flags=re.M)
        setup["source"] = text.splitlines(keepends=True)
        path.write_bytes(notebook_bytes(notebook))
    with writing(root / "colab", names) as drafts:
        for path in lessons:
            (drafts / path.name).write_bytes(handout(path, for_students=True))

    readme = root / "README.md"
    text = OLD_ADDRESS.sub("", OLD_BADGE.sub("", readme.read_text(encoding="utf-8")))
    text = TABLE_LINK.sub(lambda row: row[0] + badge(address, ref, row[1], " "), text)
    clone = f"\n\nGet it with `git clone {address}`."
    text = under_title(text, clone + badge(address, ref, lessons[0].name, " "))
    readme.write_bytes(text.encode())
    print(f"Stamped {len(lessons)} lessons and the README with {address}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("address", help="such as https://github.com/OWNER/NAME")
    parser.add_argument("--ref", help="the branch or tag to install and open; main by default")
    parser.add_argument("--root", type=Path, default=Path(__file__).resolve().parent.parent,
                        help="the checkout to stamp; this one by default")  # fmt: skip
    args = parser.parse_args()
    if not ADDRESS.fullmatch(args.address):
        parser.error("the address must be a plain https:// or file:/// one, with no password")
    if args.ref is not None and not re.fullmatch(r"[\w./-]+", args.ref, re.ASCII):
        parser.error(f"{args.ref!r} is not the name of a branch or tag")
    if not lesson_files(args.root / "notebooks") or not (args.root / "README.md").is_file():
        parser.error(f"{args.root} is not a checkout of the course")
    try:
        stamp(args.root, args.address.rstrip("/"), args.ref)
    except NerfError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
