"""The exports of a run that was really trained, against the truth and against `run.render`."""

import shutil

import numpy as np
import pytest
import trimesh
from results.browsing import chromium, opened
from results.rasterizing import depth_errors

import nerf_utils as nu
from nerf_utils.bundled import bundled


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
    mesh = trimesh.load(nu.export(run, "mesh"), force="mesh", process=False)
    errors, overlap = depth_errors(mesh, nu.load_scene("toy").test)
    assert np.median(np.abs(errors)) < 0.03  # the toy is 2.4 long, and a pixel covers 0.014
    assert overlap > 0.9


def test_the_page_agrees_with_the_render(run):
    with chromium() as browser, opened(browser, nu.export(run, "html"), (200, 200)) as viewer:
        viewer.drag(60, 15)
        assert viewer.agreement(run) > 35
