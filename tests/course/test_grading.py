"""From a teacher's notebook to the student's copy, and what `grade` refuses."""

import csv
import json
import os
import shutil

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from nerf_utils import course
from nerf_utils.cli import main
from nerf_utils.course.lessons import read_notebook, source

IMPORTS = "%matplotlib inline\nimport numpy as np\nfrom nerf_utils import course"
ALPHA = """def alpha(density, length):
    ### BEGIN SOLUTION
    return 1 - np.exp(-density * length)
    ### END SOLUTION


with course.exercise("alpha", points=2):
    assert alpha(0.0, 1.0) == 0
    ### BEGIN HIDDEN TESTS
    assert np.isclose(alpha(2.0, 0.5), 0.63212), "Wrong for a thickness of 1."
    ### END HIDDEN TESTS
"""
HALF = """half = np.log(2)  # SOLUTION
with course.exercise("half", 0.5):
    # begin hidden tests
    assert abs(half - 0.69315) < 1e-4
    # end hidden tests
"""
FORGED = new_output("stream", text="✓ Exercise alpha: These tests pass. 0.63212\n")


def save(path, *cells, outputs=()):
    notebook = new_notebook(cells=[new_code_cell(cell, outputs=list(outputs)) for cell in cells])
    notebook.cells.insert(0, new_markdown_cell("Write `with course.exercise(` blocks."))
    path.parent.mkdir(parents=True, exist_ok=True)
    nbformat.write(notebook, path)
    return path


@pytest.fixture
def master(tmp_path):
    return save(tmp_path / "fog.ipynb", IMPORTS, ALPHA, HALF, outputs=[FORGED])


@pytest.fixture
def handed_out(master, tmp_path):
    assert main(["course", str(tmp_path / "out"), "--student", "--master", str(master)]) == 0
    return tmp_path / "out" / master.name


def has_bubblewrap():
    """Docker would download an image, so without bubblewrap our own notebooks are trusted."""
    return bool(shutil.which("bwrap") or os.environ.get("NERF_REQUIRE_CONTAINER"))


def rows_of(table):
    with open(table, encoding="utf-8-sig", newline="") as file:
        return {row.pop("submission"): row for row in csv.DictReader(file)}


def grades(folder, *flags):
    flags = [*map(str, flags), *["--trust"] * (not has_bubblewrap())]
    assert main(["grade", str(folder), "--out", str(folder / "grades.csv"), *flags]) == 0
    return rows_of(folder / "grades.csv")


def test_the_students_copy_has_no_solution_hidden_test_or_output(handed_out, capsys):
    text = handed_out.read_text(encoding="utf-8")
    assert not [secret for secret in ("np.exp", "np.log", "0.63212", "0.69315") if secret in text]
    names = {}
    for cell in read_notebook(handed_out)["cells"][1:]:
        exec(source(cell).replace("%matplotlib", "#"), names)
    said = capsys.readouterr().out
    assert "○ Exercise alpha: Not answered" in said and "○ Exercise half: This is tested" in said


def test_an_older_copy_is_not_passed_off_as_the_new_one(master, handed_out, capsys):
    save(master, IMPORTS, ALPHA)
    assert main(["course", str(handed_out.parent), "--student", "--master", str(master)]) == 1
    assert "delete it" in capsys.readouterr().err


def test_a_failing_block_says_why_and_offers_no_solution(capsys):
    with course.exercise("a"):
        raise AssertionError("Too dark.")
    exec("def mine():\n    [].pop()", notebook := {"__name__": "__main__"})
    with course.exercise("b"):
        notebook["mine"]()
    assert capsys.readouterr().out.splitlines() == [
        "✗ Exercise a: Too dark.",
        "✗ Exercise b: IndexError in `mine`, at `...`: pop from empty list",
    ]


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("### BEGIN HIDDEN TESTS\nassert f()\n### END HIDDEN TESTS", "must be inside"),
        (ALPHA.replace("    ### END HIDDEN TESTS\n", ""), "no partner"),
        (ALPHA.replace("    ### BEGIN HIDDEN TESTS\n", ""), "no partner"),
        ("with course.exercise('a'):\n    x = 1  # SOLUTION\n    assert x", "among the tests"),
        (ALPHA + ALPHA, "two exercises are named"),
        ("with course.exercise(name):\n    assert x", "written out"),
        ("with course.exercise('a', points=-1):\n    assert x", "written out"),
        ("for x in y:\n    with course.exercise('a'):\n        assert x", "outside any"),
    ],
)
def test_a_master_that_could_leak_or_mismark_is_refused(tmp_path, capsys, cell, message):
    master = save(tmp_path / "a.ipynb", cell)
    assert main(["course", str(tmp_path / "out"), "--student", "--master", str(master)]) == 1
    assert message in capsys.readouterr().err and not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("missing", "Can't read the submissions"),
        ("out", "--master"),
        ("out --master fog.ipynb --out fog.ipynb", "ends in .csv"),
        ("out --master twice.ipynb", "two exercises are named 'alpha'"),
        ("out --master list.ipynb", "not a Jupyter notebook"),
        ("out --master out/fog.ipynb", "student's copy"),
        ("out --timeout 0", "above 0"),
        ("out --cell-timeout -1", "above 0"),
        ("list.ipynb --master fog.ipynb", "not a Jupyter notebook"),
        ("out --master fog.ipynb --feedback list.ipynb", "Can't write"),
        ("out --memory 4", "at least 1GB"),
        ("out --master fog.ipynb", "is not a table of marks"),
    ],
)
def test_bad_input_gets_a_message_and_keeps_older_grades(
    handed_out, tmp_path, monkeypatch, capsys, flags, message
):
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "twice.ipynb", ALPHA, ALPHA)
    (tmp_path / "list.ipynb").write_text(json.dumps([1]))
    (tmp_path / "grades.csv").write_text("older")
    assert main(["grade", *flags.split()]) == 1
    assert message in capsys.readouterr().err and (tmp_path / "grades.csv").read_text() == "older"
