import json
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest

from nerf_utils.cli import main
from nerf_utils.commands.course import write_if_absent
from nerf_utils.course.lessons import lesson_files, one_page, read_notebook, source, tags

ROOT = Path(__file__).parents[2]
NAMES = [path.name for path in lesson_files()]


@pytest.mark.parametrize("student", [False, True])
def test_it_writes_every_lesson(tmp_path, student):
    folder = tmp_path / "my course é" / "lessons"
    assert main(["course", str(folder), *["--student"] * student]) == 0
    assert sorted(path.name for path in folder.iterdir()) == [*NAMES, one_page().name]
    for path in lesson_files(folder):
        nbformat.validate(nbformat.read(path, as_version=4))
        text = path.read_text(encoding="utf-8")
        assert ("SOLUTION" in text) != student
        assert "](../" not in text


def test_it_hands_out_some_lessons_and_later_some_more(tmp_path):
    assert main(["course", str(tmp_path), "--student", "--lessons", "2", "00"]) == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == [NAMES[0], NAMES[2]]
    assert main(["course", str(tmp_path), "--student", "--lessons", "1", "2"]) == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == NAMES[:3]


def test_a_lesson_that_there_is_not_is_named_and_nothing_is_written(tmp_path, capsys):
    assert main(["course", str(tmp_path / "out"), "--lessons", "1", "99"]) == 1
    assert "no lesson 99" in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_it_never_overwrites_edits_and_fills_gaps(tmp_path, capsys):
    main(["course", str(tmp_path), "--student"])
    (tmp_path / NAMES[0]).write_text("my work")
    (tmp_path / NAMES[1]).unlink()
    capsys.readouterr()

    assert main(["course", str(tmp_path), "--student"]) == 0
    assert (tmp_path / NAMES[0]).read_text() == "my work"
    kept, written, same = capsys.readouterr().out.splitlines()[:3]
    assert "kept" in kept and "written" in written and "already there" in same


def test_a_file_in_place_of_the_folder_is_one_message(tmp_path, capsys):
    (tmp_path / "taken").write_text("mine")
    assert main(["course", str(tmp_path / "taken")]) == 1
    assert "taken" in capsys.readouterr().err
    assert (tmp_path / "taken").read_text() == "mine"


def test_a_failed_write_leaves_no_half_file(tmp_path):
    with pytest.raises(TypeError):
        write_if_absent(tmp_path / "lesson.ipynb", "not bytes")
    assert not list(tmp_path.iterdir())


@pytest.fixture
def checkout(tmp_path):
    (tmp_path / "notebooks").mkdir()
    for path in (*lesson_files(), one_page()):
        shutil.copy(path, tmp_path / "notebooks")
    rows = "".join(f"| [A lesson](notebooks/{name}) | 1 min |\n" for name in NAMES)
    (tmp_path / "README.md").write_text(f"# The course\n\nAbout it.\n\n{rows}")
    return tmp_path


def stamp(root, *arguments):
    command = [sys.executable, ROOT / "tools/stamp.py", *arguments, "--root", root]
    return subprocess.run(command, capture_output=True, text=True)


def contents(root):
    files = root.rglob("[!.]*.*")  # without the hidden record of what has been written
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in files}


def test_stamping_reaches_every_lesson_and_the_readme(checkout):
    assert stamp(checkout, "https://github.com/OWNER/NAME.git", "--ref", "v1").returncode == 0
    readme = (checkout / "README.md").read_text()
    assert "git clone https://github.com/OWNER/NAME.git" in readme
    for path in lesson_files(checkout / "notebooks"):
        link = f"(https://colab.research.google.com/github/OWNER/NAME/blob/v1/colab/{path.name})"
        cells, opened = (read_notebook(p)["cells"] for p in (path, checkout / "colab" / path.name))
        assert link in readme and link in source(cells[0])
        assert opened[1]["source"] == cells[1]["source"] and "SOLUTION" not in str(opened)
        namespace = {}
        exec(next(source(cell) for cell in cells if "setup" in tags(cell)), namespace)
        assert namespace["REPOSITORY"] == "https://github.com/OWNER/NAME.git@v1"
        assert cells[2:] == read_notebook(ROOT / "notebooks" / path.name)["cells"][2:]


def test_stamping_again_replaces_the_old_stamp(checkout):
    stamp(checkout, "https://github.com/OWNER/NAME")
    once = contents(checkout)
    stamp(checkout, "https://example.org/course")
    assert not any(
        b"OWNER" in data or b"colab-badge" in data for data in contents(checkout).values()
    )
    stamp(checkout, "https://github.com/OWNER/NAME/")
    assert contents(checkout) == once
    assert json.loads(once[f"notebooks/{NAMES[0]}"])["cells"][0]["source"][0].startswith(
        "# Lesson 0"
    )


@pytest.mark.parametrize("address", ['https://a.org/"; print(1)', "https://me:secret@a.org/b", "x"])
def test_an_odd_address_changes_nothing(checkout, address):
    before = contents(checkout)
    assert "address" in stamp(checkout, address).stderr
    assert contents(checkout) == before


def test_stamping_replaces_no_work_that_was_done_in_a_copy(checkout):
    stamp(checkout, "https://github.com/OWNER/NAME")
    (checkout / "colab" / NAMES[3]).write_text("my answers")
    before = contents(checkout)
    assert NAMES[3] in stamp(checkout, "https://example.org/course").stderr
    assert contents(checkout) == before
