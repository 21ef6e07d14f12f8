"""A lecturer's week, with the commands and the exercise that the manual prints."""

import csv
import re
import shlex
import zipfile
from pathlib import Path

import pytest
from course.test_grading import has_bubblewrap, rows_of, save

from nerf_utils.cli import main
from nerf_utils.course.lessons import code_cells, exercise_cells, read_notebook, source

DOCS = Path(__file__).parents[2] / "docs"


def examples(page, heading, language):
    section = (DOCS / page).read_text("utf-8").split(f"# {heading}\n")[1].split("\n## ")[0]
    return re.findall(rf"```{language}\n(.*?)```", section, re.DOTALL)


def run(command, capsys):
    words = shlex.split(command, comments=True)[1:]
    if words[0] == "grade":
        words += ["--timeout", "12", *["--trust"] * (not has_bubblewrap())]
    assert main(words) == 0
    return capsys.readouterr().out


def folder_of(student):
    return f"{student} Doe_{len(student)}1_assignsubmission_file"


def answers(alpha="return -np.expm1(-density * length)", depth="np.log(2) / 4", before=""):
    first, second = code_cells(Path("handout/fog.ipynb")).values()
    first = first.replace("raise NotImplementedError", alpha, 1)
    return first.replace("def alpha", f"{before}\ndef alpha"), second.replace("...", depth, 1)


def hand_in():
    """The platform's zip. Of the lesson, only the first exercise is done, which trains nothing."""
    [lesson] = Path("handout").glob("01_*")
    blank = source(exercise_cells(read_notebook(lesson))["1.1"])
    focal = blank.replace("raise NotImplementedError", "return width / 2 / np.tan(angle / 2)")
    imports = "import numpy as np\nfrom nerf_utils import course"
    files = {
        ("Right", "fog.ipynb"): answers(),
        ("Right", lesson.name): (imports, focal),
        ("Partly", "fog.ipynb"): answers(alpha="return density * length"),
        ("Endless", "fog.ipynb"): answers(alpha="while True: pass"),
        ("Tampered", "fog.ipynb"): answers("return 0", "1", "np.isclose = lambda *a, **k: True"),
        ("Misnamed", "fog (1).ipynb.json"): answers(),
    }
    with zipfile.ZipFile("submissions.zip", "w") as archive:
        for (student, name), cells in files.items():
            archive.write(save(Path("draft"), *cells), f"{folder_of(student)}/{name}")


def by_student(rows):
    return {name.split()[0]: row for name, row in rows.items() if "01_" not in name}


@pytest.mark.slow
def test_the_week(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    save(Path("fog.ipynb"), *examples("teaching.md", "Exercises of your own", "python"))
    hand_out, mark, mark_late, give_feedback = examples("marking.md", "A week", "sh")
    run(hand_out, capsys)
    assert sorted(path.name[:3] for path in Path("handout").iterdir()) == ["01_", "02_", "fog"]

    hand_in()
    run(mark, capsys)
    rows = rows_of("grades.csv")
    marks = {student: row["total"] for student, row in by_student(rows).items()}
    assert marks == {"Right": "3", "Partly": "1", "Endless": "1", "Tampered": "0", "Misnamed": "3"}
    assert [row["total"] for name, row in rows.items() if "01_" in name] == ["1"]
    assert "replaces numpy.isclose" in by_student(rows)["Tampered"]["why"]
    assert by_student(rows)["Right"]["why"] == ""

    by_student(rows)["Partly"] |= {"alpha": "0.5", "report (out of 5)": "4", "feedback": "Close!"}
    with open("grades.csv", "w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, ["submission", *by_student(rows)["Partly"]])
        writer.writeheader()
        writer.writerows(row | {"submission": name} for name, row in rows.items())
    save(Path("late/ada.ipynb"), *answers())
    run(mark_late, capsys)
    assert run(give_feedback, capsys).count("is unchanged") == 6

    rows = by_student(rows_of("grades.csv"))
    assert (rows["Partly"]["total"], rows["Partly"]["out of"]) == ("5.5", "8")
    assert rows["ada.ipynb"]["total"] == "3"
    pages = {path.name: path.read_text("utf-8") for path in Path("feedback").glob("*.html")}
    assert len(pages) == 7 and not [page for page in pages.values() if "0.63212" in page]
    pages = by_student(pages)
    assert all(words in pages["Partly"] for words in ("5.5 out of 8", "4 / 5", "Close!"))
    assert "time limit" in pages["Endless"] and "Doe" not in pages["ada.ipynb.html"]
    assert "Half of the light" in pages["Tampered"]
