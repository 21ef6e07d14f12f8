"""Marking again keeps the teacher's work. Here a submission's marks are read off its first cell."""

import csv
import io

import pytest
from course.test_grading import ALPHA, HALF, save

from nerf_utils.cli import main
from nerf_utils.course.marking import grading


@pytest.fixture
def grade(tmp_path, monkeypatch):
    """Marks the folder `in`. Returns the exit status, and the first cell of each that was run."""
    master, ran = save(tmp_path / "fog.ipynb", ALPHA, HALF), []

    def run_submission(paper, container, limits):
        ran.append(code := paper["cells"][0][1])
        events = [("verdict", name, ("right", "")) for name in code.split()]
        return events + [("end", None, None)] * ("endless" not in code), "It was stopped"

    def grade(*flags):
        ran.clear()
        return main(["grade", "in", f"--master={master}", "--trust", *flags]), sorted(ran)

    monkeypatch.setattr(grading, "run_submission", run_submission)
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "in/ann.ipynb", "alpha half")
    save(tmp_path / "in/josé.ipynb", "half")
    assert grade() == (0, ["alpha half", "half"])
    return grade


def read(delimiter=","):
    with open("grades.csv", encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file, delimiter=delimiter))


def write(rows, delimiter=",", encoding="utf-8"):
    with open("grades.csv", "w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows(rows)


@pytest.mark.parametrize("delimiter", ",;\t")
def test_edits_and_added_columns_stay_and_only_a_late_one_is_marked(delimiter, grade, tmp_path):
    half = "0,5" if delimiter == ";" else "0.5"
    mine = [
        ["Week 1"],
        ["report", "submission", "alpha", "half", "total", "out of", "why", "final"],
        ["good", "josé.ipynb", "1", half, half, "2.50", "Half a mark for trying", "=A3+E3"],
        ["", "ann.ipynb", "2", half, "2", "2.5", "", ""],
        ["", "on paper", "2", "0", "2", "2.5", "", ""],
    ]
    write(mine, delimiter)
    save(tmp_path / "in/late.ipynb", "alpha")
    assert grade() == (0, ["alpha"])
    mine[2][4] = "1" + half[1:]  # the total follows a mark, unless it was edited itself
    late = ["", "late.ipynb", "2", "0", "2", "2" + half[1:], "half: Not reached.", ""]
    assert read(delimiter) == [*mine, late]
    assert grade() == (0, []) and read(delimiter) == [*mine, late]


def test_a_changed_submission_is_marked_again_and_the_teacher_is_told_what_stays(
    grade, tmp_path, capsys
):
    rows = read()
    rows[2][2] = "0.25"
    write(rows)
    save(tmp_path / "in/josé.ipynb", "alpha")
    for ran in (["alpha"], []):
        assert grade() == (0, ran)
        assert read()[2][:4] == ["josé.ipynb", "2", "0.25", "2.25"]
        assert "Your own half stay" in capsys.readouterr().out
    assert grade("--force") == (0, ["alpha", "alpha half"])
    assert read()[2][:4] == ["josé.ipynb", "2", "0", "2"]


def test_new_tests_mark_all_again_and_new_limits_only_those_that_were_stopped(grade, tmp_path):
    save(tmp_path / "in/slow.ipynb", "endless")
    assert [grade()[1], grade()[1], grade("--timeout=900")[1]] == [["endless"], [], ["endless"]]
    save(tmp_path / "fog.ipynb", ALPHA.replace("points=2", "points=3"), HALF)
    assert len(grade()[1]) == 3 and read()[1][1:5] == ["3", "0.5", "3.5", "3.5"]


def test_a_table_that_we_have_no_record_of_keeps_all_that_differs(grade, tmp_path):
    (tmp_path / ".grades.csv.marked").unlink()
    rows = read()
    rows[1][1], rows[1][3] = "1", "1.5"
    write(rows)
    for ran in (["alpha half", "half"], []):
        assert grade() == (0, ran) and read() == rows


def test_a_deleted_column_comes_back_and_a_deleted_row_is_marked_anew(grade):
    rows = read()
    write([row[:-1] for row in rows[:-1]])
    assert grade() == (0, ["half"]) and read() == rows


def test_a_total_that_was_corrected_with_a_mark_goes_on_following(grade, tmp_path):
    rows = read()
    rows[2][1], rows[2][3] = "1", "1.5"
    write(rows)
    save(tmp_path / "in/josé.ipynb", "nothing")
    assert grade() == (0, ["nothing"]) and read()[2][1:4] == ["1", "0", "1"]


def test_another_assignment_is_not_mixed_into_the_table(grade, tmp_path, capsys):
    rows = read()
    save(tmp_path / "fog.ipynb", ALPHA.replace('"alpha"', '"beta"'))
    assert grade() == (1, []) and "another assignment" in capsys.readouterr().err
    assert read() == rows


def test_a_hidden_notebook_is_marked_but_not_the_copies_that_tools_make(grade, tmp_path):
    for name in (".ann", "._ann", ".virtual_documents/ann", ".Trash-1000/files/ann"):
        save(tmp_path / "in" / f"{name}.ipynb", name)
    assert grade() == (0, [".ann"])


def test_a_table_in_another_encoding_is_refused_and_kept(grade, tmp_path, capsys):
    write(read(), encoding="cp1252")
    before = (tmp_path / "grades.csv").read_bytes()
    assert grade() == (1, []) and "CSV UTF-8" in capsys.readouterr().err
    assert (tmp_path / "grades.csv").read_bytes() == before


@pytest.mark.parametrize("delimiter", ",;")
def test_no_name_becomes_a_formula_wherever_a_spreadsheet_splits(delimiter, grade, tmp_path):
    for name in ("a;=5+5.txt", "=1+1.txt"):
        (tmp_path / "in" / name).touch()
    assert grade()[0] == grade()[0] == 0 and len(read()) == 5
    text = (tmp_path / "grades.csv").read_text("utf-8-sig")
    cells = [cell for row in csv.reader(io.StringIO(text), delimiter=delimiter) for cell in row]
    assert not [cell for cell in cells if cell.startswith("=")]
