"""Marking again keeps the teacher's work. Here a submission's marks are read off its first cell."""

import csv
import io
import json
from pathlib import Path

import pytest
from course.test_grading import ALPHA, HALF, rows_of, save

from nerf_utils.cli import main
from nerf_utils.course.lessons import lesson_files
from nerf_utils.course.marking import marker
from nerf_utils.course.marking.supervising import Run


@pytest.fixture
def grade(tmp_path, monkeypatch):
    """Marks the folder `in`. Returns the exit status, and the first cell of each that was run."""
    master, ran = save(tmp_path / "fog.ipynb", ALPHA, HALF), []

    def run_submission(paper, container, limits, skipped):
        ran.append(code := paper["cells"][0][1])
        events = [("verdict", name, ["right", ""]) for name in code.split()]
        return Run(events, {"cell 2": "It was stopped"} if "endless" in code else {})

    def grade(*flags, source="in", master=master):
        ran.clear()
        masters = [f"--master={master}"] if master else []
        return main(["grade", source, *masters, "--trust", *flags]), sorted(ran)

    monkeypatch.setattr(marker, "run_submission", run_submission)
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
    add_columns(["report (out of 8)", "", "4"])
    save(tmp_path / "in/josé.ipynb", "nothing")
    assert grade() == (0, ["nothing"]) and read()[2][1:4] == ["1", "0", "5"]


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


def add_columns(*columns):
    """Each is a heading, and then a cell for each row."""
    write([[*row, *cells] for row, *cells in zip(read(), *columns, strict=True)])


def totals():
    return {name: (row["total"], row["out of"]) for name, row in rows_of("grades.csv").items()}


def page(name):
    return Path("pages", f"{name}.ipynb.html").read_text("utf-8")


def test_marks_by_hand_count_and_reach_only_that_students_page(grade, capsys):
    add_columns(
        ["Report (out of 8)", "6,5", ""],
        ["late (Out of 0)", "-1", "n/a"],
        ["feedback", "<b>Good</b> & short", ""],
        ["age", "21", "22"],
        ["private", "Suspect", ""],
    )
    assert grade("--feedback=pages")[0] == 0
    assert totals() == {"ann.ipynb": ("8", "10.5"), "josé.ipynb": ("0.5", "10.5")}
    assert "'age' is not in the total" in capsys.readouterr().out
    assert "8 out of 10.5" in page("ann") and "6,5 / 8" in page("ann")
    assert "&lt;b&gt;Good&lt;/b&gt; &amp; short" in page("ann") and "Suspect" not in page("ann")
    assert "Not marked yet" in page("josé") and "Good" not in page("josé")

    write([row[:6] for row in read()])
    assert grade("--feedback=pages") == (0, []) and "2.5 out of 2.5" in page("ann")


def test_a_mark_by_hand_that_is_no_number_or_too_high_is_named(grade, capsys):
    rows = read()
    add_columns(["report (out of 8)", "80", "7"])
    assert grade()[0] == 0 and "80 out of 8" in capsys.readouterr().err
    write(rows)
    add_columns(["report (out of 8)", "7", "good"])
    before = read()
    assert grade() == (1, []) and "'josé.ipynb' for 'report' is 'good'" in capsys.readouterr().err
    assert read() == before


def test_a_name_whose_accent_was_saved_another_way_keeps_its_row(grade):
    rows = read()
    rows[2][:2] = "jose\u0301.ipynb", "1"
    write(rows)
    assert grade() == (0, []) and [row[3] for row in read()[1:]] == ["2.5", "1.5"]


def test_the_capstones_report_has_its_columns_from_the_start(grade, tmp_path, monkeypatch):
    monkeypatch.setattr(marker.Marker, "views", {})
    save(tmp_path / "week/a.ipynb", "14.1", 'course.check("14.1", pixel_rays)')
    save(tmp_path / "week/b.ipynb", "1.1", 'course.check("1.1", focal_length)')
    assert grade("--force", source="week", master=None)[0] == 0
    capstone, lesson = rows_of("grades.csv").values()
    assert (capstone["ablation (out of 3)"], capstone["out of"]) == ("", "20")
    assert lesson["out of"] == str(lesson_files()[1].read_text("utf-8").count("course.check("))


def test_a_page_that_the_teacher_edited_is_kept_and_the_others_are_written(grade, capsys):
    assert grade("--feedback=in/pages")[0] == grade("--feedback=pages")[0] == 0
    assert len(read()) == 3  # pages among the submissions are not taken for any
    Path("pages/ann.ipynb.html").write_text("mine")
    add_columns(["report (out of 1)", "1", "1"])
    assert grade("--feedback=pages")[0] == 1 and "ann.ipynb.html" in capsys.readouterr().err
    assert page("ann") == "mine" and "1.5 out of 3.5" in page("josé")


