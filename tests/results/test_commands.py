"""The export and eval commands, on a run that is copied away from a scene that is then deleted."""

import json
import shutil

import pytest
import tiny
import trimesh
from PIL import Image

import nerf_utils as nu
from nerf_utils.cli import main
from nerf_utils.files.bundled import bundled


@pytest.fixture(scope="module")
def copied(tmp_path_factory):
    folder = tmp_path_factory.mktemp("copied")
    scene = shutil.copytree(bundled("data") / "toy", folder / "first" / "toy")
    config = tiny.config(steps=150, checkpoint_every=150, downscale=tiny.DOWNSCALE)
    run = nu.train(scene, config, folder / "first" / "run")
    copy = shutil.copytree(run.path, folder / "a friend's copy")
    shutil.rmtree(folder / "first")
    return copy


def test_all_three_are_exported_without_the_scene(copied, capsys):
    for arguments in ("video --frames 2", "mesh --resolution 16", "html --frames 2"):
        assert main(["export", str(copied), *arguments.split()]) == 0
    said = capsys.readouterr().out
    assert all(
        f"Wrote {copied / name}" in said for name in ("video.mp4", "mesh.glb", "viewer.html")
    )
    assert b"ftyp" in (copied / "video.mp4").read_bytes()[:12]
    assert trimesh.load(copied / "mesh.glb", force="mesh").volume > 0
    assert "toy, after 150 steps" in (copied / "viewer.html").read_text(encoding="utf-8")


@pytest.mark.filterwarnings("ignore:The box cuts")
def test_flags_reach_the_export(copied, tmp_path):
    gif, ply = tmp_path / "a.gif", tmp_path / "a.ply"
    flags = ["--depth", "--frames", "1", "--width", "21", "--height", "34"]
    assert main(["export", str(copied), "video", "--out", str(gif), *flags]) == 0
    with Image.open(gif) as image:
        assert image.size == (21, 34) and max(image.convert("RGB").getpixel((0, 0))) < 128

    flags = ["--resolution", "12", "--box", "-1", "-1", "-.5", "0", "1", "0.25"]
    assert main(["export", str(copied), "mesh", "--out", str(ply), *flags]) == 0
    low, high = trimesh.load(ply).bounds
    assert (low >= [-1, -1, -0.5]).all() and (high <= [0, 1, 0.25]).all()


def test_scoring_asks_for_the_scene_and_takes_it_from_elsewhere(copied, capsys):
    assert main(["eval", str(copied)]) != 0
    assert "--scene" in capsys.readouterr().err
    assert not (copied / "eval").exists()
    assert main(["eval", str(copied), "--scene", "toy"]) == 0
    assert json.loads((copied / "eval" / "metrics.json").read_bytes())["step"] == 150


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("eval .", "not a run folder"),
        ("export . html", "not a run folder"),
        ("export RUN video --frames many", "frames"),
        ("export RUN mesh --out a.stl", ".glb or .ply"),
    ],
)
def test_bad_input_gets_one_line(tiny_run, tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    assert main([str(tiny_run.path) if word == "RUN" else word for word in arguments.split()]) != 0
    [line] = capsys.readouterr().err.splitlines()
    assert message in line
    assert not list(tmp_path.iterdir())
