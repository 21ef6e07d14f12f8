"""The exports of a run that was really trained, against the truth and against `run.render`."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import trimesh
from results.browsing import chromium, opened
from results.rasterizing import depth_errors

import nerf_utils as nu
from nerf_utils.files.bundled import bundled
from nerf_utils.results.subject import find_subject, in_frame


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Copied away from its scene, which is then deleted."""
    folder = tmp_path_factory.mktemp("exports")
    scene = shutil.copytree(bundled("data") / "toy", folder / "first" / "toy")
    trained = nu.train(scene, nu.Config.preset("quick", steps=500), folder / "first" / "run")
    copy = shutil.copytree(trained.path, folder / "copy")
    shutil.rmtree(folder / "first")
    return nu.load_run(copy)


def test_the_mesh_agrees_with_the_true_depth(run):
    mesh = trimesh.load(nu.export(run, "mesh", run.path / "a.ply"), force="mesh", process=False)
    errors, overlap = depth_errors(mesh, nu.load_scene("toy").test)
    assert np.median(np.abs(errors)) < 0.03  # the toy is 2.4 long, and a pixel covers 0.014
    assert overlap > 0.9


def test_a_mesh_from_splats_is_at_most_twice_as_far_from_the_true_depth(run, tmp_path):
    splats = nu.train("toy", nu.Config.preset("splats", steps=3000), tmp_path / "run")

    def error(run):
        path = nu.export(run, "mesh", tmp_path / "a.ply", resolution=160)
        errors, _ = depth_errors(trimesh.load(path, process=False), nu.load_scene("toy").test)
        return np.median(np.abs(errors))

    of_splats, of_grid = error(splats), error(run)
    print(f"Median depth errors: splats {of_splats:.4f}, grid {of_grid:.4f}")
    assert of_splats < 2 * of_grid


def test_the_page_agrees_with_the_render(run):
    with chromium() as browser, opened(browser, nu.export(run, "html"), (200, 200)) as viewer:
        viewer.drag(60, 15)
        assert viewer.agreement(run) > 35


@pytest.mark.parametrize(("name", "downscale"), [("fox", 8), ("plush", 6)])
def test_a_real_captures_subject_stays_in_the_frame_through_any_drag(name, downscale, tmp_path):
    if "NERF_SCENES" not in os.environ:
        pytest.skip("NERF_SCENES names no folder of real scenes")
    config = nu.Config.preset("quick", steps=600, downscale=downscale)
    run = nu.train(Path(os.environ["NERF_SCENES"], name), config, tmp_path / "run")
    points, rng = find_subject(run).points, np.random.default_rng(0)
    page = nu.export(run, "html", frames=1)
    with chromium() as browser, opened(browser, page, (39, 66)) as viewer:  # a phone's shape
        for right, down in rng.uniform(-0.6, 0.6, (12, 2)) * 66:
            viewer.frame.keyboard.press("r")
            for _ in range(rng.integers(1, 6)):
                viewer.drag(right, down, start=(39 * (right < 0) * 0.97, 66 * (down < 0) * 0.97))
            assert in_frame(viewer.camera(), points, 1).mean() > 0.85
