import shutil

import numpy as np
import pytest
import tiny

import nerf_utils as nu
from nerf_utils.errors import NerfWarning

OLD = tiny.TESTS / "fixtures/format2/mlp"
SAVED_AGAIN = {
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "a column added": lambda text: "".join(f"é,{line},=A1\n" for line in text.splitlines()),
    "a number added": lambda text: "".join(f"{line},3\n" for line in text.splitlines()),
    "tabs": lambda text: text.replace(",", "\t"),
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "quotes": lambda text: '"' + text.strip().replace(",", '","').replace("\n", '"\n"') + '"',
    "a title and a total": lambda text: f"My run\n\n{text.upper()},,,\nMean,,0.1,\n",
    "sorted": lambda text: "\n".join(sorted(text.splitlines(), reverse=True)),
}
UNREADABLE = {
    "a workbook": lambda text: "PK\3\4\0",
    "renamed": lambda text: text.replace("loss", "Verlust"),
    "a date": lambda text: text.replace("\n2,", "\n02.01.1900,"),
    "emptied": lambda text: "",
}


@pytest.fixture
def old_folder(tmp_path):
    """A run of format 2, whose history is only in history.csv."""
    return shutil.copytree(OLD, tmp_path / "old")


def resume_after(edit, folder, scene, config):
    path = folder / "history.csv"
    edited = edit(path.read_text()).encode()
    path.write_bytes(edited)
    with pytest.warns(NerfWarning, match="kept as history-edited.csv"):
        nu.train(scene, config, folder)
    assert (folder / "history-edited.csv").read_bytes() == edited
    return nu.load_run(folder).history


@pytest.mark.parametrize("form", ["decimal commas", "a number added", "a workbook"])
def test_an_edited_copy_is_kept_and_changes_nothing(form, tiny_scene, tiny_run, tiny_folder):
    edit = (SAVED_AGAIN | UNREADABLE)[form]
    history = resume_after(edit, tiny_folder, tiny_scene, tiny.config(steps=9))
    assert history["loss"][:6].tolist() == tiny_run.history["loss"].tolist()
    written = np.loadtxt(tiny_folder / "history.csv", delimiter=",", skiprows=1)
    np.testing.assert_allclose(written[:, 2], history["loss"], rtol=1e-6)


@pytest.mark.parametrize("form", SAVED_AGAIN)
def test_an_old_history_from_a_spreadsheet_is_read(form, old_folder):
    wanted, path = nu.load_run(old_folder).history, old_folder / "history.csv"
    path.write_bytes(SAVED_AGAIN[form](path.read_text()).encode())
    np.testing.assert_equal(nu.load_run(old_folder).history, wanted)


@pytest.mark.parametrize("form", UNREADABLE)
def test_an_old_one_that_cannot_be_read_is_named(form, old_folder):
    path = old_folder / "history.csv"
    path.write_text(UNREADABLE[form](path.read_text()))
    with pytest.warns(NerfWarning, match="Can't read .*history.csv"):
        assert not len(nu.load_run(old_folder).history["step"])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("tail", ["", "7,1.2,1e-05,9\n8,1.", "7"])
def test_what_a_crash_leaves_is_no_edit(tail, tiny_scene, tiny_folder):
    with open(tiny_folder / "history.csv", "a") as file:
        file.write(tail)
    nu.train(tiny_scene, tiny.config(steps=9), tiny_folder)
    assert nu.load_run(tiny_folder).history["step"].tolist() == list(range(1, 10))
    assert not list(tiny_folder.glob("history-*"))


def test_a_copy_that_is_open_in_excel_stops_nothing(tiny_scene, tiny_folder, monkeypatch):
    def in_use(*_):
        raise PermissionError(13, "The file is being used by another process")

    with monkeypatch.context() as patch, pytest.warns(NerfWarning, match="history.csv is in use"):
        patch.setattr("nerf_utils.runs.history.write_atomically", in_use)
        nu.train(tiny_scene, tiny.config(steps=9), tiny_folder)
    nu.train(tiny_scene, tiny.config(steps=10), tiny_folder)
    written = np.loadtxt(tiny_folder / "history.csv", delimiter=",", skiprows=1)
    assert written[:, 0].tolist() == list(range(1, 11))