def test_names_that_come_to_one_file_name_get_a_page_each(grade, tmp_path):
    for name in ("a/b_c", "a_b/c", "A_b_c"):
        save(tmp_path / "in" / f"{name}.ipynb", "alpha half")
    assert grade("--feedback=pages")[0] == 0 and len(list(tmp_path.glob("pages/*.html"))) == 5


def test_a_notebook_by_itself_finds_its_row_and_never_takes_anothers(grade, tmp_path):
    assert grade(source="in/ann.ipynb") == (0, [])
    add_columns(["report (out of 1)", "1", ""])
    for student, code in (("bo", "alpha"), ("bo", "alpha half"), ("cy", "half")):
        save(tmp_path / student / "fog.ipynb", code)
        assert grade(source=f"{student}/fog.ipynb") == (0, [code])
    marks = {name: total for name, (total, _) in totals().items()}
    assert marks == {
        "ann.ipynb": "3.5",
        "josé.ipynb": "0.5",
        "fog.ipynb": "2.5",
        "cy/fog.ipynb": "0.5",
    }


def test_two_notebooks_of_one_student_are_flagged_but_not_on_their_pages(grade, tmp_path):
    save(tmp_path / "in/bo/fog.ipynb", "alpha half")
    save(tmp_path / "in/bo/final.ipynb", "alpha half")
    assert grade("--feedback=pages")[0] == 0
    why = {name: row["why"] for name, row in rows_of("grades.csv").items()}
    assert "see bo/final.ipynb" in why["bo/fog.ipynb"] and not why["ann.ipynb"]
    assert "see bo/fog.ipynb" in why["bo/final.ipynb"] and "final" not in page("bo_fog")


def test_each_assignment_in_a_folder_is_marked_by_its_own_master_or_not_at_all(grade, tmp_path):
    save(tmp_path / "week/lesson.ipynb", "1.1", 'course.check("1.1", focal_length)')
    save(tmp_path / "week/fog.ipynb", "alpha half", ALPHA, HALF)
    assert grade("--force", source="week", master=None) == (0, ["1.1"])
    homework, lesson = rows_of("grades.csv").values()
    assert (homework["total"], lesson["total"]) == ("", "1") and "--master" in homework["why"]

    assert grade(source="week") == (0, ["alpha half"])
    assert grade(source="week", master=None) == (0, [])
    homework, lesson = rows_of("grades.csv").values()
    assert (homework["total"], homework["why"], lesson["total"]) == ("2.5", "", "1")


def test_masters_whose_exercises_share_a_name_are_told_apart(grade, tmp_path):
    other = ALPHA.replace("alpha(", "beta(").replace("points=2", "points=7")
    save(tmp_path / "other.ipynb", other, HALF)
    save(tmp_path / "week/a.ipynb", "alpha half", ALPHA, HALF)
    save(tmp_path / "week/b.ipynb", "alpha half", other, HALF)
    assert grade("--force", "--master=other.ipynb", source="week")[0] == 0
    assert totals() == {"a.ipynb": ("2.5", "2.5"), "b.ipynb": ("7.5", "7.5")}


def test_a_table_from_before_there_was_feedback_keeps_its_edits(grade, tmp_path):
    """Its record had other digests, and a renamed notebook's row was named after its folder."""
    columns = "alpha", "half", "total", "out of", "why"
    old = {
        "josé.ipynb": ("0", "0.5", "0.5", "2.5", "alpha: Not answered yet."),
        "bo": ("0", "0", "0", "2.5", "Not run: there is no notebook in it."),
    }
    cells = {name: dict(zip(columns, row, strict=True)) for name, row in old.items()}
    record = {name: {"digest": "0", "marked": c, "written": c} for name, c in cells.items()}
    (tmp_path / ".grades.csv.marked").write_text(json.dumps(record))
    write(
        [
            ["submission", *columns, "number"],
            ["josé.ipynb", "1", *old["josé.ipynb"][1:], "1001"],
            ["bo", "0", "0.25", *old["bo"][2:], "1002"],
        ]
    )
    save(tmp_path / "in/bo/fog.ipynb.json", "alpha")
    assert grade("--feedback=pages")[0] == 0
    assert [[*row[:5], row[6]] for row in read()[1:]] == [
        ["josé.ipynb", "1", "0.5", "1.5", "2.5", "1001"],
        ["bo/fog.ipynb.json", "2", "0.25", "2.25", "2.5", "1002"],
        ["ann.ipynb", "2", "0.5", "2.5", "2.5", ""],
    ]
    assert "Your teacher set this mark" in page("josé")
