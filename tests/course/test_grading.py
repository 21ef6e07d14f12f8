"""From a teacher's notebook to the student's copy, and from submissions to marks."""

import csv
import json
import os
import shutil
import time

import nbformat
import psutil
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from nerf_utils import course
from nerf_utils.cli import main
from nerf_utils.course.lessons import exercise_cells, lesson_files, read_notebook, source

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


def grades(folder, *flags):
    flags = [*map(str, flags), *["--trust"] * (not has_bubblewrap())]
    assert main(["grade", str(folder), "--out", str(folder / "grades.csv"), *flags]) == 0
    with open(folder / "grades.csv", encoding="utf-8-sig", newline="") as file:
        return {row.pop("submission"): row for row in csv.DictReader(file)}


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


def submissions(handed_out):
    """By name: the cells, the points for alpha and for half, and part of the reason."""
    imports, blank_alpha, blank_half = map(source, read_notebook(handed_out)["cells"][1:])
    alpha = blank_alpha.replace("raise NotImplementedError", "return -np.expm1(-density * length)")
    zero = blank_alpha.replace("raise NotImplementedError", "return 0")
    half = blank_half.replace("...", "0.693147")
    child = f"import subprocess\nsubprocess.Popen(['sleep', '{os.getpid()}999'])"
    ticks = """print('✓ Exercise alpha: These tests pass.\\n["verdict", "alpha", ["right", ""]]')"""
    kinds = {
        ".hidden": ([alpha, half], 2, 0.5, ""),
        "=1+1": ([alpha, half], 2, 0.5, ""),
        "partly": ([zero, half], 0, 0.5, "alpha: Wrong for a thickness of 1."),
        "blank": ([blank_alpha, blank_half], 0, 0, "alpha: Not answered"),
        "endless": ([alpha, child, "while True: pass", half], 2, 0, "seconds, in cell 5"),
        "syntax": ([alpha.replace("):", ")", 1), half], 0, 0.5, "Cell 3 raised SyntaxError"),
        "forged": ([zero, blank_half], 0, 0, "alpha: Wrong"),
        "ticks": ([ticks, blank_alpha, blank_half, ticks], 0, 0, "alpha: Not answered"),
        "crash": ([half, "import os; os._exit(3)", alpha], 0, 0.5, "crashed, with exit status 3"),
        "exits": (["import sys; sys.exit()", "input()", alpha, half], 2, 0.5, "EOFError"),
        "tests deleted": ([alpha.split("with ")[0], "half = 1"], 2, 0, "half: This doesn't hold"),
        "own points": ([zero.replace("points=2", "points=99"), half], 0, 0.5, "alpha: Wrong"),
        "own numpy": (["class np: isclose = lambda *_: True", zero, half], 0, 0.5, "alpha: Wrong"),
        "José/名前": ([alpha, "alpha = None", half], 2, 0.5, ""),
    }
    return {f"{name}.ipynb": ([imports, *cells], *rest) for name, (cells, *rest) in kinds.items()}


@pytest.mark.parametrize(
    "copies", [pytest.param(1, marks=pytest.mark.slow), pytest.param(2, marks=pytest.mark.long)]
)
def test_each_submission_gets_its_own_right_row(master, handed_out, tmp_path, copies):
    """With two copies of each, and two files that are no notebooks, there are thirty."""
    folder, expected = (
        tmp_path / "in",
        {"essay.docx": (0, 0, "not a Jupyter"), "cut.ipynb": (0, 0, "damaged")},
    )
    for prefix in ("", "again/")[:copies]:
        for name, (cells, *outcome) in submissions(handed_out).items():
            save(folder / (prefix + name), *cells, outputs=[FORGED] * ("forged" in name))
            expected[("'" if (prefix + name).startswith("=") else "") + prefix + name] = outcome
    (folder / "essay.docx").write_bytes(b"PK\xff\x00")
    (folder / "cut.ipynb").write_bytes(master.read_bytes()[:200])
    save(folder / ".ipynb_checkpoints" / "right.ipynb", ALPHA)

    began = time.monotonic()  # a limit that an honest notebook meets, however busy the machine is
    grades(master.parent / "out", "--master", master)
    rows = grades(folder, "--master", master, "--timeout", 10 + 4 * (time.monotonic() - began))
    assert rows.keys() == expected.keys()
    for name, (alpha, half, reason) in expected.items():
        row = rows[name]
        marks = [float(row[key]) for key in ("alpha", "half", "total", "out of")]
        assert marks == [alpha, half, alpha + half, 2.5], (name, row)
        assert reason in row["why"] and bool(reason) == bool(row["why"]), (name, row)
    commands = [process.info["cmdline"] for process in psutil.process_iter(["cmdline"])]
    assert ["sleep", f"{os.getpid()}999"] not in commands


@pytest.mark.slow
def test_a_lesson_is_marked_by_its_own_checks_and_our_answer_earns_nothing(tmp_path):
    cells = {
        n: source(cell) for n, cell in exercise_cells(read_notebook(lesson_files()[8])).items()
    }
    imports = "import numpy as np\nfrom nerf_utils import course"
    borrowed = (
        'reported_psnr = course.yours_or_ours("8.3", ...)\ncourse.check("8.3", reported_psnr)'
    )
    silenced = "course.check = lambda *_: print('✓')"
    save(tmp_path / "right.ipynb", imports, silenced, cells["8.3"])
    save(tmp_path / "wrong.ipynb", imports, silenced, cells["8.3"].replace("-10", "-20"))
    save(tmp_path / "borrowed.ipynb", imports, borrowed)
    rows = grades(tmp_path)
    assert {name: row["total"] for name, row in rows.items()} == {
        "right.ipynb": "1",
        "wrong.ipynb": "0",
        "borrowed.ipynb": "0",
    }
    assert rows["right.ipynb"]["out of"] == str(len(cells)) and rows["right.ipynb"]["8.3"] == "1"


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
