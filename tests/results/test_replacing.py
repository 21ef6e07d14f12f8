"""Nothing is replaced or deleted that we didn't make, or that has been edited since."""

import shutil

import pytest
import tiny
from results import balls

import nerf_utils as nu
from nerf_utils.cli import main
from nerf_utils.errors import NerfWarning
from nerf_utils.files.ownership import writing_file

MINE = b"hours of work"


def write(path, content, force=False):
    with writing_file(path, force) as draft:
        draft.write_bytes(content)


@pytest.mark.parametrize("name", ["a.ply", "[1]*.ply", "写真 \n.ply", "caf\udce9.ply"])
def test_only_our_own_unedited_file_is_replaced(name, tmp_path):
    path = tmp_path / name
    for content in (b"first", b"second"):
        write(path, content)
        assert path.read_bytes() == content
    shutil.copy(path, tmp_path / "best.ply")  # a copy under another name is the user's
    path.write_bytes(MINE)
    for taken in (path, tmp_path / "best.ply"):
        with pytest.raises(nu.NerfError, match=r"is in the way.*--force"):
            write(taken, b"third")
    assert path.read_bytes() == MINE
    write(path, b"third", force=True)
    assert path.read_bytes() == b"third"


def test_a_link_is_somebody_elses_even_if_it_leads_nowhere(tmp_path):
    (tmp_path / "a.ply").symlink_to(tmp_path / "on another disk.ply")
    with pytest.raises(nu.NerfError, match="is in the way"):
        write(tmp_path / "a.ply", b"ours")


def test_an_edit_that_is_made_during_the_work_is_kept(tmp_path):
    write(tmp_path / "a.mp4", b"first")
    with pytest.warns(NerfWarning, match="are kept in"), writing_file(tmp_path / "a.mp4") as draft:
        (tmp_path / "a.mp4").write_bytes(MINE)
        draft.write_bytes(b"second")
    assert (tmp_path / "older/a.mp4").read_bytes() == MINE


@pytest.mark.parametrize(
    ("words", "name"),
    [
        ("video --frames 1 --width 8", "a.mp4"),
        ("video --frames 1 --width 8", "a.gif"),
        ("html --frames 1 --width 8", "a.html"),
        ("mesh --resolution 8", "a.glb"),
    ],
)
def test_an_export_is_refused_before_any_work(words, name, ball, tmp_path, capsys):
    out = tmp_path / name
    out.write_bytes(MINE)
    command = ["export", str(ball.path), *words.split(), f"--model={balls.__file__}:Ball"]
    assert main([*command, f"--out={out}"]) == 1
    said = capsys.readouterr()
    assert "--force" in said.err and not said.out and out.read_bytes() == MINE


def test_splats_that_were_cleaned_up_in_an_editor_stay(splat_run, tmp_path):
    folder = shutil.copytree(splat_run.path, tmp_path / "run")
    command, file = ["export", str(folder), "splats"], folder / "splats.ply"
    assert main(command) == main(command) == 0
    exported = file.read_bytes()
    file.write_bytes(exported[:-4] + b"\1\2\3\4")
    assert main(command) == 1 and file.read_bytes().endswith(b"\1\2\3\4")
    assert main([*command, "--force"]) == 0 and file.read_bytes() == exported


def test_scores_are_saved_among_the_users_own_files(ball_on_toy, small_toy, tmp_path):
    (tmp_path / "views").mkdir()
    (tmp_path / "views/holiday.jpg").write_bytes(MINE)
    for count in (3, 2):
        nu.evaluate(ball_on_toy, small_toy, at_most=count, save=tmp_path)
    names = sorted(path.name for path in (tmp_path / "views").iterdir())
    assert names == ["000.png", "001.png", "holiday.jpg"]
    for name in ("metrics.json", "views/001.png"):
        (tmp_path / name).write_bytes(MINE)
        before = tiny.contents(tmp_path)
        with pytest.raises(nu.NerfError, match=f"{name} is in the way"):
            nu.evaluate(ball_on_toy, small_toy, at_most=1, save=tmp_path)
        assert tiny.contents(tmp_path) == before
        nu.evaluate(ball_on_toy, small_toy, at_most=2, save=tmp_path, force=True)
    assert (tmp_path / "views/holiday.jpg").read_bytes() == MINE


def test_a_picture_of_a_scene_and_a_sweeps_table_follow_the_rule(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sweep.yaml").write_text("steps: 1\ndownscale: 16")
    commands = {"a.png": "inspect toy --downscale 16 --picture a.png"}
    commands["runs.csv"] = "sweep sweep.yaml --out ."
    for name, command in commands.items():
        (tmp_path / name).write_bytes(MINE)
        assert main(command.split()) == 1
        assert f"{name} is in the way" in capsys.readouterr().err
        assert (tmp_path / name).read_bytes() == MINE


def test_the_ledger_alone_does_not_make_a_folder_somebody_elses(tiny_scene, tmp_path):
    write(tmp_path / "a.ply", b"ours")
    (tmp_path / "a.ply").unlink()
    assert nu.train(tiny_scene, tiny.config(), tmp_path).step == 6
