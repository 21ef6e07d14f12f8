"""A run may be anywhere that the system allows, and nothing in it is lost on the way."""

import os
import shlex
import shutil
import subprocess
import sys

import filelock
import numpy as np
import pytest
import tiny

import nerf_utils as nu
from nerf_utils.cli import main
from nerf_utils.commands import as_typed
from nerf_utils.files import storage
from nerf_utils.runs import checkpoints
from nerf_utils.runs.migrate import read_orbax


@pytest.mark.parametrize(
    "name", ["NeRF [2026]", "a\\b", "x.__lock", "~run 1", "a*?%20#{b}\n", "caf\udce9", "é" * 127]
)
def test_a_run_resumes_under_any_name(name, tiny_scene, tiny_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(tiny_run.path, f"{name}/run")
    trained = nu.train(tiny_scene, tiny.config(steps=12), f"{name}/run")
    assert os.listdir() == [name]
    assert tiny.saved_steps(f"{name}/run") == [9, 12]
    opened = nu.load_run(f"{name}/run")
    np.testing.assert_array_equal(*(run.params["Dense_0"]["bias"] for run in (opened, trained)))


def test_what_the_first_release_wrote_under_brackets_can_be_read(tmp_path):
    stored = tiny.TESTS / "fixtures/format1/mlp/checkpoints/000000200/arrays"
    no_index = shutil.copytree(stored, tmp_path / "[2026]")
    (no_index / "manifest.ocdbt").unlink()
    np.testing.assert_equal(read_orbax(no_index), read_orbax(stored))


def test_a_run_finds_its_scene_by_a_path_that_names_no_home(tmp_path, monkeypatch):
    home = tmp_path / "alice"
    monkeypatch.setattr("pathlib.Path.home", lambda: home)
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(home))
    scene = shutil.copytree(tiny.TESTS / "fixtures/format1/scene", home / "project/toy")
    for out in (home / "project/runs/a", tmp_path / "elsewhere"):
        score = nu.evaluate(nu.train(scene, tiny.config(), out)).psnr
        assert not [path for path, held in tiny.contents(out).items() if b"alice" in held]
        assert nu.evaluate(out).psnr == score
    moved = (home / "project").rename(tmp_path / "moved")
    assert nu.evaluate(moved / "runs/a").psnr == score


def test_printed_commands_are_quoted_for_the_users_shell(monkeypatch):
    words = "nerf-utils", "eval", "C:\\runs\\a", "my run's"
    monkeypatch.setattr(sys, "platform", "linux")
    assert shlex.split(as_typed(*words)) == list(words)
    monkeypatch.setattr(sys, "platform", "win32")
    assert as_typed(*words) == 'nerf-utils eval C:\\runs\\a "my run\'s"'


@pytest.mark.parametrize("fault", ["nothing", "zeros"])
def test_old_checkpoints_stay_until_a_new_one_reads_back(
    fault, tiny_scene, tiny_folder, monkeypatch
):
    def write_badly(path, checkpoint):
        path.touch()
        if fault == "zeros":
            np.savez(path, **dict.fromkeys(checkpoint.arrays, np.zeros(1)))

    monkeypatch.setattr(checkpoints, "write_arrays", write_badly)
    before = tiny.contents(tiny_folder / "checkpoints")
    with pytest.raises(nu.NerfError, match=r"Can't save step 9: .*reads? back.*holds step 6"):
        nu.train(tiny_scene, tiny.config(steps=15), tiny_folder)
    assert tiny.contents(tiny_folder / "checkpoints") == before


def test_a_run_stays_where_it_is_when_the_directory_changes(tiny_folder, monkeypatch):
    monkeypatch.chdir(tiny_folder.parent)
    run = nu.load_run("run")
    monkeypatch.chdir(tiny_folder / "checkpoints")
    assert nu.export(run, "video", None, frames=1) == tiny_folder / "video.mp4"


@pytest.mark.parametrize(
    "words",
    [
        "train toy --downscale 16 --out LONG",
        "train LONG --out run",
        "eval LONG",
        "export RUN video --out LONG.gif",
        "export RUN html --out LONG/a.html",
        "inspect toy --downscale 16 --picture LONG.png",
        "poses RUN --out LONG",
        "course LONG",
        "sweep LONG --out sweep",
    ],
)
def test_too_long_a_name_is_one_message(words, tiny_run, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    arguments = [str(tiny_run.path) if word == "RUN" else word for word in words.split()]
    assert main([word.replace("LONG", "x" * 300) for word in arguments]) == 1
    assert capsys.readouterr().err.startswith("Error: ")
    assert not os.listdir()


@pytest.mark.parametrize("part", ["run.json", "state.json"])
def test_a_run_that_may_not_be_read_is_not_called_damaged(part, tiny_folder, monkeypatch):
    read = type(tiny_folder).read_bytes

    def refuse(path):  # tests may run as root, which no permission stops
        if path.name == part:
            raise PermissionError(13, "Permission denied")
        return read(path)

    monkeypatch.setattr(type(tiny_folder), "read_bytes", refuse)
    with pytest.raises(nu.NerfError, match=r"^Can't read .*: Permission denied"):
        nu.load_run(tiny_folder)


def test_a_killed_exports_frames_go_and_a_live_ones_stay(tmp_path, monkeypatch):
    def as_on_windows(folder, **options):
        with filelock.FileLock(os.path.join(folder, storage.LOCK), timeout=0):
            pass  # nothing can be deleted while its lock is open
        remove(folder, **options)

    remove = shutil.rmtree
    monkeypatch.setattr(shutil, "rmtree", as_on_windows)
    script = (
        "import os, pathlib, sys; from nerf_utils.files.storage import scratch_beside\n"
        "with scratch_beside(pathlib.Path(sys.argv[1], 'a.mp4')) as scratch:\n"
        "    (scratch / 'frame').touch(); os._exit(9)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path])
    [killed] = tmp_path.iterdir()
    with storage.scratch_beside(tmp_path / "b") as live, storage.scratch_beside(tmp_path / "c"):
        assert live.exists() and not killed.exists()
    assert not list(tmp_path.iterdir())
