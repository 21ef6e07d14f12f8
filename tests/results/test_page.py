"""What the exported page holds. test_browser.py tests what it does."""

import base64
import copy
import json
import re
import zlib

import numpy as np
import pytest

import nerf_utils as nu
from nerf_utils.results.viewer import grid_textures, page


def exported(run, path, **options):
    text = nu.export(run, "html", path, frames=1, **options).read_text(encoding="utf-8")
    return text, json.loads(re.search('type="application/json">(.*?)</script>', text, re.S)[1])


def unpacked(texture):
    content = zlib.decompress(base64.b64decode(texture["content"]))
    return np.frombuffer(content, texture["dtype"]).reshape(texture["shape"])


def test_the_sources_are_in_it_as_written_and_the_runs_path_is_not(ball, tmp_path):
    text, data = exported(ball, tmp_path / "a.html")
    for name in (*page.SCRIPTS, "common.glsl", "page.css"):
        assert (page.WEB / name).read_text(encoding="utf-8") in text
    assert str(ball.path) not in text and not re.search("https?:", text)
    assert data["field"] is None and len(data["turntable"]["depth"]) == 1


@pytest.mark.parametrize("levels", grid_textures.LEVELS)
def test_rounding_moves_a_product_by_half_a_level_at_most(levels):
    rng, scales = np.random.default_rng(levels), np.array([1, 30, 0.01, 0, 2])
    line, plane = rng.normal(size=(3, 5)), rng.normal(size=(6, 7, 5)) * scales
    grid = {f"line_{axis}": line for axis in "xyz"} | {f"plane_{axis}": plane for axis in "xyz"}
    stored = grid_textures.grid_textures(grid, levels)
    products = stored["line_y"][:, :, :1].astype(float) * stored["plane_y"] / 127
    found = np.concatenate(products, axis=-1)
    half_level = np.abs(line[0]) * np.abs(plane).max(axis=(0, 1)) / levels / 2
    assert (np.abs(found[..., :5] - line[0] * plane) <= 1.15 * half_level).all()
    assert not found[..., 5:].any()


def test_a_quick_run_is_rounded_more_coarsely_only_if_it_must_be(grid_run, tmp_path, monkeypatch):
    def levels_and_size(run):
        text, data = exported(run, tmp_path / "a.html")
        return np.abs(unpacked(data["field"]["textures"]["plane_x"])).max(), len(text)

    run = copy.copy(grid_run("object"))
    levels, size = levels_and_size(run)
    assert levels == 127
    monkeypatch.setattr(page, "QUICK_PAGE", size - 1000)
    levels, smaller = levels_and_size(run)
    assert levels < 127 and smaller <= size - 1000
    run.config = nu.Config.preset("quality")
    assert levels_and_size(run)[0] == 127
