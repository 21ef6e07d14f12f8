import numpy as np
import pytest
import tiny

import nerf_utils as nu
from nerf_utils.errors import NerfWarning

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


def resume_after(edit, folder, scene):
    path = folder / "history.csv"
    edited = edit(path.read_text()).encode()
    path.write_bytes(edited)
    with pytest.warns(NerfWarning) as caught:
        run = nu.train(scene, tiny.config(steps=9), folder)
    assert (folder / "history-edited.csv").read_bytes() == edited
    assert "kept as history-edited.csv" in str(caught[-1].message)
    return run, str(caught[0].message)


@pytest.mark.parametrize("form", SAVED_AGAIN)
def test_a_history_from_a_spreadsheet_is_read_and_kept(form, tiny_scene, tiny_run, tiny_folder):
    resume_after(SAVED_AGAIN[form], tiny_folder, tiny_scene)
    history = nu.load_run(tiny_folder).history
    assert history["step"].tolist() == list(range(1, 10))
    np.testing.assert_allclose(history["loss"][:6], tiny_run.history["loss"], rtol=1e-6)


@pytest.mark.parametrize("form", UNREADABLE)
def test_one_that_cannot_be_read_is_kept_and_named(form, tiny_scene, tiny_folder):
    run, message = resume_after(UNREADABLE[form], tiny_folder, tiny_scene)
    assert "Can't read" in message and run.history["step"].tolist() == [7, 8, 9]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("tail", ["", "7,1.2,1e-05,9\n8,1.", "7,1.2,0.1,9\n1", "7"])
def test_what_a_crash_leaves_is_no_edit(tail, tiny_scene, tiny_folder):
    with open(tiny_folder / "history.csv", "a") as file:
        file.write(tail)
    nu.train(tiny_scene, tiny.config(steps=9), tiny_folder)
    assert nu.load_run(tiny_folder).history["step"].tolist() == list(range(1, 10))
    assert not list(tiny_folder.glob("history-*"))
