"""The programs in docs/extending.md, as they stand there."""

import re
from dataclasses import replace

import numpy as np
import pytest
import tiny
from obvious_splats import read_splats

import nerf_utils as nu
from nerf_utils.cli import main

pytestmark = pytest.mark.slow

PAGE = (tiny.TESTS.parent / "docs/extending.md").read_text(encoding="utf-8")
FILES = {name: code for code, name in re.findall(r"```python\n(# (\w+\.py)\n.*?)```", PAGE, re.S)}


def example(name):
    code, names = FILES[name], {"__name__": __name__}
    assert code.count("\n") < 60
    assert "nerf_utils." not in code and set(re.findall(r"\bnu\.(\w+)", code)) <= set(nu.__all__)
    exec(code, names)
    return names


@pytest.mark.usefixtures("optimized")
def test_a_code_for_each_photo_learns_its_tint(tmp_path):
    scene, tints = nu.load_scene("toy", 8), np.array([[1, 0.4, 0.4, 1], [0.4, 0.4, 1, 1]])
    views = [
        replace(view, image=np.uint8(view.image * tints[index % 2]))
        for index, view in enumerate(scene.train[:12])
    ]
    run = example("appearance.py")["train"](replace(scene, train=views), tmp_path, steps=400)

    def scores(render):
        return np.mean([nu.psnr(render(view).rgb, view.rgb(scene.background)) for view in views])

    assert scores(run.render) > scores(lambda view: run.render(view.camera)) + 2


@pytest.mark.usefixtures("optimized")
def test_a_field_that_moves_beats_a_still_one_and_its_exports_follow_the_time(tmp_path):
    program = example("moving.py")
    scene = program["rolling_ball"](downscale=8)
    scores = program["compare"](scene, tmp_path, steps=400)
    assert scores["moving"] > scores["still"] + 3

    run = nu.load_run(tmp_path / "moving", program["Moving"]())
    first, last = (
        nu.export(run, "mesh", tmp_path / f"{time}.ply", time=time, resolution=32)
        for time in (0, 1)
    )
    trimesh = pytest.importorskip("trimesh")
    middles = scene.bounds.points_to_unit(
        np.array([trimesh.load(f).centroid for f in (first, last)])
    )
    np.testing.assert_allclose(middles, [[-0.4, 0, 0], [0.4, 0, 0]], atol=0.15)

    def frames(**options):
        folder = nu.export(run, "video", tmp_path / "frames", frames=3, **options)
        return [file.read_bytes() for file in sorted(folder.glob("*.png"))]

    playing, stopped = frames(), frames(time=run.scene.times[0])
    assert playing[0] == stopped[0] and playing[2] != stopped[2]


@pytest.mark.usefixtures("optimized")
def test_a_loss_on_patches_smooths_the_depth_of_six_views(tmp_path):
    scene, train = nu.load_scene("room", 8), example("few_views.py")["train"]
    runs = [train(scene, tmp_path / str(weight), weight, steps=60) for weight in (0, 1)]
    rough, smooth = (run.history["smooth_depth"][-10:].mean() for run in runs)
    assert smooth < 0.8 * rough
    assert len(nu.evaluate(runs[1], scene, "train").views) == 6


def test_splats_learn_by_another_rule_and_open_without_it(tmp_path, monkeypatch):
    example("mcmc.py")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mcmc.py").write_text(FILES["mcmc.py"])
    command = ["train", "toy", "--out=run", "--downscale=8", "--steps=200", "--splats=800"]
    assert main([*command, "--method=mcmc.py:ByOpacity"]) == 0

    assert nu.evaluate("run", split="val").psnr > 24
    assert len(read_splats(nu.export("run", "splats"))["x"]) > 600  # 480 lived at the start
    (tmp_path / "mcmc.py").write_text(FILES["mcmc.py"].replace("is_moved * size", "2 * size"))
    assert main([*command, "--method=mcmc.py:ByOpacity"]) == main(command) == 1


def test_a_surface_keeps_a_slope_nearer_one_with_its_loss(tiny_scene, tmp_path):
    program, ends = example("surface.py"), []
    for weight in (0, 1):
        config = tiny.config(steps=60, samples=16, loss_weights={"eikonal": weight})
        own = {"model": program["Surface"], "losses": program["eikonal"]}
        ends.append(nu.train(tiny_scene, config, tmp_path / str(weight), **own).history["eikonal"])
    assert ends[0][0] < 1e-6 and ends[1][-10:].mean() < 0.5 * ends[0][-10:].mean()


def test_the_loss_the_regularizer_and_the_method_train_together(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, code in FILES.items():
        (tmp_path / name).write_text(code)
    method = "--method=my_method.py:Voxels"
    command = [
        *tiny.arguments("run", steps=30, learning_rate=0.3, loss_weights="entropy=0"),
        method,
    ]
    command += ["--losses=my_losses.py:entropy", "--regularizers=my_regularizers.py:smooth"]
    assert main(command) == 0

    history = nu.load_run("run", method="my_method.py:Voxels").history
    assert history["smooth"][0] < 1e-9 < history["smooth"][-1]  # the voxels start all alike
    assert history["psnr"][-5:].mean() > history["psnr"][:5].mean() + 1
    assert 0 < history["entropy"][-1] < np.log(4)
    assert main(["eval", "run", method]) == 0

    capsys.readouterr()
    assert main(["eval", "run"]) == 1
    assert "--method FILE.py:Voxels" in capsys.readouterr().err
    (tmp_path / "my_method.py").write_text(FILES["my_method.py"].replace("- 3", "- 1"))
    assert main(["eval", "run", method]) == 1
    assert "the source of the method Voxels has changed" in capsys.readouterr().err
