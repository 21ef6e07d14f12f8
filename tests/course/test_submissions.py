"""Finding the notebooks in what course platforms and students pack. Nothing here is run."""

import io
import json
import tarfile
import zipfile

import pytest

from nerf_utils.course.marking import archives
from nerf_utils.course.marking.submissions import find_submissions


def notebook(code="import helpers"):
    return json.dumps({"cells": [{"cell_type": "code", "source": code}]}).encode()


def zipped(files):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return file.getvalue()


def tarred(name, content):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w:gz") as archive:
        entry = tarfile.TarInfo(name)
        entry.size = len(content)
        archive.addfile(entry, io.BytesIO(content))
    return file.getvalue()


FOG = notebook()


@pytest.fixture(params=["folder", "zip"])
def find(request, tmp_path):
    """By row: what its helpers hold, or why it has no notebook."""

    def find(files):
        source = tmp_path / "in"
        if request.param == "zip":
            source.write_bytes(zipped(files))
        for name, content in files.items() if request.param == "folder" else ():
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            (source / name).write_bytes(content)
        (tmp_path / "scratch").mkdir()
        return {
            found.name: found.problem or {n: p.read_bytes() for n, p in found.helpers.items()}
            for found in find_submissions(source, tmp_path / "scratch", [])
        }

    return find


def test_a_notebook_is_found_under_any_name_and_in_any_packing(find):
    files = {
        "a/fog.ipynb.json": FOG,
        "b/fog.ipynb.txt": b"\xef\xbb\xbf" + FOG,
        "c/Copy of fog": FOG.decode().encode("utf-16"),
        "d/work/FOG.IPYNB": FOG,
        "d/report.pdf": b"%PDF",
        "d/settings.json": b"{}",
        "e/fog.zip": zipped({"fog/fog.ipynb": FOG, "__MACOSX/fog/._fog.ipynb": b"\0"}),
        "f.zip": zipped({"again.zip": zipped({"..\\..\\fog.json": FOG})}),
        "g.tar.gz": tarred("./名前.ipynb", FOG),
        "h/fog.ipynb": zipped({"fog.ipynb": FOG, ".ipynb_checkpoints/fog.ipynb": FOG}),
    }
    assert find(files) == {
        "a/fog.ipynb.json": {},
        "b/fog.ipynb.txt": {},
        "c/Copy of fog": {},
        "d/work/FOG.IPYNB": {},
        "e/fog.zip/fog/fog.ipynb": {},
        "f.zip/again.zip/fog.json": {},
        "g.tar.gz/名前.ipynb": {},
        "h/fog.ipynb/fog.ipynb": {},
    }


@pytest.mark.parametrize(
    "prefix",
    [
        "{0}/",
        "Week 1/{0}/",
        "{0} Doe_7{1}_assignsubmission_file_/",
        "{0} Doe_7{1}_assignsubmission_file_",
        "Week 1/doe{0}_LATE_7{1}_90{2}_",
        "Week 1_{0}_attempt_2024-01-31-12-00-00_",
        "1{1}-55 - {0} Doe - Jan 31, 2024 1200 PM - ",
    ],
)
def test_each_student_gets_their_own_modules_and_one_row(find, prefix):
    def name(student, file):
        return prefix.format(student, ord(student) - 96, len(file)) + file

    rows = find(
        {
            name("a", "fog.ipynb"): FOG,
            name("a", "helpers.py"): b"open('fog.csv')",
            name("a", "fog.csv"): b"a's",
            name("a", "report.pdf"): b"%PDF",
            name("b", "fog.ipynb"): FOG,
            name("b", "helpers-1.py"): b"b's",
            name("c", "fog.ipynb"): FOG,
            name("d", "essay.docx"): zipped({"word/document.xml": b"<a/>"}),
        }
    )
    *notebooks, essay = rows.values()
    helpers = {"helpers.py": b"open('fog.csv')", "fog.csv": b"a's"}
    assert notebooks == [helpers, {"helpers.py": b"b's"}, {}] and "notebook" in essay


def test_a_loose_module_is_a_lone_notebooks(find):
    assert find({"a.ipynb": FOG, "helpers.py": b"x"}) == {"a.ipynb": {"helpers.py": b"x"}}


def test_a_loose_module_among_several_is_nobodys_and_says_so(find):
    rows = find({"a.ipynb": FOG, "b.ipynb": FOG, "helpers.py": b"x"})
    assert rows["a.ipynb"] == rows["b.ipynb"] == {} and "in a folder" in rows["helpers.py"]


def test_what_cannot_be_read_gets_a_row_and_stops_nobody(find, monkeypatch):
    monkeypatch.setattr(archives, "SPARE_BYTES", 1000)
    rows = find(
        {
            "a.ipynb": FOG[:20],
            "b.zip": zipped({"fog.ipynb": FOG})[:60],
            "c.zip": zipped({"fog.ipynb": FOG + b" " * 1_000_000}),
            "d.ipynb": FOG,
        }
    )
    assert "damaged" in rows["a.ipynb"] and rows["d.ipynb"] == {}
    assert "unpack" in rows["b.zip"] and "unpack" in rows["c.zip"]


def test_no_link_and_no_neighbour_brings_a_teachers_file(tmp_path):
    (tmp_path / "in/a").mkdir(parents=True)
    (tmp_path / "marks.txt").write_text("dummy")
    (tmp_path / "helpers.py").touch()
    (tmp_path / "in/a/marks.txt").symlink_to(tmp_path / "marks.txt")
    for path in (tmp_path / "in/a/fog.ipynb", tmp_path / "fog.ipynb"):
        path.write_bytes(notebook("import helpers; open('marks.txt')"))
    [in_folder] = find_submissions(tmp_path / "in", tmp_path, [])
    [alone] = find_submissions(tmp_path / "fog.ipynb", tmp_path, [])
    assert not in_folder.helpers and list(alone.helpers) == ["helpers.py"]
