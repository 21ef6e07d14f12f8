import json
import shutil
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import tiny
from PIL import Image
from results import balls
from skimage.metrics import peak_signal_noise_ratio

import nerf_utils as nu
from nerf_utils.cli import main
from nerf_utils.errors import NerfWarning
from nerf_utils.files.bundled import bundled

MODEL = f"{balls.__file__}:Ball"


def files(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_the_command_saves_pictures_from_which_its_scores_follow(ball_on_toy, small_toy, capsys):
    folder = ball_on_toy.path / "eval"
    (folder / "views").mkdir(parents=True, exist_ok=True)
    (folder / "notes.txt").write_text("mine")
    assert main(["eval", str(ball_on_toy.path), "--model", MODEL]) == 0

    metrics = json.loads((folder / "metrics.json").read_text())
    assert sorted(path.name for path in folder.glob("[!.]*")) == [
        "metrics.json",
        "notes.txt",
        "views",
    ]
    pictures = sorted((folder / "views").iterdir())
    assert [path.name for path in pictures] == [f"{index:03}.png" for index in range(16)]
    for path, view, row in zip(pictures, small_toy.test, metrics["views"], strict=True):
        color, alpha = view.image[..., :3] / 255, view.image[..., 3:] / 255
        truth = np.rint(255 * (color * alpha + 1 - alpha)).astype(np.uint8)
        expected = peak_signal_noise_ratio(truth, np.asarray(Image.open(path)))
        assert (row["name"], row["psnr"]) == (view.name, pytest.approx(expected, abs=1e-3))
    for name in ("psnr", "ssim"):
        assert metrics[name] == pytest.approx(np.mean([row[name] for row in metrics["views"]]))
    assert metrics["step"] == 7
    assert metrics["protocol"]["sizes"] == [[25, 25]]
    assert metrics["protocol"]["background"] == [1, 1, 1]
    assert f"PSNR {metrics['psnr']:.2f} dB" in capsys.readouterr().out


def test_nothing_is_written_unless_asked_and_an_interruption_spoils_nothing(ball_on_toy, small_toy):
    def interrupt(done, total):
        raise KeyboardInterrupt

    nu.evaluate(ball_on_toy, small_toy, at_most=2, save=True)
    before = files(ball_on_toy.path)
    nu.evaluate(ball_on_toy, small_toy, at_most=3)
    for split in ("test", "val"):
        with pytest.raises(KeyboardInterrupt):
            nu.evaluate(ball_on_toy, small_toy, split, save=True, callback=interrupt)
    assert files(ball_on_toy.path) == before


def test_splits(ball_on_toy, small_toy):
    assert nu.evaluate(ball_on_toy, small_toy, "val").views == list(small_toy.val)
    assert nu.evaluate(ball_on_toy, small_toy, "train", at_most=4).views == [*small_toy.train[::25]]
    with pytest.raises(nu.NerfError, match="holdout"):
        nu.evaluate(ball_on_toy, replace(small_toy, val=()), "val")
    with pytest.raises(nu.NerfError, match="Did you mean 'test'"):
        nu.evaluate(ball_on_toy, small_toy, "tset")


def test_masks_and_perfect_views_give_valid_json(ball_on_toy, small_toy):
    view = small_toy.test[0]
    image = np.full_like(view.image, 255)
    image[..., :3] = np.rint(255 * ball_on_toy.render(view.camera).rgb)
    image[:9, :, :3] = 0
    mask = np.broadcast_to(np.arange(25)[:, None] >= 9, (25, 25))
    views = [replace(view, image=image, mask=used) for used in (mask, mask & False, None)]
    result = nu.evaluate(ball_on_toy, replace(small_toy, test=views), save=True)
    rows = json.loads((ball_on_toy.path / "eval" / "metrics.json").read_text())["views"]
    assert [row["psnr"] for row in rows[:2]] == [100, None]
    assert rows[2]["psnr"] < 10
    assert result.psnr == pytest.approx((100 + rows[2]["psnr"]) / 2)


def test_memory_does_not_grow_with_the_views(ball_on_toy, small_toy):
    def peak(count):
        tracemalloc.start()
        nu.evaluate(ball_on_toy, small_toy, "train", at_most=count)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    peak(1)
    assert peak(40) - peak(4) < 36 * 25 * 25 * 3 * 4 / 2  # half of what the pictures would take


def test_a_different_scene_is_refused(ball_on_toy, odd_scene):
    with pytest.raises(nu.NerfError, match="nowhere is a different scene"):
        nu.evaluate(ball_on_toy, odd_scene)


def test_a_missing_scene_says_what_to_do(ball):
    with pytest.raises(nu.NerfError, match=r"'nowhere'.*--scene"):
        nu.evaluate(ball)


def test_a_changed_scene_is_scored_only_when_named(write_run, small_toy, tmp_path):
    copy = shutil.copytree(bundled("data") / "toy", tmp_path / "toy")
    shutil.copy(copy / "train" / "r_1.png", copy / "train" / "r_0.png")
    run = write_run(replace(small_toy, source=str(copy)), balls.Ball())
    with pytest.raises(nu.NerfError, match="not those"):
        nu.evaluate(run)
    with pytest.warns(NerfWarning, match="not those"):
        assert nu.evaluate(run, copy, at_most=1).protocol["downscale"] == 8


@pytest.mark.parametrize("deleted", [0, 3, 20])
def test_deleting_a_photo_never_makes_a_test_view_of_a_training_view(write_run, tmp_path, deleted):
    copy = shutil.copytree(bundled("data") / "room", tmp_path / "room")
    scene = nu.load_scene(copy, 16)
    run = write_run(scene, balls.Ball(), samples=4)
    (copy / "images" / f"{deleted:03}.jpg").unlink()
    with pytest.warns(NerfWarning) as caught:
        scores = nu.evaluate(run, copy)
        trained = nu.evaluate(run, copy, "train")
    assert any("views that it never saw" in str(warning.message) for warning in caught)
    for found, before in ((scores, scene.test), (trained, scene.train)):
        left = {view.name for view in before} - {f"images/{deleted:03}.jpg"}
        assert {view.name for view in found.views} == left


def test_test_views_that_were_all_trained_on_are_refused(ball_on_toy, small_toy):
    with pytest.raises(nu.NerfError, match=r"trained on 3 of .* leaves none"):
        nu.evaluate(ball_on_toy, replace(small_toy, test=small_toy.train[:3]))


def test_validation_views_are_those_that_the_run_kept_back(tiny_scene, tmp_path):
    scene = replace(tiny_scene, train=tiny_scene.train[:16], val=())
    nu.train(scene, tiny.config(holdout=True), tmp_path)
    with pytest.warns(NerfWarning, match="not those"):
        scores = nu.evaluate(tmp_path, replace(scene, train=scene.train[1:]), "val")
    assert scores.views == [scene.train[4], scene.train[12]]
