"""LPIPS, with the real network from the Hugging Face hub."""

import json
import os

import huggingface_hub
import numpy as np
import pytest
from PIL import Image
from results import balls

import nerf_utils as nu
from nerf_utils.cli import main
from nerf_utils.files.bundled import bundled
from nerf_utils.results.scores import perceptual


@pytest.fixture(scope="module")
def folder():
    try:
        return perceptual.download().parent
    except nu.NerfError as error:
        if "NERF_REQUIRE_HUB" in os.environ:
            raise
        pytest.skip(str(error))


def room(number):
    return np.asarray(Image.open(bundled("data") / f"room/images/{number:03}.jpg"))[:61, :90]


@pytest.fixture
def offline(monkeypatch):
    def refuse(*_):
        raise ConnectionError

    perceptual.download.cache_clear()
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", refuse)


def test_it_agrees_with_the_authors_package(folder):
    """The figures are those of lpips 0.1.4, with net="vgg" and normalize=True."""
    a = room(0)
    scores = [nu.lpips(a, b) for b in (room(1), a // 2, np.roll(a, 2, axis=1) / 255, a)]
    assert scores == pytest.approx([0.757957, 0.092457, 0.191203, 0], abs=1e-4)


def test_masked_pixels_neither_count_nor_dilute_the_score(folder):
    a, b = room(0), room(1)
    mask = np.broadcast_to(np.arange(90) < 48, (61, 90))
    spoiled = np.where(mask[..., None], b, 255 - b)
    assert nu.lpips(a, spoiled, mask) == nu.lpips(a, b, mask) > 0.8 * nu.lpips(a, b)


def test_eval_adds_it_from_a_folder_and_only_when_asked(folder, offline, ball_on_toy, tmp_path):
    assert nu.evaluate(ball_on_toy, at_most=1).lpips is None
    run = ball_on_toy.path
    assert (
        main(["eval", str(run), "--model", f"{balls.__file__}:Ball", "--lpips", str(folder)]) == 0
    )
    metrics = json.loads((run / "eval/metrics.json").read_text())
    assert metrics["lpips"] == pytest.approx(np.mean([row["lpips"] for row in metrics["views"]]))
    truth = np.rint(255 * nu.load_scene("toy", downscale=8).test[3].rgb((1, 1, 1))).astype(int)
    saved = np.asarray(Image.open(run / "eval/views/003.png"))
    assert metrics["views"][3]["lpips"] == pytest.approx(nu.lpips(saved, truth, weights=folder))


def test_without_the_network_it_says_what_to_do_before_any_work(offline, ball_on_toy, tmp_path):
    with pytest.raises(nu.NerfError, match="name a folder that has it"):
        nu.evaluate(ball_on_toy, lpips=True, save=tmp_path / "scores")
    assert not (tmp_path / "scores").exists()
    (tmp_path / "model.safetensors").write_text("version https://git-lfs")
    for weights in (tmp_path, tmp_path / "missing"):
        with pytest.raises(nu.NerfError, match=r"Can't read .* of timm/vgg16"):
            nu.lpips(room(0), room(1), weights=weights)


@pytest.mark.parametrize("shape", [(15, 40, 3), (40, 40, 4)])
def test_a_picture_that_vgg_cant_take_is_refused(offline, shape):
    with pytest.raises(nu.NerfError, match="at least 16 x 16"):
        nu.lpips(np.zeros(shape), np.zeros(shape))
